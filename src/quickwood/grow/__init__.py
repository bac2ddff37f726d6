"""The one grower: a `Problem` and its `Settings` to a `Forest`."""
