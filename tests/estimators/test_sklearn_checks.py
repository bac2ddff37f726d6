"""scikit-learn's common checks."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import quickwood

pytestmark = pytest.mark.filterwarnings("ignore")
ESTIMATORS = [
    quickwood.AutoForestClassifier(effort=1),
    quickwood.AutoForestRegressor(effort=1),
    quickwood.RandomForestClassifier(5),
    quickwood.RandomForestRegressor(5),
    quickwood.ExtraTreesClassifier(5),
    quickwood.ExtraTreesRegressor(5),
    quickwood.RandomTreesEmbedding(5),
    quickwood.DecisionTreeClassifier(),
    quickwood.DecisionTreeRegressor(),
]


def expected_failures(estimator):
    """Those of scikit-learn's own random forests."""
    if not getattr(estimator, "bootstrap", False):
        return {}
    reason = "a bootstrap sample of weighted rows differs from one of repeated rows"
    return {f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")}


@parametrize_with_checks(ESTIMATORS, expected_failed_checks=expected_failures)
def test_common_check(estimator, check):
    check(estimator)
