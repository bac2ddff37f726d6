"""Docstring text that unrelated classes and functions share. `docstrings.documented` puts it in."""

PARAMETERS = """\
model : estimator
    A fitted quickwood forest or tree. Its `n_jobs` sets the threads, which change no result. The report and the
    inspection tools also take a pipeline or a search that ends in one.
X : array, data frame, sparse matrix, dict or list of dicts
    Rows of features, which may hold categories, dates and missing values. After a fit, a frame's columns are
    matched by name, and an array's by position.
y : array of shape (rows,) or (rows, outputs)
    The classes or numbers to predict.
sample_weight : array of shape (rows,) or None
    How many rows each row stands for, in training and in every out-of-bag result. Equal weights are the same as
    none, and a row of weight 0 is the same as no row.
groups : array of shape (rows,), str or None
    Each row's patient, customer or other group, or the name of the column of X that says so, which is then no
    feature. Trees draw whole groups, so every out-of-bag result speaks of new groups.
time : array of shape (rows,), str or None
    Each row's date or other place in time, or the name of that column of X, which stays a feature. The score,
    intervals, sets and tuning then come from a forward split, and so speak of later rows.
categorical_features : "from_dtype", list or None
    The columns whose values are categories without order, as names, positions or a Boolean mask. Use it for
    categories that are stored as numbers, and for text in an array. A frame's text and categoricals need no listing.
random_state : int, RandomState or None
    The seed. An int gives the same bits for any number of threads or workers.
n_jobs : int or None
    Threads. None and -1 mean all the cores allowed, and -2 all but one.
verbose : int
    Above 0, a fit shows a progress bar.
progress : bool or None
    Whether to show a progress bar. With None, work that takes over a second shows one on a terminal.
coverage : float
    The share of new rows for which the result should hold the truth, above 0 and below 1.
check_input : bool
    Ignored, and accepted for scikit-learn's sake. Input is always checked.
path : str or path
    A file, a folder of Parquet files, or "-" for standard input.
ax : matplotlib Axes or None
    Where to draw. None makes a figure that pyplot does not know of: for a window, pass `plt.gca()`.
"""

# In an example, each of these marks stands for its lines.
SETUPS = {
    "{iris}": """\
>>> from sklearn.datasets import load_iris
>>> X, y = load_iris(return_X_y=True)""",
    "{diabetes}": """\
>>> from sklearn.datasets import load_diabetes
>>> X, y = load_diabetes(return_X_y=True)""",
    "{survival forest}": """\
>>> import numpy as np
>>> from quickwood.survival import RandomSurvivalForest
>>> random = np.random.default_rng(0)
>>> X = random.random((300, 3))
>>> lasted, watched = random.exponential(np.exp(1 - 3 * X[:, 0])), random.exponential(3, 300)
>>> y = {"event": lasted <= watched, "time": np.minimum(lasted, watched)}
>>> model = RandomSurvivalForest(oob_score=True, random_state=0).fit(X, y)""",
    "{cluster}": """\
>>> from distributed import LocalCluster
>>> cluster = LocalCluster(processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)""",
    "{causal forest}": """\
>>> import numpy as np
>>> from quickwood.causal import CausalForest
>>> random = np.random.default_rng(0)
>>> X, treated = random.random((1000, 3)), random.random(1000) < 0.5
>>> y = X[:, 1] + 2 * treated * (X[:, 0] > 0.5) + random.normal(size=1000)
>>> model = CausalForest(200, random_state=0).fit(X, y, treatment=treated)""",
    "{pets.csv}": """\
>>> from pathlib import Path
>>> _ = Path("pets.csv").write_text("Kind;Weight\\ncat;4,5\\ndog;21,25\\ndog;9,5\\n")""",
}
SETUPS |= {
    mark: f"{SETUPS[data]}\n>>> from quickwood import {name}\n>>> model = {name}({options}random_state=0).fit(X, y)"
    for mark, data, name, options in (
        ("{classifier}", "{iris}", "RandomForestClassifier", "oob_score=True, "),
        ("{regressor}", "{diabetes}", "RandomForestRegressor", "oob_score=True, "),
        ("{quantile forest}", "{diabetes}", "QuantileForestRegressor", ""),
        ("{tree}", "{iris}", "DecisionTreeClassifier", "max_depth=2, "),
    )
}
