"""The columns that `quickwood predict` writes."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from quickwood.cli.options import Decision
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.forests import ForestClassifier, ForestRegressor

Results = dict[str, Any]  # by the name of the model's method


class AnswerTables:
    """A task's subclass checks the request at once, and then turns each batch's results into columns."""

    model: TreeModel
    calls: dict[str, dict[str, Any]]  # the model's methods, with their options
    n_reasons: int | None
    explained: Any = None  # the output that reasons are for

    def results(self, X: pa.Table) -> Results:
        results = {method: getattr(self.model, method)(X, **options) for method, options in self.calls.items()}
        if self.n_reasons:
            from quickwood.inspection import reasons

            results["reasons"] = reasons(self.model, X, self.n_reasons, output=self.explained)
        return results

    def tables(self, batches: Iterable[tuple[pa.Table, Results]], advance: Callable[[int], None]) -> Iterator[pa.Table]:
        for kept, results in batches:
            columns = self._columns(results)
            if "reasons" in results:
                columns |= zip(results["reasons"].column_names, results["reasons"].columns, strict=True)
            if clashes := columns.keys() & kept.column_names:
                raise ValueError(f"Cannot --keep the column {min(clashes)!r}: the output has one of that name.")
            yield pa.table(dict(zip(kept.column_names, kept.columns, strict=True)) | columns)
            advance(len(next(iter(columns.values()))))

    def _columns(self, results: Results) -> dict[str, Any]:
        raise NotImplementedError


class Answers(AnswerTables):
    """Of classes or numbers."""

    def __init__(
        self,
        model: TreeModel,
        proba: bool,
        interval: float | None,
        threshold: float | None,
        decision: Decision,
        n_reasons: int | None,
    ) -> None:
        self.model, self.proba, self.threshold = model, proba, threshold
        self.classes = classes[0].tolist() if (classes := fitted_of(model).classes) else []
        if proba and not self.classes:
            raise ValueError("--proba is for classes, but this model predicts a number. Try --interval 0.9.")
        positive, self.n_reasons = decision.positive, n_reasons
        if costs := decision.costs():
            self.threshold, positive = self._at_least_cost(costs)
        self.positive = self._positive_place(positive)
        # A reason speaks of the class that is flagged, or else of the one that is predicted.
        self.explained = self.classes[self.positive] if self.threshold is not None else positive
        self.calls: dict[str, dict[str, Any]] = {
            "predict_proba" if proba or self.threshold is not None else "predict": {}
        }
        if interval is not None:
            method = "predict_set" if self.classes else "predict_interval"
            if not 0 < interval < 1:
                raise ValueError(f"--interval is a coverage above 0 and below 1, such as 0.9. Got {interval}.")
            if not isinstance(model, ForestClassifier | ForestRegressor):
                raise ValueError(f"--interval needs a forest, but this model is a {type(model).__name__}.")
            self.calls[method] = {"coverage": interval}

    def _at_least_cost(self, costs: Any) -> tuple[float, str]:
        from quickwood.evaluation.thresholds import at_least_cost, kept_out_of_bag

        if self.threshold is not None:
            raise ValueError("Give --threshold or the costs, not both.")
        if (kept := kept_out_of_bag(fitted_of(self.model))) is None:
            raise ValueError("Costs need a model of two classes that was fitted with out-of-bag results.")
        chosen = at_least_cost(kept, kept, costs)
        return chosen.value, str(chosen.positive)

    def _positive_place(self, positive: str | None) -> int:
        labels = list(map(str, self.classes))
        if self.threshold is None:
            if positive is not None and not (self.n_reasons and labels):
                raise ValueError(
                    "--positive only has a meaning with --threshold, with costs, or with --reasons for classes."
                )
            return 0
        if len(labels) != 2:
            raise ValueError(f"--threshold needs a model of two classes, but this one has {len(labels) or 'none'}.")
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"--threshold is a probability from 0 to 1. Got {self.threshold}.")
        if positive is not None and positive not in labels:
            raise ValueError(f"--positive must be {labels[0]!r} or {labels[1]!r}. Got {positive!r}.")
        return 1 if positive is None else labels.index(positive)

    def _columns(self, results: Results) -> dict[str, Any]:
        columns: dict[str, Any] = {"prediction": self._predictions(results)}
        if self.proba:
            shares = results["predict_proba"].T
            columns |= {f"probability_{label}": own for label, own in zip(self.classes, shares, strict=True)}
        if "predict_interval" in results:
            columns["lower"], columns["upper"] = results["predict_interval"].T
        if "predict_set" in results:
            members = results["predict_set"].T
            columns |= {f"in_set_{label}": own for label, own in zip(self.classes, members, strict=True)}
        return columns

    def _predictions(self, results: Results) -> Any:
        labels = pa.array(self.classes)
        if "predict" in results:
            return pa.array(results["predict"], labels.type if self.classes else None)
        shares = results["predict_proba"]
        if self.threshold is None:
            return labels.take(shares.argmax(axis=1))
        return labels.take(np.where(shares[:, self.positive] >= self.threshold, self.positive, 1 - self.positive))
