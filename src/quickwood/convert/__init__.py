"""Moves fitted forests to and from other libraries. A conversion predicts the same, or refuses and says why."""

from quickwood.convert.encoder import encode
from quickwood.convert.onnx_export import to_onnx

__all__ = ["encode", "to_onnx"]
