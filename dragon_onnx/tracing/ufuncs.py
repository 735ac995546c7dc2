"""Rules for NumPy's ufuncs. Each takes the result's type, and then the operands."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import log, pi
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import BOOL, INT64, DType, Tensor
from dragon_onnx.ops import numerics
from dragon_onnx.ops.elementwise import Where, add, apply, mul, sub
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.tracing.functions import RULES
from dragon_onnx.tracing.operands import tensor
from dragon_onnx.tracing.refusals import refuse

_NAMED = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div", "true_divide": "Div",
    "power": "Pow", "float_power": "Pow", "maximum": "Max", "minimum": "Min", "negative": "Neg",
    "absolute": "Abs", "fabs": "Abs", "sign": "Sign", "exp": "Exp", "log": "Log", "sqrt": "Sqrt",
    "reciprocal": "Reciprocal", "sin": "Sin", "cos": "Cos", "tan": "Tan", "arcsin": "Asin",
    "arccos": "Acos", "arctan": "Atan", "arctan2": "Atan2", "sinh": "Sinh", "cosh": "Cosh",
    "tanh": "Tanh", "floor": "Floor", "ceil": "Ceil", "rint": "Round", "isnan": "IsNaN",
    "isinf": "IsInf", "equal": "Equal", "not_equal": "NotEqual", "less": "Less",
    "greater": "Greater", "less_equal": "LessOrEqual", "greater_equal": "GreaterOrEqual",
    "logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not",
    "expit": "Sigmoid", "erf": "Erf",  # SciPy's
}  # fmt: skip
_ON_BOOLEANS = {
    "add": "Or", "multiply": "And", "maximum": "Or", "minimum": "And",
    "bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not",
}  # fmt: skip
_REDUCTIONS = {
    "add": np.sum,
    "multiply": np.prod,
    "maximum": np.max,
    "minimum": np.min,
    "logical_and": np.all,
    "logical_or": np.any,
}


def _without_zero(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """Avoid integer division by zero, which is 0 in NumPy but an error in ONNX, even if masked."""
    if a.dtype.kind == "f" or (b.constant and reference.value_of(b).all()):
        return a, b
    is_zero = apply("Equal", b, 0)
    return Where()(is_zero, tensor(0, a.dtype), a), Where()(is_zero, tensor(1, b.dtype), b)


def _trunc(x: Tensor) -> Tensor:
    return mul(apply("Sign", x), apply("Floor", apply("Abs", x)))


def _logaddexp(a: Tensor, b: Tensor) -> Tensor:
    gap = Where()(apply("Equal", a, b), tensor(0, a.dtype), sub(a, b))  # two infinities have none
    return add(apply("Max", a, b), numerics.log1p(apply("Exp", apply("Neg", apply("Abs", gap)))))


def _exact(x: Tensor, y: Tensor, inverse: Callable[[Tensor], Tensor]) -> Tensor:
    """Return y, a function of x, as a whole number where it should be one: `floor` may follow."""
    whole = apply("Round", y)
    return Where()(apply("Equal", inverse(whole), x), whole, y)


def _logarithm(base: int, rough: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda x: _exact(x, rough(x), lambda n: apply("Pow", tensor(base, x.dtype), n))


def _cbrt(x: Tensor) -> Tensor:
    rough = mul(apply("Sign", x), apply("Pow", apply("Abs", x), 1 / 3))
    return _exact(x, rough, lambda n: mul(mul(n, n), n))


def _skipping_nan(name: str) -> Callable[[Tensor, Tensor], Tensor]:
    def extreme(a: Tensor, b: Tensor) -> Tensor:
        if a.dtype.kind != "f":
            return apply(name, a, b)
        return Where()(apply("IsNaN", a), b, Where()(apply("IsNaN", b), a, apply(name, a, b)))

    return extreme


_COMPOSED: dict[str, Callable[..., Tensor]] = {
    "positive": lambda x: x,
    "square": lambda x: mul(x, x),
    "exp2": lambda x: apply("Exp", mul(x, log(2))),
    "expm1": numerics.expm1,
    "log2": _logarithm(2, numerics.log2),
    "log10": _logarithm(10, numerics.log10),
    "log1p": numerics.log1p,
    "logaddexp": _logaddexp,
    "hypot": numerics.hypot,
    "trunc": _trunc,
    "fmax": _skipping_nan("Max"),
    "fmin": _skipping_nan("Min"),
    "fmod": lambda a, b: numerics.fmod(*_without_zero(a, b)),
    "cbrt": _cbrt,
    "arctanh": numerics.atanh,
    "heaviside": lambda x, at_zero: Where()(
        apply("Equal", x, 0), at_zero, apply("Max", apply("Sign", x), 0)
    ),
    "floor_divide": lambda a, b: numerics.floor_divide(*_without_zero(a, b)),
    "remainder": lambda a, b: numerics.remainder(*_without_zero(a, b)),
    "isfinite": numerics.is_finite,
    "matmul": lambda a, b: MatMul()(a, b),
    **dict.fromkeys(("deg2rad", "radians"), lambda x: mul(x, pi / 180)),
    **dict.fromkeys(("rad2deg", "degrees"), lambda x: mul(x, 180 / pi)),
}


def rule_for(ufunc: np.ufunc, method: str, shadows: Sequence[Any]) -> Callable[..., Any] | None:
    name = ufunc.__name__
    if method == "reduce" and name in _REDUCTIONS:
        return lambda result, a, axis=0, dtype=None, keepdims=False: RULES[_REDUCTIONS[name]](
            result, a, axis, keepdims=keepdims
        )
    if method != "__call__":
        return None
    common = np.result_type(*(np.asarray(x) if isinstance(x, list | tuple) else x for x in shadows))
    on_booleans = common == BOOL and name in _ON_BOOLEANS
    if not (on_booleans or name in _NAMED or name in _COMPOSED):
        return None

    def rule(result: DType, *operands: Any, dtype: Any = None, casting: Any = None) -> Tensor:
        if result == np.float16 and common.kind != "f":  # runtimes would keep more digits
            refuse(f"numpy.{name} of {common} gives float16; cast to float32 first")
        # A comparison works in its operands' common type, and anything else in the result's.
        compared = INT64 if common.kind in "iu" else common
        tensors = [tensor(x, compared if result == BOOL else result) for x in operands]
        if on_booleans or name in _NAMED:
            return apply(_ON_BOOLEANS[name] if on_booleans else _NAMED[name], *tensors)
        return _COMPOSED[name](*tensors)

    return rule
