"""From the names that users give to the engine's numbers, and back."""

from typing import Any

from quickwood.data.columns import DATE, DURATION, INSTANT
from quickwood.data.lifetimes import Lifetimes
from quickwood.data.schema import Schema
from quickwood.fitted.model import Fitted


def output_names(fitted: Fitted) -> list[str]:
    """A name for each number that a leaf predicts."""
    n_outputs = fitted.forest.n_outputs
    if lifetimes := fitted.part(Lifetimes):
        return ["risk"] if n_outputs == 1 else list(map(str, lifetimes.causes.tolist()))
    if fitted.task == "anomaly":
        return ["path length"]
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
