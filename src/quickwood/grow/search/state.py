"""What the search for one node's best cut reads and writes."""

import numpy as np

from quickwood.native.memory import Amount, Span, Struct

MISSING_KEY = 2**31 - 1  # above every real key, so a missing value goes right unless it is sent left


class Node(Struct):
    """The node being split. Its sums are whole multiples of a unit, so they are exact in any order."""

    number: int
    start: int  # of its entries
    size: int
    key: int  # of its random stream
    n_outputs: int
    n_groups: int
    n_planes: int  # the groups, then the weight, then the count if it is needed
    group_starts: Span[np.int32]
    totals: Span[np.float64]  # for each plane
    amounts: Span[Amount]  # for each entry: its weight, or in regression its weighted, centred label
    weights: Span[Amount]  # for each entry, in regression
    counts: Span[Amount]  # for each entry: 1, unless the rule counts in a way of its own
    labels: Span[np.float64]  # room for a rule that labels the entries anew
    minima: Span[np.float64]  # of each output's labels
    weight: float
    weight_scale: float  # from the rows' weights to the node's
    min_weight: float  # of a child
    min_count: int
    min_events: float  # of a child in a survival tree, in the unit of the weights
    parent_score: float  # of a split that gains nothing
    perfect_score: float  # of a split that no other can beat
    widest: float  # the most that one unit of weight can move a sum away from its expected value
    gain_unit: float  # turns a score into weighted impurity
    half_scale: float  # for `grid_steps`
    label_unit: float
    label_origin: float
    least_value: float  # that monotonic constraints allow
    most_value: float


class Column(Struct):
    """The feature being tried, over the node's entries. For sparse input one entry stands for many zeros."""

    feature: int
    size: int
    keys: Span[np.int32]  # cuts are `key <= cut`
    place: int  # of the keys, in `Growth.keys`
    low: int
    high: int  # missing values aside
    has_missing: int
    pool: int  # of a category: the key of its rare levels
    terms_key: int  # of a combination: what draws its terms
    salt: int  # gives each combination of one feature its own random cut
    group_starts: Span[np.int32]
    amounts: Span[Amount]
    weights: Span[Amount]
    counts: Span[Amount]


class Table(Struct):
    """Candidate cuts, with what lies left of each: `left[plane * stride + cut]`."""

    stride: int
    cuts: Span[np.int32]
    left: Span[Amount]


class Sorter(Struct):
    keys: Span[np.int32]
    order: Span[np.int32]  # the result
    spare: Span[np.int32]
    digits: Span[np.int32]


class Bins(Struct):
    most: int
    of_entries: Span[np.int32]
    is_open: Span[np.int32]  # for each bin: it could hide a leading cut
    open_entries: Span[np.int32]
    carry: Span[np.float64]  # for each plane, what lies left of the fine table


class Best(Struct):
    score: float
    feature: int
    cut: int
    tie_cut: int  # a tie wins below this cut. It is -1 until the feature being tried takes the lead.
    missing_left: int
    # Of the leading column:
    has_missing: int
    place: int
    keys: Span[np.int32]
    pool: int
    terms_key: int
    # Once the search is over:
    gain: float  # the decrease of impurity, weighted by the node's share of the tree
    heavier_left: int


class Medians(Struct):
    before: Span[np.int32]
    after: Span[np.int32]
    cuts: Span[np.int32]  # these five are indexed by cut
    scores: Span[np.float64]
    left_weights: Span[np.float64]
    left_medians: Span[np.float64]
    right_medians: Span[np.float64]


class Search(Struct):
    node: Node
    column: Column
    best: Best
    coarse: Table
    fine: Table
    scores: Span[np.float64]  # of a table's cuts
    missing: Span[np.float64]  # for each plane, the sum over the column's missing values
    directions: Span[np.int8]  # monotonic constraints, for each feature
    bins: Bins
    sorter: Sorter
    medians: Medians
    # Where one path overtakes another. They change the speed, and never the result.
    most_compared_entries: int
    most_compared_cuts: int
    most_cuts_across: int
