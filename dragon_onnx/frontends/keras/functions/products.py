"""Products of matrices and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.functions.operands import Axes, Factor, Number, plain
from dragon_onnx.frontends.keras.functions.table import defines, unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.ops import arrays
from dragon_onnx.ops.checks import axis_of
from dragon_onnx.ops.einsum import contract, einsum
from dragon_onnx.ops.elementwise import mul
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import flatten, move_axis, squeeze, unsqueeze

defines("ops.dot(x1, x2)", "K.dot(x, y)", takes="Factor")(arrays.dot)


@defines(
    "tf.matmul(a, b, transpose_a, transpose_b, adjoint_a:transpose_a, adjoint_b:transpose_b)",
    "tf.raw_ops.MatMul",
    "tf.raw_ops.BatchMatMulV2(x, y, adj_x:transpose_a, adj_y:transpose_b)",
    "ops.matmul(x1, x2)",
)
def matmul(a: Factor, b: Factor, transpose_a: bool = False, transpose_b: bool = False) -> Tensor:
    a, b = (move_axis(x, -1, -2) if turn else x for x, turn in ((a, transpose_a), (b, transpose_b)))
    return MatMul()(a, b)


@defines("tf.matvec")
def matvec(a: Factor, b: Factor, transpose_a: bool = False) -> Tensor:
    return squeeze(matmul(a, unsqueeze(b, [-1]), transpose_a), [-1])


@defines("ops.outer")
def outer(x1: Number, x2: Number) -> Tensor:
    return mul(unsqueeze(flatten(x1), [1]), flatten(x2))


@defines("tf.tensordot", "ops.tensordot(x1, x2, axes)")
def tensordot(a: Factor, b: Factor, axes: Any = 2) -> Tensor:
    return arrays.tensordot(a, b, plain(axes, "axes"))


@defines("tf.einsum(equation, *inputs)", "ops.einsum(subscripts, *operands)")
def sum_products(equation: str, operands: Sequence[Factor]) -> Tensor:
    return einsum(equation, *operands)


@defines("K.batch_dot")
def batch_dot(layer: KerasLayer, x: Factor, y: Factor, axes: Axes | None = None) -> Tensor:
    axes = (x.rank - 1, max(y.rank - 2, 1)) if axes is None else axes
    first, second = (axes, axes) if isinstance(axes, int) else axes
    release = layer.model.release
    is_old = not (release.since(2, 2, 5) or release.on_theano)
    if is_old and (max(x.rank, y.rank) > 3 or min(first, second) < 0 < x.rank + y.rank - 4):
        if release.in_tensorflow:
            raise unsupported("calls K.batch_dot in a way that differs between releases")
        return _old_batch_dot(x, y, first, second)
    labels = [["batch", *(f"{side}{i}" for i in range(1, z.rank))] for side, z in zip("xy", (x, y))]
    if not (axis_of(first, x.rank) and axis_of(second, y.rank)):
        raise unsupported("calls K.batch_dot over the batch, which is not supported")
    labels[0][first] = labels[1][second] = "summed"
    wanted = [label for label in labels[0] + labels[1][1:] if label != "summed"]
    product = contract(x, labels[0], y, labels[1], wanted)
    return product if product.rank > 1 else unsqueeze(product, [1])


def _old_batch_dot(x: Tensor, y: Tensor, first: int, second: int) -> Tensor:
    """`batch_dot` up to Keras 2.2.4, where the axes only choose which factors to transpose."""
    rank, added = max(x.rank, y.rank), abs(x.rank - y.rank)
    start = x.rank + y.rank - 3 if x.rank > y.rank else x.rank - 1
    x, y = (unsqueeze(z, range(z.rank, rank)) for z in (x, y))
    x = x if first == rank - 1 else move_axis(x, -1, -2)
    product = MatMul()(x, move_axis(y, -1, -2) if second == rank - 1 else y)
    return squeeze(product, range(start, start + added))
