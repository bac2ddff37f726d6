"""`save` and `load`: an estimator as a description in JSON, and the arrays that it refers to."""

import copy
import importlib
import json
import os
from collections.abc import Mapping, Sized
from typing import Any

import numpy as np

import quickwood
from quickwood.estimators.parameters import check_parameters
from quickwood.store.container import Arrays, read_arrays, write_arrays
from quickwood.store.fitted import HELD, from_plain, to_plain
from quickwood.store.refusals import is_whole, refusing, require
from quickwood.store.values import UnsavableError, decode, encode
from quickwood.warning import warn

# All that a file can name, and the public module of each.
ESTIMATORS = {
    "DecisionTreeClassifier": "quickwood",
    "DecisionTreeRegressor": "quickwood",
    "ExtraTreesClassifier": "quickwood",
    "ExtraTreesRegressor": "quickwood",
    "QuantileForestRegressor": "quickwood",
    "RandomForestClassifier": "quickwood",
    "RandomForestRegressor": "quickwood",
    "UnsupervisedForest": "quickwood.proximity",
}
# What follows from the forest, the schema and the classes is worked out again, so it cannot disagree with them.
_DERIVED = ("n_features_in_", "n_outputs_", "is_categorical_", "feature_names_in_", "classes_", "n_classes_")


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, and warn of anything that only a pickle could keep."""
    arrays, lost = _describe(model)
    with refusing("save this model"):  # a file that would not load must not replace one that does
        _rebuild(dict(arrays))
    if lost:
        message = f"A model file holds no code, so save drops {', '.join(lost)}. Pickle and joblib keep everything."
        warn(message)
    write_arrays(path, arrays)


def load(path: str | os.PathLike[str], *, memory_map: bool = True) -> Any:
    """Read the estimator that `save` wrote. No code is run, and a damaged or newer file raises ValueError.

    The trees stay in the file's own pages, which all processes share. `memory_map=False` reads a private copy.
    """
    with refusing(f"load {os.fspath(path)}"):
        return _rebuild(read_arrays(path, memory_map))


def _class_named(name: str) -> Any:
    return getattr(importlib.import_module(ESTIMATORS[name]), name)


def _describe(model: Any) -> tuple[Arrays, list[str]]:
    """The file's arrays, of which the description is one, and what they leave out."""
    own = next(of for of in type(model).__mro__ if of.__name__ in ESTIMATORS and of is _class_named(of.__name__))
    arrays, lost = Arrays(), [] if own is type(model) else [f"the subclass {type(model).__name__} of {own.__name__}"]
    description = {"estimator": own.__name__, "written_by": quickwood.__version__}
    try:
        description |= {name: encode(part, name, arrays) for name, part in to_plain(vars(model)).items()}
    except UnsavableError as error:
        raise ValueError(f"A model file cannot hold a class label that is {error}. Use pickle or joblib.") from None
    parameters = {name: _plain_parameter(getattr(model, name)) for name in own._get_param_names()}
    if callable(parameters.get("oob_score")):
        parameters["oob_score"] = True
        lost.append("the parameter oob_score (a callable, which becomes True)")
    others = {name: value for name, value in vars(model).items() if name not in {*parameters, *_not_saved(model)}}
    attributes = {name: value for name, value in others.items() if _is_attribute(own, name)}
    lost += [f"the attribute {name}" for name in others if name not in attributes]
    description |= {
        "parameters": _encode_each(parameters, "parameter", arrays, lost),
        "attributes": _encode_each(attributes, "attribute", arrays, lost),
    }
    arrays["description"] = np.frombuffer(json.dumps(description, separators=(",", ":")).encode(), np.uint8)
    return arrays, lost


def _not_saved(model: Any) -> tuple[str, ...]:
    return (*HELD, *_DERIVED, *model._caches)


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


def _rebuild(arrays: Arrays) -> Any:
    description = decode(arrays.pop("description").tobytes().decode(), arrays)
    name = description["estimator"]
    require(name in ESTIMATORS, f"this release has no estimator {name!r:.80}")
    estimator, fitted = _class_named(name), from_plain(description)
    model, parameters = estimator(), estimator._get_param_names()  # one that the file lacks keeps its default
    for parameter, value in description["parameters"].items():
        require(parameter in parameters, f"this release's {name} has no parameter {parameter!r:.80}")
        setattr(model, parameter, copy.deepcopy(value))
    check_parameters(model)
    is_forest, forest = hasattr(model, "bootstrap"), fitted["_forest"]
    require(forest.criterion in model._criteria, f"the trees are not those of a {name}")
    require(("_bags" in fitted) == is_forest and (is_forest or forest.n_trees == 1), f"it does not hold one {name}")
    model._adopt(forest, fitted["_schema"], copy.deepcopy(fitted["_classes"]))
    _set_attributes(model, description["attributes"], {*_not_saved(model), *parameters})
    if is_forest:
        require(is_whole(vars(model).get("_seed"), 0, 2**63 - 1), "the forest has no seed")
        model._bags = fitted["_bags"]
    model._check_loaded()
    return model


def _set_attributes(model: Any, attributes: dict[str, Any], taken: set[str]) -> None:
    for name, value in attributes.items():
        require(name not in taken and _is_attribute(type(model), name), f"it may not set the attribute {name!r:.80}")
        # Private arrays can be as large as the forest, so they stay in the file.
        is_shared = name.startswith("_") and isinstance(value, np.ndarray)
        vars(model)[name] = value if is_shared else copy.deepcopy(value)
