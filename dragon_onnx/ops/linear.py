"""Matrix products."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np

from dragon_onnx.core.graph import Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import broadcast, same_size, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require, same_type
from dragon_onnx.ops.reshaping import reshape
from dragon_onnx.ops.value import Value

WEIGHTS_PER_STEP = 1 << 20
OTHER_SIZE_HINT = (
    "These weights fit one input size only: check --input, and leave those axes fixed."
)


@dataclass(frozen=True)
class MatMul(Operator):
    """`numpy.matmul`."""

    def infer(self, a: Tensor, b: Tensor) -> Spec:
        complaint = f"the shapes {show(a.shape)} and {show(b.shape)} cannot be multiplied"
        require(a.rank > 0 and b.rank > 0, complaint)
        same_size(a.shape[-1], b.shape[max(b.rank - 2, 0)], complaint)
        columns = b.shape[-1:] if b.rank > 1 else ()
        return Spec(
            (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns), same_type(a, b)
        )

    def run(self, a: Array, b: Array) -> Array:
        return np.matmul(a, b)

    def translate(self, g: Builder, a: Value, b: Value) -> Value:
        if a.dtype == np.float64 and min(a.rank, b.rank) > 1:
            # onnxruntime 1.23 fuses a Transpose or a factor into a kernel that it lacks in float64.
            y = g.MatMul(*(g.Reshape(x, g.Shape(x)) for x in (a, b)))
            return g.Reshape(y, g.Shape(y))
        # onnxruntime fuses a Transpose into a MatMul wrongly if the other factor is a vector.
        if b.rank == 1 < a.rank:
            return g.Squeeze(g.MatMul(a, g.Unsqueeze(b, axes=[1])), axes=[a.rank - 1])
        if a.rank == 1 < b.rank:
            return g.Squeeze(g.MatMul(g.Unsqueeze(a, axes=[0]), b), axes=[b.rank - 2])
        return g.MatMul(a, b)


@dataclass(frozen=True)
class Dense(Operator):
    """x (M, K) times weights (K, N), or (N, K) if `transposed`, plus an optional bias (N)."""

    transposed: bool
    reads_in_parts = 1

    def infer(self, x: Tensor, weights: Tensor, bias: Tensor | None = None) -> Spec:
        inputs, outputs = weights.shape[::-1] if self.transposed else weights.shape
        complaint = f"its weights take {inputs} values, but its input has {x.shape[1]}"
        same_size(x.shape[1], inputs, complaint, OTHER_SIZE_HINT)
        if bias is not None:
            require(bias.shape == (outputs,), f"its bias is {show(bias.shape)}, not {outputs}")
        return Spec((x.shape[0], outputs), same_type(x, weights, *filter(None, [bias])))

    def run(self, x: Array, weights: Array, bias: Array | None = None) -> Array:
        # A few rows at a time, so that large weights are never in memory whole.
        rows = max(WEIGHTS_PER_STEP // max(weights.shape[1], 1), 1)
        blocks = (
            (i, np.require(weights[i : i + rows], None, "A")) for i in range(0, len(weights), rows)
        )
        if self.transposed:
            y = np.concatenate([x @ block.T for _, block in blocks], axis=1)
        else:
            y = np.asarray(sum(x[:, i : i + rows] @ block for i, block in blocks))
        return y if bias is None else y + bias

    def translate(self, g: Builder, x: Value, weights: Value, bias: Value | None = None) -> Value:
        if x.dtype.kind != "f" or (bias is None and g.opset < 11):  # Gemm needed a bias then
            y = g.MatMul(x, g.Transpose(weights) if self.transposed else weights)
            return y if bias is None else y + bias
        if bias is None and _follows_transpose(g, x, weights):
            # Without a bias, onnxruntime also merges a later Transpose, and so may lose an output.
            width = weights.shape[0 if self.transposed else 1]
            bias = g.constant(np.zeros(width if weights.load else 1), x.dtype)
        return g.Gemm(x, weights, bias, transB=self.transposed or None)


def _follows_transpose(g: Builder, *values: Value) -> bool:
    pending, seen = list(values), set()
    while pending:
        node = g.producers.get(pending.pop())
        if node is None or node in seen or node.stops_transposes:
            continue
        if node.type == "Transpose":
            return True
        seen.add(node)
        pending += node.reads()
    return False


def fully_connected(
    x: Tensor, axis: int, weights: Tensor, bias: Tensor | None = None, *, transposed: bool
) -> Tensor:
    """Merge x's axes from `axis` on and multiply by a matrix; the axes before stay."""
    rows = reshape(x, (prod(x.shape[:axis]), prod(x.shape[axis:])))
    y = Dense(transposed)(rows, weights, *filter(None, [bias]))
    return reshape(y, (*x.shape[:axis], y.shape[1]))
