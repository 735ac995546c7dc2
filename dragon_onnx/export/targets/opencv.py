"""OpenCV 5. It pads an image to 8 channels, so a first convolution is faster when regrouped."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.graph import FLOAT, Node, Tensor, constant
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.optimize.rewriter import Rewriter
from dragon_onnx.export.targets.base import Target
from dragon_onnx.ops.blocks import SpaceToDepth
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.joining import Pad

_FEWEST_PIXELS = 256 * 256  # on fewer, the time saved is not worth a less plain graph
_SMALLEST_KERNELS = {1: 3, 3: 7}  # that gain, by the picture's channels


def convolve_blocks(rewriter: Rewriter, node: Node) -> Tensor | None:
    """Rewrite a stride-2 convolution as SpaceToDepth and one with a kernel half as wide.

    In OpenCV 5 that saves half of the convolution's time on grey pictures, and a third in colour.
    """
    if not isinstance(op := node.op, Conv) or not _suits(op, *node.inputs[:2]):
        return None
    (x, weights, *bias), y = node.inputs, node.outputs[0]
    images, channels, *sides = x.shape
    odd = [side % 2 for side in sides]
    sides = [side + extra for side, extra in zip(sides, odd)]
    if is_dynamic(*odd) or any(odd):
        x = rewriter.make(Pad((0, 0, 0, 0), (0, 0, *odd)), [x], y, (images, channels, *sides))
    x = rewriter.make(
        SpaceToDepth(2), [x], y, (images, 4 * channels, *(side // 2 for side in sides))
    )
    # A row and a column of zeros make the kernel, and the padding before it, whole blocks.
    zeros = [(pad % 2, 1 - pad % 2) for pad in op.before]
    filters = SpaceToDepth(2).run(np.pad(reference.value_of(weights), [(0, 0), (0, 0), *zeros]))
    before = tuple((pad + 1) // 2 for pad in op.before)
    after = tuple(pad // 2 for pad in op.before)
    coarse = Conv(filters.shape[2:], (1, 1), before, after)
    return rewriter.make(coarse, [x, constant(filters, FLOAT, f"{y.name}/filters"), *bias], y)


def _suits(op: Conv, x: Tensor, weights: Tensor) -> bool:
    return (
        (op.strides, op.gaps, op.groups) == ((2, 2), (1, 1), 1)
        and not op.symbolic_dims()
        and op.before == op.after
        and weights.constant
        and x.dtype == FLOAT
        and not is_dynamic(x.shape[1])
        and x.shape[1] in _SMALLEST_KERNELS
        and all(size % 2 and size >= _SMALLEST_KERNELS[x.shape[1]] for size in op.kernel)
        and int(x.shape[2]) * int(x.shape[3]) >= _FEWEST_PIXELS
    )


TARGET = Target("opencv", "OpenCV", passes=[convolve_blocks])
