"""Fitted trees: their arrays, the layout of their nodes, and the samples that they drew."""

# An imputer's pickle of format 1 names `quickwood.forest.Forest`.
from quickwood.forest.packed import PARTS, STARTS, Forest, class_starts, join, narrowest

__all__ = ["PARTS", "STARTS", "Forest", "class_starts", "join", "narrowest"]
