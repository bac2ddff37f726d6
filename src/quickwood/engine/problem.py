"""What a caller asks the engine to learn, and how."""

from dataclasses import dataclass

import numpy as np

from quickwood.engine.sampling import Sampling
from quickwood.matrix import Matrix

CLASSIFICATION_CRITERIA = ("gini", "entropy")
REGRESSION_CRITERIA = ("squared_error", "absolute_error", "poisson")
NO_LIMIT = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Problem:
    """Training data that has been checked."""

    matrix: Matrix
    n_levels: np.ndarray  # int32, for each feature: how many category levels, or 0 for a number
    targets: np.ndarray  # (rows, outputs): class numbers, or float64
    n_classes: tuple[int, ...]  # for each output; empty in regression
    weights: np.ndarray | None = None  # used inside the trees, when every tree takes every row
    sampling: Sampling | None = None


@dataclass(frozen=True, eq=False)
class Settings:
    """Parameters that have been checked, with fractions resolved into counts."""

    criterion: str
    max_features: int
    max_depth: int = NO_LIMIT
    min_samples_split: int = 2
    min_samples_leaf: int = 1
    min_weight_fraction_leaf: float = 0.0
    min_impurity_decrease: float = 0.0
    max_leaf_nodes: int | None = None
    ccp_alpha: float = 0.0
    monotonic: np.ndarray | None = None  # int8, for each feature
    random_cuts: bool = False
    n_combined_features: int = 1
    balance_each_sample: bool = False
    is_ensemble: bool = True  # a tree that stands alone never orders levels at random
