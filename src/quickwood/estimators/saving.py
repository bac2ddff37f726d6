"""`save`, `load` and pickles: an estimator as its parameters, its fitted model in plain form, and other attributes."""

import copy
import importlib
import json
import os
from collections.abc import Mapping, Sized
from typing import TYPE_CHECKING, Any

import numpy as np

import quickwood
from quickwood.estimators.parameters import check_parameters
from quickwood.fitted.model import Fitted
from quickwood.store.container import FORMAT, VERSION_KEY, Arrays, check_version, read_arrays, write_arrays
from quickwood.store.migrations import migrated
from quickwood.store.plain import from_plain, to_plain
from quickwood.store.refusals import refusing, require
from quickwood.store.values import UnsavableError, decode, encode
from quickwood.support.docstrings import documented
from quickwood.support.warning import warn

if TYPE_CHECKING:
    from quickwood.estimators.base import TreeModel

    class Loaded(TreeModel):
        """For type checkers alone. Its class is known only at run time, so the methods of any will pass."""

        def predict(self, X: Any, *args: Any, **options: Any) -> np.ndarray: ...

        def __getattr__(self, name: str) -> Any: ...


_FITTED_KEY = "quickwood_fitted"
# All that a file can name, and the public module of each.
ESTIMATORS = {
    "AutoForestClassifier": "quickwood",
    "AutoForestRegressor": "quickwood",
    "CausalForest": "quickwood.causal",
    "DecisionTreeClassifier": "quickwood",
    "DecisionTreeRegressor": "quickwood",
    "ExtraTreesClassifier": "quickwood",
    "ExtraTreesRegressor": "quickwood",
    "QuantileForestRegressor": "quickwood",
    "RandomForestClassifier": "quickwood",
    "RandomForestRegressor": "quickwood",
    "RandomSurvivalForest": "quickwood.survival",
    "RandomTreesEmbedding": "quickwood",
    "UnsupervisedForest": "quickwood.proximity",
}


def save(model: "TreeModel", path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, and warn of anything that only a pickle could keep."""
    arrays, lost = _describe(model)
    with refusing("save this model"):  # a file that would not load must not replace one that does
        _rebuild(dict(arrays), FORMAT, copies=False)
    if lost:
        message = f"A model file holds no code, so save drops {', '.join(lost)}. Pickle and joblib keep everything."
        warn(message)
    write_arrays(path, arrays)


@documented
def load(path: str | os.PathLike[str], *, memory_map: bool = False) -> "Loaded":
    """Read the estimator that `save` wrote. No code is run, and a damaged or newer file raises ValueError.

    Parameters
    ----------
    path : str or path
        The file to read.
    memory_map : bool
        Leave the trees in the file's own pages, which all processes share. Nothing may then write into the file.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved.

    Examples
    --------
    {classifier}
    >>> import quickwood
    >>> model.save("iris.qw")
    >>> quickwood.load("iris.qw").predict(X[:2])
    array([0, 0])
    """
    with refusing(f"load {os.fspath(path)}"):
        return _rebuild(*read_arrays(path, memory_map))


def pickled_state(model: "TreeModel") -> dict[str, Any]:
    """Parameters and other attributes are left to pickle, as they are."""
    state = {name: value for name, value in vars(model).copy().items() if name not in model._caches}
    fitted = state.pop("_fitted", None)
    return state | {VERSION_KEY: FORMAT, _FITTED_KEY: fitted and to_plain(fitted, model._parts)}


def unpickle(model: "TreeModel", state: dict[str, Any]) -> None:
    with refusing(f"unpickle this {type(model).__name__}"):
        state = dict(state)
        version, plain = state.pop(VERSION_KEY), state.pop(_FITTED_KEY)
        check_version(version)
        if plain is not None:
            _adopt(model, migrated(version, plain, state, state))
        # A parameter that came after the pickle has its default, which is the class's attribute.
        model.__dict__.update(state)


def _adopt(model: "TreeModel", plain: dict[str, Any]) -> None:
    name = type(model).__name__
    fitted = from_plain(plain, name, model._parts)
    require(fitted.forest.criterion in model._criteria, f"the trees are not those of a {name}")
    is_one = fitted.bags is not None if model._is_forest else fitted.bags is None and fitted.forest.n_trees == 1
    require(is_one, f"it does not hold one {name}")
    model._become(fitted)


def class_named(name: str) -> Any:
    return getattr(importlib.import_module(ESTIMATORS[name]), name)


def _describe(model: "TreeModel") -> tuple[Arrays, list[str]]:
    """The file's arrays, of which the description is one, and what they leave out."""
    own = next(of for of in type(model).__mro__ if of.__name__ in ESTIMATORS and of is class_named(of.__name__))
    arrays, lost = Arrays(), [] if own is type(model) else [f"the subclass {type(model).__name__} of {own.__name__}"]
    description, state = {"estimator": own.__name__, "written_by": quickwood.__version__}, vars(model).copy()
    try:
        description |= {
            name: encode(part, name, arrays) for name, part in to_plain(state["_fitted"], model._parts).items()
        }
    except UnsavableError as error:
        raise ValueError(f"A model file cannot hold a class label that is {error}. Use pickle or joblib.") from None
    parameters = {name: _plain_parameter(getattr(model, name)) for name in own._get_param_names()}
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
        lost.append("the parameter oob_score (a callable, which becomes True)")
    taken = {*parameters, *_not_saved(model, state["_fitted"])}
    others = {name: value for name, value in state.items() if name not in taken}
    attributes = {name: value for name, value in others.items() if _is_attribute(own, name)}
    lost += [f"the attribute {name}" for name in others if name not in attributes]
    description |= {
        "parameters": _encode_each(parameters, "parameter", arrays, lost),
        "attributes": _encode_each(attributes, "attribute", arrays, lost),
    }
    arrays["description"] = np.frombuffer(json.dumps(description, separators=(",", ":")).encode(), np.uint8)
    return arrays, lost


def _not_saved(model: "TreeModel", fitted: Fitted) -> tuple[str, ...]:
    """What follows from the fitted model is worked out again, so it cannot disagree with it."""
    return ("_fitted", "feature_names_in_", "classes_", "n_classes_", *model._attributes_of(fitted), *model._caches)


def _plain_parameter(value: Any) -> Any:
    """A pandas Index, a range or a defaultdict means no more to an estimator than its items."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, str | tuple | set | np.ndarray) or not isinstance(value, Sized):
        return value
    return [_plain_parameter(item) for item in value]  # type: ignore[attr-defined]


def _encode_each(values: dict[str, Any], noun: str, arrays: Arrays, lost: list[str]) -> dict[str, Any]:
    encoded = {}
    for name, value in values.items():
        own = Arrays()
        try:
            encoded[name] = encode(value, f"{noun}s.{name}", own)
        except (UnsavableError, RecursionError) as error:
            lost.append(f"the {noun} {name} ({error})")
        else:
            arrays |= own
    return encoded


def _is_attribute(estimator: type, name: str) -> bool:
    """A file may not hide a method, or set what Python itself would act on."""
    hides_nothing = isinstance(getattr(estimator, name, None), None | bool | int | float)
    return hides_nothing and name.isidentifier() and not name.startswith("__")


def _rebuild(arrays: Arrays, version: str, copies: bool = True) -> "Loaded":
    description = decode(arrays.pop("description").tobytes().decode(), arrays)
    name, attributes = description["estimator"], description["attributes"]
    require(name in ESTIMATORS, f"this release has no estimator {name!r:.80}")
    model = class_named(name)()
    parameters = model._get_param_names()  # one that the file lacks keeps its default
    for parameter, value in description["parameters"].items():
        require(parameter in parameters, f"this release's {name} has no parameter {parameter!r:.80}")
        setattr(model, parameter, copy.deepcopy(value))
    check_parameters(model)
    _adopt(model, migrated(version, description, description["parameters"], attributes))
    taken = {*_not_saved(model, model._fitted), *parameters}
    for name, value in attributes.items():
        require(name not in taken and _is_attribute(type(model), name), f"it may not set the attribute {name!r:.80}")
        vars(model)[name] = copy.deepcopy(value) if copies else value  # the file's arrays are read-only
    return model
