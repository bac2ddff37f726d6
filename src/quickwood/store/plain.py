"""A `Fitted` as plain values, which files and pickles both hold.

Nothing here refers to a class of this package, so the classes are free to change.
"""

import copy
import dataclasses
import typing
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from quickwood.data.calendar import zone_name
from quickwood.data.columns import CATEGORY, DATE, DESCRIPTIONS, INSTANT
from quickwood.data.ids import Ids
from quickwood.data.schema import Schema
from quickwood.fitted.fingerprint import Fingerprint
from quickwood.fitted.model import Fitted
from quickwood.forest import Forest
from quickwood.forest.bags import Bags
from quickwood.forest.sampling import MOST_DRAWS, Sampling
from quickwood.grow.problem import MOST_ENTRIES, MOST_FEATURES
from quickwood.store.refusals import is_whole, require
from quickwood.store.tree_checks import check_forest

_LEVEL_TYPES = {str, int, float, bool, np.longdouble}
_PLAN_ARRAYS = ("units", "rates", "chances")


def to_plain(fitted: Fitted, kinds: dict[str, type]) -> dict[str, Any]:
    """`kinds` names the parts."""
    forest = _fields_of(fitted.forest)
    del forest["n_classes"]
    return {
        "forest": forest,
        "schema": fitted.schema.to_plain(),
        "classes": list(fitted.classes),
        "bags": fitted.bags and _plain_bags(fitted.bags),
        "seed": fitted.seed,
        "weights": fitted.weights,
        "fingerprints": list(map(_fields_of, fitted.fingerprints)),
        "parts": {name: _fields_of(fitted.parts[kind]) for name, kind in kinds.items() if kind in fitted.parts},
    }


def from_plain(plain: dict[str, Any], name: str, kinds: dict[str, type]) -> Fitted:
    """Everything that a kernel will follow is checked."""
    schema, classes = Schema.from_plain(plain["schema"]), tuple(map(np.copy, plain["classes"]))
    for labels in plain["classes"]:
        require(isinstance(labels, np.ndarray) and labels.ndim == 1 and len(labels), "an output has no classes")
    # What a warm start keeps is copied, since it lets go of a mapped file.
    own = {"n_levels": plain["forest"]["n_levels"].copy(), "n_classes": tuple(map(len, classes))}
    forest = _built(Forest, plain["forest"] | own)
    _check_schema(schema, forest.n_levels)
    check_forest(forest)
    require(is_whole(plain["seed"], 0, 2**63 - 1), "the forest has no seed")
    require(plain["parts"].keys() <= kinds.keys(), f"it holds parts that a {name} does not have")
    fitted = Fitted(
        name,
        forest,
        schema,
        classes,
        bags=None if plain["bags"] is None else _bags_from(plain["bags"], forest),
        seed=plain["seed"],
        weights=None if plain["weights"] is None else _checked_weights(plain["weights"]),
        fingerprints=tuple(copy.deepcopy(_built(Fingerprint, own)) for own in plain["fingerprints"]),
        parts={kinds[part]: _built(kinds[part], fields) for part, fields in plain["parts"].items()},
    )
    require(fitted.weights is None or len(fitted.weights) == fitted.n_rows, "there is not one weight for each row")
    for fingerprint in fitted.fingerprints:
        fingerprint.check(forest.n_features)
    for part in fitted.parts.values():
        part.check(fitted)
    return fitted


def _fields_of(value: Any) -> dict[str, Any]:
    fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return {name: _fields_of(own) if dataclasses.is_dataclass(own) else own for name, own in fields.items()}


def _built(kind: Any, fields: dict[str, Any]) -> Any:
    """Undoes `_fields_of`. joblib may have turned arrays into memory maps."""
    values, hints = {}, typing.get_type_hints(kind)
    for name, hint in ((field.name, hints[field.name]) for field in dataclasses.fields(kind)):
        value = _built(hint, fields[name]) if dataclasses.is_dataclass(hint) else fields[name]
        require(not isinstance(hint, type) or isinstance(value, hint), f"{name!r} has the wrong type")
        values[name] = np.asarray(value) if isinstance(value, np.memmap) else value
    return kind(**values)


def _check_schema(schema: Schema, n_levels: np.ndarray) -> None:
    size = schema.n_features
    require(
        is_whole(size, 1, MOST_FEATURES) and schema.n_columns == len(n_levels),
        "the schema and the trees differ in columns",
    )
    if schema.names is not None:
        require(len(schema.names) == size and set(map(type, schema.names)) <= _LEVEL_TYPES, "a column has no name")
    for feature in [*schema.kinds, *schema.levels, *schema.in_nanoseconds, *schema.ordered, *schema.ids]:
        require(is_whole(feature, 0, size - 1), "the schema describes a column that it does not have")
    for feature, zone in schema.calendars.items():
        is_date = is_whole(feature, 0, size - 1) and schema.kinds.get(feature) in (DATE, INSTANT)
        require(is_date and zone_name(zone) == zone, "a calendar is not that of a date")
    require(set(schema.kinds.values()) <= DESCRIPTIONS.keys(), "a column is of an unknown kind")
    categories = {feature for feature, kind in schema.kinds.items() if kind == CATEGORY}
    require(categories == schema.levels.keys(), "the category columns are not those that have levels")
    is_apart = schema.ids.keys().isdisjoint(schema.ordered)
    require(is_apart and categories >= {*schema.ordered, *schema.ids}, "a column is of two kinds")
    for feature, levels in schema.levels.items():
        are_plain = (
            type(levels) is list and set(map(type, levels)) <= _LEVEL_TYPES and (levels or feature in schema.ids)
        )
        require(are_plain and len(set(levels)) == len(levels), "a column's levels are not distinct text or numbers")
        require(feature not in schema.ids or _fit(schema.ids[feature], len(levels)), "a column's ids have no codes")
    require(np.array_equal(schema.n_levels, n_levels), "the schema and the trees differ in their counts of levels")


def _fit(ids: Ids, n_named: int) -> bool:
    has_codes = (
        ids.codes.dtype == np.int64 and ids.codes.shape == (n_named,) and is_whole(ids.n_levels, 1, MOST_ENTRIES)
    )
    has_digests = ids.digests.dtype == np.uint64 and ids.digests.shape in ((0,), (ids.n_levels,))
    return bool(has_codes and has_digests and ((ids.codes >= 0) & (ids.codes < ids.n_levels)).all())


def _plain_bags(bags: Bags) -> dict[str, Any]:
    """Equal arrays are held once, however many warm starts used them, and equal runs in a row are joined."""
    arrays: dict[tuple[str, bytes], tuple[int, np.ndarray]] = {}
    plans: dict[Sampling | None, Any] = {None: None}
    runs: list[dict[str, Any]] = []
    for n_trees, sampling in bags.runs:
        if sampling is not None and sampling not in plans:
            plans[sampling] = plan = _fields_of(sampling)
            plan["strata"] = None if sampling.strata is None else sampling.strata.tolist()
            for name in (name for name in _PLAN_ARRAYS if plan[name] is not None):
                plan[name] = arrays.setdefault((name, xxh3_128_digest(plan[name])), (len(arrays), plan[name]))[0]
        if runs and runs[-1]["sampling"] == plans[sampling]:
            runs[-1]["n_trees"] += int(n_trees)
        elif n_trees:
            runs.append({"n_trees": int(n_trees), "sampling": plans[sampling]})
    return {"n_rows": int(bags.n_rows), "runs": runs, "arrays": [array for _, array in arrays.values()]}


def _bags_from(plain: dict[str, Any], forest: Forest) -> Bags:
    require(is_whole(plain["n_rows"], 0, MOST_ENTRIES), "the number of training rows is impossible")
    sizes = [run["n_trees"] for run in plain["runs"]]
    are_counts = all(is_whole(size, 1, forest.n_trees) for size in sizes)
    require(are_counts and sum(sizes) == forest.n_trees, "the samples do not match the trees")
    arrays = [_Table.of(array) for array in plain["arrays"]]
    samplings = [run["sampling"] and _sampling_from(run["sampling"], arrays) for run in plain["runs"]]
    require(all(own is None or isinstance(own, Sampling) for own in samplings), "a sample has no plan")
    return Bags(plain["n_rows"], tuple(zip(sizes, samplings, strict=True)))


class _Table(typing.NamedTuple):
    """An array of a plan. Any number of plans may share it, so it is read only once."""

    array: np.ndarray
    least: float
    most: float
    n_positive: int

    @classmethod
    def of(cls, array: np.ndarray) -> "_Table":
        require(array.dtype in (np.int32, np.float64) and array.ndim == 1 and len(array), "a sample has a wrong array")
        return cls(np.array(array), array.min(), array.max(), int(np.count_nonzero(array)))  # a copy, as above


def _checked_weights(weights: np.ndarray) -> np.ndarray:
    table = _Table.of(weights)
    require(weights.dtype == np.float64 and table.least >= 0 and 0 < table.most < np.inf, "the weights are impossible")
    return table.array


def _sampling_from(plain: dict[str, Any], arrays: list[_Table]) -> Sampling:
    places = [plain[name] for name in _PLAN_ARRAYS]
    require(all(at is None or is_whole(at, 0, len(arrays) - 1) for at in places), "a sample lacks its arrays")
    units, rates, chances = tables = [None if at is None else arrays[at] for at in places]
    plain = {"is_honest": False} | plain
    plain |= {"strata": None if plain["strata"] is None else np.array(plain["strata"], np.int64)}
    plan = _built(Sampling, plain | {name: own and own.array for name, own in zip(_PLAN_ARRAYS, tables, strict=True)})
    require(is_whole(plan.n_rows, 1, MOST_ENTRIES), "a sample has an impossible number of rows")
    require(not (plan.is_honest and plan.replace), "an honest sample is drawn with replacement")
    if units:
        fits = units.array.dtype == np.int32 and len(units.array) == plan.n_rows
        require(fits and units.least >= -1 and 0 <= units.most < plan.n_rows, "a sample has impossible units")
    n_units = int(units.most) + 1 if units else plan.n_rows
    for own in filter(None, (rates, chances)):
        require(len(own.array) == n_units, "a sample does not have one weight for each row")
        require(
            own.array.dtype == np.float64 and own.least >= 0 and 0 < own.most < np.inf,
            "the sampling weights are impossible",
        )
    if plan.strata is not None:
        require(plan.strata.shape[1:] == (2,), "a sample has impossible strata")
        (sizes, draws), is_plain = plan.strata.T, rates is None or (plan.replace and rates.least > 0)
        are_counts = is_plain and 0 < plan.strata.min() <= plan.strata.max() <= MOST_DRAWS
        fits = (sizes.sum(), draws.sum()) == (n_units, plan.n_draws) and (plan.replace or (draws <= sizes).all())
        require(are_counts and fits, "a sample has impossible strata")
    most_draws = MOST_DRAWS if plan.replace else rates.n_positive if rates else n_units
    require(is_whole(plan.n_draws, 1, most_draws), "a sample has an impossible number of draws")
    return plan
