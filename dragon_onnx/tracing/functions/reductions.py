"""Reductions, rankings, running sums and products."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, DType, Tensor
from dragon_onnx.core.sizes import larger
from dragon_onnx.ops import arrays, reshaping
from dragon_onnx.ops.einsum import einsum
from dragon_onnx.ops.elementwise import apply, div, mul, sub
from dragon_onnx.ops.indexing import GatherElements
from dragon_onnx.ops.numerics import extreme, position_of_extreme, rising_order
from dragon_onnx.ops.reduction import CumSum, moments, reduce
from dragon_onnx.tracing.functions.table import RULES, rule
from dragon_onnx.tracing.operands import along, at_least, axes_of, tensor
from dragon_onnx.tracing.refusals import refuse


def _reduction(kind: str) -> Callable[..., Tensor]:
    def reduction(
        result: DType, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False
    ) -> Tensor:
        x = tensor(tensor(a, result), np.int32 if result == BOOL else result)
        return (extreme if kind in ("Max", "Min") else reduce)(kind, x, axes_of(axis, x), keepdims)

    return reduction


for _kind, _functions in {
    "Sum": [np.sum], "Mean": [np.mean], "Prod": [np.prod],
    "Max": [np.max, np.amax, np.any], "Min": [np.min, np.amin, np.all],
}.items():  # fmt: skip
    RULES.update(dict.fromkeys(_functions, _reduction(_kind)))  # type: ignore[call-overload]


@rule(np.count_nonzero)
def _count_nonzero(result: DType, a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return _reduction("Sum")(result, tensor(a, BOOL), axis, keepdims=keepdims)


@rule(np.ptp)
def _ptp(result: DType, a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return sub(*(_reduction(kind)(result, a, axis, keepdims=keepdims) for kind in ("Max", "Min")))


@rule(np.average)
def _average(
    result: DType, a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False
) -> Tensor:
    x = tensor(a, result)
    axes = axes_of(axis, x)
    if weights is None:
        return reduce("Mean", x, axes, keepdims)
    shares = tensor(weights, result)
    if shares.rank != x.rank:
        if len(axes) != 1:
            refuse("numpy.average needs weights for one axis, or for all")
        shares = reshaping.reshape(shares, (*shares.shape, *[1] * (x.rank - axes[0] - 1)))
    total = reduce("Sum", at_least(shares, x.rank), axes, keepdims)
    return div(reduce("Sum", mul(x, shares), axes, keepdims), total)


@rule(np.var)
def _var(
    result: DType,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    x = tensor(a, result)
    axes = axes_of(axis, x)
    variance = moments(x, axes, keepdims)[1]
    if not ddof:
        return variance
    count = prod(x.shape[i] for i in axes)
    return mul(variance, div(tensor(count, result), tensor(larger(count - ddof, 0), result)))


@rule(np.std)
def _std(
    result: DType,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: int = 0,
    keepdims: bool = False,
) -> Tensor:
    return apply("Sqrt", _var(result, a, axis, ddof=ddof, keepdims=keepdims))


@rule(np.linalg.norm)
def _norm(
    result: DType, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Tensor:
    x = tensor(x, result)
    return arrays.norm(x, ord, axes_of(axis, x), keepdims)


def _position_of(largest: bool) -> Callable[..., Tensor]:
    def position(
        result: DType, a: Any, axis: int | None = None, *, keepdims: bool = False
    ) -> Tensor:
        x, line = along(a, axis)
        indices = position_of_extreme(x, line, largest)
        if keepdims:
            return at_least(indices, tensor(a).rank)
        return reshaping.squeeze(indices, [line])

    return position


RULES[np.argmax], RULES[np.argmin] = _position_of(True), _position_of(False)


@rule(np.argsort)
def _argsort(result: DType, a: Any, axis: int | None = -1, kind: Any = None) -> Tensor:
    return rising_order(*along(a, axis))


@rule(np.sort)
def _sort(result: DType, a: Any, axis: int | None = -1, kind: Any = None) -> Tensor:
    x, axis = along(a, axis)
    return GatherElements(axis)(x, rising_order(x, axis))


@rule(np.cumsum)
def _cumsum(result: DType, a: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    x, axis = along(tensor(a, result), axis)
    return CumSum(axis)(x)


@rule(np.tensordot)
def _tensordot(result: DType, a: Any, b: Any, axes: Any = 2) -> Tensor:
    left, right = (tensor(x, FLOAT if result == BOOL else result) for x in (a, b))
    return arrays.tensordot(left, right, axes)


@rule(np.dot)
def _dot(result: DType, a: Any, b: Any) -> Tensor:
    return arrays.dot(*(tensor(x, FLOAT if result == BOOL else result) for x in (a, b)))


@rule(np.outer)
def _outer(result: DType, a: Any, b: Any) -> Tensor:
    return mul(reshaping.reshape(tensor(a, result), (-1, 1)), reshaping.flatten(tensor(b, result)))


@rule(np.inner)
def _inner(result: DType, a: Any, b: Any) -> Tensor:
    left, right = tensor(a, result), tensor(b, result)
    return (
        _tensordot(result, left, right, (-1, -1)) if left.rank and right.rank else mul(left, right)
    )


@rule(np.einsum)
def _einsum(result: DType, equation: Any, *operands: Any, optimize: Any = False) -> Tensor:
    if not isinstance(equation, str):
        refuse("numpy.einsum is supported with its equation as a string")
    return einsum(equation, *(tensor(x, FLOAT if result == BOOL else result) for x in operands))
