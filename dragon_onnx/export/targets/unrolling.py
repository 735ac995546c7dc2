"""Forms that write out each step of a loop of fixed length, which device toolchains need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets.base import Results
from dragon_onnx.export.targets.builder import node_proto
from dragon_onnx.export.targets.forms import joined
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import Body, OnnxNode, Value, needed_nodes

MOST_NODES = 50_000  # for one loop


def unroll_scan(g: Builder, node: OnnxNode) -> Results:
    body, count = node.attributes["body"], node.attributes["num_scan_inputs"]
    inputs = [x for x in node.inputs if x]
    states, scanned = inputs[:-count], inputs[-count:]
    if not _can_unroll(body, steps := scanned[0].shape[0]):
        return None
    read = node.attributes.get("scan_input_directions", [0] * count)
    columns: list[list[Value]] = [[] for _ in body.outputs[len(states) :]]
    for step in range(steps):
        places = (steps - 1 - step if is_backward else step for is_backward in read)
        rows = [g.Squeeze(g.slice(x, 0, n, n + 1), axes=[0]) for x, n in zip(scanned, places)]
        results = _step(g, body, [*states, *rows])
        states = results[: len(states)]
        for column, result in zip(columns, results[len(states) :]):
            column.append(result)
    written = node.attributes.get("scan_output_directions", [0] * len(columns))
    return [*states, *(_stacked(g, x[::-1] if back else x) for x, back in zip(columns, written))]


def unroll_loop(g: Builder, node: OnnxNode) -> Results:
    """The builder's loops never end early."""
    body, (count, condition, *states) = node.attributes["body"], [x for x in node.inputs if x]
    if count.load is None or not _can_unroll(body, steps := int(count.load())):
        return None
    columns: list[list[Value]] = [[] for _ in body.outputs[1 + len(states) :]]
    for step in range(steps):
        _, *results = _step(g, body, [g.constant(np.int64(step)), condition, *states])
        states = results[: len(states)]
        for column, result in zip(columns, results[len(states) :]):
            column.append(result)
    return [*states, *(_stacked(g, column) for column in columns)]


def fold(g: Builder, node: OnnxNode) -> Results:
    """Return the results of a node whose inputs are all constants, as constants."""
    feeds = {f"x{n}": x.load for n, x in enumerate(node.inputs) if x}
    if not (feeds and all(feeds.values())) or "Random" in node.type:
        return None
    from onnx.reference import ReferenceEvaluator

    evaluator = ReferenceEvaluator(node_proto(node, g.opset), opsets={"": g.opset})
    results = evaluator.run(None, {name: load() for name, load in feeds.items() if load})
    return [g.constant(result, y.dtype) for result, y in zip(results, node.outputs)]


def _can_unroll(body: Body, steps: int) -> bool:
    inner = (x for node in body.nodes for x in node.attributes.values())
    if is_dynamic(steps) or not steps or any(isinstance(x, Body) for x in inner):
        return False
    if steps * len(body.nodes) > MOST_NODES:
        raise ModelError(
            f"the target runs no loop, and its {steps} steps would take over {MOST_NODES} nodes",
            "Give a shorter sequence with --input, or cut the model before it with --output.",
            Code.UNSUPPORTED_BY_TARGET,
        )
    return True


def _step(g: Builder, body: Body, inputs: Sequence[Value]) -> list[Value]:
    """Emit a copy of the body's nodes."""
    new = dict(zip(body.inputs, inputs))
    for node in needed_nodes(body.nodes, body.outputs):
        reads = [x and new.get(x, x) for x in node.inputs]
        outputs = [replace(y) for y in node.outputs]
        copy = OnnxNode(node.type, reads, outputs, dict(node.attributes), node.name)
        results = reads[0] if node.type == "Identity" else fold(g, copy) or g.add(copy)
        assert results is not None
        new.update(zip(node.outputs, [results] if isinstance(results, Value) else results))
    return [new[y] for y in body.outputs]


def _stacked(g: Builder, rows: Sequence[Value]) -> Value:
    return joined(g, [g.Unsqueeze(row, axes=[0]) for row in rows], 0)
