"""Element-wise operators and products, as `x + y`, `keras.ops` and `tf.math` leave them."""

from __future__ import annotations

from collections.abc import Callable
from math import log
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.frontends.keras.functions.operands import promoted, real, tensor_of, type_named
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.einsum import einsum
from dragon_onnx.ops.elementwise import (
    Where,
    add,
    apply,
    cast,
    div,
    maximum,
    minimum,
    mul,
    sub,
)
from dragon_onnx.ops.joining import broadcast_to
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.numerics import floor_divide, log1p, remainder
from dragon_onnx.ops.reshaping import move_axis

Unary = Callable[[Tensor], Tensor]
Binary = Callable[[Tensor, Tensor], Tensor]


def _spellings(names: str) -> list[str]:
    """Expand "m.add" to "tf.math.add", "o.add" to Python's operator, and "r.Add" to a raw op."""
    prefixes = {"m": "tf.math.", "o": "tf.__operators__.", "r": "tf.raw_ops."}
    return [prefixes[name[0]] + name[2:] if name[1] == "." else name for name in names.split()]


def _exact(name: str) -> Callable[..., Tensor]:
    return lambda *operands: apply(name, *operands)


def _real(name: str) -> Callable[..., Tensor]:
    return lambda *operands: apply(name, *map(real, operands))


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    """Unlike NumPy, TensorFlow takes the floor of the rounded quotient."""
    return apply("Floor", div(a, b)) if a.dtype.kind == "f" else floor_divide(a, b)


def _divide_no_nan(x: Tensor, y: Tensor) -> Tensor:
    quotient = div(real(x), real(y))
    return Where()(apply("Equal", y, 0), constant(0, quotient.dtype), quotient)


_UNARY: dict[str, Unary] = {
    "Abs Absolute m.abs r.Abs": _exact("Abs"),
    "Negative m.negative r.Neg": _exact("Neg"),
    "Sign m.sign r.Sign": _exact("Sign"),
    "Square m.square r.Square": lambda x: mul(x, x),
    "Sqrt m.sqrt r.Sqrt": _real("Sqrt"),
    "Rsqrt m.rsqrt r.Rsqrt": lambda x: apply("Reciprocal", apply("Sqrt", real(x))),
    "Reciprocal m.reciprocal r.Reciprocal": _real("Reciprocal"),
    "Log m.log r.Log": _real("Log"),
    "Log2": lambda x: div(apply("Log", real(x)), log(2)),
    "Log10": lambda x: div(apply("Log", real(x)), log(10)),
    "Log1p m.log1p r.Log1p": lambda x: log1p(real(x)),
    "Sin m.sin r.Sin": _real("Sin"),
    "Cos m.cos r.Cos": _real("Cos"),
    "Tan m.tan r.Tan": _real("Tan"),
    "Arcsin m.asin r.Asin": _real("Asin"),
    "Arccos m.acos r.Acos": _real("Acos"),
    "Arctan m.atan r.Atan": _real("Atan"),
    "Sinh m.sinh r.Sinh": _real("Sinh"),
    "Cosh m.cosh r.Cosh": _real("Cosh"),
    "Erf m.erf r.Erf": _real("Erf"),
    "Floor m.floor r.Floor": _real("Floor"),
    "Ceil m.ceil r.Ceil": _real("Ceil"),
    "Isnan m.is_nan r.IsNan": _real("IsNaN"),
    "Isinf m.is_inf r.IsInf": _real("IsInf"),
    "LogicalNot m.logical_not o.invert r.LogicalNot": _exact("Not"),
    "StopGradient Copy tf.identity tf.stop_gradient r.Identity r.StopGradient": lambda x: x,
}

_BINARY: dict[str, Binary] = {
    "Add m.add o.add r.Add r.AddV2": _exact("Add"),
    "Subtract m.subtract r.Sub": _exact("Sub"),
    "Multiply m.multiply r.Mul": _exact("Mul"),
    "Divide TrueDivide r.RealDiv": _real("Div"),
    "DivideNoNan m.divide_no_nan r.DivNoNan": _divide_no_nan,
    "FloorDivide m.floordiv tf.compat.v1.floor_div r.FloorDiv": _floor_divide,
    "Mod m.floormod r.FloorMod": remainder,
    "Power m.pow r.Pow": _exact("Pow"),
    "Maximum m.maximum r.Maximum": _exact("Max"),
    "Minimum m.minimum r.Minimum": _exact("Min"),
    "m.squared_difference r.SquaredDifference": lambda x, y: mul(*[sub(x, y)] * 2),
    "Arctan2": _real("Atan2"),
    "Equal m.equal o.eq r.Equal": _exact("Equal"),
    "NotEqual m.not_equal o.ne r.NotEqual": _exact("NotEqual"),
    "Less m.less r.Less": _exact("Less"),
    "LessEqual m.less_equal r.LessEqual": _exact("LessOrEqual"),
    "Greater m.greater r.Greater": _exact("Greater"),
    "GreaterEqual m.greater_equal r.GreaterEqual": _exact("GreaterOrEqual"),
    "LogicalAnd m.logical_and r.LogicalAnd": _exact("And"),
    "LogicalOr m.logical_or r.LogicalOr": _exact("Or"),
    "LogicalXor m.logical_xor": _exact("Xor"),
}


def _unary(function: Unary) -> Callable[..., Tensor]:
    return lambda layer, x: function(x)


def _binary(function: Binary) -> Callable[..., Tensor]:
    return lambda layer, x, y: function(*promoted(x, y))


for _names, _of_one in _UNARY.items():
    keras_op(*_spellings(_names))(_unary(_of_one))
for _names, _of_two in _BINARY.items():
    keras_op(
        *_spellings(_names),
        inert=("incompatible_shape_error",),
        renamed={"other": "y", "x1": "x", "x2": "y"},
    )(_binary(_of_two))


@keras_op("tf.math.truediv", "tf.math.divide")
def divide(layer: Layer, x: Any, y: Any) -> Tensor:
    """TensorFlow divides wide integers in float64."""
    x, y = promoted(x, y)
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT if x.dtype.itemsize < 4 else np.float64
    return div(cast(x, dtype), cast(y, dtype))


@keras_op("tf.math.atan2", "tf.raw_ops.Atan2")
def atan2(layer: Layer, y: Any, x: Any) -> Tensor:
    return apply("Atan2", *promoted(y, x))


@keras_op("Round", "tf.math.round", "tf.raw_ops.Round")
def round_to(layer: Layer, x: Tensor, decimals: int = 0) -> Tensor:
    if x.dtype.kind != "f" and decimals >= 0:
        return x
    return cast(div(apply("Round", mul(real(x), 10.0**decimals)), 10.0**decimals), x.dtype)


@keras_op("tf.math.add_n", "tf.raw_ops.AddN")
def add_all(layer: Layer, first: Any, *rest: Any) -> Tensor:
    return add(*promoted(*(first if isinstance(first, list) else [first]), *rest))


@keras_op("tf.nn.bias_add")
def bias_add(layer: Layer, x: Tensor, bias: Any, data_format: str | None = None) -> Tensor:
    axis = 1 if (data_format or "").startswith("NC") else -1
    return move_axis(add(*promoted(move_axis(x, axis, -1), bias)), -1, axis)


@keras_op(
    "Clip", "tf.clip_by_value", renamed={"clip_value_min": "x_min", "clip_value_max": "x_max"}
)
def clip(layer: Layer, x: Tensor, x_min: Any, x_max: Any) -> Tensor:
    x, low, high = promoted(x, x_min, x_max)
    if isinstance(x_min, int | float) and isinstance(x_max, int | float):
        return Clip(x_min, x_max)(x)
    return minimum(maximum(x, low), high)


@keras_op("Where", "tf.where", "tf.raw_ops.SelectV2", renamed={"x1": "x", "x2": "y"})
def where(layer: Layer, condition: Any, x: Any = None, y: Any = None) -> Tensor:
    require(x is not None and y is not None, "only the form with three arguments is supported")
    return Where()(cast(tensor_of(condition), BOOL), *promoted(x, y))


@keras_op(
    "Cast",
    "ConvertToTensor",
    "tf.cast",
    "tf.convert_to_tensor",
    "tf.raw_ops.Cast",
    renamed={"DstT": "dtype"},
)
def cast_to(layer: Layer, x: Tensor, dtype: str | None = None) -> Tensor:
    return x if dtype is None else cast(x, type_named(dtype))


@keras_op("FullLike")
def full_like(layer: Layer, x: Tensor, fill_value: Any, dtype: str | None = None) -> Tensor:
    wanted = type_named(dtype or x.dtype.name)
    if isinstance(fill_value, int | float):
        return Fill(x.shape, fill_value, wanted)()
    return broadcast_to(cast(tensor_of(fill_value), wanted), x.shape)


@keras_op("ZerosLike", "tf.zeros_like", "tf.raw_ops.ZerosLike")
def zeros_like(layer: Layer, x: Tensor, dtype: str | None = None) -> Tensor:
    return full_like(layer, x, 0, dtype)


@keras_op("OnesLike", "tf.ones_like", "tf.raw_ops.OnesLike")
def ones_like(layer: Layer, x: Tensor, dtype: str | None = None) -> Tensor:
    return full_like(layer, x, 1, dtype)


@keras_op(
    *("Matmul", "tf.linalg.matmul", "tf.raw_ops.MatMul", "tf.raw_ops.BatchMatMulV2"),
    renamed={"adjoint_a": "adj_x", "adjoint_b": "adj_y"},
)
def matmul(
    layer: Layer,
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adj_x: bool = False,
    adj_y: bool = False,
) -> Tensor:
    turned = transpose_a or adj_x, transpose_b or adj_y
    return MatMul()(
        *(move_axis(x, -1, -2) if turn else x for x, turn in zip(promoted(a, b), turned))
    )


@keras_op("tf.linalg.matrix_transpose")
def matrix_transpose(layer: Layer, x: Tensor) -> Tensor:
    return move_axis(x, -1, -2)


@keras_op("tf.einsum")
def tf_einsum(layer: Layer, equation: str, first: Any, *rest: Any) -> Tensor:
    return einsum(equation, *promoted(first, *rest))


@keras_op("Einsum")
def keras_einsum(layer: Layer, *operands: Any, subscripts: str) -> Tensor:
    return einsum(subscripts, *promoted(*operands))
