"""The compile-time switches of the grower, for what its inner loops test.

An option that is a stage of its own is a slot of `Routines` instead, and one that is seldom tested is a field.
"""

from quickwood.native.routines import Flag

REGRESSION = Flag("regression")  # groups are outputs, not classes
DIVERGENCE = Flag("divergence")  # targets are not centred, and the bound is chi-squared
EXPOSURES = Flag("exposures")  # labels are rates, of weights such as expected events
WHOLE_COLUMNS = Flag("whole_columns")  # the search needs a key for every entry, so zeros are never one entry
SPLIT_VALUES = Flag("split_values")  # splits keep their values too
REAL_WEIGHTS = Flag("real_weights")  # the rows' weights are not all whole numbers
REAL_NODE_WEIGHTS = Flag("real_node_weights")  # nor are those that the search adds up
COUNTED = Flag("counted")  # min_samples_leaf is above 1
MISSING = Flag("missing")  # some column has NaN
MONOTONIC = Flag("monotonic", is_usual=False)
RANDOM_CUTS = Flag("random_cuts")  # extra trees
FEATURE_WEIGHTS = Flag("feature_weights")
