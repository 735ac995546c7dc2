"""OpenVINO. It holds integers in 32 bits, and computes some of their operators in float32."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.errors import ModelError, proposing, quoted
from dragon_onnx.core.graph import INT64, Graph, Tensor
from dragon_onnx.core.problems import Code, as_text
from dragon_onnx.export.targets.base import Results, Target
from dragon_onnx.export.targets.integers import check_int64, is_beyond_int32
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.elementwise import Cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.value import OnnxNode, Value

_LARGEST_MENDED_DIVISOR = 1 << 22
_IN_FLOAT32 = {"Div", "Mod", "Pow", "Relu", "MatMul", "Gemm", "Einsum"}
_IN_FLOAT32 |= {f"Reduce{kind}" for kind in ("Sum", "Mean", "Prod", "Max", "Min")}
# These give sizes or positions, whatever values they read.
_COUNTING = {"Shape", "Size", "ArgMax", "ArgMin", "NonZero"}
_BOUNDS = {"Slice": 1, "NonMaxSuppression": 2}  # from this input on, a huge number means "all"
_MENDED = "rounded quotient"


def keep_overlap_at_threshold(g: Builder, node: OnnxNode) -> Results:
    """OpenVINO drops a box that overlaps by exactly the threshold, so it gets the next float."""
    threshold = node.inputs[3]
    assert threshold is not None and threshold.load is not None
    node.inputs[3] = g.constant(np.nextafter(threshold.load(), np.float32(1)))
    return None


def divide_exactly(g: Builder, node: OnnxNode) -> Results:
    """Correct a quotient of large integers by that of its remainder, which is small."""
    a, b = node.inputs
    assert a is not None and b is not None
    if b.load is None or not _may_be_large(a):
        return None
    divisor = b.load().astype(np.int64)
    if not ((np.abs(divisor) > 1) & (np.abs(divisor) <= _LARGEST_MENDED_DIVISOR)).all():
        return None

    def rounded(x: Value) -> Value:
        y = Value(g, a.dtype, _MENDED, node.outputs[0].shape)
        return Builder.add(g, OnnxNode("Div", [x, b], [y], {}, node.name))[0]

    near = rounded(a)
    near += rounded(a - near * b)
    is_past = g.Less(g.Sign(a - near * b) * g.Sign(a), 0)
    return near - g.cast(is_past, a.dtype) * g.Sign(a) * np.sign(divisor)


def objection(node: OnnxNode) -> str | None:
    inputs = [x for x in node.inputs[: _BOUNDS.get(node.type)] if x]
    if any(map(is_beyond_int32, inputs)):
        return "integers beyond 32 bits"
    rounds = node.type in _IN_FLOAT32 and node.outputs[0].name != _MENDED
    if rounds and any(map(_may_be_large, inputs[: 1 if "Reduce" in node.type else None])):
        return f"an exact {node.type} of integers beyond 2**24"
    return None


def _may_be_large(value: Value) -> bool:
    """Whether an integer comes from an input of 32 bits or more, and not from sizes or floats."""
    pending, seen = [value], set()
    while pending:
        x = pending.pop()
        if x in seen or x.load or x.dtype.kind not in "iu" or x.dtype.itemsize < 4:
            continue
        seen.add(x)
        if (node := x.builder.producers.get(x)) is None:
            if not x.name.endswith("/step"):  # a loop's counter or state
                return True
        elif node.type not in _COUNTING:
            pending += filter(None, node.inputs[: 1 if "Gather" in node.type else None])
    return False


def check_wide_inputs(graph: Graph) -> None:
    """Refuse an int64 input, unless it holds indices, which cannot be beyond 32 bits."""
    indices: set[Tensor] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, Gather):
            indices.add(node.inputs[1])
        elif (isinstance(node.op, Cast) or node.op.keeps_order) and node.outputs[0] in indices:
            indices.add(node.inputs[0])
    if wide := [name for name, x in graph.inputs.items() if x.dtype == INT64 and x not in indices]:
        flags = tuple(("--dtype", f"{name}=int32") for name in wide)
        error = ModelError(
            f"OpenVINO would cut the int64 values of {quoted(wide)} to 32 bits",
            f"If they fit, feed them as int32, with {as_text(flags)}.",
            Code.UNSUPPORTED_BY_TARGET,
        )
        raise proposing(error, flags)
    check_int64(graph, "OpenVINO", any_product=False)  # dynamic sizes are multiplied too


TARGET = Target(
    "openvino",
    "OpenVINO",
    forms={"NonMaxSuppression": keep_overlap_at_threshold, "Div": divide_exactly},
    objection=objection,
    check_graph=check_wide_inputs,
)
