"""`Timeline`: the order in time of a forest's training rows, so that a forward split can be made again."""

from dataclasses import dataclass

import numpy as np

from quickwood.data.dependence import Dependence
from quickwood.fitted.model import Fitted


@dataclass(frozen=True, eq=False)
class Timeline:
    stretches: np.ndarray  # as in `Dependence`

    def check(self, fitted: Fitted) -> None:
        if self.stretches.dtype != np.uint8 or self.stretches.shape != (fitted.n_rows,):
            raise ValueError("There is not one stretch of time for each row.")


def dependence_told(fitted: Fitted) -> Dependence:
    """What the fit was told of its rows."""
    timeline = fitted.part(Timeline)
    return Dependence(fitted.groups, None if timeline is None else timeline.stretches)
