"""The option `honest`, and the standard errors that it allows."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from quickwood.data.dependence import Dependence
from quickwood.data.matrix import Matrix
from quickwood.estimators.ensemble import Ensemble
from quickwood.estimators.tasks import Regressor
from quickwood.estimators.training import Training
from quickwood.predict.little_bags import LittleBags, share_drawn
from quickwood.support.docstrings import documented


@dataclass(repr=False, eq=False, kw_only=True)
class Honest(Ensemble):
    """A forest that can be honest.

    Parameters
    ----------
    honest : bool
        Let half of each tree's sample choose the splits, and the other half fill the leaves. Each pair of trees then
        draws the same rows or groups, without replacement whatever `replace` says, and by default half of them.
        Weights count within the trees, and limits such as `min_samples_leaf` hold for the half that chooses.
    """

    honest: bool = False

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.honest and not self.bootstrap:
            raise ValueError("honest=True parts the sample that each tree draws, so it needs bootstrap=True.")

    def _for_forest(self, training: Training, dependence: Dependence) -> Training:
        training = super()._for_forest(training, dependence)
        if not (self.honest and training.drawing):
            return training
        if training.settings.monotonic is not None:
            raise ValueError(
                "monotonic_cst bounds the leaves by the rows that chose the splits, so it cannot go with honest=True."
            )
        return dataclasses.replace(training, drawing=training.drawing._replace(replace=False, is_honest=True))


class HonestRegressor(Regressor, Honest):
    @documented
    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Give the mean of the trees' predictions, and perhaps its standard error.

        Parameters
        ----------
        return_std : bool
            Also give how far that mean would move with another training set. It needs a fit with `honest`. It leaves
            out the noise of y, for which there is `predict_interval`.

        Returns
        -------
        array of shape (rows,) or (rows, outputs)
            In float64. With `return_std`, the means and their standard errors.

        Examples
        --------
        {regressor}
        >>> means, errors = model.set_params(honest=True).fit(X, y).predict(X[:2], return_std=True)
        >>> print(errors.max() < y.std())
        True
        """
        if not return_std:
            return super().predict(X)
        fitted = self._current()
        share, predictor = share_drawn(fitted.forest, fitted.bags), fitted.predictor
        if len(fitted.fingerprints) > 1:
            raise ValueError("Standard errors need one training set, but warm_start was given several. Fit afresh.")

        def fill(matrix: Matrix, results: np.ndarray, n_threads: int) -> None:
            results[:, 0] = means = predictor.values(matrix, n_threads)
            bags = LittleBags(matrix, means, np.tile(1 / predictor.units, (len(means), 1)), 1)
            bags.add(predictor, n_threads)
            results[:, 1] = bags.standard_errors(share) * predictor.units

        both = fitted.for_rows(X, (2, predictor.width), np.float64, fill).swapaxes(0, 1)
        return tuple(np.ascontiguousarray(both[..., 0] if predictor.width == 1 else both))
