"""Activations, and the operators that only copy at test time."""

from __future__ import annotations

from dragon_onnx.frontends.dragon.table import Op, dragon2019
from dragon_onnx.graph import Tensor
from dragon_onnx.ops.activation import Relu


@dragon2019("Relu")
def relu(op: Op, x: Tensor, *, slope: float = 0.0) -> Tensor:
    return Relu(slope)(x)
