"""Give a recurrent node a copy of its input, if another node reads that too.

OpenVINO gives the input another layout in place, which garbles it for the other readers.
"""

from __future__ import annotations

from collections import Counter

import numpy as np

from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes

_RECURRENT = ("RNN", "LSTM", "GRU")
# OpenVINO may give the result of these the input's memory, or merge two that are equal.
_VIEWS = {"Identity", "Reshape", "Squeeze", "Unsqueeze", "Transpose", "Cast"}
_VIEWS |= {"Concat", "Split", "Slice", "Gather"}


def unshare_recurrent_inputs(g: Builder, results: list[Value]) -> None:
    if not any(node.type in _RECURRENT for node in g.nodes):
        return
    nodes = needed_nodes(g.nodes, results)
    readers = Counter(x for node in nodes if node.type != "Shape" for x in node.reads())
    g.nodes.clear()
    copies = 0
    for node in nodes:
        if node.type in _RECURRENT and _is_shared(g, node, readers):
            # Equal copies would be merged again. So each has its own power of two, which is exact.
            _scale_input(g, node, np.float32(2 ** (copies % 15 + 1)))
            copies += 1
        g.nodes.append(node)


def _is_shared(g: Builder, node: OnnxNode, readers: Counter[Value]) -> bool:
    pending = node.inputs[:1]
    for x in (x for x in pending if x and x.load is None):
        if readers[x] > 1:
            return True
        if (producer := g.producers.get(x)) and producer.type in _VIEWS:
            pending += producer.inputs if producer.type == "Concat" else producer.inputs[:1]
    return False


def _scale_input(g: Builder, node: OnnxNode, factor: np.float32) -> None:
    x, weights = node.inputs[:2]
    assert x is not None and weights is not None
    g.scope = node.name
    node.inputs[:2] = x * factor, g.derived(weights, lambda w: w / factor, lambda: weights / factor)
