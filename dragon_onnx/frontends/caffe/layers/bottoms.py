"""What several families of layers ask of their bottoms."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.ops.checks import require


def channels_of(x: Tensor) -> int:
    require(x.rank >= 2, f"its input is {show(x.shape)}, which has no channel axis")
    return x.shape[1]


def image_shape(x: Tensor) -> Shape:
    """Return items, channels, height and width."""
    require(x.rank == 4, f"its input is {show(x.shape)}, but it needs 4 axes")
    return x.shape


def require_alike(first: Tensor, *others: Tensor) -> None:
    """Caffe does not broadcast."""
    for other in others:
        complaint = f"its inputs are {show(first.shape)} and {show(other.shape)}, but must be alike"
        same_shape(first.shape, other.shape, complaint)
