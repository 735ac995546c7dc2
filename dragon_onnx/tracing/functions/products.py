"""Matrix and tensor products."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, DType, Tensor
from dragon_onnx.ops import reshaping
from dragon_onnx.ops.einsum import einsum
from dragon_onnx.ops.elementwise import mul
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.tracing.functions.table import rule
from dragon_onnx.tracing.operands import axes_of, tensor
from dragon_onnx.tracing.refusals import refuse


@rule(np.tensordot)
def _tensordot(result: DType, a: Any, b: Any, axes: Any = 2) -> Tensor:
    left, right = (tensor(x, FLOAT if result == BOOL else result) for x in (a, b))
    axes = (range(-axes, 0), range(axes)) if isinstance(axes, int) else axes
    matrices, kept = [], []
    for x, summed, side in (
        (left, axes_of(axes[0], left), 1),
        (right, axes_of(axes[1], right), -1),
    ):
        rest = [axis for axis in range(x.rank) if axis not in summed]
        groups = (rest, summed)[::side]
        turned = reshaping.transpose(x, [*groups[0], *groups[1]])
        matrices.append(
            reshaping.reshape(turned, (prod(x.shape[i] for i in group) for group in groups))
        )
        kept += [x.shape[axis] for axis in rest]
    return reshaping.reshape(MatMul()(*matrices), kept)


@rule(np.dot)
def _dot(result: DType, a: Any, b: Any) -> Tensor:
    left, right = tensor(a, result), tensor(b, result)
    if left.rank == 0 or right.rank == 0:
        return mul(left, right)
    return MatMul()(left, right) if right.rank <= 2 else _tensordot(result, left, right, (-1, -2))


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
