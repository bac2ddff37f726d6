"""Forests for the time until an event, where some rows have not had theirs yet."""

from quickwood.estimators.step_function import StepFunction
from quickwood.estimators.survival import RandomSurvivalForest
from quickwood.evaluation.survival_scores import brier_scores, concordance_index

__all__ = ["RandomSurvivalForest", "StepFunction", "brier_scores", "concordance_index"]
