"""Activations, element-wise arithmetic, comparisons and changes of type."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import broadcast, same_shape, show
from dragon_onnx.frontends.dragon.common import operators
from dragon_onnx.frontends.dragon.common.arrays import require_mask
from dragon_onnx.frontends.dragon.table import (
    Floats,
    Op,
    choice,
    dragon2019,
    dtype_named,
    weight,
)
from dragon_onnx.frontends.dragon.v2019.broadcasting import fitted, paired
from dragon_onnx.ops import elementwise
from dragon_onnx.ops.activation import Clip, Elu, Relu, Softmax
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.elementwise import Where, add, affine_power, apply, mul
from dragon_onnx.ops.normalization import scale_and_shift
from dragon_onnx.ops.reshaping import reshape

COMPARISONS = {
    "EQ": "Equal",
    "NE": "NotEqual",
    "LT": "Less",
    "LE": "LessOrEqual",
    "GT": "Greater",
    "GE": "GreaterOrEqual",
}

SELU_SLOPE, SELU_DEPTH = 1.0507, 1.7581


def axis_span(x: Tensor, axis: int, num_axes: int) -> range:
    """Return a range of axes. A negative count is all the remaining axes, and 0 is one."""
    first = axis_of(axis, x.rank)
    stop = x.rank if num_axes < 0 else first + max(num_axes, 1)
    require(stop <= x.rank, f"{show(x.shape)} has no {num_axes} axes from axis {axis} on")
    return range(first, stop)


def _require_exact(x: Tensor, *numbers: float) -> None:
    exact = x.dtype.kind == "f" or all(float(number).is_integer() for number in numbers)
    require(exact, f"it has fractions among its arguments, but its input is {x.dtype}")


@dragon2019("Add", "Sub", "Mul", "Div")
def arithmetic(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return apply(op.type, a, fitted(b, a.shape))


@dragon2019("RAdd", "RSub", "RMul", "RDiv")
def reversed_arithmetic(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return apply(op.type.removeprefix("R"), fitted(a, b.shape), b)


@dragon2019("Maximum", "Minimum")
def extreme(op: Op, a: Tensor, b: Tensor) -> Tensor:
    if a.size != 1 and b.size != 1:
        same_shape(a.shape, b.shape, f"the shapes {show(a.shape)} and {show(b.shape)} differ")
    first, second = paired(a, b)
    is_turned = a.size == 1 and b.size != 1  # Dragon puts a single number second
    return operators.extreme(op, *((second, first) if is_turned else (first, second)))


@dragon2019("Eltwise")
def eltwise(
    op: Op,
    first: Tensor,
    second: Tensor,
    *rest: Tensor,
    operation: str = "SUM",
    coef: Floats = (),
    coefficients: Floats = (),
) -> Tensor:
    """SUM and PROD: Dragon cannot run MAX."""
    inputs = [first, second, *rest]
    factors = coef or coefficients or (1.0,) * len(inputs)  # `coef` was renamed in April 2019
    require(len(factors) == len(inputs), f"it has {len(factors)} factors for {len(inputs)} inputs")
    _require_exact(first, *factors)
    for x in inputs:
        same_shape(
            x.shape, first.shape, f"the shapes {show(first.shape)} and {show(x.shape)} differ"
        )
    if choice("operation", operation, "SUM", "PROD") == "PROD":
        return mul(*inputs, prod(factors))
    return add(*map(mul, inputs, factors))


@dragon2019("Pow")
def pow_(
    op: Op, x: Tensor, *, power: float = 1.0, scale: float = 1.0, shift: float = 0.0
) -> Tensor:
    _require_exact(x, power, scale, shift)
    return affine_power(x, scale, shift, power)


@dragon2019("Clip")
def clip(op: Op, x: Tensor, *, low: float | None = None, high: float | None = None) -> Tensor:
    return Clip(low, high)(x)


@dragon2019("Affine")
def affine(
    op: Op, x: Tensor, w: Tensor, b: Tensor | None = None, *, axis: int = 1, num_axes: int = 1
) -> Tensor:
    axes = axis_span(x, axis, num_axes)
    shape = x.shape[axes.start : axes.stop]
    return scale_and_shift(x, weight(w, *shape), b and weight(b, *shape), axes.start)


@dragon2019("Compare")
def compare(op: Op, a: Tensor, b: Tensor, *, operation: str, to_uint8: bool = False) -> Tensor:
    y = apply(COMPARISONS[choice("operation", operation, *COMPARISONS)], *paired(a, b))
    return elementwise.cast(y, "uint8") if to_uint8 else y


@dragon2019("Where")
def where(op: Op, a: Tensor, b: Tensor, condition: Tensor) -> Tensor:
    require_mask(condition)
    a, b = paired(a, b)
    shape = a.shape if a.shape == broadcast(a.shape, b.shape) else b.shape
    return Where()(condition if condition.shape == shape else reshape(condition, shape), a, b)


@dragon2019("Cast", "AsType", inert=["inplace"], reads_outputs=True)
def cast(op: Op, x: Tensor, *, dtype: str = "float32") -> Tensor:
    return elementwise.cast(x, dtype_named(dtype))


@dragon2019("Relu")
def relu(op: Op, x: Tensor, *, slope: float = 0.0) -> Tensor:
    return Relu(slope)(x)


@dragon2019("PRelu")
def prelu(
    op: Op, x: Tensor, slopes: Tensor, *, channel_shared: bool = False, data_format: str = "NCHW"
) -> Tensor:
    return operators.prelu(x, slopes, channel_shared, data_format)


@dragon2019("SElu")
def selu(op: Op, x: Tensor) -> Tensor:
    return Elu(SELU_DEPTH / SELU_SLOPE, SELU_SLOPE)(x)


@dragon2019("Softmax")
def softmax(op: Op, x: Tensor, *, axis: int = 0) -> Tensor:
    return Softmax(axis_of(axis, x.rank))(x)


@dragon2019("Dropout", described=["prob"])
def dropout(op: Op, x: Tensor, *, prob: float = 0.5, scale: bool = True) -> Tensor:
    """In the TEST phase only."""
    return mul(operators.without_dropping(op, x), 1 if scale else 1 - prob)


@dragon2019("DropPath", inert=["prob", "increment"], described=["prob"])
def drop_path(op: Op, x: Tensor) -> Tensor:
    """In the TEST phase only."""
    return operators.without_dropping(op, x)


@dragon2019("StopGradient")
def stop_gradient(op: Op, x: Tensor) -> Tensor:
    return x
