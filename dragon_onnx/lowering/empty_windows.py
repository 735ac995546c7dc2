"""Refuse sums over a max pooling that has a window without values.

Such a window gives the lowest float. Whether a sum of those overflows depends on its order.
"""

from __future__ import annotations

from dragon_onnx.core.graph import Node, Tensor, ancestors
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.ops.activation import Clip, Relu, Softmax
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Apply, Cast, Elementwise
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.joining import Pad, Slice
from dragon_onnx.ops.normalization import BatchNorm
from dragon_onnx.ops.pooling import MaxPool, MaxPoolWithPositions
from dragon_onnx.ops.reduction import Reduce

_HINT = (
    "Choose another size with --input. If the net was made for sizes that round down, "
    "set that in the pooling (in Caffe, `round_mode: FLOOR`)."
)


class EmptyWindows:
    """Follows the results of such poolings through the steps of one model."""

    def __init__(self) -> None:
        self._poolings: dict[Tensor, list[Node]] = {}  # whose empty windows a tensor may hold

    def checked(self, results: list[Tensor]) -> list[Tensor]:
        """Return a step's results, guarded if a dynamic size could make it add up such a window."""
        for node in ancestors(results, stop=lambda x: bool(x.producer and x.producer.origin)):
            reaching = dict.fromkeys(p for x in node.inputs for p in self._poolings.get(x, ()))
            if _overlaps(node):
                self._poolings[node.outputs[0]] = [node]
            elif reaching and _passes_on(node.op):
                self._poolings.update((y, list(reaching)) for y in node.outputs)
            elif reaching and _adds_up(node.op):
                for pooling in reaching:
                    results = _guarded(results, pooling)
        return results


def _overlaps(node: Node) -> list[int]:
    """Return how far a max pooling's outer windows reach into the input, where that may be 0."""
    op = node.op
    if not isinstance(op, MaxPool | MaxPoolWithPositions) or op.has_dynamic_pads():
        return []
    overlaps = [k - pad for k, pad in zip(op.kernel, op.before) if pad >= k]
    sizes = zip(node.inputs[0].shape[2:], node.outputs[0].shape[2:])
    for (size, count), k, stride, before, after in zip(
        sizes, op.kernel, op.strides, op.before, op.after
    ):
        if after >= k:
            overlaps.append(size + before - (count - 1) * stride)
    return [n for n in overlaps if is_dynamic(n) or n < 1]


def _guarded(results: list[Tensor], pooling: Node) -> list[Tensor]:
    overlaps = _overlaps(pooling)
    require(
        min(overlaps) > 0,
        f"it adds up the -3.4e38 that {pooling.origin or 'its pooling'} gives for a window "
        "beyond its input, and so may overflow",
        _HINT,
    )
    bounds = [(n, 1) for n in overlaps]
    return [with_least_sizes(y, bounds, "a value in each window of a pooling") for y in results]


def _passes_on(op: Operator) -> bool:
    """Whether huge values stay huge. A slice or a maximum may well drop them."""
    if isinstance(op, Cast):
        return op.dtype.kind == "f"
    if op.saturates or op.discrete or op in (Relu(), Apply("Max")) or isinstance(op, Slice | Clip):
        return False
    return op.moves_values or isinstance(op, Elementwise | BatchNorm | Pad)


def _adds_up(op: Operator) -> bool:
    if isinstance(op, Reduce):
        return op.kind not in ("Max", "Min")
    return not (op.moves_values or op.discrete or isinstance(op, Elementwise | MaxPool | Softmax))
