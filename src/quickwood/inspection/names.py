"""From the names that users give to the engine's numbers, and back."""

from numbers import Integral
from typing import Any

import numpy as np

from quickwood.data.columns import DATE, DURATION, INSTANT
from quickwood.data.schema import Schema
from quickwood.fitted.model import Fitted


def feature_numbers(schema: Schema, features: Any) -> list[int]:
    """One feature or several, each by its name or else by its position."""
    given = [features] if isinstance(features, str | Integral) else list(features)
    places = {name: at for names in (schema.display_names, schema.names or ()) for at, name in enumerate(names)}
    for feature in given:
        is_position = isinstance(feature, Integral) and 0 <= int(feature) < schema.n_features
        if isinstance(feature, bool | np.bool_) or not (feature in places or is_position):
            raise ValueError(
                f"The model has no feature {feature!r}. Give a name, such as {schema.display_names[0]!r}, "
                f"or a position below {schema.n_features}."
            )
    return [int(places.get(feature, feature)) for feature in given]


def output_names(fitted: Fitted) -> list[str]:
    """A name for each number that a leaf predicts."""
    n_outputs = fitted.forest.n_outputs
    if not fitted.classes:
        return ["prediction"] if n_outputs == 1 else [f"y{output}" for output in range(n_outputs)]
    prefixes = [""] if n_outputs == 1 else [f"y{output}=" for output in range(n_outputs)]
    return [f"{prefix}{name}" for prefix, own in zip(prefixes, fitted.classes, strict=True) for name in own]


def output_number(names: list[str], output: Any) -> int:
    if str(output) not in names:
        raise ValueError(f"There is no class or output {output!r}. Choose from {names}.")
    return names.index(str(output))


def time_dtype(schema: Schema, feature: int) -> str | None:
    """The NumPy type whose integers are a date's or a duration's encoded values. None for other features."""
    letter = {DATE: "M", INSTANT: "M", DURATION: "m"}.get(schema.kinds.get(feature, ""))
    return letter and f"{letter}8[{'ns' if feature in schema.in_nanoseconds else 'us'}]"
