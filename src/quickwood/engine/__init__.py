"""Training: from a matrix and its targets to a `Forest`."""
