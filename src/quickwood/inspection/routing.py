"""Two ways to ask a split about rows that prediction has no need of: many rows at once, and a mix of two rows."""

import numpy as np

from quickwood.matrix import Cells, Matrix, read_cell
from quickwood.native.lanes import Mask, load
from quickwood.native.memory import Span, Struct
from quickwood.native.routines import Variant, kernel
from quickwood.nodes import RECORD
from quickwood.prediction.encoding import encode_dense, scatter_sparse
from quickwood.prediction.predictor import Predictor
from quickwood.prediction.records import record_goes_left
from quickwood.prediction.state import MASKS, SPARSE, Walk
from quickwood.prediction.trees import features_read


def variant_for(predictor: Predictor, matrix: Matrix) -> Variant:
    return predictor.variant.union([SPARSE] * matrix.is_sparse)


class Columns(Struct):
    """The walker's keys for a block of rows, column by column, so that lanes can load them."""

    walk: Walk
    keys: Span[np.int32]


def columns_for(predictor: Predictor, matrix: Matrix, block_rows: int, stop: np.ndarray) -> Columns:
    """Room for `block_rows` rows, which must be whole lanes."""
    walk = predictor.new_walk(matrix, block_rows, stop)
    keys = walk.held["keys"] if matrix.is_sparse else np.zeros_like(walk.held["keys"])
    return Columns(walk=walk, keys=keys.view(np.int32))


@kernel
def load_rows(walk: Walk, first: int, end: int) -> None:
    """Encode these rows in place of the last ones."""
    if SPARSE:
        scatter_sparse(walk, walk.first_row, walk.end_row, True)
    walk.first_row, walk.end_row = first, end
    if SPARSE:
        scatter_sparse(walk, first, end, False)
    else:
        encode_dense(walk, first, end)


@kernel
def load_columns(columns: Columns, first: int, end: int) -> None:
    walk = columns.walk
    load_rows(walk, first, end)
    if not SPARSE:  # sparse keys lie column by column already
        for column in range(walk.row_stride):
            for row in range(end - first):
                columns.keys[column * walk.block_rows + row] = walk.keys[row * walk.row_stride + column]


@kernel
def lanes_go_right(columns: Columns, link: int, payload: int, first: int) -> Mask:
    """The walker's comparison, for the lanes from row `first` of the block. Lanes compare with a sign."""
    walk = columns.walk
    keys = load(columns.keys, (link & walk.column_mask) * walk.block_rows + first)
    if MASKS and link >> (walk.trees.column_bits + 1) & 1:
        return keys & payload != 0
    return keys ^ RECORD > payload ^ RECORD


class Mixer(Struct):
    """Makes a row that takes one group of features from a donor."""

    groups: Span[np.int32]  # of each feature
    donors: Cells
    mixed: Cells  # one row, whose memory is `values`
    values: Span[np.float64]


def mixer_for(groups: np.ndarray, donors: Matrix) -> Mixer:
    values = np.zeros((1, len(groups)))
    return Mixer(groups=groups, donors=donors.cells(), mixed=Matrix(values).cells(), values=values)


@kernel
def mixed_goes_left(record: Span[np.int32], mixer: Mixer, cells: Cells, row: int, donor: int, group: int) -> bool:
    features, n_features = features_read(record)
    source, source_row = cells, row
    for term in range(n_features):
        feature = features[3 * term]
        source, source_row = (mixer.donors, donor) if mixer.groups[feature] == group else (cells, row)
        if n_features > 1:
            mixer.values[feature] = read_cell(source, source_row, feature)[0]
            source, source_row = mixer.mixed, 0
    return record_goes_left(record, source, source_row)
