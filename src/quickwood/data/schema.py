"""`Schema`: what a model knows of its columns, and the one way that input becomes a `Matrix`."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from scipy import sparse

from quickwood.data.calendar import PARTS, calendar_parts
from quickwood.data.columns import (
    CATEGORY,
    DESCRIPTIONS,
    EMPTY,
    NUMBER,
    TIMES,
    Column,
    as_level,
    sorted_levels,
    spelled_numbers,
)
from quickwood.data.few_rows import FewRows
from quickwood.data.ids import UNSEEN, IdCodes, Ids
from quickwood.data.matrix import EXACT_IN_FLOAT32, Matrix, exact_floats
from quickwood.data.parts import Part, assemble, map_columns, read_number_blocks
from quickwood.data.sources import ArraySource, FrameSource, Source, source_of
from quickwood.data.times import spelled_times
from quickwood.support.warning import warn

_WIDE = 1 << 12  # columns. Wider chunks take more cells, since each chunk has a cost for every column.
_CHUNK_CELLS = 1 << 22
_FEW_CELLS = 1 << 11
_MOST_NAMED = 5
Unseen = dict[int, list[Any]]


class UnseenLevelWarning(UserWarning):
    """A category column holds a level that the training data did not. Such a row follows the rare levels.

    Examples
    --------
    >>> import warnings
    >>> from quickwood import UnseenLevelWarning
    >>> warnings.simplefilter("ignore", UnseenLevelWarning)
    """


@dataclass(frozen=True, eq=False)
class Schema:
    """`kinds` lists the features that are not plain numbers.

    A category becomes the place of its value among the feature's `levels`, which are sorted unless they are
    `ordered`. A date becomes the time since 1970 in UTC, and a duration its length, in microseconds or, if
    training needed them, in nanoseconds. The matrix has a column for each feature, and after those the `PARTS` of
    each date in `calendars`.
    """

    n_features: int
    names: tuple[Any, ...] | None = None
    kinds: dict[int, str] = field(default_factory=dict)
    levels: dict[int, list[Any]] = field(default_factory=dict)
    in_nanoseconds: tuple[int, ...] = ()
    ordered: tuple[int, ...] = ()  # categories whose codes trees split as numbers
    ids: dict[int, Ids] = field(default_factory=dict)
    calendars: dict[int, str] = field(default_factory=dict)  # the time zone of each, in order of feature
    n_present: dict[int, int] = field(default_factory=dict)  # of each unordered category, while it is being fitted

    def __getstate__(self) -> dict[str, Any]:
        return {own.name: getattr(self, own.name) for own in fields(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An imputer's pickle holds this class, perhaps without its later fields."""
        Schema.__init__(self, **{own.name: state[own.name] for own in fields(self) if own.name in state})

    @property
    def n_columns(self) -> int:
        return self.n_features + len(PARTS) * len(self.calendars)

    @cached_property
    def owners(self) -> np.ndarray:
        """The feature that each column comes from."""
        return np.append(np.arange(self.n_features), np.repeat(list(self.calendars), len(PARTS))).astype(np.int32)

    def columns_of(self, feature: int) -> list[int]:
        return np.flatnonzero(self.owners == feature).tolist() if feature in self.calendars else [feature]

    def by_feature(self, amounts: np.ndarray) -> np.ndarray:
        """Sums over each feature's columns, which lie along the last axis."""
        sums, parts = amounts[..., : self.n_features].copy(), amounts[..., self.n_features :]
        sums[..., list(self.calendars)] += parts.reshape(*parts.shape[:-1], len(self.calendars), len(PARTS)).sum(
            axis=-1
        )
        return sums

    @cached_property
    def column_names(self) -> list[str]:
        return self.display_names + [f"{self.display_names[at]}'s {part}" for at in self.calendars for part in PARTS]

    def feature_numbers(self, features: Any, asker: str = "The model") -> list[int]:
        """One feature or several, each by its name or else by its position."""
        given = [features] if isinstance(features, str | Integral) else list(features)
        for feature in given:
            is_position = isinstance(feature, Integral) and 0 <= int(feature) < self.n_features
            if isinstance(feature, bool | np.bool_) or not (feature in self._numbers or is_position):
                raise ValueError(
                    f"{asker} has no feature {feature!r}. Give a name, such as {self.display_names[0]!r}, "
                    f"or a position below {self.n_features}."
                )
        return [int(self._numbers.get(feature, feature)) for feature in given]

    @cached_property
    def _numbers(self) -> dict[Any, int]:
        return {name: at for names in (self.display_names, self.names or ()) for at, name in enumerate(names)}

    @property
    def n_levels(self) -> np.ndarray:
        """For each column, as trees see them: 0 for a number."""
        counts = np.zeros(self.n_columns, np.int32)
        for feature in self.levels.keys() - self.ordered:
            counts[feature] = self.ids[feature].n_levels if feature in self.ids else len(self.levels[feature])
        return counts

    def levels_by_code(self, feature: int, stand_in: Any = "(an id)") -> list[Any]:
        """With `stand_in` for each id that is not kept."""
        if feature not in self.ids:
            return self.levels[feature]
        levels: list[Any] = [stand_in] * self.ids[feature].n_levels
        for level, code in self.codes[feature].items():
            levels[code] = level
        return levels

    def example_levels(self, feature: int) -> list[Any]:
        """The levels that are kept, or else a value of their type."""
        levels = self.levels.get(feature, [])
        return levels if levels or feature not in self.ids else ["" if self.ids[feature].is_text else 0]

    def text_or_not(self, feature: int) -> set[bool]:
        """Whether a category's levels are text: both answers if it has numbers too, which sort first."""
        levels = self.example_levels(feature)
        return {isinstance(levels[0], str), isinstance(levels[-1], str)}

    @cached_property
    def times(self) -> list[int]:
        """The features that are dates or durations."""
        return sorted(feature for feature, kind in self.kinds.items() if kind in TIMES)

    @cached_property
    def display_names(self) -> list[str]:
        return [str(name) for name in self.names] if self.names else [f"x{at}" for at in range(self.n_features)]

    @cached_property
    def codes(self) -> dict[int, dict[Any, int]]:
        """For each category feature, the code of each level."""
        return {
            feature: IdCodes(own, self.ids[feature]) if feature in self.ids else dict(zip(own, itertools.count()))
            for feature, own in self.levels.items()
        }

    def attributes(self) -> dict[str, Any]:
        """scikit-learn's fitted attributes. It takes only text for names."""
        if self.names and all(isinstance(name, str) for name in self.names):
            return {"n_features_in_": self.n_features, "feature_names_in_": np.array(self.names, object)}
        return {"n_features_in_": self.n_features}

    def name_of(self, column: int) -> Any:
        feature = int(self.owners[column]) if column >= self.n_features else column
        return self.names[feature] if self.names else feature

    def encode(self, X: Any, model_name: str = "the model", n_threads: int = 1) -> Matrix:
        """All of X as one matrix."""
        ((_, matrix),) = self.encode_chunks(source_of(X), model_name, n_threads, most_cells=None)
        return matrix

    def encode_known(self, X: Any, model_name: str, n_threads: int = 1) -> tuple["Schema", Matrix]:
        """X for growing more trees, which cannot learn new levels. Its ids take the codes of those not kept."""
        source, unseen, levels, ids = source_of(X), Unseen(), dict(self.levels), dict(self.ids)
        places = self.places(source, model_name)
        for feature, own in self.ids.items():
            distinct = source.column(places[feature], self.name_of(feature), True).as_category().distinct or []
            codes = self.codes[feature] | dict(zip(distinct, self._codes_of(feature, distinct), strict=True))
            new = sorted_levels(level for level, code in codes.items() if code == UNSEEN)
            free = [] if len(own.digests) else np.setdiff1d(np.arange(own.n_levels), own.codes).tolist()
            if len(new) > len(free):
                unseen[feature] = new
            codes |= zip(new, free, strict=False)
            levels[feature], ids[feature] = list(codes), replace(own, codes=np.array(list(codes.values()), np.int64))
        schema = replace(self, levels=levels, ids=ids) if ids else self
        matrix = schema._encode(source, places, unseen, n_threads)
        if unseen:
            raise ValueError(f"warm_start cannot add levels, but X has {self._name_levels(unseen)}. Fit afresh.")
        return schema, matrix

    def encode_chunks(
        self, source: Source, model_name: str, n_threads: int, most_cells: int | None = _CHUNK_CELLS
    ) -> Iterator[tuple[slice, Matrix]]:
        """Rows in order, a bounded number at a time where encoding needs a copy. Warns once of unseen levels."""
        n_rows, places, unseen = source.shape[0], self.places(source, model_name), Unseen()
        cells = source.cells if isinstance(source, ArraySource) and not self.kinds else None
        no_copy = cells is not None and (sparse.issparse(cells) or cells.dtype in (np.float32, np.float64))
        n_chunks_in_one = min(4, -(-self.n_columns // _WIDE))
        step = n_rows if no_copy or most_cells is None else max(1, most_cells * n_chunks_in_one // self.n_columns)
        for start in range(0, n_rows, step):
            chunk = source if step >= n_rows else source.rows(slice(start, start + step))
            places = places if chunk is source else self.places(chunk, model_name)  # dicts may differ in extra keys
            yield slice(start, start + step), self._encode(chunk, places, unseen, n_threads)
        if unseen:
            message = f"Levels not seen at fit time: {self._name_levels(unseen)}."
            warn(f"{message} They go with the rare levels, or else the larger side.", UnseenLevelWarning)

    def places(self, source: Source, model_name: str) -> np.ndarray:
        """Where each feature is among the source's columns."""
        if source.names and tuple(source.names) == self.names:
            return np.arange(self.n_features)
        if self.names and source.names:
            place_of = {name: place for place, name in enumerate(source.names)}
            absent = [name for name in self.names if name not in place_of]
            if not absent:
                return np.array([place_of[name] for name in self.names])
            if any(isinstance(name, str) for name in self.names):
                raise ValueError(f"X lacks the column{'s' * (len(absent) > 1)} {_listed(absent)}, seen at fit time.")
        elif hasattr(source, "records"):
            raise ValueError(f"A dict needs column names, but {model_name} was fitted without them. Pass an array.")
        if source.shape[1] != self.n_features:
            raise ValueError(
                f"X has {source.shape[1]} features, but {model_name} is expecting {self.n_features} features as input."
            )
        return np.arange(self.n_features)

    def _encode(self, source: Source, places: np.ndarray, unseen: Unseen, n_threads: int) -> Matrix:
        if isinstance(source, ArraySource):
            refuse_sparse_categories(source, bool(self.kinds))
            if not self.kinds and (source.cells.dtype != object or not self.names):
                return Matrix.from_numbers(source.numbers())
        drops_nanoseconds = self.times and isinstance(source, FrameSource) and not source.is_pandas  # from its lists
        if source.shape[0] * self.n_features <= _FEW_CELLS and not drops_nanoseconds:
            quick = self.few_rows.encode(source.as_lists(places))
            if quick is not None:
                return Matrix(quick)

        def part(feature: int) -> Part:
            column = source.column(places[feature], self.name_of(feature), feature in self.kinds)
            return self.part_of(feature, column, unseen)

        parts, rest = read_number_blocks(source, places, self._plain_features)
        parts += map_columns(part, [*rest, *self.kinds], source.shape[0], n_threads)
        return assemble(parts, source.shape[0], self.n_columns, n_threads)

    @cached_property
    def _plain_features(self) -> list[int]:
        return [feature for feature in range(self.n_features) if feature not in self.kinds]

    @cached_property
    def few_rows(self) -> FewRows:
        return FewRows(self)

    def part_of(self, feature: int, column: Column, unseen: Unseen) -> Part:
        """The matrix's columns that come from this one."""
        values, remainders = self._encode_column(feature, column, unseen)
        if feature not in self.calendars:
            return feature, values, remainders
        parts = calendar_parts(values, 1e9 if feature in self.in_nanoseconds else 1e6, self.calendars[feature])
        block = np.concatenate([values[None], parts.T]).T
        padded = None if remainders is None else np.pad(remainders[:, None], ((0, 0), (0, len(PARTS))))
        return self.columns_of(feature), block, padded

    def _encode_column(self, feature: int, column: Column, unseen: Unseen) -> tuple[np.ndarray, np.ndarray | None]:
        """Values and remainders."""
        kind = self.kinds.get(feature, NUMBER)
        if kind == EMPTY or column.is_empty():
            return np.full(len(column.values), np.nan, np.float32), None
        if kind == CATEGORY:
            return self._encode_levels(feature, column.as_category(), unseen), None
        if kind == NUMBER:
            column = column.as_numbers()
        elif column.kind == CATEGORY:
            column = spelled_times(column.without_order(), kind, self.name_of(feature))
        if column.kind != kind:
            words = (level for level in column.distinct or () if spelled_numbers([level]) is None)
            example = next((f", such as {word!r}" for word in words), "")
            raise ValueError(
                f"Column {self.name_of(feature)!r} held {DESCRIPTIONS[kind]} at fit time, "
                f"but now holds {DESCRIPTIONS[column.kind]}{example}."
            )
        if kind == NUMBER and column.missing is None:
            return exact_floats(column.values)
        missing = column.is_missing()
        if kind == NUMBER:
            values, remainders = exact_floats(column.values)
        else:
            values, remainders = _encode_times(column.values, missing, feature in self.in_nanoseconds)
        if not missing.any():
            return values, remainders
        return np.where(missing, np.nan, values), None if remainders is None else np.where(missing, 0, remainders)

    def _codes_of(self, feature: int, distinct: list[Any]) -> list[int]:
        codes = self.codes[feature]
        if isinstance(codes, IdCodes):
            return list(map(codes.find, distinct))
        return list(map(codes.get, distinct, itertools.repeat(UNSEEN)))

    def _encode_levels(self, feature: int, column: Column, unseen: Unseen) -> np.ndarray:
        distinct, known_as_text = column.distinct or [], self.text_or_not(feature)
        if True not in known_as_text and str in set(map(type, distinct)):
            column = column.with_number_levels()
            distinct = column.distinct or []
        found = self._codes_of(feature, distinct)
        if UNSEEN in found:
            new = [value for value, code in zip(distinct, found, strict=True) if code == UNSEEN]
            if strangers := [value for value in new if isinstance(value, str) not in known_as_text]:
                example = f", such as {self.levels[feature][0]!r}," if self.levels[feature] else ","
                raise ValueError(
                    f"Column {self.name_of(feature)!r} held {'text' if True in known_as_text else 'numbers'} at fit "
                    f"time{example} but now holds {strangers[0]!r}."
                )
            if feature not in self.ids:
                unseen[feature] = list(dict.fromkeys(unseen.get(feature, []) + new))[: _MOST_NAMED + 1]
        codes = np.array([*found, np.nan], np.float32 if max(found, default=0) <= EXACT_IN_FLOAT32 else np.float64)
        if feature in self.ordered:  # it has no place in the order
            codes[codes == UNSEEN] = np.nan
        return codes[column.values]

    def _name_levels(self, unseen: Unseen) -> str:
        return "; ".join(
            f"{_listed(new)} in column {self.name_of(feature)!r}" for feature, new in sorted(unseen.items())
        )

    def to_plain(self) -> dict[str, Any]:
        return {
            "n_features": self.n_features,
            "names": self.names and [as_level(name) for name in self.names],
            "kinds": list(map(list, sorted(self.kinds.items()))),
            "levels": list(map(list, sorted(self.levels.items()))),
            "in_nanoseconds": list(self.in_nanoseconds),
            "ordered": list(self.ordered),
            "ids": [[feature, dict(vars(own))] for feature, own in sorted(self.ids.items())],
            "calendars": list(map(list, self.calendars.items())),
        }

    @classmethod
    def from_plain(cls, saved: dict[str, Any]) -> "Schema":
        return cls(
            saved["n_features"],
            saved["names"] and tuple(saved["names"]),
            dict(saved["kinds"]),
            dict(saved["levels"]),
            tuple(saved["in_nanoseconds"]),
            tuple(saved["ordered"]),
            {feature: Ids(**own) for feature, own in saved["ids"]},
            dict(saved["calendars"]),
        )


def _listed(values: list[Any]) -> str:
    return ", ".join(map(repr, values[:_MOST_NAMED])) + " and more" * (len(values) > _MOST_NAMED)


def _encode_times(times: np.ndarray, missing: np.ndarray, in_nanoseconds: bool) -> tuple[np.ndarray, np.ndarray | None]:
    kind, present = times.dtype.kind, np.where(missing, np.zeros(1, times.dtype), times)
    micro = present.astype(f"{kind}8[us]")
    if in_nanoseconds and np.abs(micro.view(np.int64)).max() < 2**63 // 1000:
        return exact_floats(present.astype(f"{kind}8[ns]").view(np.int64))
    finer = (present - micro) / np.timedelta64(1, "us") if np.datetime_data(times.dtype)[0] == "ns" else np.zeros(1)
    if in_nanoseconds or finer.any():
        return (micro.view(np.int64) + finer) * (1000 if in_nanoseconds else 1), None
    return exact_floats(micro.view(np.int64))


def refuse_sparse_categories(source: ArraySource, has_categories: bool) -> None:
    if has_categories and sparse.issparse(source.cells):
        raise NotImplementedError("Categorical features not supported with sparse inputs. Pass a dense X.")
