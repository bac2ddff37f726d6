"""When `n_estimators="auto"` has grown enough trees."""

from functools import partial

import numpy as np

from quickwood.forest import class_starts
from quickwood.grow.problem import Problem

# n_estimators="auto" looks at the out-of-bag loss at these sizes. Each is twice the one two before it.
AUTO_SIZES = (32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536, 2048)
_SETTLED = 0.01


def has_settled(problem: Problem, weights: np.ndarray | None, halfway: np.ndarray, now: np.ndarray) -> bool:
    """Whether endless trees would lower the squared error, or the Brier score, by under 1%.

    What they would remove is the variance of the trees' mean. That is also the expected square of its
    change since there were half as many trees, which can be measured without the noise of the targets.
    """
    scored = ~np.isnan(halfway[:, 0]) & (True if weights is None else weights > 0)
    if not scored.any():
        return True
    truth = problem.targets[scored]
    if problem.n_classes:
        groups, truth = truth + class_starts(problem.n_classes), np.zeros_like(now[scored])
        np.put_along_axis(truth, groups, 1, axis=1)
    mean = partial(np.average, axis=0, weights=None if weights is None else weights[scored])
    pairs = (now[scored], halfway[scored]), (now[scored], truth), (mean(truth), truth)
    removable, loss, variance = (mean((first - second) ** 2).sum() for first, second in pairs)
    # A loss that is next to nothing need not be settled so finely.
    return bool(removable <= _SETTLED * max(loss, _SETTLED * variance))
