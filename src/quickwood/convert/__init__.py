"""Moves fitted forests to and from other libraries. A conversion predicts the same, or refuses and says why."""

from quickwood.convert.encoder import encode
from quickwood.convert.onnx_export import to_onnx
from quickwood.convert.sklearn_export import to_sklearn
from quickwood.convert.sklearn_import import from_sklearn
from quickwood.convert.treelite_export import to_treelite

__all__ = ["encode", "from_sklearn", "to_onnx", "to_sklearn", "to_treelite"]
