"""Everything that one thread needs to grow trees, as the structs that the grower's routines share.

A tree is grown on *entries*: one for each in-bag row and output. Entries are kept in order of *group*,
which is the class in classification and the output in regression. So several outputs are only more
entries and more groups, and need no code of their own.
"""

import numpy as np

from quickwood.data.matrix import Cells
from quickwood.forest.sampling import Sampler
from quickwood.grow.columns.ranks import Ranks
from quickwood.native.memory import Amount, Span, Struct

MISSING_KEY = 2**31 - 1  # above every real key, so a missing value goes right unless it is sent left
PADDING = 64  # spare elements after each array, for lanes that reach past the end

# The fields of a draft node. A leaf has LEAF in FEATURE, and its entries are LOW to HIGH. A split has the
# rows of the values beside its cut in LOW and HIGH, or else a mark in HIGH.
FEATURE, CHILD, LOW, HIGH, DRAFT_FIELDS = 0, 1, 2, 3, 4
LEAF, DROPPED = -1, -2
HAS_RECORD, HAS_MASK = -1, -2  # LOW is the place of the split's record, or its mask of levels
ONLY_MISSING = -3  # every value goes left
CONSTANT, PREVIEWED, NOT_PREVIEWED = range(3)  # what a preview finds of a feature


class Entries(Struct):
    size: int
    rows: Span[np.int32]
    weights: Span[np.int32]  # how often the row was drawn, or its whole sample weight
    groups: Span[np.int32]
    targets: Span[np.float64]


class Limits(Struct):
    max_features: int
    max_depth: int
    min_split: int  # in entries
    min_leaf: int  # in entries
    min_weight_fraction: float
    min_decrease: float
    max_leaves: int
    ccp_alpha: float
    directions: Span[np.int8]  # monotonic constraints


class Node(Struct):
    """The node being split. Its sums are whole multiples of a unit, so they are exact in any order."""

    number: int
    start: int
    end: int
    key: int  # of its random stream
    n_constant: int  # features known to be constant, which lead `Growth.features`
    n_groups: int
    n_planes: int  # the groups, then the weight, then the count if it is needed
    group_starts: Span[np.int32]
    totals: Span[np.float64]  # for each plane
    amounts: Span[Amount]  # for each entry: its weight, or in regression its weighted, centred target
    weights: Span[Amount]  # for each entry, in regression
    weight: float
    min_weight: float
    parent_score: float  # of a split that gains nothing
    perfect_score: float  # of a split that no other can beat
    widest: float  # the most that one unit of weight can move a sum away from its expected value
    gain_unit: float  # turns a score into weighted impurity
    target_unit: float
    target_origin: float


class Column(Struct):
    """The feature being tried, over the node's entries. For sparse input one entry stands for many zeros."""

    feature: int
    size: int
    keys: Span[np.int32]  # cuts are `key <= cut`
    place: int  # of the keys, in `Growth.keys`
    low: int
    high: int  # missing values aside
    has_missing: int
    recipe: int  # what a category or a combination needs to rebuild its keys
    group_starts: Span[np.int32]
    amounts: Span[Amount]
    weights: Span[Amount]
    counts: Span[Amount]


class Table(Struct):
    """Candidate cuts, with what lies left of each: `left[plane * stride + cut]`."""

    stride: int
    cuts: Span[np.int32]
    left: Span[Amount]


class Scratch(Struct):
    most_bins: int
    missing: Span[np.float64]  # for each plane, the sum over missing values
    carry: Span[np.float64]
    marks: Span[np.int32]
    positions: Span[np.int32]
    keys: Span[np.int32]
    order: Span[np.int32]
    spare: Span[np.int32]
    digits: Span[np.int32]
    reals: Span[np.float64]
    by_row: Span[np.float64]


class Preview(Struct):
    most_entries: int  # 0 if no node is previewed
    offsets: Span[np.int32]  # for each feature: where its rank lies in a row, and the mask of its width
    masks: Span[np.int32]
    plain_below: Span[np.int32]  # a rank from here on, of a level or a missing value, needs the ordinary search
    keys: Span[np.int32]  # (entries, lanes)
    lows: Span[np.int32]
    highs: Span[np.int32]
    states: Span[np.int32]  # the results, for each feature
    scores: Span[np.float64]
    cuts: Span[np.int32]


class Best(Struct):
    score: float
    feature: int
    cut: int
    tie_cut: int  # a tie wins below this cut. It is -1 until the feature being tried takes the lead.
    missing_left: int
    has_missing: int
    place: int
    keys: Span[np.int32]
    recipe: int
    gain: float  # the decrease of impurity, weighted by the node's share of the tree
    heavier_left: int


class Draft(Struct):
    """The tree as it grows. Children are neighbours, and come after their parent."""

    size: int
    nodes: Span[np.int32]
    missing_left: Span[np.uint8]
    cut_parts: Span[np.float64]  # how far each random cut lies from the value below it to the one above
    gains: Span[np.float64]
    bounds: Span[np.float64]  # the least and the greatest value that constraints allow each node
    statistics: Span[np.float64]  # each node's values and impurity, where they must be known early
    stack: Span[np.int32]


class Output(Struct):
    """Finished trees, as `Forest` holds them. Counts go on past the room, to tell how much is needed."""

    n_nodes: int
    n_leaves: int
    n_values: int
    n_records: int
    values_room: int
    records_room: int
    column_bits: int
    top_count: int  # the largest of each leaf statistic
    top_weight: float
    top_impurity: float
    nodes: Span[np.int32]
    leaf_counts: Span[np.int32]
    leaf_weights: Span[np.float64]
    values: Span[np.float64]
    impurities: Span[np.float64]
    records: Span[np.int32]
    tree_records: int  # where the current tree's records start


class Levels(Struct):
    """Category columns."""

    n_levels: Span[np.int32]  # for each feature; 0 for numbers
    may_gamble: int  # whether a tree may take levels in a random order
    pool_sizes: Span[np.int32]  # for each feature, in this tree
    id_like: Span[np.int32]
    shuffled: Span[np.int32]  # each level's place in this tree's random order
    shuffled_starts: Span[np.int64]  # for each feature
    level_counts: Span[np.int32]  # these three are indexed by level, and are zero between uses
    level_weights: Span[Amount]
    level_sums: Span[np.float64]
    keys: Span[np.int32]  # by level
    seen: Span[np.int32]  # the node's levels, with their sums in the next three
    counts: Span[np.int32]
    weights: Span[np.float64]
    sums: Span[np.float64]


class Medians(Struct):
    before: Span[np.int32]
    after: Span[np.int32]
    scores: Span[np.float64]  # these four are indexed by cut
    left_weights: Span[np.float64]
    left_medians: Span[np.float64]
    right_medians: Span[np.float64]


class Combinations(Struct):
    n_terms: int
    n_numeric: int
    numeric: Span[np.int32]
    scales: Span[np.float64]
    features: Span[np.int32]
    coefficients: Span[np.float64]
    sums: Span[np.float64]


class Stored(Struct):
    """A sparse matrix of ranks, by row and by column. Its rows are those of `Growth.template`."""

    zero_rank: int
    missing_rank: int
    row_starts: Span[np.int64]
    row_features: Span[np.int32]
    row_ranks: Span[np.int32]
    column_starts: Span[np.int64]
    column_rows: Span[np.int32]
    column_ranks: Span[np.int32]
    copy_below: int  # a node lighter than this is searched in a copy of its own values
    stamp: int
    places: Span[np.int64]  # for each row of the node, its entry plus the stamp; below the stamp for others
    present: Span[np.int32]
    copy_ends: Span[np.int64]
    copy_sizes: Span[np.int32]
    copy_entries: Span[np.int32]
    copy_ranks: Span[np.int32]
    found_entries: Span[np.int32]
    found_ranks: Span[np.int32]


class Routines(Struct):
    """Addresses. An option that is off has 0, and is never compiled."""

    sample: int
    balance: int
    plan_levels: int
    grow: int
    split: int
    summarise: int
    search: int
    preview: int
    search_sparse: int
    order_levels: int
    record_levels: int
    combine: int
    record_combination: int
    describe_children: int
    prune: int
    pack: int


class Growth(Struct):
    stop: Span[np.int64]
    seeds: Span[np.int64]
    next_tree: int
    end_tree: int
    tree_sizes: Span[np.int64]  # each tree's counts of nodes, values and records, which all threads share
    tree_key: int
    tree_weight: float
    n_features: int
    n_outputs: int
    n_groups: int
    is_regression: int
    has_real_weights: int
    has_random_cuts: int
    row_weights: Span[np.float64]  # if weights are real
    given_weights: Span[np.float64]  # the same, before each sample is balanced
    splits_pairs: int  # nothing but the ranks can decide the split of two entries
    features: Span[np.int32]
    keys: Span[np.int32]
    key_room: int
    cells: Cells
    ranks: Ranks
    sampler: Sampler
    template: Entries  # of every row
    entries: Entries
    limits: Limits
    node: Node
    column: Column
    coarse: Table
    fine: Table
    scratch: Scratch
    preview: Preview
    best: Best
    draft: Draft
    output: Output
    levels: Levels
    medians: Medians
    combinations: Combinations
    stored: Stored
    routines: Routines
