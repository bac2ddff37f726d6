"""`reasons`: the features that move each row's prediction most, as a table."""

from numbers import Integral
from typing import Any

import narwhals as nw
import numpy as np

from quickwood.data.sources import FrameSource, Source, source_of
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.estimators.wrapped import forest_and_rows
from quickwood.fitted.model import Fitted
from quickwood.inspection.cells import cell_text
from quickwood.inspection.names import output_names, output_number
from quickwood.inspection.shap_results import shap_values
from quickwood.support.docstrings import documented

_VALUES_AT_ONCE = 1 << 22


@documented
def reasons(model: TreeModel, X: Any, count: int = 3, *, output: Any = None) -> Any:
    """Give each row's largest SHAP values, with their features and the row's cells.

    Parameters
    ----------
    count : int
        How many reasons, at most one for each feature.
    output : label or None
        The class or output to explain. None is each row's predicted class, or a regressor's only output.

    Returns
    -------
    data frame
        Of X's library, or else of pandas. `reason_1` is a feature's name, `reason_1_value` the cell as text, and
        `reason_1_contribution` how far it moves the prediction from the average, up or down. `reason_2` follows.
        For an `AutoForestClassifier` it is in log-odds. An `IsolationForest` leads with what shortens the path.

    Examples
    --------
    {classifier}
    >>> from quickwood.inspection import reasons
    >>> list(reasons(model, X, 1))
    ['reason_1', 'reason_1_value', 'reason_1_contribution']
    """
    model, rows = forest_and_rows(model, X)
    given, fitted, source = source_of(X), fitted_of(model), source_of(rows)
    if not (isinstance(count, Integral) and count >= 1):
        raise ValueError(f"count must be a whole number of at least 1, got {count!r}.")
    if output is None and fitted.forest.n_outputs > 1:
        raise ValueError(f"The model has several outputs, so choose one with output=. They are {output_names(fitted)}.")
    number = None if output is None else output_number(output_names(fitted), output)
    step = max(1, _VALUES_AT_ONCE // (fitted.schema.n_features * fitted.forest.width))
    chunks = (source.rows(slice(start, start + step)) for start in range(0, source.shape[0], step))
    parts = zip(*(leading_reasons(fitted, chunk, count, number) for chunk in chunks), strict=True)
    (features, cells, contributions), columns, kinds = map(np.concatenate, parts), {}, {}
    for at in range(features.shape[1]):
        name = f"reason_{at + 1}"
        columns[name] = np.array(fitted.schema.display_names, object)[features[:, at]].tolist()
        columns |= {f"{name}_value": cells[:, at].tolist(), f"{name}_contribution": contributions[:, at]}
        kinds |= {name: nw.String(), f"{name}_value": nw.String(), f"{name}_contribution": nw.Float64()}
    if isinstance(given, FrameSource) and not given.is_pandas:
        return nw.from_dict(columns, kinds, backend=given.frame.implementation).to_native()
    frame = nw.from_dict(columns, backend="pandas").to_native()
    return frame.set_axis(given.native.index) if isinstance(given, FrameSource) else frame


def leading_reasons(fitted: Fitted, source: Source, count: int, output: int | None) -> tuple[np.ndarray, ...]:
    """Features, their cells as text, and their contributions, each as (rows, reasons)."""
    explained, n_rows, schema = shap_values(fitted, source, progress=False), source.shape[0], fitted.schema  # type: ignore[arg-type]
    outputs = fitted.values(source).argmax(axis=1) if output is None and fitted.classes else output or 0
    effects = explained._by_output[np.arange(n_rows), :, outputs]
    features = np.argsort(effects if fitted.task == "anomaly" else -np.abs(effects), axis=1, kind="stable")[:, :count]
    cells, places = np.empty(features.shape, object), schema.places(source, fitted.name)
    for feature in np.unique(features).tolist():
        rows, is_chosen = np.flatnonzero((features == feature).any(axis=1)), features == feature
        if feature in schema.levels:  # as X has them, since the model knows no name for an id or a new level
            column = source.column(places[feature], schema.name_of(feature), True).as_category()
            cells[is_chosen] = np.array([*map(str, column.distinct or ()), None], object)[column.values[rows]]
        else:
            distinct, which = np.unique(
                explained._matrix.column_block(feature, feature + 1).values[rows, 0], return_inverse=True
            )
            texts = [None if value != value else cell_text(schema, feature, value, is_exact=True) for value in distinct]
            cells[is_chosen] = np.array(texts, object)[which]
    return features, cells, np.take_along_axis(effects, features, axis=1)
