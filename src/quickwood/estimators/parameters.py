"""Checks an estimator's parameters, and resolves them into the engine's `Settings`."""

import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from sklearn.utils import check_random_state

from quickwood.grow.problem import MOST_ENTRIES, MOST_FEATURES, NO_LIMIT, Problem, Settings
from quickwood.grow.rules.criteria import RULES

if TYPE_CHECKING:
    from quickwood.estimators.base import TreeModel
    from quickwood.estimators.ensemble import Ensemble

MOST_TREES = 10**7


class InvalidParameterError(ValueError, TypeError):
    """A parameter's value is not allowed. It is both kinds of error, as in scikit-learn."""


class GrowsTrees(Protocol):
    """An estimator whose parameters have the meanings of a `TreeModel`'s."""

    _criteria: ClassVar[tuple[str, ...]]
    _is_forest: ClassVar[bool]


Rule = tuple[str, Callable[[Any], bool]]


def _whole(least: int, most: float = math.inf) -> Rule:
    text = f"an int of at least {least}" if most == math.inf else f"an int from {least} to {most}"
    return text, lambda v: isinstance(v, Integral) and least <= v <= most  # type: ignore[operator]


def _fraction(text: str, test: Callable[[Any], bool]) -> Rule:
    return f"a float {text}", lambda v: isinstance(v, Real) and not isinstance(v, Integral) and test(v)


def _number(least: float, most: float) -> Rule:
    return f"a number in [{least}, {most}]", lambda v: isinstance(v, Real) and least <= v <= most  # type: ignore[operator]


def _one_of(*options: str) -> Rule:
    return ", ".join(map(repr, options)), lambda v: isinstance(v, str) and v in options


def _is_scorer_name(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    from sklearn.metrics import get_scorer_names  # which takes a while to import

    return value in get_scorer_names()


_NONE: Rule = ("None", lambda v: v is None)
_BOOL: Rule = ("True, False", lambda v: isinstance(v, bool | np.bool_) or (isinstance(v, Integral) and v in (0, 1)))
_LIST: Rule = ("a list", lambda v: hasattr(v, "__len__") and not isinstance(v, str | Mapping))
_RULES: dict[str, list[Rule]] = {
    "n_estimators": [_whole(1, MOST_TREES), _one_of("auto")],
    "splitter": [_one_of("best", "random")],
    "max_depth": [_whole(1), _NONE],
    "min_samples_split": [_whole(2), _fraction("in (0, 1]", lambda v: 0 < v <= 1)],
    "min_samples_leaf": [_whole(1), _fraction("in (0, 1)", lambda v: 0 < v < 1)],
    "min_weight_fraction_leaf": [_number(0, 0.5)],
    "max_features": [_whole(1), _fraction("in (0, 1]", lambda v: 0 < v <= 1), _one_of("sqrt", "log2"), _NONE],
    "max_leaf_nodes": [_whole(2), _NONE],
    "min_impurity_decrease": [_number(0, math.inf)],
    "ccp_alpha": [_number(0, math.inf)],
    "bootstrap": [_BOOL],
    "replace": [_BOOL],
    "warm_start": [_BOOL],
    "oob_score": [_BOOL, ("a metric, a scorer", callable), ("a scorer's name", _is_scorer_name)],
    "n_jobs": [("an int other than 0", lambda v: isinstance(v, Integral) and v != 0), _NONE],
    "random_state": [_whole(0, 2**63 - 1), ("a RandomState", lambda v: isinstance(v, np.random.RandomState)), _NONE],
    "verbose": [_whole(0), _BOOL],
    "max_samples": [_whole(1), _fraction("above 0", lambda v: 0 < v < math.inf), _NONE],
    "monotonic_cst": [_LIST, _NONE],
    "categorical_features": [_LIST, _one_of("from_dtype"), _NONE],
    "voting": [_one_of("soft", "hard")],
    "n_combined_features": [_whole(1)],
}


def check_parameters(model: GrowsTrees, names: Collection[str] = ()) -> None:
    """Refuse a value that no data could make right."""
    presets = ("balanced", "balanced_subsample") if model._is_forest else ("balanced",)
    rules = _RULES | {
        "criterion": [_one_of(*model._criteria)],
        "class_weight": [("a dict", lambda v: isinstance(v, Mapping)), _LIST, _one_of(*presets), _NONE],
    }
    if getattr(type(model), "min_samples_leaf", None) == "auto":
        rules["min_samples_leaf"] = [*rules["min_samples_leaf"], _one_of("auto")]
    for name in names or rules.keys() & vars(model).keys():
        value = getattr(model, name)
        if not any(test(value) for _, test in rules[name]):
            allowed = " or ".join(text for text, _ in rules[name])
            raise InvalidParameterError(
                f"The {name!r} parameter of {type(model).__name__} must be {allowed}. Got {value!r}."
            )


def check_size(n_rows: int, n_features: int, n_outputs: int) -> None:
    if n_rows * n_outputs > MOST_ENTRIES:
        raise ValueError(
            f"X has {n_rows} rows and y {n_outputs} output(s), but their product is limited to {MOST_ENTRIES}. "
            "Fit on a sample."
        )
    if n_features > MOST_FEATURES:
        raise ValueError(f"X has {n_features} features, but the limit is {MOST_FEATURES}. Drop some.")


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**63 - 1, dtype=np.int64))


def resolve_max_features(given: Any, n_features: int) -> int:
    if isinstance(given, str):
        return max(1, math.isqrt(n_features) if given == "sqrt" else n_features.bit_length() - 1)
    if given is None:
        return n_features
    return int(given) if isinstance(given, Integral) else max(1, int(given * n_features))


def _count(given: Any, n_rows: int) -> int:
    return int(given) if isinstance(given, Integral) else math.ceil(given * n_rows)


def resolve_settings(model: "TreeModel", problem: Problem) -> Settings:
    """For a problem that has its weights, and no sampling yet."""
    is_forest, n_levels = model._is_forest, problem.n_levels
    n_rows = len(problem.targets) if problem.weights is None else int(np.count_nonzero(problem.weights))
    if model.n_combined_features > max(1, n_numeric := int((n_levels == 0).sum())):
        raise ValueError(
            f"n_combined_features is {model.n_combined_features}, but X has {n_numeric} numeric feature(s)."
        )
    return Settings(
        rule=RULES[model.criterion],
        max_features=resolve_max_features(model.max_features, len(n_levels)),
        max_depth=int(model.max_depth or NO_LIMIT),
        min_samples_split=max(2, _count(model.min_samples_split, n_rows)),
        min_samples_leaf=1 if model.min_samples_leaf == "auto" else _count(model.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
        min_impurity_decrease=float(model.min_impurity_decrease),
        max_leaf_nodes=model.max_leaf_nodes and int(model.max_leaf_nodes),
        ccp_alpha=float(model.ccp_alpha),
        monotonic=_directions(model, n_levels, problem.n_classes, problem.targets.shape[1]),
        random_cuts=model.splitter == "random",
        n_combined_features=int(model.n_combined_features),
        balance_each_sample=is_forest and balances_each_sample(model),
        is_ensemble=is_forest,
    )


def balances_each_sample(model: "TreeModel") -> bool:
    class_weight = getattr(model, "class_weight", None)
    return isinstance(class_weight, str) and class_weight == "balanced_subsample" and bool(model.bootstrap)


def _directions(
    model: "TreeModel", n_levels: np.ndarray, n_classes: tuple[int, ...], n_outputs: int
) -> np.ndarray | None:
    if model.monotonic_cst is None:
        return None
    given = np.asarray(model.monotonic_cst)
    if n_outputs > 1:
        raise ValueError(
            "Monotonicity constraints are not supported with multiple outputs: monotonic_cst needs a 1-D y."
        )
    if given.shape != n_levels.shape:
        raise ValueError(f"monotonic_cst has shape {len(given)} but the input data X has {len(n_levels)} features.")
    if not np.isin(given, (-1, 0, 1)).all():
        raise ValueError(f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {np.unique(given)}.")
    if sum(n_classes) > 2:
        raise ValueError(
            "Monotonicity constraints are not supported with multiclass classification. Drop monotonic_cst."
        )
    if given[n_levels > 0].any():
        raise ValueError(
            "Categorical features cannot have monotonic constraints. Set monotonic_cst to 0 for "
            "all categorical_features, or make the column an ordered categorical."
        )
    if given.any() and model.n_combined_features > 1:
        raise ValueError(
            "monotonic_cst cannot hold for sums of features. Set n_combined_features=1 or monotonic_cst=None."
        )
    return given.astype(np.int8) if given.any() else None


def check_sampling(model: "Ensemble") -> None:
    """Refuse combinations of a forest's parameters that make no sense."""
    if model.bootstrap:
        return
    if model.max_samples is not None:
        raise ValueError(
            "`max_sample` cannot be set if `bootstrap=False`. Either switch to `bootstrap=True` or set "
            f"`max_sample=None`. Got max_samples={model.max_samples!r}."
        )
    if model.oob_score:
        raise ValueError("Out of bag estimation only available if bootstrap=True. Set it, or oob_score=False.")
    if model.n_estimators == "auto":
        raise ValueError("n_estimators='auto' watches the out-of-bag loss, so it needs bootstrap=True.")
    if not model.replace:
        raise ValueError("replace=False is a way of sampling rows, so it needs bootstrap=True.")
