"""Estimate a graph's cost, so that dynamic axes can be tried at affordable sizes."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.graph import Graph, Node
from dragon_onnx.ops.conv_lstm import ConvLSTM
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.linear import Dense, MatMul
from dragon_onnx.ops.recurrent import Recurrent

_HEAVY = 4 * 10**9  # multiply-adds; the reference run needs about half a second for them
_PER_VALUE = 20  # NumPy takes as long to write one value as BLAS takes for so many


def is_heavy(graph: Graph) -> bool:
    nodes = [node for node in graph.nodes if not node.outputs[0].constant]
    values = sum(int(y.size) for node in nodes for y in node.outputs)
    return values * _PER_VALUE + sum(map(multiply_adds, nodes)) > _HEAVY


def multiply_adds(node: Node) -> int:
    if isinstance(node.op, Recurrent):
        x, weights, recurrent, *_ = node.inputs
        return int(x.shape[0] * x.shape[1] * (weights.size + recurrent.size))
    if isinstance(node.op, ConvLSTM):
        return int(node.inputs[0].size * prod(node.inputs[1].shape[1:]))
    if node.outputs[0].constant or not isinstance(node.op, Conv | ConvTranspose | Dense | MatMul):
        return 0
    (x, weights, *_), y = node.inputs, node.outputs[0]
    if isinstance(node.op, Dense | MatMul):
        return int(y.size * x.shape[-1])
    per_filter = weights.size // max(weights.shape[0], 1)
    return int((y if isinstance(node.op, Conv) else x).size * per_filter)
