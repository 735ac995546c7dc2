"""Functions that ONNX lacks, in formulas that keep digits, infinities and NaN."""

from __future__ import annotations

from collections.abc import Sequence
from math import inf, log

from dragon_onnx.core.graph import BOOL, Tensor, constant
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, mul, sub
from dragon_onnx.ops.indexing import GatherElements
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import align, squeeze

_LARGE = 240  # its square fits into float16


def rsqrt(x: Tensor) -> Tensor:
    return apply("Reciprocal", apply("Sqrt", x))


def hypot(a: Tensor, b: Tensor) -> Tensor:
    """The sides are scaled first, so that their squares do not overflow."""
    longer = apply("Max", apply("Abs", a), apply("Abs", b))
    is_usable = apply("And", is_finite(longer), apply("Greater", longer, 0))
    scale = Where()(is_usable, longer, constant(1, a.dtype))
    a, b = div(a, scale), div(b, scale)
    return mul(apply("Sqrt", add(mul(a, a), mul(b, b))), scale)


def log2(x: Tensor) -> Tensor:
    return div(apply("Log", x), log(2))


def log10(x: Tensor) -> Tensor:
    return div(apply("Log", x), log(10))


def log1p(x: Tensor) -> Tensor:
    """log(1 + x), corrected for the rounding of the sum."""
    total = add(x, 1)
    excess = sub(total, 1)
    correction = Where()(apply("IsInf", x), constant(1, x.dtype), div(x, excess))
    return Where()(apply("Equal", excess, 0), x, mul(apply("Log", total), correction))


def expm1(x: Tensor) -> Tensor:
    """exp(x) - 1, without the loss of digits near 0."""
    return mul(apply("Tanh", mul(x, 0.5)), add(apply("Exp", x), 1))


def atanh(x: Tensor) -> Tensor:
    return mul(sub(log1p(x), log1p(apply("Neg", x))), 0.5)


def asinh(x: Tensor) -> Tensor:
    """The inverse hyperbolic sine, without overflow for large x."""
    size = apply("Abs", x)
    near = apply("Min", size, _LARGE)
    squared = mul(near, near)
    usual = log1p(add(near, div(squared, add(apply("Sqrt", add(squared, 1)), 1))))
    beyond = apply("Log", apply("Max", div(size, _LARGE), 1))
    return mul(apply("Sign", x), add(usual, beyond))


def is_finite(x: Tensor) -> Tensor:
    if x.dtype.kind != "f":
        return apply("Equal", x, x)
    return apply("Less", apply("Abs", x), inf)


def log_sum_exp(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    """log(sum(exp(x))). The maximum is subtracted first, unless it is infinite."""
    top = reduce("Max", x, axes, keep=True)
    top = Where()(is_finite(top), top, constant(0, x.dtype))
    y = add(apply("Log", reduce("Sum", apply("Exp", sub(x, top)), axes, keep=True)), top)
    return y if keep else squeeze(y, axes)


def fmod(a: Tensor, b: Tensor) -> Tensor:
    """The exact remainder with the dividend's sign."""
    return apply("Fmod", a, b) if a.dtype.kind == "f" else sub(a, mul(div(a, b), b))


def _has_other_sign(rest: Tensor, b: Tensor) -> Tensor:
    return apply("Less", mul(apply("Sign", rest), apply("Sign", b)), 0)


def remainder(a: Tensor, b: Tensor) -> Tensor:
    """The exact remainder with the divisor's sign."""
    rest = fmod(a, b)
    return Where()(_has_other_sign(rest, b), add(rest, b), rest)


def floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """As Python's `//`, which for floats is not the floor of the quotient: 1 // 0.1 is 9."""
    rest = fmod(a, b)
    whole = sub(div(sub(a, rest), b), cast(_has_other_sign(rest, b), a.dtype))
    if a.dtype.kind != "f":
        return whole
    floor = apply("Floor", whole)
    nearest = add(floor, cast(apply("Greater", sub(whole, floor), 0.5), a.dtype))
    return Where()(apply("Equal", b, 0), div(a, b), nearest)


def extreme(kind: str, x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    """The Max or Min over the axes, and NaN wherever one is among the values."""
    y = reduce(kind, x, axes, keep)
    if x.dtype.kind != "f" or not axes:
        return y
    return add(y, reduce("Sum", Where()(apply("IsNaN", x), x, constant(0, x.dtype)), axes, keep))


def position_of_extreme(x: Tensor, axis: int, largest: bool) -> Tensor:
    """The first NaN, or else the first maximum or minimum. The axis stays, with length 1."""
    position = TopK(axis, 1, largest).apply(x)[1]
    if x.dtype.kind != "f":
        return position
    has_nan, first_nan = TopK(axis, 1).apply(cast(apply("IsNaN", x), x.dtype))
    return Where()(has_nan, first_nan, position)


def without_nan(x: Tensor, value: float) -> Tensor:
    return Where()(apply("IsNaN", x), constant(value, x.dtype), x)


def greater_or_else(x: Tensor, other: Tensor) -> Tensor:
    """The maximum, or `other` if either is NaN."""
    return Where()(apply("Greater", x, other), x, other)


def after_last_nan(x: Tensor, axis: int) -> Tensor:
    """Return x with -inf up to its last NaN, for a search that starts anew at each."""
    has_nan, last_nan = TopK(axis, 1, ties_last=True).apply(cast(apply("IsNaN", x), x.dtype))
    positions = align(Range(0, x.shape[axis])(), x, axis)
    is_passed = apply("And", cast(has_nan, BOOL), apply("LessOrEqual", positions, last_nan))
    return Where()(is_passed, constant(-inf, x.dtype), x)


def rising_order(x: Tensor, axis: int) -> Tensor:
    """The indices of a stable sort, with NaN last."""
    rank = TopK(axis, x.shape[axis], largest=False)
    if x.dtype.kind != "f":
        return rank.apply(x)[1]
    is_nan = apply("IsNaN", x)
    order = rank.apply(Where()(is_nan, constant(0, x.dtype), x))[1]
    nan_last = rank.apply(GatherElements(axis)(cast(is_nan, x.dtype), order))[1]
    return GatherElements(axis)(order, nan_last)
