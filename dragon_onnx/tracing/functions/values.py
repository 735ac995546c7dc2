"""Functions that choose or round value by value."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, DType, Tensor
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.ops.elementwise import Where, apply, cast, div, mul
from dragon_onnx.tracing.functions.table import rule
from dragon_onnx.tracing.operands import tensor
from dragon_onnx.tracing.refusals import refuse


@rule(np.where)
def _where(result: DType, condition: Any, *choices: Any) -> Tensor:
    if not choices:
        refuse("the size of numpy.where's result depends on the values")
    return Where()(tensor(condition, BOOL), *(tensor(x, result) for x in choices))


@rule(np.clip)
def _clip(
    result: DType, a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None
) -> Tensor:
    x = tensor(a, result)
    are_numbers = all(isinstance(bound, int | float | np.number) for bound in (a_min, a_max))
    if are_numbers and not is_dynamic(a_min, a_max) and a_min > a_max:
        refuse("numpy.clip's bounds are crossed, and NumPy 1.17 changed what that gives")
    if isinstance(a, Tensor) and a.dtype.kind == "u" and result.kind == "i":
        refuse("numpy.clip has signed bounds for unsigned values, and NumPy 1.17 changed its type")
    for name, bounds in (("Max", (a_min, min)), ("Min", (a_max, max))):
        for bound in (bound for bound in bounds if bound is not None):
            x = apply(name, x, tensor(bound, result))
    return x


@rule(np.round, np.around)
def _round(result: DType, a: Tensor, decimals: int = 0) -> Tensor:
    if result.kind != "f" and decimals >= 0:
        return a
    return div(
        apply("Round", mul(cast(a, result if result.kind == "f" else np.float64), 10**decimals)),
        10**decimals,
    )


@rule(np.nan_to_num)
def _nan_to_num(
    result: DType, x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Tensor:
    y = x = tensor(x)
    if result.kind != "f":
        return x
    most = np.finfo(result).max
    for found, fill in (
        (apply("IsNaN", x), nan),
        (apply("Greater", x, most), most if posinf is None else posinf),
        (apply("Less", x, -most), -most if neginf is None else neginf),
    ):
        y = Where()(found, tensor(fill, result), y)
    return y


@rule(np.select)
def _select(result: DType, condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    y = tensor(default, result)
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        y = _where(result, condition, choice, y)
    return y
