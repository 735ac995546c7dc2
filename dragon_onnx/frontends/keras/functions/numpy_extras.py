"""The less common NumPy functions of `keras.ops`, each a short formula of the common ones."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import pi

import numpy as np

from dragon_onnx.core.graph import FLOAT, DType, Tensor, constant
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.functions.creation import one_hot
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import (
    INT32,
    Axes,
    Float32,
    Index,
    Operand,
    axes_of,
)
from dragon_onnx.frontends.keras.functions.rearranging import swapaxes
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.non_finite import reduced, rising_order, with_nan_of
from dragon_onnx.ops import arrays, numerics
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import concat, cut, stack
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape

_LARGEST = float(np.finfo(FLOAT).max)


def _chosen(test: str, x: Tensor, edge: float, value: float, otherwise: Tensor) -> Tensor:
    return Where()(apply(test, x, edge), constant(value, FLOAT), otherwise)


def _without_nan(choose: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: choose(Where()(apply("IsNaN", x), y, x), Where()(apply("IsNaN", y), x, y))


def _heaviside(x: Tensor, y: Tensor) -> Tensor:
    return with_nan_of(x, Where()(apply("Equal", x, 0), y, cast(apply("Greater", x, 0), FLOAT)))


def _log_add_exp(x: Tensor, y: Tensor) -> Tensor:
    gap = Where()(apply("Equal", x, y), constant(0, FLOAT), sub(x, y))  # also of two infinities
    return add(maximum(x, y), apply("Softplus", apply("Neg", apply("Abs", gap))))


_UNARY: dict[str, Callable[..., Tensor]] = {
    "fabs": lambda x: apply("Abs", x),
    "exp2": lambda x: apply("Pow", 2.0, x),
    "cbrt": lambda x: mul(apply("Sign", x), apply("Pow", apply("Abs", x), 1 / 3)),
    "trunc": lambda x: mul(apply("Sign", x), apply("Floor", apply("Abs", x))),
    "arccosh": lambda x: apply("Log", add(x, apply("Sqrt", mul(sub(x, 1), add(x, 1))))),
    "deg2rad": lambda x: mul(x, pi / 180),
    "rad2deg": lambda x: mul(x, 180 / pi),
    "sinc": lambda x: _chosen("Equal", x, 0, 1, div(apply("Sin", mul(x, pi)), mul(x, pi))),
    "isposinf": lambda x: apply("Greater", x, _LARGEST),
    "isneginf": lambda x: apply("Less", x, -_LARGEST),
}
_BINARY: dict[str, Callable[..., Tensor]] = {
    "hypot": numerics.hypot,
    "logaddexp": _log_add_exp,
    "fmod": lambda x, y: numerics.fmod(x, y),
    "fmax": _without_nan(maximum),
    "fmin": _without_nan(minimum),
    "heaviside": _heaviside,
    "vdot": lambda x, y: reduce("Sum", mul(flatten(x), flatten(y)), [0]),
    "inner": lambda x, y: arrays.tensordot(x, y, [[-1], [-1]]) if x.rank and y.rank else mul(x, y),
}
for _functions, _names in ((_UNARY, "x"), (_BINARY, "x1, x2")):
    for _name, _compute in _functions.items():
        defines(f"ops.{_name}({_names})", takes="Float32")(_compute)

defines("ops.fliplr", takes="Tensor")(lambda x: arrays.flip(x, [1]))
defines("ops.flipud", takes="Tensor")(lambda x: arrays.flip(x, [0]))


@defines("ops.nan_to_num")
def nan_to_num(
    x: Float32, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    y = numerics.without_nan(x, nan)
    y = _chosen("Greater", x, _LARGEST, _LARGEST if posinf is None else posinf, y)
    return _chosen("Less", x, -_LARGEST, -_LARGEST if neginf is None else neginf, y)


@defines("ops.isclose(x1, x2, rtol, atol, equal_nan)")
def is_close(x: Float32, y: Float32, rtol: float = 1e-5, atol: float = 1e-8) -> Tensor:
    allowed = minimum(add(mul(apply("Abs", y), rtol), atol), _LARGEST)
    return apply("Or", apply("LessOrEqual", apply("Abs", sub(x, y)), allowed), apply("Equal", x, y))


@defines("ops.average")
def average(x: Float32, axis: int | None = None, weights: Float32 | None = None) -> Tensor:
    axes = axes_of(axis, x)
    if weights is None:
        return reduce("Mean", x, axes)
    if weights.rank != x.rank:
        require(weights.rank == len(axes) == 1, "its weights need the input's axes, or only one")
        weights = reshape(weights, (-1, *[1] * (x.rank - 1 - axis_of(axes[0], x.rank))))
        return div(reduce("Sum", mul(x, weights), axes), reduce("Sum", flatten(weights), [0]))
    return div(reduce("Sum", mul(x, weights), axes), reduce("Sum", weights, axes))


@defines("ops.ptp")
def spread(x: Float32, axis: Axes | None = None, keepdims: bool = False) -> Tensor:
    return sub(*(reduced(kind, x, axes_of(axis, x), bool(keepdims)) for kind in ("Max", "Min")))


@defines("ops.median")
def median(x: Float32, axis: int, keepdims: bool = False) -> Tensor:
    """Along one axis of a fixed length."""
    axis, count = axis_of(axis, x.rank), x.shape[axis]
    require(not is_dynamic(count), "it needs an axis of fixed length")
    lower_half, _ = TopK(axis, count // 2 + 1, False).apply(x)
    y = reduce("Mean", cut(lower_half, axis, (count - 1) // 2, None), [axis], bool(keepdims))
    return with_nan_of(reduced("Max", x, [axis], bool(keepdims)), y)


@defines("ops.argsort")
def argsort(x: Float32, axis: int | None = -1) -> Tensor:
    x, axis = (flatten(x), 0) if axis is None else (x, axis_of(axis, x.rank))
    return cast(rising_order(x, axis), INT32)


@defines("ops.diff(a, n, axis)")
def differences(x: Float32, n: int = 1, axis: int = -1) -> Tensor:
    require_few(n * 64)
    axis = axis_of(axis, x.rank)
    for _ in range(n):
        x = sub(cut(x, axis, 1, None), cut(x, axis, None, -1))
    return x


@defines("ops.diagonal")
def diagonal(x: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    first, second = (axis_of(axis, x.rank) for axis in (axis1, axis2))
    require(first != second, "its two axes are the same")
    rows, columns = x.shape[first], x.shape[second]
    require(not is_dynamic(rows, columns), "it needs axes of fixed lengths")
    x = move_axis(move_axis(x, first, -1), second - (second > first), -1)
    places = np.arange(max(-offset, 0), min(rows, columns - offset)) * (columns + 1) + offset
    require(len(places) > 0, "its offset leaves nothing")
    return Gather(x.rank - 2)(flatten(x, x.rank - 2), constant(places.astype(np.int64)))


@defines("ops.trace")
def trace(x: Float32, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    return reduce("Sum", diagonal(x, offset, axis1, axis2), [-1])


@defines("ops.rot90(array, k, axes)")
def rotate(x: Tensor, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    first, second = (axis_of(axis, x.rank) for axis in axes)
    for _ in range(k % 4):
        x = swapaxes(arrays.flip(x, [second]), first, second)
    return x


@defines("ops.append")
def append(x1: Operand, x2: Operand, axis: int | None = None) -> Tensor:
    return concat([flatten(x1), flatten(x2)], 0) if axis is None else concat([x1, x2], axis)


@defines("ops.hstack")
def hstack(xs: Sequence[Operand]) -> Tensor:
    return concat(xs, min(xs[0].rank - 1, 1))


@defines("ops.vstack")
def vstack(xs: Sequence[Operand]) -> Tensor:
    return concat(xs, 0) if xs[0].rank > 1 else stack(xs, 0)


@defines("ops.dstack")
def dstack(xs: Sequence[Operand]) -> Tensor:
    require(xs[0].rank > 1, "its tensors need 2 axes or more")
    return concat(xs, 2) if xs[0].rank > 2 else stack(xs, 2)


@defines("ops.column_stack")
def column_stack(xs: Sequence[Operand]) -> Tensor:
    return concat([x if x.rank > 1 else reshape(x, (-1, 1)) for x in xs], 1)


@defines("ops.linspace(start, stop, num, endpoint)")
def linspace(start: float, stop: float, num: int = 50, endpoint: bool = True) -> Tensor:
    """Between two numbers."""
    require_few(num)
    return constant(np.linspace(start, stop, num, bool(endpoint)), FLOAT)


@defines("ops.tri(N, M:columns, k)")
def triangle(rows: int, columns: int | None = None, k: int = 0) -> Tensor:
    require_few(rows * (columns or rows))
    return constant(np.tri(rows, columns, k), FLOAT)


@defines("ops.multi_hot(inputs, num_classes, axis, dtype, sparse)")
def multi_hot(x: Index, count: int, axis: int = -1, dtype: DType | None = None) -> Tensor:
    hits = one_hot(x, (count,), axis)
    return cast(reduce("Max", hits, [min(x.rank - 1, 1)]), FLOAT if dtype is None else dtype)


@defines("ops.psnr")
def peak_signal_to_noise(x1: Float32, x2: Float32, max_val: float) -> Tensor:
    error = reduce("Mean", mul(*[sub(x1, x2)] * 2), range(x1.rank))
    return mul(numerics.log10(div(error, max_val**2)), -10)
