"""Fast, exact random forests with scikit-learn's interface."""

from typing import TYPE_CHECKING

from quickwood.support.lazy import import_executors, on_first_use

if TYPE_CHECKING:
    from quickwood.auto.estimators import AutoForestClassifier as AutoForestClassifier
    from quickwood.auto.estimators import AutoForestRegressor as AutoForestRegressor
    from quickwood.data.schema import UnseenLevelWarning as UnseenLevelWarning
    from quickwood.estimators.embedding import RandomTreesEmbedding as RandomTreesEmbedding
    from quickwood.estimators.forests import ExtraTreesClassifier as ExtraTreesClassifier
    from quickwood.estimators.forests import ExtraTreesRegressor as ExtraTreesRegressor
    from quickwood.estimators.forests import RandomForestClassifier as RandomForestClassifier
    from quickwood.estimators.forests import RandomForestRegressor as RandomForestRegressor
    from quickwood.estimators.quantile import QuantileForestRegressor as QuantileForestRegressor
    from quickwood.estimators.saving import load as load
    from quickwood.estimators.trees import DecisionTreeClassifier as DecisionTreeClassifier
    from quickwood.estimators.trees import DecisionTreeRegressor as DecisionTreeRegressor
    from quickwood.inspection.tree_plot import plot_tree as plot_tree

__version__ = "0.1.0"

# Imported on first use, so that the command line answers --help, or a bad path, at once.
_HOMES = {
    "AutoForestClassifier": "auto.estimators",
    "AutoForestRegressor": "auto.estimators",
    "DecisionTreeClassifier": "estimators.trees",
    "DecisionTreeRegressor": "estimators.trees",
    "ExtraTreesClassifier": "estimators.forests",
    "ExtraTreesRegressor": "estimators.forests",
    "QuantileForestRegressor": "estimators.quantile",
    "RandomForestClassifier": "estimators.forests",
    "RandomForestRegressor": "estimators.forests",
    "RandomTreesEmbedding": "estimators.embedding",
    "UnseenLevelWarning": "data.schema",
    "load": "estimators.saving",
    "plot_tree": "inspection.tree_plot",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(globals(), _HOMES)
import_executors()
