"""Gives an estimator the parameters that the options name."""

import sys
from collections.abc import Callable
from typing import Any

from quickwood.cli.options import flag_of
from quickwood.estimators.base import TreeModel
from quickwood.estimators.parameters import InvalidParameterError, check_parameters


def configure(model: TreeModel, parameters: dict[str, Any], why_unknown: Callable[[str], str]) -> None:
    """A fault is told in the command line's words."""
    model.set_params(verbose=int(sys.stderr.isatty()))
    for name, value in parameters.items():
        if name not in model.get_params():
            raise ValueError(f"{flag_of(name)} {why_unknown(name)}")
        try:
            check_parameters(model.set_params(**{name: value}), [name])
        except InvalidParameterError as error:
            raise ValueError(f"{flag_of(name)} must be {str(error).partition(' must be ')[2]}") from error
