"""What one thread needs to walk rows through trees."""

import numpy as np

from quickwood.matrix import Cells
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import Flag
from quickwood.prediction.trees import Trees

MASKS = Flag("masks")  # some feature has levels
RECORDS = Flag("records")  # some split has a record
ROUNDED = Flag("rounded")  # keys stand for the nearest float32, as in `quickwood.prediction.rounding`
SPARSE = Flag("sparse")
OUT_OF_BAG = Flag("out_of_bag")  # a tree skips the rows that it was grown on
LEAVES = Flag("leaves")  # the result is the leaf that each row reaches, not the mean of the values
SPREAD = Flag("spread")  # also keep the `Moments` of the trees' values

ORIGIN, TOTAL, SQUARES, MOMENT_FIELDS = range(4)
TILE = 256  # how many (row, tree) pairs walk together


class Spines(Struct):
    ends: Span[np.int64]  # for each tree
    starts: Span[np.int64]  # for each feature, where its nodes start in the next two
    nodes: Span[np.int64]
    trees: Span[np.int64]


class Walk(Struct):
    trees: Trees
    cells: Cells
    stop: Span[np.int64]
    first_row: int
    end_row: int
    block_rows: int
    keys: Span[np.uint32]  # the block's rows, encoded for comparing with thresholds
    row_stride: int
    column_stride: int  # 1 unless the input is sparse
    column_mask: int  # picks a key's column out of a link
    row_values: Span[np.float64]
    row_keys: Span[np.int32]
    places: Span[np.int64]  # for each pair still walking, its node
    tags: Span[np.int64]  # for each pair still walking, its number and where its row's keys start
    pair_rows: Span[np.int64]
    pair_trees: Span[np.int64]
    reached: Span[np.int64]
    stopped: Span[np.int64]  # the tags of the pairs that have just stopped
    tree_ends: Span[np.int64]
    spines: Spines
    exits: Span[np.int64]  # (rows of the block, trees)
    in_bag: Span[np.uint8]  # a bit for each tree and row
    in_bag_stride: int
    n_votes: Span[np.int32]  # for each row, the trees for which it is out of bag
    sums: Span[np.float64]  # (rows, width). Results start at `first_row`.
    leaves: Span[np.int64]  # (rows, trees)
    moments: Span[np.float64]  # (rows, width, MOMENT_FIELDS)
    per_unit: Span[np.float64]  # for each output, the reciprocal of the moments' unit
