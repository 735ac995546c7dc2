"""Functions of each element, and choices between tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import BOOL, FLOAT, DType, Tensor, constant
from dragon_onnx.core.sizes import same_shape
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.creation import to_tensor
from dragon_onnx.frontends.keras.functions.environment import format_named, on_tensorflow_1
from dragon_onnx.frontends.keras.functions.operands import (
    Number,
    Operand,
    promoted,
    tensor_of,
    usual_type,
)
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.ops import numerics
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.reshaping import move_axis, unsqueeze

_MOST_FACTORS = 64


def _of_one(name: str) -> Callable[..., Tensor]:
    return lambda x: apply(name, x)


def _of_two(name: str) -> Callable[..., Tensor]:
    return lambda x, y: apply(name, x, y)


def _logical(name: str) -> Callable[..., Tensor]:
    return lambda x, y: apply(name, cast(x, BOOL), cast(y, BOOL))


def _true_divide(x: Tensor, y: Tensor) -> Tensor:
    """TensorFlow divides wide integers in float64."""
    dtype = x.dtype if x.dtype.kind == "f" else FLOAT if x.dtype.itemsize < 4 else np.float64
    return div(cast(x, dtype), cast(y, dtype))


def _floor_of_quotient(x: Tensor, y: Tensor) -> Tensor:
    """Unlike Python and JAX, TensorFlow rounds the quotient first, so that 1 // 0.1 is 10."""
    return apply("Floor", div(x, y)) if x.dtype.kind == "f" else numerics.floor_divide(x, y)


def _power(x: Tensor, y: Tensor) -> Tensor:
    """A small fixed power of integers is a plain product."""
    is_fixed = x.dtype.kind != "f" and y.constant and not y.rank
    exponent = reference.value_of(y).item() if is_fixed else 0
    if not 0 < exponent <= _MOST_FACTORS:
        return apply("Pow", x, y)
    return mul(*[x] * exponent)


def _classic_divide(x: Tensor, y: Tensor) -> Tensor:
    """Python 2's `/`."""
    return div(x, y) if x.dtype.kind == "f" else numerics.floor_divide(x, y)


def _divide(x: Tensor, y: Tensor) -> Tensor:
    is_bool = x.producer is not None and [given.dtype for given in x.producer.inputs] == [BOOL]
    require(
        not (is_bool and y.constant and not reference.value_of(y).all()),
        "it divides a bool by a fixed 0, which JAX makes NaN in an eager call and 0 in predict",
        "Add a small number to the divisor, and save the model again.",
    )
    return apply("Div", x, y)


def _divide_no_nan(x: Tensor, y: Tensor) -> Tensor:
    quotient = _true_divide(x, y)
    return Where()(apply("Equal", y, 0), constant(0, quotient.dtype), quotient)


# By the types that they take. In these names "r." stands for "tf.raw_ops.".
_UNARY: dict[str, dict[str, Callable[..., Tensor]]] = {
    "Number": {
        "tf.abs K.abs ops.abs ops.absolute r.Abs": _of_one("Abs"),
        "tf.negative ops.negative r.Neg": _of_one("Neg"),
        "tf.sign K.sign ops.sign r.Sign": _of_one("Sign"),
        "tf.square K.square ops.square r.Square": lambda x: mul(x, x),
    },
    "Real": {
        "tf.sqrt ops.sqrt r.Sqrt": _of_one("Sqrt"),
        "K.sqrt": lambda x: apply("Sqrt", maximum(x, 0)),
        "tf.rsqrt ops.rsqrt r.Rsqrt": numerics.rsqrt,
        "tf.reciprocal ops.reciprocal r.Reciprocal": _of_one("Reciprocal"),
        "tf.expm1 ops.expm1": numerics.expm1,
        "tf.log K.log ops.log r.Log": _of_one("Log"),
        "ops.log2": numerics.log2,
        "ops.log10": numerics.log10,
        "tf.log1p ops.log1p r.Log1p": numerics.log1p,
        "tf.sin K.sin ops.sin r.Sin": _of_one("Sin"),
        "tf.cos K.cos ops.cos r.Cos": _of_one("Cos"),
        "tf.tan ops.tan r.Tan": _of_one("Tan"),
        "tf.asin ops.arcsin r.Asin": _of_one("Asin"),
        "tf.acos ops.arccos r.Acos": _of_one("Acos"),
        "tf.atan ops.arctan r.Atan": _of_one("Atan"),
        "tf.sinh ops.sinh r.Sinh": _of_one("Sinh"),
        "tf.cosh ops.cosh r.Cosh": _of_one("Cosh"),
        "tf.asinh ops.arcsinh": numerics.asinh,
        "tf.atanh ops.arctanh": numerics.atanh,
        "tf.erf ops.erf r.Erf": _of_one("Erf"),
        "tf.floor ops.floor r.Floor": _of_one("Floor"),
        "tf.ceil ops.ceil r.Ceil": _of_one("Ceil"),
        "tf.rint": _of_one("Round"),
        "tf.is_nan ops.isnan r.IsNan": _of_one("IsNaN"),
        "tf.is_inf ops.isinf r.IsInf": _of_one("IsInf"),
        "tf.is_finite ops.isfinite": numerics.is_finite,
    },
    "Operand": {"tf.logical_not ops.logical_not r.LogicalNot": _of_one("Not")},
    "Bits": {"tf.bitwise.invert ops.bitwise_invert ops.bitwise_not": _of_one("BitwiseNot")},
}
_BINARY: dict[str, dict[str, Callable[..., Tensor]]] = {
    "Number": {
        "tf.subtract ops.subtract r.Sub": _of_two("Sub"),
        "tf.truediv tf.divide": _true_divide,
        "tf.divide_no_nan tf.div_no_nan r.DivNoNan": _divide_no_nan,
        "tf.div": _classic_divide,
        "tf.floordiv tf.floor_div r.FloorDiv": _floor_of_quotient,
        "tf.floormod tf.mod r.FloorMod": lambda x, y: numerics.remainder(x, y),
        "tf.pow r.Pow": _power,
        "tf.squared_difference r.SquaredDifference": lambda x, y: mul(*[sub(x, y)] * 2),
    },
    "Float": {"tf.realdiv r.RealDiv": _of_two("Div")},
    "Real": {
        "ops.divide ops.true_divide": _divide,
        "ops.divide_no_nan": _divide_no_nan,
    },
    "Operand": {
        "tf.add tf.__operators__.add ops.add r.Add r.AddV2": _of_two("Add"),
        "tf.multiply ops.multiply r.Mul": _of_two("Mul"),
        "tf.maximum K.maximum ops.maximum r.Maximum": _of_two("Max"),
        "tf.minimum K.minimum ops.minimum r.Minimum": _of_two("Min"),
        "tf.less K.less ops.less r.Less": _of_two("Less"),
        "tf.less_equal K.less_equal ops.less_equal r.LessEqual": _of_two("LessOrEqual"),
        "tf.greater K.greater ops.greater r.Greater": _of_two("Greater"),
        "tf.greater_equal K.greater_equal ops.greater_equal r.GreaterEqual": _of_two(
            "GreaterOrEqual"
        ),
        "tf.equal tf.__operators__.eq K.equal ops.equal": _of_two("Equal"),
        "tf.not_equal tf.__operators__.ne K.not_equal ops.not_equal": _of_two("NotEqual"),
    },
    "Tensor": {
        "tf.logical_and ops.logical_and r.LogicalAnd": _logical("And"),
        "tf.logical_or ops.logical_or r.LogicalOr": _logical("Or"),
        "tf.logical_xor ops.logical_xor": _logical("Xor"),
    },
}

for _table, _usual, _of_ops in ((_UNARY, "x", "x"), (_BINARY, "x, y", "x1, x2")):
    for _takes, _functions in _table.items():
        for _paths, _compute in _functions.items():
            for _path in _paths.replace(" r.", " tf.raw_ops.").split():
                _names = _of_ops if _path.startswith("ops.") else _usual
                defines(f"{_path}({_names})", takes=_takes)(_compute)

for _name in ("And", "Or", "Xor"):
    _paths = f"tf.bitwise.bitwise_{_name.lower()} ops.bitwise_{_name.lower()}"
    defines(_paths, takes="Bits")(_of_two(f"Bitwise{_name}"))
for _name in ("Equal", "NotEqual"):
    _raw = f"tf.raw_ops.{_name}(x, y, incompatible_shape_error:_)"
    defines(_raw, takes="Operand")(_of_two(_name))
defines("K.pow(x, a)", takes="Number")(_power)
defines("tf.scalar_mul(scalar, x)", takes="Number")(_of_two("Mul"))
defines("tf.atan2 tf.raw_ops.Atan2(y, x)", "ops.arctan2(x1, x2)", takes="Real")(_of_two("Atan2"))
defines(
    "tf.identity tf.stop_gradient tf.raw_ops.Identity tf.raw_ops.StopGradient(input)",
    "K.identity ops.copy activations.linear(x)",
    "K.stop_gradient(variables)",
    "ops.stop_gradient(variable)",
    "K.print_tensor(x, message:_)",
    "tf.ensure_shape(x, shape:_)",
    takes="Tensor",
)(lambda x: x)


def _zeros_in(layer: KerasLayer, divisor: Tensor) -> Tensor | None:
    """JAX has a result for an integer divided by 0. TensorFlow and the runtimes fail."""
    if divisor.dtype.kind == "f" or layer.on_tensorflow or divisor.constant:
        return None
    return apply("Equal", divisor, 0)


@defines("ops.mod(x1, x2)")
def modulo(layer: KerasLayer, x: Number, y: Number) -> Tensor:
    zeros = _zeros_in(layer, y)
    return numerics.remainder(x, add(y, cast(zeros, y.dtype)) if zeros else y)


@defines("ops.floor_divide(x1, x2)")
def floor_divide(layer: KerasLayer, x: Number, y: Number) -> Tensor:
    if (zeros := _zeros_in(layer, y)) is None:
        return (_floor_of_quotient if layer.on_tensorflow else numerics.floor_divide)(x, y)
    all_bits = constant(np.invert(np.zeros((), x.dtype)))
    rounded_down = all_bits if x.dtype.kind == "u" else sub(all_bits, cast(cast(x, BOOL), x.dtype))
    return Where()(zeros, rounded_down, numerics.floor_divide(x, add(y, cast(zeros, y.dtype))))


@defines("ops.power(x1, x2)")
def power(layer: KerasLayer, x: Number, y: Number) -> Tensor:
    if x.dtype.kind == "f" or layer.on_tensorflow:
        return _power(x, y)
    if y.constant:
        exponents = reference.value_of(y)
        is_small = bool(np.all((exponents >= 0) & (exponents < _MOST_FACTORS)))
        require(is_small, f"an integer's fixed exponent must be from 0 to {_MOST_FACTORS - 1}")
        return _power(x, y)
    # JAX looks only at the exponent's lowest six bits, unless the base is 0.
    low = Where()(
        cast(x, BOOL), numerics.remainder(y, constant(64, y.dtype)), cast(cast(y, BOOL), y.dtype)
    )
    return _power(x, low)


@defines("ops.round", "tf.round K.round tf.raw_ops.Round(x)")
def round_to(x: Number, decimals: int = 0) -> Tensor:
    if x.dtype.kind != "f" and decimals >= 0:
        return x
    wide = x if x.dtype == np.float64 else cast(x, FLOAT)
    return cast(div(apply("Round", mul(wide, 10.0**decimals)), 10.0**decimals), x.dtype)


@defines("tf.add_n tf.raw_ops.AddN")
def add_all(inputs: Sequence[Number]) -> Tensor:
    return add(*inputs)


@defines("K.bias_add", "tf.bias_add tf.raw_ops.BiasAdd(value, bias, data_format='NHWC')")
def bias_add(layer: KerasLayer, x: Number, bias: Number, data_format: str | None = None) -> Tensor:
    if x.rank < 3 or format_named(layer, data_format) != "channels_first":
        return add(x, bias)
    require(bias.rank == 1, "with the channels first, its bias must have one axis")
    return move_axis(add(move_axis(x, 1, -1), bias), -1, 1)


@defines("ops.clip(x, x_min, x_max)")
def clip(x: Number, low: Number | None, high: Number | None) -> Tensor:
    if all(n is None or (n.constant and not n.rank) for n in (low, high)):
        return Clip(*(reference.value_of(n).item() if n else None for n in (low, high)))(x)
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


@defines("tf.clip_by_value(t, clip_value_min, clip_value_max)", "K.clip(x, min_value, max_value)")
def clip_from_above(x: Number, low: Number | None, high: Number | None) -> Tensor:
    """If the bounds cross, TensorFlow gives the lower one."""
    return clip(x, low, high if low is None or high is None else maximum(low, high))


@defines(
    "tf.cast tf.dtypes.cast K.cast ops.cast",
    "tf.raw_ops.Cast(x, DstT, Truncate)",
)
def cast_to(layer: KerasLayer, x: Tensor, dtype: DType) -> Tensor:
    # JAX stops at an integer's limits, and makes NaN 0. TensorFlow leaves that to the processor.
    if dtype.kind not in "iu" or x.dtype.kind != "f" or layer.on_tensorflow:
        return cast(x, dtype)
    limits, x = np.iinfo(dtype), cast(x, np.promote_types(x.dtype, FLOAT))
    is_above = apply("GreaterOrEqual", x, float(limits.max))
    within = Where()(
        apply("Less", x, float(limits.max)), maximum(x, float(limits.min)), constant(0, x.dtype)
    )
    return Where()(is_above, constant(limits.max, dtype), cast(within, dtype))


@defines("ops.convert_to_tensor ops.array")
def to_narrow_tensor(layer: KerasLayer, x: Any, dtype: DType | None = None) -> Tensor:
    if dtype is not None and find(x, Tensor):
        return cast_to(layer, tensor_of(x), dtype)
    return to_tensor(x, usual_type(x) if dtype is None and not find(x, Tensor) else dtype)


defines("tf.to_float", takes="Tensor")(lambda x: cast(x, FLOAT))
defines("tf.to_int32", takes="Tensor")(lambda x: cast(x, np.int32))
defines("tf.to_int64", takes="Tensor")(lambda x: cast(x, np.int64))


@defines("K.cast_to_floatx")
def cast_to_floatx(x: Any) -> Any:
    return cast(x, FLOAT) if isinstance(x, Tensor) else np.asarray(x, FLOAT)


@defines("ops.where(condition, x1, x2)", "tf.raw_ops.SelectV2(condition, t, e)")
def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Only the form with three arguments."""
    return Where()(cast(condition, BOOL), x, y)


@defines("tf1.where tf.raw_ops.Select")
def where_by_rows(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """In TensorFlow 1 a condition with one axis chooses rows."""
    return where(unsqueeze(condition, range(condition.rank, x.rank)), x, y)


@defines("tf.where")
def either_where(layer: KerasLayer, condition: Tensor, x: Operand, y: Operand) -> Tensor:
    """Only the form with three arguments."""
    by_rows = condition.rank == 1 < x.rank and on_tensorflow_1(layer, "tf.where")
    return (where_by_rows if by_rows else where)(condition, x, y)


def _value_of(expression: Any) -> Any:
    return expression() if callable(expression) else expression


@defines("K.switch")
def switch(
    layer: KerasLayer, condition: Tensor, then_expression: Any, else_expression: Any
) -> Tensor:
    """The condition goes with the first axes; in Keras 1 on Theano, with the last."""
    by_rows = not layer.model.release.on_theano or layer.since(2, 0)
    x, y = promoted(_value_of(then_expression), _value_of(else_expression))
    return (where_by_rows if by_rows else where)(condition, x, y)


@defines("ops.cond tf.cond")
def cond(pred: Tensor, true_fn: Any, false_fn: Any) -> Any:
    """If the choice depends on the input, both sides are computed."""
    if pred.constant:
        return true_fn() if reference.value_of(pred).item() else false_fn()
    x, y = true_fn(), false_fn()
    require(not isinstance(x, list | tuple), "each side of its `cond` must give one tensor")
    x, y = promoted(tensor_of(x), tensor_of(y))
    same_shape(x.shape, y.shape, "the two sides of its `cond` differ in shape")
    return where(pred, x, y)


@defines("K.in_train_phase")
def in_train_phase(layer: KerasLayer, x: Any, alt: Any, training: bool | None = None) -> Any:
    return _value_of(x if (layer.is_training if training is None else training) else alt)


@defines("K.in_test_phase")
def in_test_phase(layer: KerasLayer, x: Any, alt: Any, training: bool | None = None) -> Any:
    return in_train_phase(layer, alt, x, training)
