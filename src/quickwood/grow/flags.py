"""The compile-time switches of the grower. With all of them off, it grows Gini trees on whole weights."""

from quickwood.native.routines import REAL_AMOUNTS, Flag

__all__ = ["REAL_AMOUNTS"]

REGRESSION = Flag("regression")  # groups are outputs, not classes
DIVERGENCE = Flag("divergence")  # entropy for classes, Poisson deviance for regression
MEDIANS = Flag("medians")  # absolute error
REAL_WEIGHTS = Flag("real_weights")  # weights are not all whole numbers
COUNTED = Flag("counted")  # min_samples_leaf is above 1
MISSING = Flag("missing")  # some column has NaN
MONOTONIC = Flag("monotonic")
RANDOM_CUTS = Flag("random_cuts")  # extra trees
