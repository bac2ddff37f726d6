"""The trees of a boosted chain. Their targets are residuals, which they split by squared error.

A leaf takes a Newton step: the sum of its residuals, over the sum of the loss's curvatures plus a ridge. For log loss a
residual is y - p, where y is 0 or 1, so the curvature p * (1 - p) follows from the residual alone.
"""

from dataclasses import replace

import numpy as np

from quickwood.grow.rules.leaves import entry_weight
from quickwood.grow.rules.rule import Rule
from quickwood.grow.rules.squares import SQUARED_ERROR
from quickwood.grow.state import Sample
from quickwood.native.memory import Span
from quickwood.native.routines import kernel

_RIDGE, _IS_LOGISTIC = range(2)


@kernel
def _describe_step(sample: Sample, start: int, end: int, weight: float, values: Span[np.float64]) -> float:
    entries, curvatures = sample.entries, sample.by_group
    for output in range(sample.n_outputs):
        values[output], curvatures[output] = 0.0, sample.parameters[_RIDGE]
    for at in range(start, end):
        size, own = abs(entries.targets[at]), entry_weight(sample, at)
        values[entries.groups[at]] += own * entries.targets[at]
        curvatures[entries.groups[at]] += own * (size * (1 - size) if sample.parameters[_IS_LOGISTIC] else 1.0)
    for output in range(sample.n_outputs):
        values[output] /= curvatures[output]
    return 0.0


_NEWTON = replace(SQUARED_ERROR, describe=_describe_step)


def newton_rule(ridge: float, is_logistic: bool) -> Rule:
    return replace(_NEWTON, parameters=(ridge, float(is_logistic)))
