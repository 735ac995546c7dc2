"""Matrix and tensor products."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, DType, Tensor
from dragon_onnx.ops import arrays, reshaping
from dragon_onnx.ops.einsum import einsum
from dragon_onnx.ops.elementwise import mul
from dragon_onnx.tracing.functions.table import rule
from dragon_onnx.tracing.operands import tensor
from dragon_onnx.tracing.refusals import refuse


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
