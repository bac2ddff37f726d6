import numpy as np
import pytest
from scipy import sparse
from sklearn.ensemble import RandomForestClassifier as TheirForest

from quickwood import DecisionTreeRegressor, ExtraTreesClassifier, RandomForestClassifier, RandomForestRegressor
from quickwood.estimators.base import fitted_of
from quickwood.fitted.training_data import check_training, training_data

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 4))
NUMBERS = X[:, 0] + RNG.normal(size=200)
LABELS = np.array(["a", "b", "c"])[np.digitize(NUMBERS, [-1, 1])]
WEIGHTS = RNG.integers(0, 3, 200) / 2
CASES = [
    (RandomForestClassifier(5), LABELS, None),
    (RandomForestClassifier(5, max_depth=2, class_weight="balanced"), LABELS, WEIGHTS),
    (RandomForestClassifier(5, class_weight="balanced_subsample", min_samples_leaf=3), LABELS, None),
    (RandomForestClassifier(5, min_samples_leaf=3), np.column_stack([LABELS, LABELS[::-1]]), None),
    (RandomForestRegressor(5, max_depth=3, replace=False), NUMBERS * 1e-12, None),
    (RandomForestRegressor(5, criterion="absolute_error", min_samples_leaf=2), NUMBERS, None),
    (ExtraTreesClassifier(5), LABELS, WEIGHTS),
    (DecisionTreeRegressor(), NUMBERS, WEIGHTS),
]


@pytest.mark.parametrize(("model", "y", "weights"), CASES)
def test_only_the_training_data_passes(model, y, weights):
    model.set_params(random_state=0).fit(X, y, weights)
    matrix, targets = training_data(fitted_of(model), X, y)
    assert np.array_equal(matrix.values, X)
    assert np.array_equal(
        model._current().classes[0][targets[:, 0]] if model._current().classes else targets[:, 0],
        y.reshape(200, -1)[:, 0],
    )
    with pytest.raises(ValueError, match="X is not this model's training data"):
        training_data(fitted_of(model), X + 0.5, y)
    with pytest.raises(ValueError, match="y is not this model's training data"):
        training_data(fitted_of(model), X, y[::-1])


def test_order_size_and_classes_are_checked():
    model = RandomForestClassifier(5, random_state=0).fit(X, LABELS)
    assert check_training(fitted_of(model), fitted_of(model).encode(sparse.csr_array(X))).is_sparse
    with pytest.raises(ValueError, match="same order"):
        training_data(fitted_of(model), X[::-1], LABELS[::-1])
    with pytest.raises(ValueError, match="199 rows"):
        check_training(fitted_of(model), fitted_of(model).encode(X[1:]))
    with pytest.raises(ValueError, match="classes"):
        training_data(fitted_of(model), X, np.char.upper(LABELS))
    with pytest.raises(TypeError, match="from_sklearn"):
        fitted_of(TheirForest())


def test_a_warm_start_on_other_data_has_no_training_data():
    model = RandomForestClassifier(3, warm_start=True, random_state=0).fit(X, LABELS)
    model.set_params(n_estimators=6).fit(X[::-1], LABELS[::-1])
    with pytest.raises(ValueError, match="not this model's training data"):
        check_training(fitted_of(model), fitted_of(model).encode(X[::-1]))
    model.set_params(n_estimators=9).fit(X[1:], LABELS[1:])
    with pytest.raises(ValueError, match="warm_start"):
        check_training(fitted_of(model), fitted_of(model).encode(X[1:]))
