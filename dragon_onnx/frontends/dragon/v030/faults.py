"""The uses of an operator for which Dragon 0.3.0 contradicts its own documentation.

An export could give Dragon's numbers or the documented ones, but not both, so each is refused.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import zip_longest
from math import prod

import numpy as np

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, is_dynamic, larger, may_be_below, show, smaller
from dragon_onnx.frontends.dragon.common.windows import Geometry
from dragon_onnx.frontends.dragon.table import Ints
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.guards import Guard, with_least_sizes
from dragon_onnx.ops.reshaping import identical

_MOST_INTEGERS = 512


def _refuse_if(is_faulty: bool, fault: str, hint: str) -> None:
    require(not is_faulty, f"Dragon 0.3.0 {fault}", hint, Code.UNSUPPORTED_LAYER)


def _guarded(x: Tensor, is_faulty: int, need: str) -> Tensor:
    return Guard(is_faulty, need)(x) if is_dynamic(is_faulty) else x


def _is_one(size: int) -> bool:
    return size == 1 and not is_dynamic(size)


def is_rectified(x: Tensor) -> bool:
    return x.producer is not None and x.producer.op == Relu(0.0)


def check_clip(x: Tensor, low: float, high: float) -> None:
    hint = "Use Maximum and Minimum instead."
    _refuse_if(
        x.dtype.name in ("float32", "float64", "int64") and low < 0 and not is_rectified(x),
        f"clips {x.dtype} at 0 if the lower bound is negative or absent",
        f"{hint} To keep Dragon's numbers, set the lower bound to 0.",
    )
    _refuse_if(
        x.dtype.name in ("int32", "int64") and high >= 2 ** (8 * x.dtype.itemsize - 1),
        f"overflows when it clips {x.dtype} without an upper bound",
        hint,
    )
    if x.dtype.kind in "iu":
        _refuse_if(
            low > np.iinfo(x.dtype).max or high < np.iinfo(x.dtype).min,
            f"overflows when it clips {x.dtype} to a range outside that type",
            "Cast it to a wider type first.",
        )


def broadcast_to(x: Tensor, shape: Shape) -> Tensor:
    """Return x, which is broadcast against the shape, guarded if a dynamic size could go wrong.

    Dragon tries to align shapes of different ranks from the right, and then from the left.
    """
    if x.rank == len(shape) or not (is_dynamic(*shape) or may_be_below(x.size, prod(shape))):
        return x
    is_smaller = smaller(larger(prod(shape) - x.size, 0), 1)
    fits_last = _fills_first_axes(x.shape[::-1], shape[::-1])
    is_faulty = _fills_first_axes(x.shape, shape) * (1 - fits_last) * is_smaller
    _refuse_if(
        bool(is_faulty),
        f"broadcasts {show(x.shape)} along the first axes of {show(shape)}, whose sizes it has",
        "Give both the same rank with an Unsqueeze, or choose other sizes in --input.",
    )
    need = "first axes of other sizes than its operand's, which Dragon would misalign"
    return _guarded(x, is_faulty, need)


def needs_general_kernel(a: Tensor, b: Tensor) -> int:
    """Return 1 if Dragon's CPU broadcasts neither by whole rows nor by whole columns, or 0."""
    by_rows, by_columns = (
        _either(_fills_first_axes(m, n), _fills_first_axes(n, m))
        for m, n in ((a.shape[::-1], b.shape[::-1]), (a.shape, b.shape))
    )
    return 1 - _either(by_rows, by_columns * (1 - _are_equal(a.size, b.size)))


def _fills_first_axes(small: Shape, large: Shape) -> int:
    """Return 1 if `small` begins with the sizes of `large` and has only ones after them, or 0."""
    fills = are_ones = 1
    for m, n in reversed(list(zip_longest(small, large, fillvalue=1))):
        are_ones *= _are_equal(m, 1)
        fills = _either(are_ones, _are_equal(m, n) * fills)
    return fills


def _are_equal(m: int, n: int) -> int:
    return 1 if identical((m,), (n,)) else 1 - smaller(larger(m - n, n - m), 1)


def _either(a: int, b: int) -> int:
    return 1 - (1 - a) * (1 - b)


def as_dividend(a: Tensor, b: Tensor) -> Tensor:
    """Refuse or guard a broadcast integer dividend, for which Dragon computes a * (1 / b)."""
    if a.dtype.kind == "f" or _is_one(b.size) or identical(a.shape, b.shape):
        return a
    is_faulty = smaller(larger(b.size - a.size, 0), 1) * (1 - needs_general_kernel(a, b))
    _refuse_if(
        bool(is_faulty),
        "gives 0 for most quotients of integers if the dividend is broadcast",
        "Expand the dividend to the divisor's shape first.",
    )
    return _guarded(a, is_faulty, "sizes at which Dragon divides these integers rightly")


def _count(x: Tensor, axes: Iterable[int]) -> int:
    chosen = [axis_of(axis, x.rank) for axis in axes]
    _refuse_if(len(set(chosen)) < len(chosen), "counts a repeated axis twice", "List it once.")
    return prod(x.shape[axis] for axis in chosen)


def check_mean(x: Tensor, axes: Iterable[int]) -> None:
    _refuse_if(
        not _is_one(_count(x, axes)) and x.dtype.kind != "f",
        "gives 0 as the mean of integers",
        "Cast them to float32 first.",
    )


def check_moments(x: Tensor, axes: Iterable[int]) -> None:
    """Squares of integers round down more often than up, so the error grows with their number."""
    _refuse_if(
        x.dtype.name == "int32" and _count(x, axes) > _MOST_INTEGERS,
        f"loses digits in the variance of over {_MOST_INTEGERS} int32 values, which it adds up "
        "in float32",
        "Cast them to int64 first.",
    )


def with_several_values(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Guard a norm or a variance against a dynamic size that leaves only one value."""
    count = _count(x, axes)
    _refuse_if(
        count == 1,
        "gives a single value as its own norm or variance",
        "Use Abs or Identity instead. If that axis is dynamic, give it a size above 1 in --input.",
    )
    return with_least_sizes(x, [(count, 2)], "more than one value to reduce")


def check_pad(before: Ints, after: Ints) -> None:
    _refuse_if(
        any(before) and all(b + a == 0 for b, a in zip(before, after)),
        "copies its input if the pads keep the shape",
        "Cut with a Slice, and then pad.",
    )


def check_roll(x: Tensor, shifts: Ints, axes: Ints) -> None:
    sizes = x.shape if axes else (x.size,)
    totals = [0] * len(sizes)
    for shift, axis in zip(shifts, axes or [0]):
        totals[axis_of(axis, len(sizes))] += shift
    _refuse_if(
        any(not is_dynamic(total, size) and total > size for total, size in zip(totals, sizes)),
        "reads outside the tensor if a shift is above the axis's size",
        "Give the shift modulo that size.",
    )


def check_lstm_cell(gates: Tensor) -> None:
    _refuse_if(
        not all(map(_is_one, gates.shape[1:-1])) or gates.rank < 2,
        "computes all of an LSTMCell only for matrices",
        "Reshape the gates and the cell to two axes first.",
    )


def check_aligned_corners(sizes: Ints) -> None:
    _refuse_if(
        len(sizes) == 1 or any(map(_is_one, sizes)),
        "divides by zero if it aligns the corners of a result with one row or column",
        "Set align_corners to 0.",
    )


def check_pointwise_transpose(is_pointwise: bool, x: Tensor, y: Tensor) -> None:
    _refuse_if(
        is_pointwise and x.shape[2:] != y.shape[2:],
        "misplaces the values of a transposed 1x1 convolution of stride 1 that changes the size",
        "Change the size with a Pad or a Slice instead.",
    )


def checked_average(x: Tensor, y: Tensor, geometry: Geometry) -> Tensor:
    """Refuse or guard an average y whose last window has a divisor of 0."""
    is_faulty = 0
    for n, places, k, stride, before, after in zip(x.shape[2:], y.shape[2:], *geometry.fields[:4]):
        if not is_dynamic(before, after) and after >= before + k:
            end = n + 2 * before
            is_reached = smaller(larger(places * stride - end, 0), 1)
            is_faulty += _are_equal(end % stride, 0) * is_reached
    _refuse_if(
        bool(is_faulty),
        "divides by zero for a last window that lies beyond the input",
        "Set ceil_mode to 0, or pad less at the end.",
    )
    return _guarded(y, is_faulty, "no last window beyond the input, where Dragon divides by zero")


def check_col2im(is_same: bool) -> None:
    _refuse_if(is_same, "cannot run Col2Im with SAME padding", "Use VALID, and give the pads.")
