"""Spans and structs: how kernels see memory that Python owns.

A span is a bare pointer. It has no reference count, no wraparound of negative indices and no read-only
twin type, and integers load as int64, so that kernels never meet Numba's mixed-sign arithmetic. With
`NUMBA_BOUNDSCHECK=1` a span also carries its limits, and a stray access stops the process.
"""

import ctypes
import itertools
import mmap
import os
import typing
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

CHECKED = os.environ.get("NUMBA_BOUNDSCHECK", "0") not in ("", "0")
Element = TypeVar("Element")
PADDING = 64  # spare elements after an array, for lanes that reach past its end
_LINE, _FEWEST_MAPPED, _MOST_MAPPED = 64, 1 << 22, 1 << 26
_Bytes = ctypes.c_char * 0
_set_fields = ctypes.Structure.__init__  # it leaves the others as they are


class Amount:
    """The element type of summed weights and targets. Each variant picks int32 or float64."""


class Span(Generic[Element]):
    """Annotation for a pointer to numbers. `span + n` is the span that starts n elements later."""

    if TYPE_CHECKING:

        def __getitem__(self, index: int) -> Any: ...
        def __setitem__(self, index: int, value: Any) -> None: ...
        def __add__(self, offset: int) -> "Span[Element]": ...
        def __sub__(self, offset: int) -> "Span[Element]": ...


if TYPE_CHECKING:

    class Slot(int, Generic[Element]):
        """Annotation for the address of a routine that takes this struct, or for 0."""

else:

    class Slot:
        def __class_getitem__(cls, _: Any) -> type:
            return int


class _CheckedSpan(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_int64) for name in ("address", "first", "end"))


class _StructMeta(type(ctypes.Structure)):  # type: ignore[misc]
    def __init__(cls, *args: Any) -> None:
        super().__init__(*args)
        hints = typing.get_type_hints(cls)
        cls.hints = {name: hint for name, hint in hints.items() if typing.get_origin(hint) is not ClassVar}
        spans = {name: typing.get_args(hint)[0] for name, hint in cls.hints.items() if typing.get_origin(hint) is Span}
        cls.dtypes = {
            name: [np.dtype(dtype) for dtype in ((np.int32, np.float64) if element is Amount else (element,))]
            for name, element in spans.items()
        }
        cls.itemsizes = {name: own[0].itemsize * (len(own) == 1) for name, own in cls.dtypes.items()}
        if cls.hints:
            cls._fields_ = [(name, _c_type(hint)) for name, hint in cls.hints.items()]


def _c_type(hint: Any) -> Any:
    if typing.get_origin(hint) is Span:
        return _CheckedSpan if CHECKED else ctypes.c_int64
    return {int: ctypes.c_int64, float: ctypes.c_double}.get(hint, hint)


if TYPE_CHECKING:
    _Structure = Any
else:

    class _Structure(ctypes.Structure, metaclass=_StructMeta):
        pass


class Struct(_Structure):
    """Named fields that Python fills, and that kernels read and write in place.

    Annotate fields as `int`, `float`, `Span[dtype]`, `Slot[struct]` or another struct.
    """

    hints: ClassVar[dict[str, Any]]
    dtypes: ClassVar[dict[str, list[np.dtype]]]  # what each span may point at
    itemsizes: ClassVar[dict[str, int]]  # 0 for amounts

    def __init__(self, **values: Any) -> None:
        self.held: Any = {}
        if values:
            self._set(values)

    @classmethod
    def with_room(cls, size: int) -> Self:
        """Every span has room for this many elements."""
        return cls().add_room(**dict.fromkeys(cls.dtypes, size))

    def add_room(self, amount: Any = np.float64, /, **sizes: int) -> Self:
        """Point each of these spans at so many zeros, and `PADDING` more, from the start of a cache line.

        They are cut from one array, which is far quicker than filling each.
        """
        itemsizes, amount_size, end, starts = self.itemsizes, np.dtype(amount).itemsize, 0, []
        for name, size in sizes.items():
            starts.append(end)
            end += (size + PADDING) * (itemsizes[name] or amount_size) + _LINE - 1 & -_LINE
        self.held[tuple(sizes)] = room = untouched(end + _LINE, np.uint8)
        first = _address(room) + _LINE - 1 & -_LINE
        spans: Any = map(first.__add__, starts)
        if CHECKED:
            spans = [_CheckedSpan(start, start, stop) for start, stop in itertools.pairwise([*spans, first + end])]
        _set_fields(self, **dict(zip(sizes, spans, strict=True)))
        return self

    def fill(self, **values: Any) -> None:
        """Set fields, and keep what they point into alive. A struct is copied in.

        A span takes an array, or an array and the index at which the span starts.
        """
        self._set(values)

    def _set(self, values: dict[str, Any]) -> None:
        if not values.keys() <= self.hints.keys():
            raise TypeError(f"{type(self).__name__} has no field {min(values.keys() - self.hints.keys())!r}")
        self.held.update(values)
        for name in values.keys() & self.dtypes.keys():
            values[name] = self._span(name, values[name])
        _set_fields(self, **values)

    def _span(self, name: str, given: Any) -> Any:
        array, start = given if isinstance(given, tuple) else (given, 0)
        if array.dtype not in self.dtypes[name]:
            raise TypeError(f"{type(self).__name__}.{name} holds {self.dtypes[name]}, not {array.dtype}")
        if not array.flags.c_contiguous:
            raise TypeError("a span needs a contiguous array")
        first = _address(array)
        address = first + start * array.itemsize
        return _CheckedSpan(address, first, first + array.nbytes) if CHECKED else address


def _address(array: np.ndarray) -> int:
    # The buffer protocol is several times as quick, but it takes only what can be written.
    return ctypes.addressof(_Bytes.from_buffer(array)) if array.flags.writeable else array.ctypes.data


def untouched(size: int, dtype: Any) -> np.ndarray:
    """Zeros that take memory only where they are written. NumPy would ask for huge pages, or clear a used block.

    That matters little in a small array, and huge pages are worth their waste in a very large one.
    """
    if not _FEWEST_MAPPED <= (n_bytes := size * np.dtype(dtype).itemsize) <= _MOST_MAPPED:
        return np.zeros(size, dtype)
    return np.frombuffer(mmap.mmap(-1, n_bytes, access=mmap.ACCESS_COPY), dtype)


def aligned(size: int, dtype: Any = np.float64, new: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line. A vector that straddles two takes twice as long to move."""
    itemsize = np.dtype(dtype).itemsize
    room = new(size + _LINE // itemsize, dtype)
    return room[-_address(room) % _LINE // itemsize :][:size]


def view(span: Span[Any], dtype: type[Element]) -> Span[Element]:
    """The same memory, as another element type. It need not be aligned."""


def reserve(counter: Span[np.int64], size: int) -> int:
    """Add to `counter[0]` atomically, and return what it held."""


def is_raised(flag: Span[np.int64]) -> bool:
    """Read a flag that another thread may set at any time."""


def prefetch(span: Span[Any], index: int) -> None:
    """Ask for an element to be brought into the cache. Any index is safe."""


def call(routine: Slot[Element], argument: Element) -> int:
    """Call another routine, whose address Python has put in a struct."""
