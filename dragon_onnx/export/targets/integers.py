"""Checks for the targets that hold int64 in 32 bits."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.errors import refusal
from dragon_onnx.core.graph import INT64, Graph, Node, Tensor
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.ops.elementwise import Apply
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import CumSum, Reduce
from dragon_onnx.ops.value import Value


def is_beyond_int32(x: Value) -> bool:
    """Whether x is a constant with a value that 32 bits cannot hold."""
    if x.load is None or x.dtype != INT64:
        return False
    values = x.load()
    return bool((values.astype(np.int32) != values).any())


def check_int64(graph: Graph, title: str, *, any_product: bool = True) -> None:
    """Refuse arithmetic on int64 that may exceed 32 bits, unless it only serves as an index.

    That is a sum or product of an input's large integers and, with `any_product`, every product.
    """
    large = {x for x in graph.inputs.values() if x.dtype.kind == "i" and x.dtype.itemsize >= 4}
    for node in graph.nodes:
        if not large.isdisjoint(_values_read(node)):
            large.update(y for y in node.outputs if y.dtype.kind == "i")
    shown, problems = set(graph.outputs.values()), []
    for node in reversed(graph.nodes):
        op, y = node.op, node.outputs[0]
        if y.constant or shown.isdisjoint(node.outputs):
            continue
        shown.update(_values_read(node))
        kind = op.name if isinstance(op, Apply) else op.kind if isinstance(op, Reduce) else ""
        is_product = kind in ("Mul", "Pow", "Prod")
        is_sum = kind in ("Add", "Sub", "Sum", "Mean") or isinstance(op, CumSum | MatMul)
        may_overflow = (is_product and any_product) or ((is_product or is_sum) and y in large)
        if may_overflow and y.dtype == INT64:
            what = "product" if is_product else "sum"
            message = f"{title} would compute its {what} of int64 in 32 bits"
            hint = "Cut the model before this layer with --output, or make it use int32."
            problems.append(Finding(message, hint, node.origin, Code.UNSUPPORTED_BY_TARGET))
    if problems:
        raise refusal(f"{title} cannot run the model", problems[::-1])


def _values_read(node: Node) -> list[Tensor]:
    """Return the inputs that are not indices."""
    return node.inputs[:1] if isinstance(node.op, Gather | GatherElements) else node.inputs
