"""Everything that one thread needs to grow trees, as the structs that the grower's routines share.

A tree is grown on *entries*: one for each in-bag row and output. Entries are kept in order of *group*,
which is the class in classification and the output in regression. So several outputs are only more
entries and more groups, and need no code of their own.
"""

import numpy as np

from quickwood.data.matrix import Cells
from quickwood.forest.nodes import Links
from quickwood.forest.sampling import Sampler
from quickwood.grow.columns.ranks import Ranks
from quickwood.grow.screen.state import Screen
from quickwood.grow.search.state import Search
from quickwood.grow.twigs.state import Twig
from quickwood.native.memory import Amount, Slot, Span, Struct

# A draft node is a leaf, a split at a threshold, or a split that is spelled out already.
FEATURE, CHILD, DRAFT_FIELDS = 0, 1, 4
LEAF, DROPPED = -1, -2  # in place of a feature
PARENT, START, END = 1, 2, 3  # a leaf's parent and entries
ROW_BELOW, ROW_ABOVE, ONLY_MISSING = 2, 3, -3  # the rows beside a cut. There is none above if every value goes left.
PAYLOAD, FORM, HAS_RECORD, HAS_MASK = 2, 3, -1, -2  # the place of a record, or a mask of levels
CONSTANT, PREVIEWED, NOT_PREVIEWED = range(3)  # what a preview finds of a feature


class Entries(Struct):
    size: int
    rows: Span[np.int32]  # of the ranks
    weights: Span[np.int32]  # how often the row was drawn, or its whole sample weight
    groups: Span[np.int32]
    targets: Span[np.float64]


class Sample(Struct):
    """The tree's entries, and all that a rule may know of their rows."""

    entries: Entries
    template: Entries  # of every row of the matrix
    ranks_follow_template: int  # sparse ranks have a row for each of its entries
    n_outputs: int
    n_groups: int
    has_targets: int
    weight: float
    has_real_weights: int
    row_weights: Span[np.float64]  # if so, for each row of the ranks
    given_weights: Span[np.float64]  # the same, before they are drawn or balanced
    is_balanced: int
    balanced: Span[np.float64]  # for each row of the matrix
    n_columns: int
    columns: Span[np.float64]  # (rows of the matrix, columns): all the targets, for a rule that has some to spare
    parameters: Span[np.float64]  # the rule's own
    scratch: Span[np.float64]  # the rule's own too
    by_group: Span[np.float64]  # room for a number for each group
    spare_ints: Span[np.int32]  # for partitions
    spare_reals: Span[np.float64]


class Features(Struct):
    size: int
    most_tried: int
    order: Span[np.int32]
    n_constant: int  # those known to be of no use in the node, which lead `order`
    weights: Span[np.float64]  # at most 1
    stored_in: Span[np.int64]  # in isolation: the key of the last tree whose sparse rows have a value for it


class Interactions(Struct):
    """Which features may share a path. Features are the matrix's columns here, and a date owns several."""

    is_allowed: Span[np.uint8]  # in the node
    is_usable: Span[np.uint8]  # anywhere
    parents: Span[np.int32]  # of the draft's nodes
    owners: Span[np.int32]
    most_owners: int  # on one path
    on_path: Span[np.uint8]  # for each owner. All zero between uses.
    n_words: int
    sets: Span[np.int64]  # (features, words): a bit for each set that the feature is in
    open_sets: Span[np.int64]  # those that hold the whole path


class Limits(Struct):
    max_depth: int
    min_split: int  # in entries
    min_weight_fraction: float
    min_child_share: float
    min_decrease: float
    max_leaves: int
    ccp_alpha: float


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


class Draft(Struct):
    """The tree as it grows. Children are neighbours, and come after their parent."""

    size: int
    nodes: Span[np.int32]
    missing_left: Span[np.uint8]
    has_random_cuts: int
    cut_parts: Span[np.float64]  # how far each random cut lies from the value below it to the one above
    thresholds: Span[np.float64]  # of a rule that splits by itself
    bounds: Span[np.float64]  # the least and the greatest value that constraints allow each node
    statistics: Span[np.float64]  # each node's values and impurity, where they must be known early
    is_described: int  # leaves take those, because a pruned one's entries are no longer in the rule's order
    waiting: Span[np.int32]  # the leaves that may yet be split
    is_pruned: int
    gains: Span[np.float64]
    places: Span[np.int32]  # each node's number once the tree is pruned


class Output(Struct):
    """Finished trees, as `Forest` holds them. Counts go on past the room, to tell how much is needed."""

    n_nodes: int
    n_leaves: int
    n_values: int
    n_records: int
    values_room: int
    records_room: int
    width: int  # of a row of values
    links: Links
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
    splits: Span[np.int32]  # those of the draft that are being packed
    leaves: Span[np.int32]


class Levels(Struct):
    """Category columns."""

    n_levels: Span[np.int32]  # for each feature; 0 for numbers
    may_shuffle: int  # whether a tree may take levels in a random order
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


class Combinations(Struct):
    n_terms: int
    n_numeric: int
    numeric: Span[np.int32]
    scales: Span[np.float64]
    features: Span[np.int32]
    coefficients: Span[np.float64]
    sums: Span[np.float64]


class Stored(Struct):
    """A sparse matrix of ranks, by row and by column. Its rows are those of `Sample.template`."""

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
    """Each slot is named after its routine. A stage that is not needed has 0, and is never compiled."""

    draw_rows: Slot[Sampler]
    part_rows: Slot[Sampler]
    weigh_entries: Slot[Sample]
    plan_levels: Slot["Growth"]
    grow_depth_first: Slot["Growth"]
    grow_best_first: Slot["Growth"]
    split_node: Slot["Growth"]
    grow_twig: Slot["Growth"]
    restrict_features: Slot["Growth"]
    label_roughly: Slot["Growth"]
    label_node: Slot["Growth"]
    preview_features: Slot["Growth"]
    screen_features: Slot["Growth"]
    fill_histograms: Slot["Growth"]
    search_sparse: Slot["Growth"]
    order_levels: Slot["Growth"]
    combine: Slot["Growth"]
    search_column: Slot[Search]
    record_levels: Slot["Growth"]
    record_combination: Slot["Growth"]
    describe_children: Slot["Growth"]
    prune: Slot["Growth"]
    fill_leaves: Slot["Growth"]
    pack_tree: Slot["Growth"]


class Growth(Struct):
    stop: Span[np.int64]
    seeds: Span[np.int64]
    first_tree: int  # of the output
    next_tree: int
    end_tree: int
    tree_sizes: Span[np.int64]  # each tree's counts of nodes, values and records, which all threads share
    tree_key: int
    splits_pairs: int  # nothing but the ranks can decide the split of two entries
    keys: Span[np.int32]
    key_room: int
    cells: Cells
    ranks: Ranks
    sampler: Sampler
    sample: Sample
    features: Features
    interactions: Interactions
    limits: Limits
    search: Search
    preview: Preview
    screen: Screen
    twig: Twig
    draft: Draft
    output: Output
    levels: Levels
    combinations: Combinations
    stored: Stored
    routines: Routines
