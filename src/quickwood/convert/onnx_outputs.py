"""The last part of an ONNX graph: from the mean of the trees' values to what the model predicts."""

import numpy as np

from quickwood.convert.onnx_graph import Graph
from quickwood.fitted.model import Fitted


def add_outputs(graph: Graph, fitted: Fitted, means: str, dtype: np.dtype) -> None:
    """Declares them too."""
    if fitted.classes:
        _add_classes(graph, fitted.classes, means, dtype)
    else:
        shape = [fitted.forest.width] if fitted.forest.width > 1 else []
        graph.cast(graph.add("Reshape", means, [-1, *shape]), dtype, output="prediction")
        graph.declare_output("prediction", dtype, shape)


def _add_classes(graph: Graph, classes: tuple[np.ndarray, ...], means: str, dtype: np.dtype) -> None:
    labels, sizes = as_labels(np.concatenate(classes)), np.array([len(own) for own in classes])
    if len(classes) == 1:
        shares = {"probabilities": means}
        add_label(graph, labels, means, "label")
    else:
        firsts = sizes.cumsum() - sizes
        shares = {
            f"probabilities_{output}": graph.add("Slice", means, [first], [first + size], [1])
            for output, (first, size) in enumerate(zip(firsts, sizes, strict=True))
        }
        best = graph.add("Concat", *(graph.add("ArgMax", own, axis=1) for own in shares.values()), axis=1)
        graph.add("Gather", labels, graph.add("Add", best, firsts), output="label")
    graph.declare_output("label", labels.dtype, [len(classes)] if len(classes) > 1 else [])
    for (name, own), size in zip(shares.items(), sizes.tolist(), strict=True):
        graph.declare_output(graph.cast(own, dtype, output=name), dtype, [size])


def add_label(graph: Graph, labels: np.ndarray, shares: str, output: str) -> None:
    graph.add("Gather", labels, graph.add("ArgMax", shares, axis=1, keepdims=0), output=output)


def as_labels(classes: np.ndarray) -> np.ndarray:
    if classes.dtype.kind in "biuf":
        return classes
    if strangers := [label for label in classes if not isinstance(label, str)]:
        raise ValueError(f"ONNX labels are numbers or text, but a class is {strangers[0]!r}. Convert y, and fit again.")
    return classes.astype(object)


def check_fits_float32(fitted: Fitted) -> None:
    if np.abs(fitted.forest.values).max(initial=0) > np.finfo(np.float32).max:
        raise ValueError("The model predicts numbers too large for float32. Rescale y, or export it alone in float64.")
