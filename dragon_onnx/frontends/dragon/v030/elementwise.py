"""Element-wise functions. They broadcast as NumPy does, and never promote a type."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor
from dragon_onnx.core.sizes import is_dynamic, same_shape, show
from dragon_onnx.frontends.dragon.common import operators
from dragon_onnx.frontends.dragon.common.arrays import require_mask
from dragon_onnx.frontends.dragon.common.layout import at_least_float32
from dragon_onnx.frontends.dragon.float16 import refuse_float16
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030, dtype_named, weight
from dragon_onnx.frontends.dragon.v030 import faults, non_finite
from dragon_onnx.ops import activation, elementwise, numerics
from dragon_onnx.ops.activation import Clip, Elu, Gelu, HardSigmoid, Relu, Softmax
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.elementwise import Where, add, apply, mul
from dragon_onnx.ops.joining import concat, split_at
from dragon_onnx.ops.normalization import scale_and_shift
from dragon_onnx.ops.reshaping import reshape

SMALLEST, LARGEST = float(np.finfo(FLOAT).tiny), float(np.finfo(FLOAT).max)
RENAMED = {
    "Round": "RoundHalfAway",
    "LessEqual": "LessOrEqual",
    "GreaterEqual": "GreaterOrEqual",
}


@dragon030("Abs", "Neg", "Sign", "Reciprocal", "Sin", "Cos", "Ceil", "Floor", "Round")
@dragon030("IsInf", "IsNaN", "Not", "BitwiseNot")
def unary(op: Op, x: Tensor) -> Tensor:
    x = non_finite.for_sign(x) if op.type == "Sign" else x
    return apply(RENAMED.get(op.type, op.type), x)


def _operands(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    return faults.broadcast_to(a, b.shape), faults.broadcast_to(b, a.shape)


@dragon030("Add", "Sub", "Mul", "Pow", "Atan2")
@dragon030("Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual")
@dragon030("And", "Or", "Xor", "BitwiseAnd", "BitwiseOr", "BitwiseXor")
def binary(op: Op, a: Tensor, b: Tensor) -> Tensor:
    if op.type == "Atan2":
        non_finite.require_signed_zeros(a, b)
    return apply(RENAMED.get(op.type, op.type), *_operands(a, b))


@dragon030("Minimum", "Maximum")
def extreme(op: Op, a: Tensor, b: Tensor) -> Tensor:
    """As in Dragon, a NaN in one of the inputs is passed over: in most uses, the second's."""
    is_turned = int(op.type == "Minimum" and a.dtype.kind == "f")
    is_turned *= faults.needs_general_kernel(a, b) if op.on_cpu else 1
    a, b = _operands(a, b)
    if not is_dynamic(is_turned):
        return operators.extreme(op, *((b, a) if is_turned else (a, b)))
    condition = elementwise.cast(reshape(Sizes((is_turned,))(), ()), BOOL)
    return Where()(condition, operators.extreme(op, b, a), operators.extreme(op, a, b))


@dragon030("Div")
def divide(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return apply("Div", *_operands(faults.as_dividend(a, b), b))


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
        if low == 0:  # so -0 becomes 0, which an Atan2 or a Div would show
            return apply("Abs", Clip(low, high)(x))
    return Clip(low, high)(x)


@dragon030("Cast", inert=["copy"])
def cast(op: Op, x: Tensor, *, dtype: str = "float32") -> Tensor:
    if x.dtype == FLOAT and dtype == "float16":
        return elementwise.FirmCast(dtype_named(dtype))(x)
    y = elementwise.cast(x, dtype_named(dtype))
    if x.dtype != y.dtype and FLOAT not in (x.dtype, y.dtype):
        refuse_float16([x, y])
    return y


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


@dragon030("Relu")
def relu(op: Op, x: Tensor, *, alpha: float = 0.0, max_value: float = 0.0) -> Tensor:
    if max_value > 0:
        return Clip(0, max_value)(x)
    # A negative slope must not turn 0 into -0, which an Atan2 or a Div would show.
    return apply("Abs", Relu(alpha)(x)) if alpha < 0 else Relu(alpha)(x)


@dragon030("Selu")
def selu(op: Op, x: Tensor, *, alpha: float = 1.67326, gamma: float = 1.0507) -> Tensor:
    return Elu(alpha, gamma)(x)


@dragon030("PRelu")
def prelu(op: Op, x: Tensor, slopes: Tensor, *, data_format: str = "NCHW") -> Tensor:
    return operators.prelu(x, slopes, slopes.size == 1, "NHWC" if x.rank == 1 else data_format)


@dragon030("Gelu")
def gelu(op: Op, x: Tensor, *, approximate: bool = False) -> Tensor:
    if approximate:
        refuse_float16([x])
    return Gelu(approximate)(x)


@dragon030("Silu")
def silu(op: Op, x: Tensor) -> Tensor:
    return activation.swish(x)


@dragon030("HardSigmoid")
def hard_sigmoid(op: Op, x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return HardSigmoid(alpha, beta)(x)


@dragon030("HardSwish")
def hard_swish(op: Op, x: Tensor) -> Tensor:
    return activation.hard_swish(x)


@dragon030("Softmax", "LogSoftmax")
def softmax(op: Op, x: Tensor, *, axis: int = -1) -> Tensor:
    return Softmax(axis_of(axis, x.rank), log=op.type == "LogSoftmax")(x)


@dragon030("Dropout", "DropPath", inert=["ratio"], described=["ratio"])
@dragon030("DropBlock", inert=["ratio", "block_size", "data_format"], described=["ratio"])
def dropout(op: Op, x: Tensor) -> Tensor:
    """In the TEST phase only."""
    return operators.without_dropping(op, x)


@dragon030("LSTMCell", overwrites_input=True)
def lstm_cell(op: Op, gates: Tensor, cell: Tensor) -> list[Tensor]:
    faults.check_lstm_cell(gates)
    parts = split_at(gates, axis_of(-1, gates.rank), (), 4)
    complaint = f"gates of {show(gates.shape)} do not fit a cell of {show(cell.shape)}"
    same_shape(parts[0].shape, cell.shape, complaint)
    opened = list(map(apply, ("Sigmoid", "Sigmoid", "Sigmoid", "Tanh"), parts))
    admit, retain, reveal, candidate = opened
    cell = add(mul(retain, cell), mul(admit, candidate))
    return [mul(reveal, apply("Tanh", cell)), cell, concat(opened, -1)]
