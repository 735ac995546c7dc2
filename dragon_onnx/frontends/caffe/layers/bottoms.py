"""What several families of layers ask of their bottoms."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, same_shape, show
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.reshaping import reshape


def channels_of(x: Tensor) -> int:
    require(x.rank >= 2, f"its input is {show(x.shape)}, which has no channel axis")
    return x.shape[1]


def image_shape(x: Tensor) -> Shape:
    """Return items, channels, height and width."""
    require(x.rank == 4, f"its input is {show(x.shape)}, but it needs 4 axes")
    return x.shape


def with_four_axes(x: Tensor) -> Tensor:
    """Append axes of 1, as the layers do that were written when every blob had four."""
    require(x.rank <= 4, f"its input is {show(x.shape)}, but may have at most 4 axes")
    return reshape(x, (*x.shape, 1, 1, 1, 1)[:4])


def require_alike(first: Tensor, *others: Tensor) -> None:
    """Caffe does not broadcast."""
    for other in others:
        complaint = f"its inputs are {show(first.shape)} and {show(other.shape)}, but must be alike"
        same_shape(first.shape, other.shape, complaint)
