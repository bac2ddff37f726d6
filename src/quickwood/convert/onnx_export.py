"""`to_onnx`: a graph of three parts, for the inputs, the trees and the outputs."""

import json
from typing import Any, Literal

import numpy as np

import quickwood
from quickwood.convert import onnx_older_trees, onnx_trees
from quickwood.convert.exportable import exportable, schema_json
from quickwood.convert.onnx_graph import ML, Graph
from quickwood.convert.onnx_inputs import check_names, column_inputs, matrix_input
from quickwood.convert.onnx_outputs import add_outputs, check_fits_float32
from quickwood.estimators.base import TreeModel
from quickwood.fitted.model import Fitted
from quickwood.predict.log_odds import steepness
from quickwood.support.docstrings import documented

_INPUTS = {"matrix": matrix_input, "columns": column_inputs}
# Each with the oldest IR version that has its opsets, so that the most runtimes accept it.
_NEWER, _OLDER = (10, {"": 21, ML: 5}), (8, {"": 17, ML: onnx_older_trees.OPSET})


@documented
def to_onnx(model: TreeModel, dtype: Any = "float64", inputs: Literal["matrix", "columns"] = "matrix") -> Any:
    """Export the model to ONNX. It needs the `onnx` extra.

    Parameters
    ----------
    dtype : "float64" or "float32"
        The type of the numbers that go in and come out. Either takes the model's own path through every tree.
        "float64" needs ONNX Runtime 1.21. "float32" needs 1.17, unless a category has more than 256 levels.
    inputs : "matrix" or "columns"
        "matrix" is one input, "X", as `encode` makes it. "columns" puts the encoding into the graph: each feature is
        an input of its own name, with text as text and dates as int64.

    Returns
    -------
    onnx.ModelProto
        A regressor's output is "prediction". A classifier's are "label" and "probabilities", or with several outputs
        "label", "probabilities_0", "probabilities_1" and so on.

    Examples
    --------
    {classifier}
    >>> from quickwood.convert import to_onnx
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    >>> [column.name for column in to_onnx(model, dtype="float32", inputs="columns").graph.input]
    ['x0', 'x1', 'x2', 'x3']
    """
    if not any(np.dtype(own) == dtype for own in (np.float32, np.float64)):
        raise ValueError(f"dtype must be 'float64' or 'float32'. Got {dtype!r}.")
    if inputs not in _INPUTS:
        raise ValueError(f"inputs must be 'matrix' or 'columns'. Got {inputs!r}.")
    fitted, graph, dtype = exportable(model, "ONNX"), Graph(), np.dtype(dtype)
    if dtype == np.float32:
        check_fits_float32(fitted)
    is_older = dtype == np.float32 and not onnx_older_trees.too_many_levels(fitted)
    matrix = _INPUTS[inputs](graph, fitted.schema, dtype)
    add_outputs(graph, fitted, add_values(graph, fitted, matrix, is_older), dtype)
    check_names(graph)
    exported = graph.model
    exported.ir_version, opsets = _OLDER if is_older else _NEWER
    exported.opset_import.extend(graph.onnx.helper.make_opsetid(*opset) for opset in opsets.items())
    exported.graph.name = "forest"
    exported.producer_name, exported.producer_version = "quickwood", quickwood.__version__
    exported.metadata_props.add(key="quickwood.schema", value=json.dumps(schema_json(fitted.schema)))
    return exported


def add_values(graph: Graph, fitted: Fitted, matrix: str, is_older: bool) -> str:
    """`Fitted.values` of the matrix, as float64. skl2onnx's graphs take it from here too."""
    means = (onnx_older_trees if is_older else onnx_trees).add_means(graph, fitted, matrix)
    if not fitted.forest.holds_log_odds:
        return means
    return graph.add("Softmax", graph.add("Mul", means, steepness(fitted.forest.width)), axis=1)
