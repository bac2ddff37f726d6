import io
import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from sklearn.datasets import load_iris

from quickwood import DecisionTreeClassifier, DecisionTreeRegressor, RandomForestRegressor, plot_tree
from quickwood.inspection import unbiased_importance


def test_boxes_say_what_scikit_learn_s_do_and_do_not_overlap():
    iris, figure = load_iris(), Figure((12, 8))
    tree, canvas = DecisionTreeClassifier(random_state=0).fit(iris.data, iris.target), FigureCanvasAgg(figure)
    options = {"feature_names": iris.feature_names, "class_names": iris.target_names, "filled": True}
    boxes = plot_tree(tree, ax=figure.subplots(), **options)
    assert len(boxes) == tree.tree_.node_count
    assert boxes[1].get_text() == "gini = 0.0\nsamples = 50\nvalue = [50, 0, 0]\nclass = setosa"
    own = plot_tree(tree, ax=figure.add_subplot(), fill_colors=["red", "blue", "green"], **options)[1]
    assert own.get_bbox_patch().get_facecolor() == pytest.approx((1, 0.3, 0.3, 1))
    canvas.draw()
    frames = [box.get_bbox_patch().get_window_extent() for box in boxes]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(frames, 2))


def test_rules_show_levels_dates_and_gaps_as_plain_text():
    when, figure = pd.date_range("2024-01-01", periods=280), Figure()
    X = pd.DataFrame({"when": when, "price": ["$\\frac{$", "b", "c", None] * 70})
    tree = DecisionTreeRegressor().fit(X, 4 * (when.day_of_week > 4) + (X.price.str[0] == "$"))
    texts = [
        box.get_text().replace("\n", " ") for box in plot_tree(tree, max_depth=1, filled=True, ax=figure.subplots())
    ]
    assert texts[0].startswith("when is Monday to Friday or missing")
    assert "in {'$\\\\frac{$'}" in texts[1] and texts[1].endswith("(split further)")
    figure.savefig(io.BytesIO())


def test_a_huge_tree_is_refused():
    X = np.random.default_rng(0).random((2000, 1))
    with pytest.raises(ValueError, match="Set max_depth"):
        plot_tree(DecisionTreeRegressor().fit(X, X[:, 0]))


def test_a_notebook_shows_a_plot_without_pyplot():
    formatters = pytest.importorskip("IPython.core.formatters")
    X, y = load_iris(return_X_y=True)
    figure = unbiased_importance(RandomForestRegressor(20).fit(X, y), X, y).plot()
    assert formatters.DisplayFormatter().format(pickle.loads(pickle.dumps(figure)))[0]["image/png"][1:4] == b"PNG"
