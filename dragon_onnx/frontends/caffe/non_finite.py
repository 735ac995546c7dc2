"""Caffe's rules for NaN and infinities, where ONNX leaves them to the runtime.

They cost nodes, so only a net that can compute such values from finite inputs gets them.
"""

from __future__ import annotations

from math import inf

from dragon_onnx.core.graph import BOOL, Tensor, ancestors, constant
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Apply, Where, apply, cast
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.pooling import lowest
from dragon_onnx.ops.reduction import TopK
from dragon_onnx.ops.reshaping import align

_FUNCTIONS = {"Exp": Apply("Exp"), "Log": Apply("Log"), "Power": Apply("Pow")}


def may_be_non_finite(*tensors: Tensor) -> bool:
    """Whether one of the tensors follows an Exp, a Log, or a Power that raises to a power."""
    return any(
        node.origin is not None and _FUNCTIONS.get(node.origin.type) == node.op
        for node in ancestors(tensors)
    )


def greater_or_else(x: Tensor, other: Tensor) -> Tensor:
    """Return the maximum, or `other` if either is NaN."""
    return Where()(apply("Greater", x, other), x, other)


def for_max_pooling(x: Tensor) -> Tensor:
    """Raise NaN and -inf to the lowest number, from which Caffe starts each window."""
    return greater_or_else(x, constant(lowest(x.dtype), x.dtype)) if may_be_non_finite(x) else x


def last_maximum(x: Tensor, axis: int) -> list[Tensor]:
    """Return the value and the index that Caffe's ArgMax finds. It starts anew at each NaN."""
    find = TopK(axis, 1, ties_last=True)
    if not may_be_non_finite(x):
        return find.apply(x)
    has_nan, last_nan = find.apply(cast(apply("IsNaN", x), x.dtype))
    positions = align(Range(0, x.shape[axis])(), x, axis)
    is_passed = apply("And", cast(has_nan, BOOL), apply("LessOrEqual", positions, last_nan))
    value, index = find.apply(Where()(is_passed, constant(-inf, x.dtype), x))
    last = cut(x, axis, -1, None)
    return [Where()(apply("IsNaN", last), last, value), index]
