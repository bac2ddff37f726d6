"""One pass over a Dask X, which finds its size and one schema for all its partitions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask import delayed
from dask.sizeof import sizeof

from quickwood.dask.blocks import blocks_of, fingerprint, joined
from quickwood.dask.cluster import Cluster, SameVersion
from quickwood.dask.footprint import Footprint, encoded_bytes
from quickwood.data.calendar import UTC
from quickwood.data.columns import CATEGORY, DESCRIPTIONS, EMPTY, NUMBER, sorted_levels, spelled_numbers
from quickwood.data.learning import learn_schema
from quickwood.data.schema import Schema
from quickwood.estimators.ensemble import Ensemble


@dataclass(frozen=True)
class Summary:
    """Of one partition that has rows."""

    n_rows: int
    schema: Schema
    raw_bytes: int
    encoded_bytes: int
    fingerprint: int


@dataclass(frozen=True)
class Survey:
    """Partitions without rows are left out."""

    blocks: list[Any]
    summaries: list[Summary]

    @property
    def starts(self) -> np.ndarray:
        """The first row of each block, and then the number of rows."""
        return np.cumsum([0, *(summary.n_rows for summary in self.summaries)])

    def footprint(self, n_outputs: int) -> Footprint:
        raw = [summary.raw_bytes for summary in self.summaries]
        encoded = sum(summary.encoded_bytes for summary in self.summaries)
        return Footprint(int(self.starts[-1]), n_outputs, sum(raw), encoded, max(raw))

    def checked_blocks(self) -> list[Any]:
        """For later passes. If rows had moved since the survey, they would be paired with other rows' targets."""
        pairs = zip(self.blocks, self.summaries, strict=True)
        return [delayed(_unchanged)(block, summary.fingerprint) for block, summary in pairs]

    def schema(self) -> Schema:
        """What `learn_schema` would make of all the rows at once."""
        schemas = [summary.schema for summary in self.summaries]
        first, kinds, levels, ordered, n_present = schemas[0], {}, {}, [], {}
        if any((schema.names, schema.n_features) != (first.names, first.n_features) for schema in schemas):
            raise ValueError("The partitions of X do not all have the same columns, in the same order.")
        for feature in sorted(set().union(*(schema.kinds for schema in schemas))):
            found = sorted({schema.kinds.get(feature, NUMBER) for schema in schemas} - {EMPTY}) or [EMPTY]
            lists = [schema.levels[feature] for schema in schemas if feature in schema.levels]
            if found == [CATEGORY, NUMBER] and all(map(spelled_numbers, lists)):  # text, with fractions elsewhere
                continue
            if len(found) > 1:
                raise ValueError(
                    f"Column {first.name_of(feature)!r} holds {DESCRIPTIONS[found[0]]} in one partition and "
                    f"{DESCRIPTIONS[found[1]]} in another. Give it one type, or list it in categorical_features."
                )
            if found != [NUMBER]:
                kinds[feature] = found[0]
            if any(feature in schema.ordered for schema in schemas):
                if any(own != lists[0] for own in lists):
                    raise ValueError(f"Column {first.name_of(feature)!r} declares other levels in each partition.")
                levels[feature] = lists[0]
                ordered.append(feature)
            elif lists:
                levels[feature] = sorted_levels(set().union(*lists))
                n_present[feature] = sum(schema.n_present.get(feature, 0) for schema in schemas)
        in_nanoseconds = tuple(sorted(set().union(*(schema.in_nanoseconds for schema in schemas))))
        zones = {at: {own.calendars[at] for own in schemas if at in own.calendars} for at in kinds}
        calendars = {at: own.pop() if len(own) == 1 else UTC for at, own in zones.items() if own}
        return Schema(
            first.n_features, first.names, kinds, levels, in_nanoseconds, tuple(ordered), {}, calendars, n_present
        )


def survey_of(cluster: Cluster, model: Ensemble, X: Any, *columns: Any) -> tuple[Survey, list[Any]]:
    """The survey, and the `columns` (y, the weights and the like) in memory, all from one computation."""
    blocks, known = blocks_of(X), (earlier := model._earlier()) and earlier.schema
    how = delayed((model.categorical_features, known, type(model).__name__), traverse=False)
    tasks = [delayed(SameVersion(_summarise))(block, how) for block in blocks]
    summaries, collected = collect(cluster, columns, tasks)
    kept = [number for number, summary in enumerate(summaries) if summary]
    if not kept:
        raise ValueError("X has 0 sample(s) while a minimum of 1 is required.")
    return Survey([blocks[number] for number in kept], [summaries[number] for number in kept]), collected


def collect(cluster: Cluster, collections: tuple[Any, ...], tasks: list[Any]) -> tuple[list[Any], list[Any]]:
    """The results of some tasks, and some collections in memory. Those that are not lazy stay as they are."""
    blocks = [blocks_of(collection) for collection in collections]
    # A task of its own for each block, since y and the weights may be the same collection.
    results = iter(cluster.gather([delayed(_detached)(block) for own in blocks for block in own] + tasks))
    collected = [
        joined([next(results) for _ in own]) if own else collection
        for collection, own in zip(collections, blocks, strict=True)
    ]
    return list(results), collected


def _detached(block: Any) -> Any:
    """A column may be a view, which would keep its whole partition in the worker's memory."""
    return block.copy()


def _summarise(block: Any, how: tuple[Any, Schema | None, str]) -> Summary | None:
    categorical_features, schema, model_name = how
    if not block.shape[0]:
        return None
    if schema is None:
        schema, matrix = learn_schema(block, categorical_features)
    else:
        matrix = schema.encode_known(block, model_name)[1]
    return Summary(block.shape[0], schema, sizeof(block), encoded_bytes(matrix), fingerprint(block))


def _unchanged(block: Any, expected: int) -> Any:
    if fingerprint(block) != expected:
        raise ValueError(
            "A partition of X had other rows, or the same in another order, when it was computed again. "
            "A shuffle or a merge can do that, as can a file that changes. Write the data to Parquet and fit on that."
        )
    return block
