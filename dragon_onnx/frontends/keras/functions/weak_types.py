"""JAX's weak types, on which Keras 3's backends differ.

On JAX, a tensor that has its type from Python's numbers, such as `ops.where(c, 1.0, 0.0)`, takes
the type of a narrower one that it meets. Elsewhere the narrower one is widened. Which functions
keep a tensor weak follows no rule, so we take it that all do, and refuse the meeting.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.operands import INT32

if TYPE_CHECKING:
    from dragon_onnx.frontends.keras.layer import KerasLayer


def _weak_kind(layer: KerasLayer, x: Any) -> str | None:
    if isinstance(x, Tensor):
        # A dynamic size is one of Python's numbers when the model runs.
        is_size = x.sizes is not None and x.dtype == INT32 and not (x.rank or x.constant)
        return x.dtype.kind if is_size or layer.model.is_weak(x) else None
    is_whole = isinstance(x, int) and not isinstance(x, bool)
    return "i" if is_whole else "f" if type(x) is float else None


def note_weak(layer: KerasLayer, operands: Sequence[Any], results: Any) -> None:
    """Remember the results of a call that have their type only from weak operands."""
    if layer.on_tensorflow:
        return
    weak = [_weak_kind(layer, x) for x in operands]
    strong = {x.dtype.kind for x, kind in zip(operands, weak) if isinstance(x, Tensor) and not kind}
    for y in find(results, Tensor):
        kind = y.dtype.kind
        is_settled = strong & ({"f"} if kind == "f" else {"i", "u"})
        if kind in "fi" and not is_settled and (kind in weak or (weak and all(weak))):
            layer.model.weak.add(y)


def require_one_promotion(layer: KerasLayer, operands: Sequence[Any]) -> None:
    """Refuse operands whose common type depends on the backend."""
    if layer.on_tensorflow:
        return
    tensors = [x for x in operands if isinstance(x, Tensor)]
    weak = [x.dtype for x in tensors if _weak_kind(layer, x)]
    for wide in weak:
        kinds = "f" if wide.kind == "f" else "iu"
        others = [x.dtype for x in tensors if x.dtype.kind in kinds and not _weak_kind(layer, x)]
        if others and all(dtype.itemsize < wide.itemsize for dtype in others):
            raise ModelError(
                f"it combines {others[0]} with a tensor made of Python's numbers, which JAX may "
                f"compute in {others[0]} and other backends compute in {wide}",
                f"Cast that tensor to {others[0]} with ops.cast, and save the model again. Or, "
                "if the model ran on TensorFlow, pass --backend tensorflow.",
            )
