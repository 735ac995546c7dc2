"""Plausible ways to get a translator wrong. Each changes the nodes that one has just emitted."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np

from dragon_onnx.core.operator import Operator
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Body, OnnxNode, Value

# Given the emitted nodes and the results, it returns other results, or None if it does not apply.
Mutation = Callable[[Builder, list[OnnxNode], list[Value]], list[Value] | None]

_PAIRS = (
    "Add Sub", "Mul Div", "Max Min", "Floor Ceil", "Less LessOrEqual", "Greater GreaterOrEqual",
    "And Or", "Sigmoid Tanh", "ReduceMax ReduceMin", "ReduceSum ReduceMean", "ArgMax ArgMin",
    "Softmax LogSoftmax", "Relu Abs", "Sin Cos", "Elu LeakyRelu",
    "GlobalMaxPool GlobalAveragePool",
)  # fmt: skip
_CONFUSED = {a: b for pair in map(str.split, _PAIRS) for a, b in (pair, pair[::-1])}


def name_of(op: Operator) -> str:
    """Operators that share a class may have a translator for each name."""
    detail = getattr(op, "name", None) or getattr(op, "kind", None)
    return type(op).__name__ + (f" {detail}" if detail else "")


def _on_result(change: Callable[[Builder, Value], Value]) -> Mutation:
    def mutate(g: Builder, nodes: list[OnnxNode], results: list[Value]) -> list[Value] | None:
        first, *rest = results
        if first.dtype.kind == "b":
            return None
        return [g.cast(change(g, g.cast(first, np.float32)), first.dtype), *rest]

    return mutate


def _on_node(change: Callable[[Builder, OnnxNode], bool], *, last: bool = False) -> Mutation:
    def mutate(g: Builder, nodes: list[OnnxNode], results: list[Value]) -> list[Value] | None:
        everything = list(_with_bodies(nodes))
        return results if any(change(g, x) for x in everything[:: -1 if last else 1]) else None

    return mutate


def _with_bodies(nodes: list[OnnxNode]) -> Iterator[OnnxNode]:
    for node in nodes:
        yield node
        for body in node.attributes.values():
            yield from _with_bodies(body.nodes) if isinstance(body, Body) else ()


def _confuse(g: Builder, node: OnnxNode) -> bool:
    old, node.type = node.type, _CONFUSED.get(node.type, node.type)
    return node.type != old


def _swap_operands(g: Builder, node: OnnxNode) -> bool:
    if applies := node.type in ("Sub", "Div", "Pow", "Less", "Greater", "Where", "Concat"):
        node.inputs[-2:] = node.inputs[-2:][::-1]
    return applies


def _on_attribute(kind: type, change: Callable[[Any], Any]) -> Callable[[Builder, OnnxNode], bool]:
    def mutate(g: Builder, node: OnnxNode) -> bool:
        for name, value in node.attributes.items():
            if isinstance(value, kind) and change(value) != value:
                node.attributes[name] = change(value)
                return True
        return False

    return mutate


def _on_constant(kinds: str, change: Callable[[Any], Any]) -> Callable[[Builder, OnnxNode], bool]:
    def mutate(g: Builder, node: OnnxNode) -> bool:
        for position, x in enumerate(node.inputs):
            if x is not None and x.load is not None and x.dtype.kind in kinds:
                node.inputs[position] = g.constant(change(np.array(x.load())), x.dtype)
                return True
        return False

    return mutate


def _drop_last_input(g: Builder, node: OnnxNode) -> bool:
    is_optional = node.type in ("Conv", "ConvTranspose", "Gemm", "Clip", "Pad", "LSTM", "GRU")
    return is_optional and len(node.inputs) > 2 and node.inputs.pop() is not None


MUTATIONS: dict[str, Mutation] = {
    "1% too large": _on_result(lambda g, y: y * 1.01),
    "shifted by 0.01": _on_result(lambda g, y: y + 0.01),
    "capped at 6": _on_result(lambda g, y: g.Min(y, 6)),
    "cut off at -6": _on_result(lambda g, y: g.Max(y, -6)),
    "without negatives": _on_result(lambda g, y: g.Relu(y)),
    "a similar operator, first": _on_node(_confuse),
    "a similar operator, last": _on_node(_confuse, last=True),
    "operands swapped": _on_node(_swap_operands, last=True),
    "an optional input left out": _on_node(_drop_last_input),
    "a float attribute doubled": _on_node(_on_attribute(float, lambda x: x * 2)),
    "a flag or an axis flipped": _on_node(_on_attribute(int, lambda n: n ^ 1)),
    "a list reversed": _on_node(_on_attribute(tuple | list, lambda x: x[::-1])),  # type: ignore[arg-type]
    "a constant 5% too large": _on_node(_on_constant("f", lambda x: x * 1.05)),
    "a constant reversed": _on_node(_on_constant("fi", np.flip), last=True),
    "an index off by one": _on_node(_on_constant("i", lambda x: x - 1), last=True),
}


@contextmanager
def corrupted(op: Operator, mutation: Mutation) -> Iterator[list[bool]]:
    """Corrupt the operator's translator in the block. The list tells whether that ever applied."""
    right, applied = type(op).translate, []

    def wrong(self: Operator, g: Builder, *inputs: Value) -> Any:
        start = len(g._sink)
        results = right(self, g, *inputs)
        if name_of(self) != name_of(op):
            return results
        listed = [results] if isinstance(results, Value) else list(results)
        changed = mutation(g, g._sink[start:], listed)
        applied.append(changed is not None)
        return results if changed is None else changed[0] if isinstance(results, Value) else changed

    with patch.object(type(op), "translate", wrong):
        yield applied
