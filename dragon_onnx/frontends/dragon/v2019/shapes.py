"""The operators that give another view of the same memory."""

from __future__ import annotations

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.common.arrays import FLATTENED, drop_ones, reshaped
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon2019
from dragon_onnx.frontends.dragon.v2019.arithmetic import axis_span
from dragon_onnx.ops import reshaping
from dragon_onnx.ops.checks import require


@dragon2019("Reshape", is_view=True, described=["dims"])
def reshape(op: Op, x: Tensor, *, dims: Ints = (), shape_like: Tensor | None = None) -> Tensor:
    if dims:
        return reshaped(x, dims)
    if shape_like is None:
        raise ModelError("it has neither dims nor shape_like")
    return reshaping.reshape(x, shape_like.shape)


@dragon2019("Flatten", is_view=True)
def flatten(
    op: Op, x: Tensor, *, axis: int = 0, num_axes: int = -1, keep_axes: int = FLATTENED
) -> Tensor:
    if keep_axes == FLATTENED:
        axes = axis_span(x, axis, num_axes or -1)
        return reshaping.flatten(x, axes.start, axes.stop)
    require(0 < keep_axes <= x.rank + 1, f"it cannot keep {keep_axes} of {x.rank} axes")
    return drop_ones(reshaping.flatten(x, keep_axes - 1), [-1])


@dragon2019("Squeeze", is_view=True)
def squeeze(op: Op, x: Tensor, *, axis: int = FLATTENED) -> Tensor:
    """If a dynamic axis has length 1, the run fails: the rank cannot vary."""
    return drop_ones(x, range(x.rank) if axis == FLATTENED else [axis])


@dragon2019("ExpandDims", is_view=True)
def expand_dims(op: Op, x: Tensor, *, axis: int = 0) -> Tensor:
    return reshaping.unsqueeze(x, [axis])
