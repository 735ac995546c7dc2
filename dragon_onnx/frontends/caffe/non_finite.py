"""Caffe's rules for NaN and infinities, where ONNX leaves them to the runtime.

They cost nodes, so only a net that can compute such values from finite inputs gets them.
"""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor, ancestors, constant
from dragon_onnx.ops.elementwise import Apply, Where, apply
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.numerics import after_last_nan, greater_or_else
from dragon_onnx.ops.pooling import lowest
from dragon_onnx.ops.reduction import TopK

_FUNCTIONS = {"Exp": Apply("Exp"), "Log": Apply("Log"), "Power": Apply("Pow")}


def may_be_non_finite(*tensors: Tensor) -> bool:
    """Whether one of the tensors follows an Exp, a Log, or a Power that raises to a power."""
    return any(
        node.origin is not None and _FUNCTIONS.get(node.origin.type) == node.op
        for node in ancestors(tensors)
    )


def for_max_pooling(x: Tensor) -> Tensor:
    """Raise NaN and -inf to the lowest number, from which Caffe starts each window."""
    return greater_or_else(x, constant(lowest(x.dtype), x.dtype)) if may_be_non_finite(x) else x


def last_maximum(x: Tensor, axis: int) -> list[Tensor]:
    """Return the value and the index that Caffe's ArgMax finds. It starts anew at each NaN."""
    find = TopK(axis, 1, ties_last=True)
    if not may_be_non_finite(x):
        return find.apply(x)
    value, index = find.apply(after_last_nan(x, axis))
    last = cut(x, axis, -1, None)
    return [Where()(apply("IsNaN", last), last, value), index]
