"""Runs kernels that tests define."""

import numpy as np

from quickwood.native.memory import Span, Struct

# The end of a script.
ONLY_USUAL_CODE_RAN = """
from quickwood.native import routines as _routines, usual as _usual
assert not (_unusual := _routines._loaded.keys() - _usual.usual_code().keys()), f"A wheel lacks {_unusual}"
"""


class Job(Struct):
    size: int
    words: Span[np.int32]
    others: Span[np.int32]
    longs: Span[np.int64]
    floats: Span[np.float64]
    singles: Span[np.float32]
    out_words: Span[np.int32]
    out_longs: Span[np.int64]
    out_floats: Span[np.float64]


def run(routine, variant=frozenset(), **fields):
    """The three outputs, as int32, int64 and float64."""
    outputs = {name: np.zeros(1 << 10, *Job.dtypes[name]) for name in ("out_words", "out_longs", "out_floats")}
    routine(Job(**outputs, **fields), variant)
    return list(outputs.values())
