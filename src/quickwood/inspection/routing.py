"""Two ways to ask a split about rows that prediction has no need of: many rows at once, and a mix of two rows."""

import numpy as np

from quickwood.data.matrix import Cells, Matrix, read_cell
from quickwood.forest.nodes import TERM_WORDS, features_read
from quickwood.forest.records import record_goes_left
from quickwood.native.lanes import Mask, is_above
from quickwood.native.memory import Span, Struct, view
from quickwood.native.moves import load
from quickwood.native.routines import Variant, kernel
from quickwood.predict.crowns import split_test
from quickwood.predict.predictor import Predictor
from quickwood.predict.state import SPARSE, Walk


def variant_for(predictor: Predictor, matrix: Matrix) -> Variant:
    return predictor.variant.union([SPARSE] * matrix.is_sparse)


@kernel
def lanes_go_right(walk: Walk, link: int, payload: int, first: int) -> Mask:
    """The walker's comparison, for the lanes from row `first` of a block whose keys lie by columns."""
    keys = load(view(walk.keys, np.int32), (link & walk.column_mask) * walk.column_stride + first)
    mask, threshold = split_test(link, payload, walk.trees.links)
    return is_above(keys & mask, threshold)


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
        feature = features[TERM_WORDS * term]
        source, source_row = (mixer.donors, donor) if mixer.groups[feature] == group else (cells, row)
        if n_features > 1:
            mixer.values[feature] = read_cell(source, source_row, feature)[0]
            source, source_row = mixer.mixed, 0
    return record_goes_left(record, source, source_row)
