"""Finds the forest inside scikit-learn's wrappers, and the rows as that forest sees them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from quickwood.estimators.base import TreeModel, fitted_of


@dataclass(frozen=True)
class Unwrapped:
    model: Any
    X: Any = None
    y: Any = None
    steps: tuple[Any, ...] = ()  # those that X has passed
    outer: Any = None  # the outermost wrapper that changes the forest's answers
    outer_X: Any = None

    @property
    def target_readers(self) -> list[Any]:
        """Transformers that were fitted on the targets, wherever they are nested."""
        nested = [own for step in self.steps if hasattr(step, "get_params") for own in step.get_params().values()]
        return [own for own in (*self.steps, *nested) if isinstance(own, TransformerMixin) and _reads_target(own)]


def _reads_target(step: Any) -> bool:
    selects_by_it = hasattr(step, "get_support") and not hasattr(step, "variances_")  # the tags do not always say so
    return selects_by_it or step.__sklearn_tags__().target_tags.required


def unwrap(model: Any, X: Any = None, y: Any = None) -> Unwrapped:
    """Wrappers are known by their attributes, so that imbalanced-learn's and the like count too."""
    found, names = Unwrapped(model, X, y), None
    while not isinstance(model := found.model, TreeModel) and hasattr(model, "fit"):
        changes: dict[str, Any] = {}
        if hasattr(type(model), "named_steps"):
            for _, step in model.steps[:-1]:
                if step not in (None, "passthrough") and not hasattr(
                    step, "fit_resample"
                ):  # samplers act only in a fit
                    names, X = _names_out(step, names), None if found.X is None else step.transform(found.X)
                    found = dataclasses.replace(found, X=X, steps=(*found.steps, step))
            inner = model.steps[-1][1]
        elif type(model).__name__ == "FrozenEstimator":
            inner = model.estimator
        elif hasattr(model, "best_estimator_"):
            inner = model.best_estimator_
        elif hasattr(model, "calibrated_classifiers_"):
            inner, changes = model.calibrated_classifiers_[0].estimator, {"outer": model, "outer_X": found.X}
        elif hasattr(model, "regressor_") and hasattr(model, "transformer_"):
            inner, changes = model.regressor_, {"outer": model, "outer_X": found.X}
            if found.y is not None:
                y = model.transformer_.transform(np.asarray(found.y).reshape(len(found.y), -1))
                found = dataclasses.replace(found, y=y)
        else:
            check_is_fitted(model)
            break
        found = dataclasses.replace(found, model=inner, **(changes if found.outer is None else {}))
    return found if names is None else dataclasses.replace(found, model=_with_names(found.model, names))


def forest_and_rows(model: Any, X: Any = None) -> tuple[Any, Any]:
    """For a tool that explains a forest's own answers."""
    found = unwrap(model, X)
    if found.outer is not None:
        raise TypeError(
            f"A {type(found.outer).__name__} changes the forest's answers, so this would not explain it. "
            "Pass the fitted forest or pipeline inside it."
        )
    if X is not None:
        refuse_embedding(found.model)
    return found.model, found.X


def refuse_embedding(model: Any) -> None:
    if isinstance(model, TreeModel) and hasattr(model, "transform"):
        raise TypeError(f"A {type(model).__name__} predicts nothing, so there is nothing to judge or to explain.")


def _names_out(step: Any, names: Any) -> Any:
    if not hasattr(step, "get_feature_names_out"):
        return None
    try:
        return step.get_feature_names_out(names)
    except (AttributeError, ValueError):  # a step within it has no names, or it was fitted under others
        return None


def _with_names(model: TreeModel, names: Any) -> TreeModel:
    """A forest that was given an array does not know what the steps before it call its columns."""
    schema = (fitted := fitted_of(model, any_kind=True)).schema
    if schema.names or len(set(names)) != schema.n_features:
        return model
    named, schema = object.__new__(type(model)), dataclasses.replace(schema, names=tuple(map(str, names)))
    named.__dict__.update(vars(model), _fitted=dataclasses.replace(fitted, schema=schema), _in_use=None)
    return named
