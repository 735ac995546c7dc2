"""Tell where finite inputs may lead to NaN, which ONNX leaves to the runtime in many operators."""

from __future__ import annotations

from math import inf

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Node, Tensor
from dragon_onnx.ops.activation import Clip, Relu
from dragon_onnx.ops.elementwise import Apply
from dragon_onnx.ops.reduction import Reduce

_PARTIAL = ("Log", "Sqrt", "Reciprocal", "Div", "Pow", "Asin", "Acos")
_MOST_STEPS = 6  # enough for the root of a mean of squares plus an epsilon


def _least_sign(x: Tensor, steps: int = _MOST_STEPS) -> int:
    """Return 1 if x is surely positive, 0 if it is surely not negative, and otherwise -1."""
    if x.constant:
        values = reference.value_of(x)
        return int(np.all(values > 0)) + int(np.all(values >= 0)) - 1
    node = x.producer
    if node is None or not steps:
        return -1
    op, inputs = node.op, node.inputs
    if op in (Apply("Abs"), Relu(0.0)) or (op == Apply("Mul") and inputs[0] is inputs[1]):
        return 0
    if isinstance(op, Clip) and op.low is not None:
        return int(np.sign(min(op.low, inf if op.high is None else op.high)))
    if isinstance(op, Reduce) or op in (Apply("Sqrt"), Apply("Add"), Apply("Max")):
        signs = [_least_sign(y, steps - 1) for y in inputs]
        return max(signs) if min(signs) >= 0 or op == Apply("Max") else -1
    return -1


def may_leave_its_domain(node: Node) -> bool:
    """Whether the node is a logarithm, a root, a quotient or the like that may have no value."""
    if not (isinstance(node.op, Apply) and node.op.name in _PARTIAL):
        return False
    name, first, last = node.op.name, node.inputs[0], node.inputs[-1]
    if first.dtype.kind != "f":
        return False
    if name in ("Asin", "Acos"):
        return True
    if name in ("Div", "Pow") and last.constant:
        values = reference.value_of(last)
        if np.all(values if name == "Div" else values == np.abs(np.round(values))):
            return False
    return _least_sign(last if name == "Div" else first) < (0 if name == "Sqrt" else 1)
