"""Rules out most features of a node, and most cuts of the rest, by cheap bounds. The exact search decides."""
