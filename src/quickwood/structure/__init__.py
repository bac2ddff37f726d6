"""A forest's nodes as plain arrays, one element for each node, derived on demand from its compact form."""

from quickwood.structure.arrays import COMBINATION, LEVELS, THRESHOLD, Structure, in_parts
from quickwood.structure.importances import impurity_importances

__all__ = ["COMBINATION", "LEVELS", "THRESHOLD", "Structure", "impurity_importances", "in_parts"]
