"""`to_onnx`: the graph around the trees."""

import json
from typing import Any

import numpy as np

import quickwood
from quickwood.convert.exportable import checked_parts, exportable, schema_json
from quickwood.convert.onnx_trees import tree_attributes
from quickwood.estimators.base import TreeModel
from quickwood.predict.log_odds import steepness
from quickwood.support.docstrings import documented
from quickwood.support.extras import require

_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10  # the oldest that has these opsets, so that the most runtimes accept it
_TENSOR_ATTRIBUTES = ("nodes_modes", "nodes_splits", "leaf_weights", "membership_values")


@documented
def to_onnx(model: TreeModel) -> Any:
    """Export the model to ONNX, with ML opset 5. It needs the `onnx` extra.

    Returns
    -------
    onnx.ModelProto
        Its input "X" is the float64 matrix that `encode` makes. A regressor's output is "prediction". A classifier's
        are "label" and "probabilities", or with several outputs "label", "probabilities_0", "probabilities_1" and
        so on.

    Examples
    --------
    {classifier}
    >>> from quickwood.convert import to_onnx
    >>> [output.name for output in to_onnx(model).graph.output]
    ['label', 'probabilities']
    """
    fitted = exportable(model, "ONNX")
    onnx, forest = require("onnx", "onnx"), fitted.predictor.forest
    graph = _Graph(onnx, forest.n_features)
    trees = graph.add("TreeEnsemble", ["X"], ["sums"], domain="ai.onnx.ml", n_targets=forest.width)
    graph.add("Div", ["sums", graph.constant("n_trees", np.array(float(forest.n_trees)))], ["means"])
    if forest.holds_log_odds:
        graph.model.graph.node[-1].output[:] = ["log_odds"]
        graph.add("Mul", ["log_odds", graph.constant("steepness", np.array(steepness(forest.width)))], ["scores"])
        graph.add("Softmax", ["scores"], ["means"], axis=1)
    if forest.n_classes:
        _add_classes(graph, fitted.classes)
    else:
        shape = [forest.width] if forest.width > 1 else []
        graph.add("Reshape", ["means", graph.constant("shape", np.array([-1, *shape]))], ["prediction"])
        graph.output("prediction", np.dtype(np.float64), shape)
    for name, array in tree_attributes(checked_parts(fitted, forest, "ONNX")).items():
        # onnx.helper would check the type of each element in Python.
        if name in _TENSOR_ATTRIBUTES:
            trees.attribute.add(name=name, type=onnx.AttributeProto.TENSOR, t=onnx.numpy_helper.from_array(array))
        else:
            trees.attribute.add(name=name, type=onnx.AttributeProto.INTS, ints=array.tolist())
    graph.model.metadata_props.add(key="quickwood.schema", value=json.dumps(schema_json(fitted.schema)))
    return graph.model


class _Graph:
    """Builds a model in place, because onnx.helper copies all of it at each level."""

    def __init__(self, onnx: Any, n_features: int) -> None:
        self.onnx = onnx
        self.model = onnx.helper.make_model(
            onnx.helper.make_graph(
                [], "forest", [onnx.helper.make_tensor_value_info("X", onnx.TensorProto.DOUBLE, ["N", n_features])], []
            ),
            opset_imports=[onnx.helper.make_opsetid(*opset) for opset in _OPSETS.items()],
            ir_version=_IR_VERSION,
            producer_name="quickwood",
            producer_version=quickwood.__version__,
        )

    def add(self, operator: str, inputs: list[str], outputs: list[str], **attributes: Any) -> Any:
        self.model.graph.node.append(self.onnx.helper.make_node(operator, inputs, outputs, **attributes))
        return self.model.graph.node[-1]

    def constant(self, name: str, array: np.ndarray) -> str:
        self.model.graph.initializer.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def output(self, name: str, dtype: np.dtype, shape: list[int]) -> None:
        element = self.onnx.helper.np_dtype_to_tensor_dtype(dtype)
        self.model.graph.output.append(self.onnx.helper.make_tensor_value_info(name, element, ["N", *shape]))


def _add_classes(graph: _Graph, classes: tuple[np.ndarray, ...]) -> None:
    labels, sizes = _as_tensor(np.concatenate(classes)), np.array([len(own) for own in classes])
    if len(classes) == 1:
        shares = ["probabilities"]
        graph.model.graph.node[-1].output[:] = shares
        graph.add("ArgMax", shares, ["places"], axis=1, keepdims=0)
    else:
        shares = [f"probabilities_{output}" for output in range(len(classes))]
        graph.add("Split", ["means", graph.constant("n_classes", sizes)], shares, axis=1)
        for name in shares:
            graph.add("ArgMax", [name], [f"best_{name}"], axis=1)
        graph.add("Concat", [f"best_{name}" for name in shares], ["best"], axis=1)
        graph.add("Add", ["best", graph.constant("first_classes", sizes.cumsum() - sizes)], ["places"])
    graph.add("Gather", [graph.constant("classes", labels), "places"], ["label"])
    graph.output("label", labels.dtype, [len(classes)] if len(classes) > 1 else [])
    for name, size in zip(shares, sizes.tolist(), strict=True):
        graph.output(name, np.dtype(np.float64), [size])


def _as_tensor(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind in "biuf":
        return labels
    if strangers := [label for label in labels if not isinstance(label, str)]:
        raise ValueError(f"ONNX labels are numbers or text, but a class is {strangers[0]!r}. Convert y, and fit again.")
    return labels.astype(object)
