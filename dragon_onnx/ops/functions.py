"""The named element-wise functions: a kernel each, and an ONNX form where the name is not one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, Array
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Value

DOUBLE = np.dtype("float64")
_HALF_FLOAT = 1 << 12  # half of the bits of a float32's significand
# Of a divisor: its lower half must not be subnormal, and it is multiplied by 2 ** 24.
_SMALLEST_SPLIT, _LARGEST_SPLIT = 1e-30, 1e30


@dataclass(frozen=True)
class Function:
    kernel: Callable[..., Array]
    emit: Callable[..., Value] | None = None
    boolean: bool = False  # the result is bool
    logical: bool = False  # `emit` takes every type as it is
    real: bool = False  # ONNX has it for floats only
    steps: bool = False  # it jumps between values


def widen(g: Builder, x: Value) -> Value:
    """Cast bool and narrow integers to a wider type, since runtimes lack most kernels for them."""
    return g.cast(x, np.int32) if x.dtype.kind != "f" and x.dtype.itemsize < 4 else x


def emit_narrowly(g: Builder, op_type: str, x: Value) -> Value:
    """Emit a function in float32, for those that onnxruntime lacks in float64."""
    [y] = g.emit(op_type, 1, g.cast(x, FLOAT) if x.dtype == DOUBLE else x)
    return g.cast(y, x.dtype)


def where(g: Builder, condition: Value, a: Value, b: Value) -> Value:
    return g.cast(g.Where(condition, widen(g, a), widen(g, b)), a.dtype)


def equal(g: Builder, a: Value, b: Value) -> Value:
    if g.takes("Equal", a.dtype):
        return g.Equal(a, b)
    return g.Not(g.Or(g.Or(g.Less(a, b), g.Greater(a, b)), g.Or(g.IsNaN(a), g.IsNaN(b))))


def round_half_away(x: Array) -> Array:
    whole = np.trunc(x)
    return whole + np.sign(x) * (np.abs(x - whole) >= 0.5)


def emit_round_half_away(g: Builder, x: Value) -> Value:
    size = g.Abs(x)
    whole = g.Floor(size)
    return g.Sign(x) * g.Where(g.Less(size - whole, 0.5), whole, whole + 1)


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def erf(x: Array) -> Array:
    """Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7. NumPy has no erf."""
    size = np.abs(x).astype(np.float64)
    t = 1 / (1 + 0.3275911 * size)
    series = np.polyval([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], t)
    return np.copysign(1 - series * np.exp(-size * size), x).astype(x.dtype)


def _divide(a: Array, b: Array) -> Array:
    """Divide. Integers truncate toward zero."""
    if a.dtype.kind == "f":
        return a / b
    if not np.all(b):
        raise ModelError("an integer is divided by zero")
    return (a - np.fmod(a, b)) // b


def _emit_divide(g: Builder, a: Value, b: Value) -> Value:
    """onnxruntime turns 1 / b * c into c / b, even for integers, and even if the 1 adds axes."""
    would_change = a.dtype.kind == "i" or (a.dtype.kind == "f" and a.rank > b.rank)
    if would_change and a.load is not None and set(a.shape) <= {1} and a.load().item() == 1:
        return g.Neg(g.constant(-a.load()) / b)
    return a / b


def _power(a: Array, b: Array) -> Array:
    if a.dtype.kind != "f" and np.any(b < 0):
        raise ModelError("an integer is raised to a negative power")
    return np.power(a, b)


def _emit_power(g: Builder, a: Value, b: Value) -> Value:
    """Runtimes raise integers in floats, which lose digits and do not wrap. Squaring is exact."""
    if a.dtype.kind == "f":
        return g.Pow(a, b)
    largest = np.iinfo(b.dtype).max if b.load is None else int(b.load().max(initial=1))
    y = None
    for _ in range(largest.bit_length()):
        a, half = a if y is None else a * a, b / 2
        factor = g.Where(g.Less(half * 2, b), a, 1)
        y, b = factor if y is None else y * factor, half
    assert y is not None
    return y


def _emit_atan2(g: Builder, y: Value, x: Value) -> Value:
    zero = g.constant(0, x.dtype)
    # Two zeros or two infinities have no quotient.
    slope = g.Where(equal(g, g.Abs(y), g.Abs(x)), g.Sign(y) * g.Sign(x), y / x)
    angle = emit_narrowly(g, "Atan", slope)
    # 1 / v has v's sign even for -0.
    below, left = (g.Or(g.Less(v, zero), g.Less(1 / v, zero)) for v in (y, x))
    half_turn = g.Where(below, g.constant(-np.pi, x.dtype), np.pi)
    return g.Where(left, angle + half_turn, angle)


def _emit_fmod(g: Builder, a: Value, b: Value) -> Value:
    """Emit an exact fmod. OpenVINO's Mod rounds, so that 1 % 0.1 is 0 and not nearly 0.1.

    So the quotient's upper and lower 12 bits are taken off in turn.
    """
    rest = g.Mod(a, b, fmod=1)
    if b.dtype != FLOAT:
        return rest
    size = g.Abs(a)
    divisor: Array | Value  # 0 where it is left to Mod
    if b.load is None:
        whole = g.Abs(b)
        splits = g.And(g.Greater(whole, _SMALLEST_SPLIT), g.Less(whole, _LARGEST_SPLIT))
        divisor = g.Where(splits, whole, 0)
        rest = g.Where(g.Less(size, whole), a, rest)  # OpenVINO's is NaN for an infinite divisor
    else:
        known = np.abs(b.load())
        divisor = np.where((known > _SMALLEST_SPLIT) & (known < _LARGEST_SPLIT), known, 0)
        divisor = divisor.astype(FLOAT)
        if np.all(np.frexp(divisor)[0] <= 0.5):  # Mod is exact for powers of two
            return rest
    upper = _emit_rest(g, size, divisor * np.float32(_HALF_FLOAT))
    if b.load is None:
        # OpenVINO would fuse all this into one kernel, for which AVX2 has too few registers.
        upper = g.ReduceMax(
            g.Concat(*[g.Unsqueeze(upper, axes=[0])] * 2, axis=0), axes=[0], keepdims=0
        )
    exact = _emit_rest(g, upper, divisor)
    return g.Where(g.Less(size, divisor * np.float32(_HALF_FLOAT**2)), g.Sign(a) * exact, rest)


def _emit_rest(g: Builder, size: Value, divisor: Array | Value) -> Value:
    """Emit an exact remainder, splitting the divisor so that 12-bit products do not round."""
    shifted = divisor * np.float32(_HALF_FLOAT)
    high = (shifted + divisor) - shifted  # the sum rounds the lower half away
    quotient = g.Floor(size / divisor)
    rest = size - quotient * high - quotient * (divisor - high)
    # Rounding may have put the quotient one off, either way.
    rest = g.Where(g.Less(rest, 0), rest + divisor, rest)
    return g.Where(g.Less(rest, divisor), rest, rest - divisor)


def _emit_cos(g: Builder, x: Value) -> Value:
    return g.Sin(x + np.pi / 2) if x.dtype == DOUBLE else g.Cos(x)  # older runtimes lack that Cos


def _emit_tan(g: Builder, x: Value) -> Value:
    return g.Sin(x) / _emit_cos(g, x) if x.dtype == DOUBLE else g.Tan(x)


def _emit_cosh(g: Builder, x: Value) -> Value:
    """Emit cosh from Exp: onnxruntime lacks it in float64, and float32 would overflow."""
    return (g.Exp(x) + g.Exp(g.Neg(x))) * 0.5 if x.dtype == DOUBLE else g.Cosh(x)


def _emit_sinh(g: Builder, x: Value) -> Value:
    return g.Tanh(x) * _emit_cosh(g, x) if x.dtype == DOUBLE else g.Sinh(x)


def _emit_softplus(g: Builder, x: Value) -> Value:
    """Emit a stable softplus, since OpenCV's Softplus overflows on large values."""
    return g.Relu(x) + emit_narrowly(g, "Softplus", g.Neg(g.Abs(x)))


def _emit_common_bits(g: Builder, a: Value, b: Value) -> Value:
    """Emit a bitwise AND for opsets before 18, by spreading the bits over a new axis."""
    info = np.iinfo(a.dtype)
    worth = 2 ** np.arange(info.max.bit_length(), dtype=INT64)

    def spread(x: Value) -> Value:
        rank, x = x.rank, g.cast(x, INT64)
        without_sign = g.Where(g.Less(x, 0), x - info.min, x)
        shifted = g.Unsqueeze(without_sign, axes=[rank]) / worth
        return shifted - shifted / 2 * 2

    both_negative = g.cast(g.And(g.Less(widen(g, a), 0), g.Less(widen(g, b), 0)), INT64)
    bits = spread(a) * spread(b)
    if a.dtype == INT64:  # onnxruntime's ReduceSum has only the digits of float64
        total = g.MatMul(bits, worth)
    else:  # TensorRT has no MatMul of integers
        total = g.ReduceSum(bits * worth, axes=[bits.rank - 1], keepdims=0)
    return g.cast(total + both_negative * info.min, a.dtype)


def _bitwise(name: str, kernel: Callable[..., Array], older: Callable[..., Value]) -> Function:
    """Define a bitwise function. `older` builds it from the operands and their AND."""

    def emit(g: Builder, a: Value, b: Value) -> Value:
        if a.dtype == BOOL:
            return g.emit(name, 1, a, b)[0]
        if g.takes(f"Bitwise{name}", a.dtype):
            return g.emit(f"Bitwise{name}", 1, a, b)[0]
        return older(*(widen(g, x) for x in (a, b, _emit_common_bits(g, a, b))))

    return Function(kernel, emit, logical=True)


def _emit_bitwise_not(g: Builder, x: Value) -> Value:
    return g.Not(x) if x.dtype == BOOL else -1 - widen(g, x)


def _emit_is_inf(g: Builder, x: Value) -> Value:
    return g.Less(np.finfo(x.dtype).max, g.Abs(x))


def _emit_less_or_equal(g: Builder, a: Value, b: Value) -> Value:
    if g.takes("LessOrEqual", a.dtype):
        return g.LessOrEqual(a, b)
    return g.Or(g.Less(a, b), equal(g, a, b))


def _extreme(name: str, comparison: str) -> Callable[..., Value]:
    def emit(g: Builder, a: Value, b: Value) -> Value:
        if g.takes(name, a.dtype):
            return g.emit(name, 1, a, b)[0]
        return g.Where(g.emit(comparison, 1, a, b)[0], a, b)

    return emit


def _logical(name: str, kernel: Callable[..., Array]) -> Function:
    def emit(g: Builder, *inputs: Value) -> Value:
        return g.emit(name, 1, *(g.cast(x, BOOL) for x in inputs))[0]

    return Function(kernel, emit, boolean=True, logical=True)


def _real(kernel: Callable[..., Array], emit: Callable[..., Value] | None = None) -> Function:
    return Function(kernel, emit, real=True)


def _narrow(name: str, kernel: Callable[..., Array]) -> Function:
    return _real(kernel, lambda g, x: emit_narrowly(g, name, x))


UNARY = {
    "Abs": Function(np.abs),
    "Neg": Function(np.negative),
    "Sign": Function(np.sign, steps=True),
    "Exp": _real(np.exp),
    "Log": _real(np.log),
    "Sqrt": _real(np.sqrt),
    "Reciprocal": _real(lambda x: 1 / x),
    "Sin": _real(np.sin),
    "Cos": _real(np.cos, _emit_cos),
    "Tan": _real(np.tan, _emit_tan),
    "Asin": _narrow("Asin", np.arcsin),
    "Acos": _narrow("Acos", np.arccos),
    "Atan": _narrow("Atan", np.arctan),
    "Sinh": _real(np.sinh, _emit_sinh),
    "Cosh": _real(np.cosh, _emit_cosh),
    "Tanh": _real(np.tanh),
    "Erf": _narrow("Erf", erf),
    "Sigmoid": _real(sigmoid),
    "Softsign": _narrow("Softsign", lambda x: x / (1 + np.abs(x))),
    "Softplus": _real(lambda x: np.logaddexp(x, 0), _emit_softplus),
    "Floor": Function(np.floor, real=True, steps=True),
    "Ceil": Function(np.ceil, real=True, steps=True),
    "Round": Function(np.rint, real=True, steps=True),  # halves go to the even neighbour
    "RoundHalfAway": Function(round_half_away, emit_round_half_away, real=True, steps=True),
    "IsNaN": Function(np.isnan, boolean=True, real=True),
    "IsInf": Function(np.isinf, _emit_is_inf, boolean=True, real=True),
    "Not": _logical("Not", np.logical_not),
    "BitwiseNot": Function(np.invert, _emit_bitwise_not, logical=True),
}

BINARY = {
    "Add": Function(np.add),
    "Sub": Function(np.subtract),
    "Mul": Function(np.multiply),
    "Div": Function(_divide, _emit_divide),
    "Pow": Function(_power, _emit_power),
    "Max": Function(np.maximum, _extreme("Max", "Greater")),
    "Min": Function(np.minimum, _extreme("Min", "Less")),
    "Fmod": Function(np.fmod, _emit_fmod, real=True, steps=True),
    "Atan2": _real(np.arctan2, _emit_atan2),
    "Equal": Function(np.equal, equal, boolean=True),
    "NotEqual": Function(np.not_equal, lambda g, a, b: g.Not(equal(g, a, b)), boolean=True),
    "Less": Function(np.less, boolean=True),
    "LessOrEqual": Function(np.less_equal, _emit_less_or_equal, boolean=True),
    # To OpenVINO, NaN is greater than every number, but rightly not less.
    "Greater": Function(np.greater, lambda g, a, b: g.Less(b, a), boolean=True),
    "GreaterOrEqual": Function(
        np.greater_equal, lambda g, a, b: _emit_less_or_equal(g, b, a), boolean=True
    ),
    "And": _logical("And", np.logical_and),
    "Or": _logical("Or", np.logical_or),
    "Xor": _logical("Xor", np.logical_xor),
    "BitwiseAnd": _bitwise("And", np.bitwise_and, lambda a, b, both: both),
    "BitwiseOr": _bitwise("Or", np.bitwise_or, lambda a, b, both: a + (b - both)),
    "BitwiseXor": _bitwise("Xor", np.bitwise_xor, lambda a, b, both: (a - both) + (b - both)),
}
