"""Fast, exact random forests with scikit-learn's interface."""

from quickwood.data.schema import UnseenLevelWarning
from quickwood.estimators.forests import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from quickwood.estimators.trees import DecisionTreeClassifier, DecisionTreeRegressor

__version__ = "0.1.0"
__all__ = [
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
    "UnseenLevelWarning",
]
