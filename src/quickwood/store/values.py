"""Python values as JSON and arrays. A value that JSON lacks is `{"$": tag, "value": ...}`.

Only the types listed here can be written, so reading never calls anything that a file names.
"""

import datetime
import decimal
import fractions
import json
import math
import sys
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from quickwood.store.container import DTYPES, Arrays

_AS_THEY_ARE = {type(None), bool, int, str}
_FIXED_SIZE_KINDS = "biufcmMSU"
_STATE_WORDS = 624  # of the Mersenne Twister


class UnsavableError(TypeError):
    """Only pickle could hold this value."""


def _pandas() -> Any:
    try:
        import pandas
    except ImportError:
        raise ValueError("it holds pandas values, and pandas is not installed") from None
    return pandas


def _random_state_parts(random: np.random.RandomState) -> list[Any]:
    state: Any = random.get_state(legacy=False)
    if state["bit_generator"] != "MT19937":
        raise UnsavableError(f"a RandomState on {state['bit_generator']}")
    return [state["state"]["key"].tolist(), state["state"]["pos"], state["has_gauss"], state["gauss"]]


def _random_state(parts: list[Any]) -> np.random.RandomState:
    key, position, has_gauss, gauss = parts
    if len(key) != _STATE_WORDS or not any(key[1:]) or not 0 <= position <= _STATE_WORDS:  # NumPy does not look
        raise ValueError("a RandomState has an impossible state")
    random = np.random.RandomState(0)
    random.set_state(("MT19937", np.array(key, np.uint32), position, has_gauss, gauss))
    return random


# For each tag: the type, a plainer value that stands for one, and the way back. pandas' types go by name.
_TAGS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "float": (float, repr, float),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (tuple, list, tuple),
    "set": (set, list, set),
    "dict": (dict, lambda pairs: list(map(list, pairs.items())), dict),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "timedelta": (datetime.timedelta, lambda t: [t.days, t.seconds, t.microseconds], lambda v: datetime.timedelta(*v)),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "fraction": (fractions.Fraction, lambda f: [*f.as_integer_ratio()], lambda v: fractions.Fraction(v[0], v[1])),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "random_state": (np.random.RandomState, _random_state_parts, _random_state),
    "pandas.Timestamp": (None, lambda t: t.isoformat(), lambda v: _pandas().Timestamp(v)),
    "pandas.Timedelta": (None, lambda t: t.to_timedelta64(), lambda v: _pandas().Timedelta(v)),
    "pandas.Period": (None, lambda p: [p.ordinal, p.freqstr], lambda v: _pandas().Period(ordinal=v[0], freq=v[1])),
    "pandas.Interval": (None, lambda i: [i.left, i.right, i.closed], lambda v: _pandas().Interval(*v)),
}
_TAG_OF_TYPE = {entry[0]: tag for tag, entry in _TAGS.items()}


def _tagged(tag: str, value: Any) -> dict[str, Any]:
    return {"$": tag, "value": value}


def encode(value: Any, name: str, arrays: Arrays) -> Any:
    """What JSON can hold. Arrays are moved to `arrays`, under names that start with `name`."""
    of = type(value)
    if of in _AS_THEY_ARE or (of is float and math.isfinite(value)):
        return value
    if of is list:
        if set(map(type, value)) <= _AS_THEY_ARE:
            return value
        return [encode(item, f"{name}.{at}", arrays) for at, item in enumerate(value)]
    if of is dict and all(type(key) is str and key.isidentifier() for key in value):
        return {key: encode(item, f"{name}.{key}", arrays) for key, item in value.items()}
    if of in (np.ndarray, np.memmap):
        return _encode_array(value, name, arrays)
    if isinstance(value, np.generic) and value.dtype.kind in _FIXED_SIZE_KINDS:
        return _tagged("scalar", [(array := np.asarray(value)).dtype.str, array.tobytes().hex()])
    tag = _TAG_OF_TYPE.get(of) or f"{of.__module__.partition('.')[0]}.{of.__name__}"
    if tag not in _TAGS:
        raise UnsavableError("a callable" if callable(value) else f"of type {of.__name__}")
    return _tagged(tag, encode(_TAGS[tag][1](value), name, arrays))


def _encode_array(array: np.ndarray, name: str, arrays: Arrays) -> dict[str, Any]:
    if array.dtype.kind in "OT":
        tag = "objects" if array.dtype.kind == "O" else "strings"
        return _tagged(tag, [list(array.shape), encode(array.ravel().tolist(), name, arrays)])
    if array.dtype.kind not in _FIXED_SIZE_KINDS:
        raise UnsavableError(f"an array of {array.dtype}")
    if array.dtype in DTYPES.values():
        arrays[name] = array
        return _tagged("array", name)
    arrays[name] = array.ravel().view(np.uint8)
    return _tagged("packed", [list(array.shape), array.dtype.str, name])


def _unpack(content: Any, code: str) -> np.ndarray:
    if code[1] not in _FIXED_SIZE_KINDS or (dtype := np.dtype(code)).kind not in _FIXED_SIZE_KINDS:
        raise ValueError(f"an array has the type {code!r}")
    if dtype.kind == "U" and np.frombuffer(content, f"{code[0]}u4").max(initial=0) > sys.maxunicode:
        raise ValueError("an array of text is not Unicode")
    return np.frombuffer(content, dtype)


def decode(text: str, arrays: Arrays) -> Any:
    """Each array is taken out of `arrays`, so what comes back cannot be much larger than the file."""

    def untag(found: dict[str, Any]) -> Any:
        match found.get("$"), found.get("value"):
            case None, _:
                return found
            case "array", str(name):
                return arrays.pop(name)
            case "packed", [shape, code, name]:
                return _unpack(arrays.pop(name), code).reshape(shape)
            case "scalar", [code, digits]:
                return _unpack(bytes.fromhex(digits), code)[0]
            case "objects", [shape, items]:
                return np.fromiter(items, object).reshape(shape)
            case "strings", [shape, items]:
                return np.array(items, np.dtypes.StringDType()).reshape(shape)
        return _TAGS[found["$"]][2](found["value"])

    return json.loads(text, object_hook=untag)
