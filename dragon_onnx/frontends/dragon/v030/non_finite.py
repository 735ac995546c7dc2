"""Dragon's rules for NaN and for the sign of 0, where ONNX leaves them to the runtime.

Those for NaN cost nodes, so only a graph that can compute a NaN from finite inputs gets them.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import groupby
from math import inf

from dragon_onnx.core import reference
from dragon_onnx.core.graph import FLOAT, Tensor, ancestors, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.domains import may_leave_its_domain
from dragon_onnx.ops.elementwise import Where, apply
from dragon_onnx.ops.joining import crop
from dragon_onnx.ops.numerics import after_last_nan, greater_or_else, without_nan
from dragon_onnx.ops.pooling import lowest
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape

_PARTIAL = ("Log", "Sqrt", "Rsqrt", "Reciprocal", "Div", "Pow")
# The operators whose zeros have Dragon's signs if their inputs' do, and those that need no check.
_KEEP_SIGNS = ("Add", "Sub", "Mul", "Div", "Cast", "Pad", "Relu", "Clip", "Sin", "Tanh")
_SET_SIGNS = ("Abs", "Square", "Cos", "Exp", "Sigmoid", "Softmax", "Conv", "Gemm", "MatMul")


def may_be_non_finite(x: Tensor) -> bool:
    """Whether x follows a logarithm, a root, a power or a quotient that may have no value."""
    return x.dtype.kind == "f" and any(
        node.origin and node.origin.type in _PARTIAL and may_leave_its_domain(node)
        for node in ancestors([x])
    )


def for_sign(x: Tensor) -> Tensor:
    """The sign of NaN is 0."""
    return without_nan(x, 0) if may_be_non_finite(x) else x


def for_max_pooling(x: Tensor) -> Tensor:
    """Raise NaN and -inf to the lowest float32, from which Dragon starts each window."""
    if not may_be_non_finite(x):
        return x
    start = constant(-inf if x.dtype.itemsize < FLOAT.itemsize else lowest(FLOAT), x.dtype)
    return greater_or_else(x, start)


def for_arg_max(x: Tensor, axis: int) -> Tensor:
    """The search starts anew at each NaN."""
    return after_last_nan(x, axis) if may_be_non_finite(x) else x


def extreme(kind: str, x: Tensor, axes: Iterable[int], keep: bool) -> Tensor:
    """The Max or Min. It passes over NaN, unless that is the first value along outer axes."""
    chosen = {axis_of(axis, x.rank) for axis in axes}
    if not chosen or not may_be_non_finite(x):
        return reduce(kind, x, chosen, keep)
    y = reduce(kind, without_nan(x, lowest(x.dtype) * (1 if kind == "Max" else -1)), chosen, keep)
    runs = groupby(i in chosen for i, n in enumerate(x.shape) if n != 1 or is_dynamic(n))
    if len(list(runs)) > 2:
        return y
    ends = [1 if i in chosen else None for i in range(x.rank)]
    first = reshape(crop(x, [0] * x.rank, ends), y.shape)
    return Where()(apply("IsNaN", first), first, y)


def require_signed_zeros(*operands: Tensor) -> None:
    """Refuse an Atan2 of zeros whose sign is the runtime's choice, which turns π into -π."""

    def is_settled(x: Tensor) -> bool:
        node = x.producer
        if node is None or node.origin is None or x.dtype.kind != "f":
            return True
        is_shifted = node.origin.type == "Add" and any(
            y.constant and reference.value_of(y).all() for y in node.inputs
        )
        return is_shifted or node.origin.type in _SET_SIGNS

    for node in ancestors(operands, stop=is_settled):
        assert node.origin is not None
        require(
            node.op.moves_values or node.origin.type in _KEEP_SIGNS,
            f"it reads {node.origin}, whose zeros may have another sign than in Dragon",
            "That would turn π into -π. Add a tiny constant, such as 1e-30, to its result first.",
            Code.UNSUPPORTED_LAYER,
        )
