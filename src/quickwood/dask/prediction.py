"""Lazy predictions, a partition at a time."""

import contextlib
import copy
from functools import partial
from typing import Any

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask import delayed
from distributed import get_client

from quickwood.dask.blocks import in_whole_rows
from quickwood.dask.cluster import SameVersion, Sized, check_versions
from quickwood.estimators.base import TreeModel, fitted_of
from quickwood.fitted.model import Fitted
from quickwood.support.docstrings import documented

_BY_CLASS = ("predict_proba", "predict_log_proba", "predict_set")
_CURVES = ("predict_survival_function", "predict_cumulative_hazard_function", "predict_cumulative_incidence")
_OF_EACH_ROW = ("predict_median_time", "predict_restricted_mean", "score_samples", "decision_function")
_METHODS = ("predict", "predict_interval", *_BY_CLASS, *_CURVES, *_OF_EACH_ROW)


@documented
def predict(model: TreeModel, X: Any, method: str = "predict", **options: Any) -> Any:
    """The lazy result of `model.<method>(X, **options)`, with the partitions of X.

    Parameters
    ----------
    X : Dask frame or array
        Rows of features.
    method : str
        "predict", "predict_proba", "predict_log_proba", "predict_set" or "predict_interval". Also any
        prediction of a survival forest, whose curves need `times`, and an isolation forest's scores.
    **options : keywords
        For that method, such as `coverage` or `quantiles`.

    Returns
    -------
    Dask collection
        An array gives an array. A frame gives a series or a frame, with the same index.

    Examples
    --------
    {regressor}
    >>> import dask.array as da
    >>> from quickwood.dask import predict
    >>> predict(model, da.from_array(X), "predict_interval", coverage=0.8).compute().shape
    (442, 2)
    """
    if not isinstance(model, TreeModel):
        raise TypeError(f"model must be a quickwood estimator, got {type(model).__name__}.")
    if not (isinstance(X, dd.DataFrame | da.Array) and X.ndim == 2):
        raise TypeError(f"X must be a two-dimensional Dask frame or array, got {type(X).__name__}. Use model.{method}.")
    if method not in (methods := [name for name in _METHODS if hasattr(model, name)]):
        raise ValueError(f"method must be one of {methods} for {type(model).__name__}, got {method!r}.")
    if method in _CURVES and options.get("times") is None:
        raise ValueError(f"On a cluster, {method} needs times, such as times=[1, 2, 5].")
    if options.get("return_std"):
        raise ValueError("return_std gives two results, and a Dask collection holds one. Use X.map_partitions.")
    fitted = fitted_of(model, any_kind=True)
    with contextlib.suppress(ValueError):  # without a client, Dask's local schedulers do the work
        check_versions(get_client())
    model = copy.copy(model)  # a later fit must not change what is still to be computed
    if model._is_forest:
        model.n_jobs = 1  # a task owns one of the worker's threads
    # One row of missing values shows the result's shape, and raises at once what every partition would.
    is_frame, example = isinstance(X, dd.DataFrame), getattr(model, method)(_blank_row(X), **options)
    empty = _as_one(example)[:0]
    run, shared = partial(_predict_block, method, options, empty), delayed(Sized(model), traverse=False)
    result = _over_frame(run, shared, X, empty) if is_frame else _over_array(run, shared, X, empty)
    if not isinstance(example, list):
        return _labelled(result, _names(fitted, method, options, empty))
    ends = np.cumsum([len(classes) for classes in fitted.classes]).tolist()
    columns = result.iloc if is_frame else result
    return [
        _labelled(columns[:, end - len(classes) : end], classes.tolist())
        for classes, end in zip(fitted.classes, ends, strict=True)
    ]


@documented
def predict_proba(model: TreeModel, X: Any) -> Any:
    """Lazy probabilities, with the partitions of X.

    Parameters
    ----------
    X : Dask frame or array
        Rows of features.

    Returns
    -------
    Dask collection
        With a column for each of `model.classes_`. With several outputs, a list of them.

    Examples
    --------
    {classifier}
    >>> import dask.array as da
    >>> from quickwood.dask import predict_proba
    >>> predict_proba(model, da.from_array(X)).compute().shape
    (150, 3)
    """
    return predict(model, X, "predict_proba")


def _blank_row(X: Any) -> Any:
    blank = np.full((1, X.shape[1]), np.nan)
    return pd.DataFrame(blank, columns=X.columns) if isinstance(X, dd.DataFrame) else blank


def _as_one(result: Any) -> np.ndarray:
    return np.hstack(result) if isinstance(result, list) else result


def _predict_block(method: str, options: dict[str, Any], empty: np.ndarray, block: Any, model: Sized) -> Any:
    values = _as_one(getattr(model.value, method)(block, **options)) if block.shape[0] else empty
    return _indexed(values, block.index) if isinstance(block, pd.DataFrame) else values


def _indexed(values: np.ndarray, index: Any) -> Any:
    # pandas infers a text dtype from the values, which an empty partition lacks.
    dtype = "string" if values.dtype.kind == "U" else values.dtype
    if values.ndim == 1:
        return pd.Series(values, index, dtype, name="prediction")
    return pd.DataFrame(values, index, dtype=dtype)


def _over_frame(run: Any, shared: Any, X: Any, empty: np.ndarray) -> Any:
    if empty.ndim > 2:
        raise ValueError("A frame cannot hold a result of three dimensions. Pass X as a Dask array.")
    return X.map_partitions(SameVersion(run), shared, meta=_indexed(empty, X._meta.index), enforce_metadata=False)


def _over_array(run: Any, shared: Any, X: Any, empty: np.ndarray) -> Any:
    sizes = dict(enumerate(empty.shape[1:], start=2))  # index 0 is the rows, and 1 the features
    return da.blockwise(
        SameVersion(run),
        (0, *sizes),
        in_whole_rows(X),
        (0, 1),
        shared,
        None,
        new_axes=sizes,
        concatenate=True,
        meta=np.empty((0,) * empty.ndim, empty.dtype),
    )


def _names(fitted: Fitted, method: str, options: dict[str, Any], empty: np.ndarray) -> list[Any] | None:
    if method in _CURVES:
        return np.atleast_1d(options["times"]).tolist()
    if empty.ndim != 2 or (fitted.forest.n_outputs > 1 and fitted.task != "causal"):
        return None
    if method in _BY_CLASS:
        return fitted.classes[0].tolist()
    return ["lower", "upper"] if method == "predict_interval" else options.get("quantiles")


def _labelled(result: Any, names: Any) -> Any:
    if names is None or not isinstance(result, dd.DataFrame):
        return result
    return result.rename(columns=dict(zip(result.columns, names, strict=True)))
