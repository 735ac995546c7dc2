"""Element-wise functions. They broadcast as NumPy does, and never promote a type."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.dragon.common.arrays import require_mask
from dragon_onnx.frontends.dragon.common.layout import at_least_float32
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030, dtype_named, weight
from dragon_onnx.frontends.dragon.v030 import faults
from dragon_onnx.ops import elementwise, numerics
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import Where, apply
from dragon_onnx.ops.normalization import scale_and_shift

SMALLEST, LARGEST = float(np.finfo(FLOAT).tiny), float(np.finfo(FLOAT).max)
RENAMED = {
    "Round": "RoundHalfAway",
    "Maximum": "Max",
    "Minimum": "Min",
    "LessEqual": "LessOrEqual",
    "GreaterEqual": "GreaterOrEqual",
}


@dragon030("Abs", "Neg", "Sign", "Reciprocal", "Sin", "Cos", "Ceil", "Floor", "Round")
@dragon030("IsInf", "IsNaN", "Not", "BitwiseNot")
def unary(op: Op, x: Tensor) -> Tensor:
    return apply(RENAMED.get(op.type, op.type), x)


@dragon030("Add", "Sub", "Mul", "Pow", "Minimum", "Maximum", "Atan2")
@dragon030("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
@dragon030("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def binary(op: Op, a: Tensor, b: Tensor) -> Tensor:
    faults.check_broadcast(a.shape, b.shape)
    return apply(RENAMED.get(op.type, op.type), a, b)


@dragon030("Div")
def divide(op: Op, a: Tensor, b: Tensor) -> Tensor:
    faults.check_broadcast(a.shape, b.shape)
    faults.check_division(a, b)
    return apply("Div", a, b)


@dragon030("Rsqrt")
def rsqrt(op: Op, x: Tensor) -> Tensor:
    return numerics.rsqrt(x)


@dragon030("IsFinite")
def is_finite(op: Op, x: Tensor) -> Tensor:
    return numerics.is_finite(at_least_float32(x))


@dragon030("Where")
def where(op: Op, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    require_mask(condition)
    return Where()(condition, a, b)


@dragon030("Clip")
def clip(op: Op, x: Tensor, *, low: float = -LARGEST, high: float = LARGEST) -> Tensor:
    """Refused if the lower bound is negative or absent, which Dragon mistakes for 0."""
    faults.check_clip(x, low, high)
    if x.dtype.name in ("float32", "float64"):
        low = max(low, SMALLEST)  # as in Dragon, so that a Log or a Div after it stays finite
    elif x.dtype.name == "float16":
        high = max(low, high)  # that kernel applies the lower bound last
    return Clip(low, high)(x)


@dragon030("Cast", inert=["copy"])
def cast(op: Op, x: Tensor, *, dtype: str = "float32") -> Tensor:
    return elementwise.cast(x, dtype_named(dtype))


@dragon030("Affine")
def affine(op: Op, x: Tensor, w: Tensor, b: Tensor | None = None, *, axes: Ints = ()) -> Tensor:
    spanned = [axis_of(axis, x.rank) for axis in axes]
    first = spanned[0] if spanned else 0
    adjacent = spanned == list(range(first, first + len(spanned)))
    require(adjacent, f"its axes {list(axes)} do not follow each other")
    shape = x.shape[first : first + len(spanned)]
    return scale_and_shift(x, weight(w, *shape), b and weight(b, *shape), first)


@dragon030("Identity", "GradientStop")
def identity(op: Op, first: Tensor, *rest: Tensor) -> list[Tensor]:
    return [first, *rest]
