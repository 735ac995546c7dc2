"""Matrix products."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.table import Op, dragon030
from dragon_onnx.frontends.dragon.v030 import faults
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, mul
from dragon_onnx.ops.linear import Dense, MatMul
from dragon_onnx.ops.reshaping import flatten, reshape, transpose


@dragon030("MatMul")
def matmul(op: Op, a: Tensor, b: Tensor) -> Tensor:
    return MatMul()(a, b)


@dragon030("Gemm", inert=["n"])  # n only sizes a weight that has no values yet
def gemm(
    op: Op,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: bool = False,
    transB: bool = False,
) -> Tensor:
    require(a.rank > 0 and b.rank > 0, "one of its factors is a scalar")
    left = transpose(flatten(a, 0, a.rank - 1), (1, 0) if transA else (0, 1))
    rows = a.shape[-1:] if transA else a.shape[:-1]
    columns = b.shape[:-1] if transB else b.shape[-1:]
    if c is not None:
        faults.check_broadcast(c.shape, rows + columns)
    operands = left, flatten(b, 0, b.rank - 1)
    if c is not None and alpha == beta == 1 and c.shape == columns == (prod(columns),):
        return reshape(Dense(transB)(*operands, c), rows + columns)
    y = mul(reshape(Dense(transB)(*operands), rows + columns), alpha)
    return y if c is None or beta == 0 else add(y, mul(c, beta))
