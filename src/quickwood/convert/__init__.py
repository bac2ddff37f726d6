"""Moves fitted forests to and from other libraries. A conversion predicts the same, or refuses and says why."""

from typing import TYPE_CHECKING

from quickwood.support.lazy import on_first_use

if TYPE_CHECKING:
    from quickwood.convert.encoder import encode as encode
    from quickwood.convert.onnx_export import to_onnx as to_onnx
    from quickwood.convert.onnx_pipelines import register_with_skl2onnx as register_with_skl2onnx
    from quickwood.convert.sklearn_export import to_sklearn as to_sklearn
    from quickwood.convert.sklearn_import import from_sklearn as from_sklearn
    from quickwood.convert.treelite_export import to_treelite as to_treelite

# scikit-learn's forests take half a second to import, and most conversions do not need them.
_HOMES = {
    "encode": "encoder",
    "from_sklearn": "sklearn_import",
    "register_with_skl2onnx": "onnx_pipelines",
    "to_onnx": "onnx_export",
    "to_sklearn": "sklearn_export",
    "to_treelite": "treelite_export",
}
__all__ = list(_HOMES)
__getattr__, __dir__ = on_first_use(globals(), _HOMES)
