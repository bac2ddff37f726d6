"""What the conversions to and from scikit-learn have in common."""

import copy
import inspect
from collections.abc import Iterable
from typing import Any

from sklearn.base import BaseEstimator

OUT_OF_BAG_RESULTS = ("oob_score_", "oob_decision_function_", "oob_prediction_")


def shared_parameters(model: BaseEstimator, of: type) -> dict[str, Any]:
    """The parameters of a model that the other library's class takes too."""
    names = inspect.signature(of).parameters
    parameters = {name: value for name, value in model.get_params(deep=False).items() if name in names}
    if parameters.get("criterion") == "friedman_mse":  # deprecated, and the same
        parameters["criterion"] = "squared_error"
    return parameters


def copy_attributes(source: BaseEstimator, target: BaseEstimator, names: Iterable[str]) -> None:
    """Those that the source has."""
    vars(target).update({name: copy.deepcopy(getattr(source, name)) for name in names if hasattr(source, name)})
