"""Who a treatment helps, and by how much."""

from quickwood.causal.forest import CausalForest
from quickwood.causal.results import Coefficients, Estimate, RankingCurve

__all__ = ["CausalForest", "Coefficients", "Estimate", "RankingCurve"]
