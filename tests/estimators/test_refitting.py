"""A fit takes effect whole, and a model owns its memory."""

import shutil
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import quickwood
from quickwood import QuantileForestRegressor, RandomForestClassifier, RandomForestRegressor

X = np.random.default_rng(0).random((300, 3))


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ValueError])
@pytest.mark.parametrize("kind", [RandomForestClassifier, QuantileForestRegressor])
def test_a_fit_that_fails_at_its_very_end_changes_nothing(kind, failure):
    def failing(truth, guesses):
        raise failure

    model = kind(40, oob_score=True).fit(X, X[:, 0] > 0.5).set_params(oob_score=failing)
    before = dict(vars(model))
    with pytest.raises(failure):
        model.fit(X[:, :2], (3 * X[:, 1]).astype(int))
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def test_a_prediction_during_a_refit_is_one_models_or_the_others():
    model, targets = RandomForestClassifier(3, random_state=0), [np.where(X[:, 0] > 0.5, "a", "b"), (4 * X[:, 1]) // 1]
    allowed, answers = [model.fit(X, y).predict(X).tolist() for y in targets], []
    refitting = threading.Thread(target=lambda: [model.fit(X, y) for y in targets * 150])
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        refitting.start()
        while refitting.is_alive():
            answers.append(model.predict(X).tolist())
    finally:
        sys.setswitchinterval(interval)
        refitting.join()
    assert all(answer in allowed for answer in answers)
    assert all(answer in answers for answer in allowed)


def test_a_file_can_be_copied_over_a_loaded_model(tmp_path):
    RandomForestRegressor(3).fit(X, X[:, 0]).save(tmp_path / "live.qw")
    RandomForestRegressor(1, max_depth=2).fit(X, X[:, 1]).save(tmp_path / "next.qw")
    model = quickwood.load(tmp_path / "live.qw")
    before = model.predict(X)
    shutil.copyfile(tmp_path / "next.qw", tmp_path / "live.qw")
    assert_array_equal(model.predict(X), before)


def test_saving_makes_no_copy_of_the_trees(tmp_path):
    rows = np.random.default_rng(0).random((5000, 3))
    model = RandomForestRegressor(100).fit(rows, rows[:, 0])
    model.save(tmp_path / "model.qw")
    tracemalloc.start()
    model.save(tmp_path / "model.qw")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "model.qw").stat().st_size / 10
