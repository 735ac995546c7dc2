"""Remove the redundancy that shows only in ONNX nodes, since each translator works by itself."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Body, OnnxNode, Value, needed_nodes

_NEVER_MERGED = ("Random", "Bernoulli", "Multinomial", "Dropout", "Identity")
# OpenCV 5 fuses none of the first with one of the second that follows it.
_BEFORE_LAST = {"Concat", "Gather", "Reshape", "Transpose", "Where"}
_LAST = {"Concat", "Gemm", "Reshape", "Softmax", "Unsqueeze"}


def simplify_nodes(g: Builder, results: list[Value]) -> None:
    """Merge equal nodes, and drop needless reshapes and labels. `g.values` is kept up to date."""
    outputs, nodes = set(results), []
    seen: dict[Hashable, OnnxNode] = {}
    same: dict[Value, Value] = {}
    for node in needed_nodes(g.nodes, results):
        _redirect(node, same)
        _skip_earlier_reshape(g, node)
        x, is_output = next(iter(node.inputs), None), not outputs.isdisjoint(node.outputs)
        # An output needs a value of its own, which a node computes.
        if (
            x
            and _keeps_its_shape(node)
            and (not is_output or (x in g.producers and x not in outputs))
        ):
            same[node.outputs[0]] = x
            if is_output:
                outputs.add(x)
        elif not is_output and (first := seen.setdefault(_key(node), node)) is not node:
            same.update(zip(node.outputs, first.outputs))
        else:
            nodes.append(node)
    results = [same.get(y, y) for y in results]
    g.nodes[:] = needed_nodes(nodes, results)
    same |= _drop_labels(g, results)
    for node in g.nodes:
        _redirect(node, same)
    g.values.update({tensor: same[x] for tensor, x in g.values.items() if x in same})


def _redirect(node: OnnxNode, same: Mapping[Value, Value]) -> None:
    node.inputs[:] = (x and same.get(x, x) for x in node.inputs)
    for body in (x for x in node.attributes.values() if isinstance(x, Body)):
        for inner in body.nodes:
            _redirect(inner, same)


def _key(node: OnnxNode) -> Hashable:
    if node.type.startswith(_NEVER_MERGED):
        return node
    attributes = frozenset((name, _hashable(x)) for name, x in node.attributes.items())
    return node.type, tuple(node.inputs), len(node.outputs), attributes


def _hashable(attribute: Any) -> Hashable:
    if isinstance(attribute, Body | np.dtype):
        return attribute
    array = np.asarray(attribute)
    return array.dtype, array.shape, array.tobytes()


def _target_of(node: OnnxNode | None) -> list[int]:
    """Return a Reshape's fixed target, in which 0 copies a size. Otherwise the list is empty."""
    if node is None or node.type != "Reshape" or node.attributes.get("allowzero"):
        return []
    target = node.inputs[1]
    return list(target.load()) if target and target.load else []


def _keeps_its_shape(node: OnnxNode) -> bool:
    target = _target_of(node)
    if not target or (x := node.inputs[0]) is None or x.rank != len(target):
        return False
    return all(n <= 0 or (n == size and not is_dynamic(size)) for n, size in zip(target, x.shape))


def _skip_earlier_reshape(g: Builder, node: OnnxNode) -> None:
    if (target := _target_of(node)) and 0 not in target and (x := node.inputs[0]):
        earlier = g.producers.get(x)
        if earlier is not None and _target_of(earlier):
            node.inputs[0] = earlier.inputs[0]


def _drop_labels(g: Builder, results: list[Value]) -> dict[Value, Value]:
    """Drop a Labelled output's two Identity nodes, where another node can carry its name."""
    labels = []
    for y in results:
        last = g.producers.get(y)
        label = g.producers.get(last.inputs[0] or y) if last and last.type == "Identity" else None
        if last and label and label.type == "Identity" and (x := label.inputs[0]):
            labels.append((x, label, last))
    if not labels:
        return {}
    readers = Counter([*results, *(x for node in g.nodes for x in node.reads())])
    others = [node for node in g.nodes if node.type != "Identity"]
    previous, labelled = dict(zip(others[1:], others)), {x for x, _, _ in labels}
    same = {}
    for x, label, last in labels:
        maker = g.producers.get(x)
        if not maker or maker.type not in _LAST or readers[x] > 1 or readers[label.outputs[0]] > 1:
            continue
        before = previous.get(maker)
        if (
            before
            and before.type in _BEFORE_LAST
            and before.outputs[0] in {*maker.inputs, *labelled}
        ):
            before.name, same[last.outputs[0]] = label.name, x
    return same
