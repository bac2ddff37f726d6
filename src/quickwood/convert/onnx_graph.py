"""`Graph`: an ONNX model while it is being built."""

from typing import Any

import numpy as np

from quickwood.support.extras import require

ML = "ai.onnx.ml"
MOST_BYTES = 2**31 - 2**24  # Protocol Buffers stop at 2 GiB


class Graph:
    """Builds a model in place, because onnx.helper copies all of it at each level. A value is known by its name."""

    def __init__(self, prefix: str = "quickwood/") -> None:
        self.onnx = require("onnx", "onnx")
        self.model = self.onnx.ModelProto()
        self.proto, self._prefix = self.model.graph, prefix

    def add(self, operator: str, *inputs: Any, output: str | None = None, domain: str = "", **attributes: Any) -> str:
        """The output of a new node. An input that is no name is a constant."""
        names = [own if isinstance(own, str) else self.constant(own) for own in inputs]
        output = output or f"{self._prefix}{operator}_{len(self.proto.node)}"
        node = self.proto.node.add(op_type=operator, input=names, output=[output], domain=domain)
        node.attribute.extend(self.onnx.helper.make_attribute(*own) for own in attributes.items())
        return output

    def attach(self, arrays: dict[str, np.ndarray], tensors: tuple[str, ...]) -> None:
        """Give the latest node long attributes, of which onnx.helper would check each element in Python."""
        kinds, add = self.onnx.AttributeProto, self.proto.node[-1].attribute.add
        for name, array in arrays.items():
            if name in tensors:
                add(name=name, type=kinds.TENSOR, t=self.onnx.numpy_helper.from_array(array))
            elif array.dtype == object:
                add(name=name, type=kinds.STRINGS, strings=array.tolist())
            else:
                add(name=name, type=kinds.INTS, ints=array.tolist())

    def constant(self, value: Any) -> str:
        name = f"{self._prefix}constant_{len(self.proto.initializer)}"
        self.proto.initializer.append(self.onnx.numpy_helper.from_array(np.asarray(value), name))
        return name

    def cast(self, value: str, dtype: Any, output: str | None = None) -> str:
        return self.add("Cast", value, output=output, to=self._element(dtype))

    def declare_input(self, name: str, dtype: Any, shape: list[int], about: str = "") -> None:
        self.proto.input.append(
            self.onnx.helper.make_tensor_value_info(name, self._element(dtype), ["N", *shape], about)
        )

    def declare_output(self, name: str, dtype: Any, shape: list[int]) -> None:
        self.proto.output.append(self.onnx.helper.make_tensor_value_info(name, self._element(dtype), ["N", *shape]))

    def _element(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def place_among(self, ordered: np.ndarray, values: str) -> str:
        """For each value, the place of the last element that is at most it, or else 0. ONNX has no such search."""
        table, places, size = self.constant(ordered), self.constant(0), len(ordered)
        while size > 1:
            further = self.add("Add", places, size // 2)
            places = self.add("Where", self.add("Less", values, self.add("Gather", table, further)), places, further)
            size -= size // 2
        return places
