"""Spell out the sigmoids whose small results a logarithm, a root or a division magnifies.

A runtime's Sigmoid is only within about 1e-7 of the truth: onnxruntime's is 0 below -18.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

from dragon_onnx.core.graph import Graph, Node, Tensor
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.elementwise import Apply, Elementwise
from dragon_onnx.ops.pooling import AveragePool, MaxPool
from dragon_onnx.ops.reduction import Reduce
from dragon_onnx.ops.value import Value

# For each function, the input whose relative error shows in the result, however small that input.
_MAGNIFIES = {"Log": 0, "Sqrt": 0, "Reciprocal": 0, "Pow": 0, "Div": 1}


@dataclass(frozen=True)
class _SpeltSigmoid(Elementwise):
    def translate(self, g: Builder, x: Value) -> Value:
        return g.Reciprocal(g.Exp(g.Neg(x)) + 1)


def spelt_sigmoids(graph: Graph) -> dict[Node, Node]:
    """Map each such sigmoid to a node that keeps the digits of its small results."""
    magnified: set[Tensor] = set()
    spelt = {}
    for node in reversed(graph.nodes):
        op = node.op
        if isinstance(op, Apply) and op.name in _MAGNIFIES:
            magnified.add(node.inputs[_MAGNIFIES[op.name]])
        if magnified.isdisjoint(node.outputs) or node.outputs[0].dtype.kind != "f":
            continue
        if op == Apply("Sigmoid"):
            spelt[node] = replace(node, op=_SpeltSigmoid())
        elif op.moves_values or isinstance(op, Elementwise | Reduce | AveragePool | MaxPool):
            magnified.update(node.inputs)
    return spelt
