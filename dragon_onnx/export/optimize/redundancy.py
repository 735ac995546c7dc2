"""Passes that remove identities and duplicate nodes."""

from __future__ import annotations

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Node, Tensor
from dragon_onnx.export.optimize.rewriter import Rewriter
from dragon_onnx.ops.builder import LARGEST_SHARED_CONSTANT
from dragon_onnx.ops.elementwise import Apply, Cast, Identity
from dragon_onnx.ops.joining import Concat, Expand, Pad, Slice, Split, Tile
from dragon_onnx.ops.reshaping import Reshape, Transpose, identical

_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}
# These copy their input whenever the result has its shape and type.
_COPIES = (Identity, Cast, Reshape, Concat, Split, Pad, Tile, Expand)


def drop_identity(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Remove Dropout, Split, a reshape to the same shape, adding 0, and the like."""
    op, y = node.op, node.outputs[0]
    if not node.inputs or not identical((x := node.inputs[0]).shape, y.shape) or x.dtype != y.dtype:
        return None
    if isinstance(op, Slice):
        copies = all(step > 0 for _, _, step in op.windows)
    elif isinstance(op, Transpose):
        copies = op.order == tuple(range(x.rank))
    elif isinstance(op, Apply) and op.name in _NEUTRAL:
        operand = node.inputs[1]
        copies = _is_small(operand) and bool(
            (reference.value_of(operand) == _NEUTRAL[op.name]).all()
        )
    else:
        copies = isinstance(op, _COPIES) or op.is_reference
    return node.inputs[0] if copies else None


def reuse_equal_node(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Merge equal nodes, such as the same transpose or cast in several branches."""
    if not isinstance(node.op, Transpose | Cast | Reshape) or node.op.symbolic_dims():
        return None
    first = rewriter.seen.setdefault((node.op, node.inputs[0]), node.outputs[0])
    return None if first is node.outputs[0] else first


def share_small_constants(rewriter: Rewriter, node: Node) -> None:
    for position, x in enumerate(node.inputs):
        if _is_small(x):
            key = x.dtype, x.shape, reference.value_of(x).tobytes()
            node.inputs[position] = rewriter.seen.setdefault(key, x)


def _is_small(x: Tensor) -> bool:
    return x.constant and x.nbytes <= LARGEST_SHARED_CONSTANT
