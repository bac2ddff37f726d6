"""What a causal forest's summaries give."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from quickwood.fitted.calibration import checked_coverage
from quickwood.inspection.results import Result
from quickwood.support.docstrings import documented
from quickwood.support.plotting import axes_or_new


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Estimate(Result):
    """One number, and how sure it is.

    Attributes
    ----------
    name : str
        What was estimated.
    estimate : float
        Its value.
    standard_error : float
        It allows for any groups.
    degrees_of_freedom : int
        Of Student's t, from which intervals and p-values come.
    is_one_sided : bool
        Whether only a value above 0 is evidence.
    p_value : float
        The chance of so much evidence if the truth were 0.

    Examples
    --------
    {causal forest}
    >>> print(model.average_effect().p_value < 0.01)
    True
    """

    name: str
    estimate: float
    standard_error: float
    degrees_of_freedom: int
    is_one_sided: bool = False

    @property
    def p_value(self) -> float:
        if not self.standard_error:
            return float(self.estimate <= 0 if self.is_one_sided else self.estimate == 0)
        ratio, freedom = self.estimate / self.standard_error, self.degrees_of_freedom
        return float(stdtr(freedom, -ratio) if self.is_one_sided else 2 * stdtr(freedom, -abs(ratio)))

    @documented
    def interval(self, coverage: float = 0.95) -> tuple[float, float]:
        """Give the low and the high end of a confidence interval.

        Parameters
        ----------
        coverage : float
            The share of studies in which it should hold the truth.

        Examples
        --------
        {causal forest}
        >>> low, high = model.average_effect().interval()
        >>> low < 1 < high
        True
        """
        reach = float(stdtrit(self.degrees_of_freedom, 0.5 + checked_coverage(coverage) / 2)) * self.standard_error
        return self.estimate - reach, self.estimate + reach

    def _title(self) -> str:
        return "Estimate, with its 95% interval"

    def _columns(self) -> dict[str, Any]:
        return _table([self])


def _table(terms: list[Estimate]) -> dict[str, Any]:
    lows, highs = zip(*(term.interval() for term in terms), strict=True)
    columns = {name: [getattr(term, name) for term in terms] for name in ("name", "estimate", "standard_error")}
    return columns | {"low": list(lows), "high": list(highs), "p_value": [term.p_value for term in terms]}


@documented
@dataclass(frozen=True, repr=False, eq=False)
class Coefficients(Result):
    """Several estimates. Indexing by a name or a position gives one `Estimate`.

    Attributes
    ----------
    title : str
        What they are the coefficients of.
    terms : list of Estimate
        All of them, in order.

    Examples
    --------
    {causal forest}
    >>> print(model.calibration_test()["differential"].p_value < 0.01)
    True
    """

    title: str
    terms: list[Estimate]

    def __getitem__(self, key: str | int) -> Estimate:
        return {term.name: term for term in self.terms}[key] if isinstance(key, str) else self.terms[key]

    def _title(self) -> str:
        return f"{self.title}, with 95% intervals"

    def _columns(self) -> dict[str, Any]:
        return _table(self.terms)


@documented
@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class RankingCurve(Estimate):
    """The area under the curve of what is gained by treating rows in order of priority, and that curve.

    Attributes
    ----------
    shares : array
        Of the rows, from 5% to all.
    gains : array
        The average effect in each such share of highest priority, less that in all the rows.
    gain_errors : array
        Their standard errors.

    Examples
    --------
    {causal forest}
    >>> print(model.rank_average_effect(X[:, 0]).gains[0] > 0)
    True
    """

    shares: np.ndarray
    gains: np.ndarray
    gain_errors: np.ndarray

    @documented
    def plot(self, ax: Any = None) -> Any:
        """Draw the curve with its pointwise 95% band, and return the Figure.

        Examples
        --------
        {causal forest}
        >>> figure = model.rank_average_effect(X[:, 0]).plot()
        """
        ax, reach = axes_or_new(ax), ndtri(0.975) * self.gain_errors
        ax.axhline(0, color="0.6", linewidth=0.8)
        ax.fill_between(self.shares, self.gains - reach, self.gains + reach, alpha=0.2, linewidth=0)
        ax.plot(self.shares, self.gains)
        ax.set(xlabel="share of the rows, highest priority first", ylabel="their effect, less the average")
        ax.xaxis.set_major_formatter("{x:.0%}")
        return ax.figure
