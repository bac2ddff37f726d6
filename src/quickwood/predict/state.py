"""What one thread needs to walk rows through trees."""

import numpy as np

from quickwood.data.matrix import Cells
from quickwood.forest.nodes import Trees
from quickwood.native.memory import Slot, Span, Struct
from quickwood.native.routines import Flag

MASKS = Flag("masks")  # some feature has levels
RECORDS = Flag("records")  # some split has a record
ROUNDED = Flag("rounded")  # keys stand for the nearest float32, as in `quickwood.predict.rounding`
SPARSE = Flag("sparse")
SPREAD = Flag("spread")  # also keep the `Moments` of the trees' values

ORIGIN, TOTAL, SQUARES, MOMENT_FIELDS = range(4)
CROWN_EXITS = 32  # one for each bit of a lane
TILE = 512  # how many (row, tree) pairs walk together


class Spines(Struct):
    ends: Span[np.int64]  # for each tree
    starts: Span[np.int64]  # for each feature, where its nodes start in the next two
    nodes: Span[np.int64]
    trees: Span[np.int64]


class Pairs(Struct):
    """A tile of (row, tree) pairs. Nodes are counted from `base`, so that they fit in 32 bits."""

    base: int
    first_record: int
    # By the pair's number:
    rows: Span[np.int32]  # counted from the block's first
    record_starts: Span[np.int32]  # of its tree, counted from `first_record`
    reached: Span[np.int32]
    payloads: Span[np.int32]  # of the leaves reached
    # Of those that are still walking:
    numbers: Span[np.int32]
    nodes: Span[np.int32]
    key_starts: Span[np.int32]
    links: Span[np.int32]  # these three are of the nodes last fetched
    splits: Span[np.int32]
    key_places: Span[np.int32]
    # Of those that have stopped:
    stopped_numbers: Span[np.int32]
    stopped_nodes: Span[np.int32]
    waiting: Span[np.int32]  # the numbers of those that are at a record
    tree_ends: Span[np.int32]  # 0, and then where each tree's pairs end


class Crown(Struct):
    """For each split: where the keys that it tests start, its `split_test`, and the exits on its left."""

    size: int
    columns: Span[np.int32]
    masks: Span[np.int32]
    thresholds: Span[np.int32]
    closed: Span[np.int32]
    exits: Span[np.int32]
    stack: Span[np.int64]


class Sieve(Struct):
    is_in_order: int  # `rows` come in order of the one feature, and `sides` holds their keys
    spare_code: int  # above every level's
    marks: Span[np.int32]  # for each code. All zero between uses.
    rows: Span[np.int32]  # of the block, in order of node
    sides: Span[np.int32]
    spare: Span[np.int32]
    stack: Span[np.int64]
    exits: Span[np.int32]  # by row


class Tile(Struct):
    """The trees, and the rows of the block, whose pairs walk together."""

    first_tree: int
    end_tree: int
    first_row: int
    end_row: int
    tree: int  # the one whose pairs are being started
    is_far: int  # the trees' nodes are unlikely to be in the core's own cache
    is_cold: int  # nor in any further one
    touched: int  # where reads that only fill the cache end up, or they would be optimised away
    skips: int  # `Walk.skipped` applies


class Pairing(Struct):
    """What `little_bags.LittleBags` holds."""

    n_terms: int
    origins: Span[np.float64]
    slopes: Span[np.float64]
    sums: Span[np.float64]


class Stages(Struct):
    """Each is compiled only if a call uses it, and only for the flags that it reads."""

    encode: Slot["Walk"]
    head_start: Slot["Walk"]  # 0 if pairs start at the root
    descend: Slot["Walk"]
    gather: Slot["Walk"]


class Walk(Struct):
    stages: Stages
    tile: Tile
    trees: Trees
    cells: Cells
    pairs: Pairs
    crown: Crown
    sieve: Sieve
    stop: Span[np.int64]
    first_row: int
    end_row: int
    block_rows: int
    block: int  # the first of the rows that are encoded
    block_end: int
    next_block: int
    is_encoded: int  # the one block's keys are there from an earlier walk
    picks: int  # the trees number only the features that they use
    picked: Span[np.int32]  # the input's column for each of those
    keys: Span[np.uint32]
    row_stride: int  # one of the two strides is 1
    column_stride: int
    column_mask: int  # picks a key's column out of a link
    staged_values: Span[np.float64]
    staged_keys: Span[np.int32]
    spines: Spines
    exits: Span[np.int64]  # (rows of the block, trees)
    skipped: Span[np.uint8]  # a bit for each tree and row: the row is in the bag, or its class is settled
    skipped_stride: int  # 0 if all trees share the bits, which then start at the block
    wants_leader: int  # only which class leads matters, so a row may stop once that is sure
    is_out_of_bag: int  # `sums` go on from where they are, and votes are counted
    wants_leaves: int  # the result is `leaves`, not `sums`
    n_votes: Span[np.int32]  # for each row, the trees for which it is out of bag
    sums: Span[np.float64]  # (rows, width). Results start at `first_row`.
    leaves: Span[np.int64]  # (rows, trees)
    moments: Span[np.float64]  # (rows, width, MOMENT_FIELDS)
    per_unit: Span[np.float64]  # for each output, the reciprocal of the moments' unit
    pairing: Pairing
