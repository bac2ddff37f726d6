"""Lets skl2onnx convert a pipeline that holds one of our models."""

from typing import Any

import numpy as np

from quickwood.convert.exportable import exportable
from quickwood.convert.onnx_export import add_values
from quickwood.convert.onnx_graph import ML, Graph
from quickwood.convert.onnx_inputs import Tensor, as_float64, encoded
from quickwood.convert.onnx_older_trees import MOST_LEVELS, OPSET, too_many_levels
from quickwood.convert.onnx_outputs import add_anomalies, add_label, as_labels, check_fits_float32
from quickwood.data.schema import Schema
from quickwood.estimators.isolation import IsolationForest
from quickwood.estimators.saving import ESTIMATORS, class_named
from quickwood.estimators.tasks import Classifier, Regressor
from quickwood.fitted.model import Fitted
from quickwood.support.docstrings import documented
from quickwood.support.extras import require

_CLASSIFIER_OPTIONS = {"zipmap": [True, False, "columns"], "output_class_labels": [False, True], "nocl": [False]}


@documented
def register_with_skl2onnx() -> None:
    """Teach skl2onnx quickwood's classifiers, regressors and isolation forest, so that it converts a whole `Pipeline`.

    It needs the `skl2onnx` extra.

    Examples
    --------
    {classifier}
    >>> from quickwood.convert import register_with_skl2onnx
    >>> register_with_skl2onnx()  # doctest: +SKIP
    >>> import skl2onnx  # doctest: +SKIP
    >>> exported = skl2onnx.to_onnx(model, X[:1].astype("float32"))  # doctest: +SKIP
    """
    skl2onnx = require("skl2onnx", "skl2onnx")
    for of in map(class_named, ESTIMATORS):
        if issubclass(of, Classifier | Regressor | IsolationForest):
            options = _CLASSIFIER_OPTIONS if issubclass(of, Classifier) else None
            parser = _parse_isolation if of is IsolationForest else None
            name = f"Quickwood{of.__name__}"
            skl2onnx.update_registered_converter(of, name, _set_shapes, _convert, parser=parser, options=options)


def _parse_isolation(scope: Any, model: Any, inputs: list[Any], custom_parsers: Any = None) -> Any:
    from skl2onnx.common.data_types import Int64TensorType, guess_tensor_type

    operator = scope.declare_local_operator(f"Quickwood{type(model).__name__}", model)
    operator.inputs = inputs
    operator.outputs.append(scope.declare_local_variable("label", Int64TensorType([None, 1])))
    operator.outputs.append(scope.declare_local_variable("scores", guess_tensor_type(inputs[0].type)))
    return operator.outputs


def _checked(operator: Any) -> Fitted:
    fitted = exportable(operator.raw_operator, "ONNX")
    if len(fitted.classes) > 1:
        raise ValueError("A classifier with several outputs does not convert with skl2onnx. Use quickwood's to_onnx.")
    if crowded := too_many_levels(fitted):
        raise ValueError(
            f"Column {fitted.schema.name_of(crowded[0])!r} has more than {MOST_LEVELS} levels, which needs a newer "
            "ML opset than skl2onnx writes. Group its rare levels, or use quickwood's to_onnx."
        )
    check_fits_float32(fitted)
    return fitted


def _labels(fitted: Fitted) -> np.ndarray:
    """skl2onnx has only int64 and text."""
    labels = as_labels(fitted.classes[0])
    if labels.dtype != object and (labels != labels.astype(np.int64)).any():
        raise ValueError("skl2onnx takes classes that are text or int64. Convert y, and fit again.")
    return labels if labels.dtype == object else labels.astype(np.int64)


def _set_shapes(operator: Any) -> None:
    from skl2onnx.common.data_types import Int64TensorType, StringTensorType

    fitted, n_rows = _checked(operator), operator.inputs[0].get_first_dimension()
    if fitted.classes:
        operator.outputs[0].type = (StringTensorType if _labels(fitted).dtype == object else Int64TensorType)([n_rows])
    operator.outputs[-1].type.shape = [n_rows, fitted.forest.width]


def _convert(scope: Any, operator: Any, container: Any) -> None:
    fitted, graph = _checked(operator), Graph(f"{scope.get_unique_variable_name('quickwood')}_")
    means = add_values(graph, fitted, _matrix(graph, fitted.schema, operator.inputs), is_older=True)
    if fitted.classes:
        add_label(graph, _labels(fitted), means, operator.outputs[0].full_name)
    dtype, names = _dtype(graph, operator.outputs[-1]), [own.full_name for own in operator.outputs]
    if fitted.task == "anomaly":
        add_anomalies(graph, fitted, means, dtype, *names)
    else:
        graph.cast(means, dtype, output=names[-1])
    for constant in graph.proto.initializer:  # `add_initializer` would lose a tensor's text
        container.add_node("Constant", [], [constant.name], name=constant.name, value=constant)
    for node in graph.proto.node:
        version = OPSET if node.domain == ML else None
        container.add_node(node.op_type, list(node.input), list(node.output), node.domain, version, node.output[0])
        container.nodes[-1].attribute.extend(node.attribute)


def _dtype(graph: Graph, variable: Any) -> np.dtype:
    return graph.onnx.helper.tensor_dtype_to_np_dtype(variable.type.to_onnx_type().tensor_type.elem_type)


def _matrix(graph: Graph, schema: Schema, variables: list[Any]) -> str:
    """From an earlier step's one tensor, or from a tensor for each column of a frame."""
    named = {variable.raw_name: variable for variable in variables}
    if schema.names and named.keys() >= set(schema.names):
        variables = [named[name] for name in schema.names]
    elif schema.names and len(variables) > 1 and named.keys() & set(schema.names):
        absent = next(name for name in schema.names if name not in named)
        raise ValueError(f"The inputs lack the column {absent!r}, seen at fit time.")
    widths = [own.get_second_dimension() or (1 if len(variables) > 1 else schema.n_features) for own in variables]
    if sum(widths) != schema.n_features:
        raise ValueError(f"The inputs have {sum(widths)} columns, but the model is expecting {schema.n_features}.")
    blocks = [
        Tensor(graph.add("Reshape", own.full_name, [-1, width]), _dtype(graph, own))
        for own, width in zip(variables, widths, strict=True)
    ]
    if not schema.levels and not schema.times and all(block.dtype != object for block in blocks):
        return graph.add("Concat", *(as_float64(graph, block) for block in blocks), axis=1)
    columns = [
        Tensor(graph.add("Gather", block.name, place, axis=1), block.dtype)
        for block, width in zip(blocks, widths, strict=True)
        for place in range(width)
    ]
    return encoded(graph, schema, columns)
