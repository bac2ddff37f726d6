"""The first part of an ONNX graph: from its inputs to the float64 matrix that `encode` would make."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from quickwood.convert.onnx_graph import ML, Graph
from quickwood.convert.onnx_times import rounded, time_columns
from quickwood.data.columns import DESCRIPTIONS, DURATION, NUMBER
from quickwood.data.ids import UNSEEN
from quickwood.data.matrix import EXACT_IN_FLOAT32, EXACT_IN_FLOAT64
from quickwood.data.schema import Schema
from quickwood.data.times import NOT_A_TIME

_TEXT, _INT64, _FLOAT64 = np.dtype(object), np.dtype(np.int64), np.dtype(np.float64)
_GAP_WORDS = ("", "<missing>")  # ONNX text has no null


class Tensor(NamedTuple):
    name: str
    dtype: np.dtype


def matrix_input(graph: Graph, schema: Schema, dtype: np.dtype) -> str:
    """Declares "X", which the client has encoded."""
    too_fine = [*schema.times, *np.flatnonzero(schema.n_levels > EXACT_IN_FLOAT32)]
    if dtype == np.float32 and too_fine:
        raise ValueError(
            f"Column {schema.name_of(too_fine[0])!r} holds {DESCRIPTIONS[schema.kinds[too_fine[0]]]}, which are "
            "encoded as integers that float32 would round. Export with the inputs as 'columns', or in float64."
        )
    graph.declare_input("X", dtype, [schema.n_columns])
    return as_float64(graph, Tensor("X", dtype))


def column_inputs(graph: Graph, schema: Schema, dtype: np.dtype) -> str:
    """Declares an input for each feature."""
    columns = []
    for feature, name in enumerate(schema.display_names):
        own, about = _wanted(schema, feature, dtype)
        graph.declare_input(name, own, [], f"{_type_name(own)}: {about}")
        columns.append(Tensor(name, own))
    return encoded(graph, schema, columns)


def check_names(graph: Graph) -> None:
    for name, count in Counter(own.name for own in (*graph.proto.input, *graph.proto.output)).items():
        if count > 1 or not name:
            raise ValueError(
                f"Column {name!r} cannot name an ONNX input, as that name is {'taken' if name else 'empty'}. "
                "Rename the column and fit again, or export with the inputs as a 'matrix'."
            )


def _wanted(schema: Schema, feature: int, dtype: np.dtype) -> tuple[np.dtype, str]:
    """The type of a feature's input, and what to send in it."""
    if feature in schema.times:
        unit = "nanoseconds" if feature in schema.in_nanoseconds else "microseconds"
        return _INT64, f"{unit}{' since 1970' * (schema.kinds[feature] != DURATION)}; a gap is {NOT_A_TIME}"
    if feature not in schema.levels:
        return dtype, "a number; a gap is NaN"
    if True in schema.text_or_not(feature):
        return _TEXT, f'a level; a gap is "{_gap_word(schema, feature)}"'
    if any(isinstance(level, int) and abs(level) >= EXACT_IN_FLOAT64 for level in schema.levels[feature]):
        return _INT64, f"a level; a gap is {NOT_A_TIME}"
    return _FLOAT64, "a level; a gap is NaN"


def _type_name(dtype: np.dtype) -> str:
    return "string" if dtype == _TEXT else dtype.name


def encoded(graph: Graph, schema: Schema, columns: list[Tensor]) -> str:
    """The matrix, from a tensor of one dimension for each feature."""
    features, calendars = [], []
    for feature, column in enumerate(columns):
        wanted, about = _wanted(schema, feature, _FLOAT64)
        if column.dtype != wanted and (wanted != _FLOAT64 or column.dtype == _TEXT):
            raise ValueError(
                f"Column {schema.name_of(feature)!r} held {DESCRIPTIONS[schema.kinds.get(feature, NUMBER)]} at fit "
                f"time, so it needs a tensor of {_type_name(wanted)} ({about})."
            )
        if feature in schema.times:
            time, *parts = time_columns(graph, schema, feature, column.name)
            features.append(time)
            calendars += parts
        else:
            features.append(
                _codes(graph, schema, feature, column) if feature in schema.levels else as_float64(graph, column)
            )
    end_to_end = graph.add("Concat", *features, *calendars, axis=0)
    return graph.add("Transpose", graph.add("Reshape", end_to_end, [schema.n_columns, -1]), perm=[1, 0])


def as_float64(graph: Graph, numbers: Tensor) -> str:
    if numbers.dtype == _INT64:
        return rounded(graph, numbers.name, upwards=True)
    return numbers.name if numbers.dtype == _FLOAT64 else graph.cast(numbers.name, _FLOAT64)


def _codes(graph: Graph, schema: Schema, feature: int, column: Tensor) -> str:
    name, codes = schema.name_of(feature), schema.codes[feature]
    if feature in schema.ids and len(schema.ids[feature].digests):
        raise ValueError(
            f"Column {name!r} holds ids that the model knows only by a hash, which ONNX cannot compute. "
            "Drop the column and fit again, or export the model alone with the inputs as a 'matrix'."
        )
    if len({isinstance(level, str) for level in codes}) > 1:
        raise ValueError(
            f"The levels of column {name!r} mix text and numbers, which no ONNX input can. Make them text."
        )
    levels = sorted(codes)
    # What each level becomes, then a gap, and then any other value.
    table = np.array([*map(codes.get, levels), np.nan, np.nan if feature in schema.ordered else UNSEEN], np.float64)
    if column.dtype == _TEXT:
        keys = [*levels, _gap_word(schema, feature)]
        places = graph.add("LabelEncoder", column.name, domain=ML, default_int64=len(keys))
        words = np.array([key.encode() for key in keys], object)
        graph.attach({"keys_strings": words, "values_int64s": np.arange(len(keys))}, ())
    else:
        places = _places_of_numbers(graph, levels, column, name)
    return graph.add("Gather", table, places)


def _gap_word(schema: Schema, feature: int) -> str:
    for word in _GAP_WORDS:
        if word not in schema.codes[feature]:
            return word
    raise ValueError(f"Column {schema.name_of(feature)!r} has the levels {_GAP_WORDS}, so no ONNX text marks its gaps.")


def _places_of_numbers(graph: Graph, levels: list[Any], column: Tensor, name: Any) -> str:
    """Each value's place among the sorted levels, or else that of a gap, or that of any other value."""
    with np.errstate(all="ignore"):
        fits = column.dtype.kind == "f" or all(NOT_A_TIME < level < 2**63 for level in levels)
        if not fits or np.array(levels, column.dtype).tolist() != levels:
            raise ValueError(f"Column {name!r} has levels that a tensor of {column.dtype} cannot hold. Make them text.")
    gap, other, is_integer = len(levels), len(levels) + 1, column.dtype == _INT64
    values = column.name if is_integer else as_float64(graph, column)
    if is_integer:
        places = graph.add("Where", graph.add("Equal", values, NOT_A_TIME), gap, other)
    else:
        places = graph.add("Where", graph.add("Equal", values, values), other, gap)
    if not levels:
        return places
    keys = np.array(levels, _INT64 if is_integer else _FLOAT64)
    nearest = graph.place_among(keys, values)
    return graph.add("Where", graph.add("Equal", graph.add("Gather", keys, nearest), values), nearest, places)
