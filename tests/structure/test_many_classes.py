"""With thousands of classes, a table of nodes by classes is far larger than the forest."""

import tracemalloc

import numpy as np
import pytest
from conversions import numbers, target

import quickwood as qw
from quickwood.convert import to_onnx
from quickwood.convert.treelite_export import treelite_pieces
from quickwood.inspection import export_text, shap_values, unbiased_importance
from quickwood.structure import Structure, arrays

pytestmark = [pytest.mark.kernels, pytest.mark.filterwarnings("ignore:The number of unique classes")]
N_CLASSES = 2000


def peak_of(call):
    call()  # imports and compiles
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    y = np.arange(2 * N_CLASSES) % N_CLASSES
    X = random.normal(size=(N_CLASSES, 4))[y] + random.normal(size=(len(y), 4)) / 20
    return qw.RandomForestClassifier(1, random_state=0).fit(X, y), X, y


@pytest.mark.parametrize(
    "tool",
    [
        pytest.param(lambda model, X, y: qw.structure.impurity_importances(model._fitted.forest), id="importances"),
        pytest.param(lambda model, X, y: Structure(model._fitted.forest).impurities, id="impurities"),
        pytest.param(lambda model, X, y: export_text(model, max_depth=None), id="text"),
        pytest.param(lambda model, X, y: to_onnx(model), id="onnx"),
        pytest.param(lambda model, X, y: shap_values(model, X[:1]), id="shap"),
        pytest.param(unbiased_importance, id="unbiased"),
    ],
)
def test_a_tool_makes_no_table_of_nodes_by_classes(fitted, tool):
    assert peak_of(lambda: tool(*fitted)) < len(fitted[0]._fitted.forest.nodes) * N_CLASSES * 8 / 3


def test_a_treelite_file_takes_about_twice_its_size(fitted):
    def size():
        return sum(memoryview(piece).nbytes for piece in treelite_pieces(fitted[0]))

    assert peak_of(size) < 2.2 * size()


@pytest.mark.parametrize(
    ("model", "kind"),
    [
        (qw.RandomForestClassifier(3), "classes"),
        (qw.RandomForestClassifier(3, criterion="entropy", min_samples_leaf=4), "outputs"),
        (qw.RandomForestRegressor(3), "numbers"),
    ],
)
@pytest.mark.parametrize("block_width", [1, 2, 5])
def test_blocks_of_any_width_give_the_same(model, kind, block_width, monkeypatch):
    X, y = numbers()
    y = target(kind, y)
    model.set_params(random_state=0).fit(X, y)

    def results():
        part = Structure(model._fitted.forest)
        exact = part.gains, part.weights, part.values, export_text(model, max_depth=4)
        return exact, np.append(part.impurities, unbiased_importance(model, X, y).importances_mean)

    exact, rounded = results()
    monkeypatch.setattr(arrays, "_BLOCK_WIDTH", block_width)
    np.testing.assert_equal(results()[0], exact)
    np.testing.assert_allclose(results()[1], rounded, atol=1e-14)
