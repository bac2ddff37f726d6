"""Keeps the values of id-like columns, such as e-mail addresses, out of a fitted model."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from quickwood.data.ids import Ids, digest_of
from quickwood.data.schema import Schema
from quickwood.forest import Forest
from quickwood.forest.nodes import HASHED
from quickwood.structure import LEVELS, in_parts
from quickwood.structure.level_sets import level_sets
from quickwood.support.warning import warn

_FEWEST_IDS, _DISTINCT = 10, 0.75  # ids have so many levels, and as many as this share of their values
_MOST_LEVELS_UNUSED = 100  # a column with more, that no tree uses, is treated as ids however often they repeat
_FIGURES = re.compile(r"\W{0,3}\d[\d\s.,:/'T-]*\W{0,3}")  # such as 1200, $1,200.50, 12 % or 2024-03-01
_SAMPLED_LEVELS = 200


def without_ids(schema: Schema, forest: Forest, chosen: Collection[int]) -> Schema:
    """The schema with only those levels of such columns that a split names. Codes stay as they are.

    Text that looks like figures gets a warning, unless the user has `chosen` it as a category.
    """
    sizes = {feature: len(schema.levels[feature]) for feature in schema.n_present}
    id_like = {at for at, size in sizes.items() if size >= _FEWEST_IDS and size > _DISTINCT * schema.n_present[at]}
    large = [feature for feature, size in sizes.items() if size > _MOST_LEVELS_UNUSED and feature not in id_like]
    suspects = sorted(id_like.union(large, schema.ids) - _used_features(forest, large))
    schema = replace(schema, n_present={}) if sizes else schema
    if not suspects:
        return schema
    needed, hashed = _levels_needed(forest, suspects)
    levels, ids = dict(schema.levels), dict(schema.ids)
    for feature in suspects:
        own, n_levels = schema.levels[feature], len(needed[feature])
        known = ids.get(feature) or Ids(n_levels, np.arange(n_levels), np.empty(0, np.uint64), isinstance(own[-1], str))
        digests, named = known.digests, np.flatnonzero(needed[feature][known.codes] & (feature not in hashed))
        if feature in hashed and not len(digests):
            digests = np.zeros(n_levels, np.uint64)
            digests[known.codes] = np.fromiter(map(digest_of, own), np.uint64)
        named = named[np.argsort(known.codes[named])]
        levels[feature], ids[feature] = (
            [own[at] for at in named],
            replace(known, codes=known.codes[named], digests=digests),
        )
        if feature not in chosen and feature not in schema.ids:
            _warn_of_figures(schema.name_of(feature), own)
    return replace(schema, levels=levels, ids=ids)


def merged_ids(first: Any, second: Schema) -> Any:
    """The schema for the trees of two fits, which may have kept different ids. None if their columns differ."""
    if first is None or first is second:
        return first
    levels, ids = dict(first.levels), first.ids | second.ids
    if not np.array_equal(first.n_levels, second.n_levels):
        return None
    for feature in ids:
        if any(feature not in own.ids for own in (first, second)):  # one has every level
            levels[feature] = (second if feature in first.ids else first).levels[feature]
            continue
        codes = dict(sorted((first.codes[feature] | second.codes[feature]).items(), key=lambda pair: pair[1]))
        digests = max(first.ids[feature].digests, second.ids[feature].digests, key=len)
        levels[feature] = list(codes)
        ids[feature] = replace(ids[feature], codes=np.array(list(codes.values()), np.int64), digests=digests)
    merged = replace(first, levels=levels, ids={at: ids[at] for at in first.ids.keys() & second.ids.keys()})
    for own in (first, second):
        same_columns = (own.names, own.kinds, own.in_nanoseconds, own.ordered)
        if same_columns != (merged.names, merged.kinds, merged.in_nanoseconds, merged.ordered):
            return None
        if not all(own.codes[at].items() <= merged.codes[at].items() for at in own.levels):
            return None
    return merged if all(len(np.unique(own.codes)) == len(own.codes) for own in merged.ids.values()) else None


def _used_features(forest: Forest, features: list[int]) -> set[int]:
    """Among these. The first tree nearly always uses them all."""
    used: set[int] = set()
    for first, end in ((0, 1), (1, forest.n_trees)):
        for part in in_parts(forest.trees(first, end)) if first < end and len(used) < len(features) else ():
            used.update(np.intersect1d(part.features, features).tolist())
    return used


def _levels_needed(forest: Forest, features: list[int]) -> tuple[dict[int, np.ndarray], set[int]]:
    """For each feature, the codes that a split sets apart from unseen ones. Then those split in a random order."""
    named, hashed = {feature: np.zeros(forest.n_levels[feature] + 1, bool) for feature in features}, set[int]()
    for part in in_parts(forest):
        splits = np.flatnonzero((part.kinds == LEVELS) & np.isin(part.features, features))
        hashed.update(part.features[splits[part.forms[splits] == HASHED]].tolist())
        if len(splits := splits[part.forms[splits] != HASHED]):
            sets = level_sets(part)
            for feature in np.unique(part.features[splits]).tolist():
                named[feature][sets.members(splits[part.features[splits] == feature])] = True
    return {feature: marks[:-1] for feature, marks in named.items()}, hashed


def _warn_of_figures(name: object, levels: list[object]) -> None:
    sample = [level for level in levels[:: -(-len(levels) // _SAMPLED_LEVELS)] if isinstance(level, str)]
    figures = [level for level in sample if _FIGURES.fullmatch(level.strip())]
    if figures and len(figures) >= 0.9 * len(sample):
        warn(
            f"Column {name!r} goes unused or nearly so: it holds text such as {figures[-1]!r}, which seldom repeats, "
            "and so is taken for ids. If these are numbers or dates, convert the column. If they are ids, drop it."
        )
