"""How good a model is, and why that figure might mislead. The command line and the report display these results."""

from quickwood.evaluation.assessment import Assessment, assess
from quickwood.evaluation.predictions import Predictions
from quickwood.evaluation.scores import Evaluation, Score, evaluate
from quickwood.evaluation.thresholds import Threshold

__all__ = ["Assessment", "Evaluation", "Predictions", "Score", "Threshold", "assess", "evaluate"]
