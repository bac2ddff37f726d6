"""Checks an estimator's parameters, and resolves them into the engine's `Settings`."""

import functools
import math
from collections.abc import Callable, Collection, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

import numpy as np
from sklearn.utils import check_random_state

from quickwood.data.schema import Schema
from quickwood.estimators.constraints import INTERACTION_PRESETS, constraints_of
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


def _are_draws(value: Any) -> bool:
    return isinstance(value, Mapping) and all(_is_allowed(_DRAWS, own) for own in value.values())


_DRAWS = [_whole(1), _fraction("above 0", lambda v: 0 < v < math.inf)]
_DICT: Rule = ("a dict", lambda v: isinstance(v, Mapping))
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
    "honest": [_BOOL],
    "bootstrap": [_BOOL],
    "replace": [_BOOL],
    "warm_start": [_BOOL],
    "sparse_output": [_BOOL],
    "oob_score": [_BOOL, ("a metric, a scorer", callable), ("a scorer's name", _is_scorer_name)],
    "n_jobs": [("an int other than 0", lambda v: isinstance(v, Integral) and v != 0), _NONE],
    "random_state": [_whole(0, 2**63 - 1), ("a RandomState", lambda v: isinstance(v, np.random.RandomState)), _NONE],
    "verbose": [_whole(0), _BOOL],
    "max_samples": [*_DRAWS, ("a dict of those for each class", _are_draws), _one_of("balanced"), _NONE],
    "monotonic_cst": [_LIST, _DICT, _NONE],
    "feature_weights": [_LIST, _DICT, _NONE],
    "interaction_cst": [_LIST, _one_of(*INTERACTION_PRESETS), _NONE],
    "categorical_features": [_LIST, _one_of("from_dtype"), _NONE],
    "voting": [_one_of("soft", "hard")],
    "n_combined_features": [_whole(1)],
    "effort": [_whole(1, 3)],
}
_RULES_BY_CRITERION: dict[str, dict[str, list[Rule]]] = {
    "log_rank": {"n_estimators": [_whole(1, MOST_TREES)], "oob_score": [_BOOL], "low_memory": [_BOOL]},
    "isolation": {
        "n_estimators": [_whole(1, MOST_TREES)],
        "max_samples": [_one_of("auto"), _whole(1), _fraction("in (0, 1]", lambda v: 0 < v <= 1)],
        "contamination": [_one_of("auto"), _fraction("in (0, 0.5]", lambda v: 0 < v <= 0.5)],
    },
}


@functools.cache
def _rules_of(kind: type[GrowsTrees]) -> dict[str, list[Rule]]:
    presets = ("balanced", "balanced_subsample") if kind._is_forest else ("balanced",)
    rules = _RULES | {
        "criterion": [_one_of(*kind._criteria)],
        "scoring": [_one_of(*getattr(kind, "_losses", ()))],
        "class_weight": [_DICT, _LIST, _one_of(*presets), _NONE],
    }
    for criterion in kind._criteria:
        rules |= _RULES_BY_CRITERION.get(criterion, {})
    for name in ("min_samples_leaf", "max_features"):
        if getattr(kind, name, None) == "auto":
            rules[name] = [*rules[name], _one_of("auto")]
    return rules


def _is_allowed(rules: list[Rule], value: Any) -> bool:
    return any(test(value) for _, test in rules)


@functools.cache
def _allowed_defaults(kind: type[GrowsTrees]) -> dict[str, Any]:
    """Testing these in every call would show in a small fit."""
    defaults = {name: getattr(kind, name) for name in _rules_of(kind) if hasattr(kind, name)}
    return {name: value for name, value in defaults.items() if _is_allowed(_rules_of(kind)[name], value)}


def check_parameters(model: GrowsTrees, names: Collection[str] = ()) -> None:
    """Refuse a value that no data could make right."""
    rules, defaults = _rules_of(type(model)), _allowed_defaults(type(model))
    for name in names or rules.keys() & vars(model).keys():
        value = getattr(model, name)
        if not ((name in defaults and value is defaults[name]) or _is_allowed(rules[name], value)):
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


def resolve_max_features(given: Any, n_columns: int) -> int:
    if given == "auto":
        return min(n_columns, math.ceil(math.sqrt(n_columns)) + 20)
    if isinstance(given, str):
        return max(1, math.isqrt(n_columns) if given == "sqrt" else n_columns.bit_length() - 1)
    if given is None:
        return n_columns
    return int(given) if isinstance(given, Integral) else max(1, int(given * n_columns))


def _count(given: Any, n_rows: int) -> int:
    return int(given) if isinstance(given, Integral) else math.ceil(given * n_rows)


def resolve_settings(model: "TreeModel", schema: Schema, problem: Problem) -> Settings:
    """For a problem that has its weights, and no sampling yet."""
    is_forest, n_levels = model._is_forest, problem.n_levels
    n_rows = len(problem.targets) if problem.weights is None else int(np.count_nonzero(problem.weights))
    if model.n_combined_features > max(1, n_numeric := int((n_levels == 0).sum())):
        raise ValueError(
            f"n_combined_features is {model.n_combined_features}, but X has {n_numeric} numeric feature(s)."
        )
    return Settings(
        rule=RULES[model.criterion],
        max_features=resolve_max_features(model.max_features, schema.n_columns),
        max_depth=int(model.max_depth or NO_LIMIT),
        min_samples_split=max(2, _count(model.min_samples_split, n_rows)),
        min_samples_leaf=1 if model.min_samples_leaf == "auto" else _count(model.min_samples_leaf, n_rows),
        min_weight_fraction_leaf=float(model.min_weight_fraction_leaf),
        min_impurity_decrease=float(model.min_impurity_decrease),
        max_leaf_nodes=model.max_leaf_nodes and int(model.max_leaf_nodes),
        ccp_alpha=float(model.ccp_alpha),
        random_cuts=model.splitter == "random",
        n_combined_features=int(model.n_combined_features),
        balance_each_sample=is_forest and balances_each_sample(model),
        is_ensemble=is_forest,
        **constraints_of(model, schema, problem),
    )


def balances_each_sample(model: "TreeModel") -> bool:
    class_weight = getattr(model, "class_weight", None)
    return isinstance(class_weight, str) and class_weight == "balanced_subsample" and bool(model.bootstrap)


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
