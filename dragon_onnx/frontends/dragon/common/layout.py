"""Bring tensors into the layout and the type that the operator set computes in, and back."""

from __future__ import annotations

from collections.abc import Callable

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.dragon.table import Op, choice
from dragon_onnx.ops.checks import axis_of, require, same_type
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.functions import DOUBLE
from dragon_onnx.ops.reshaping import move_axis


def is_channels_last(data_format: str) -> bool:
    return choice("data_format", data_format, "NCHW", "NHWC") == "NHWC"


def channel_axis(x: Tensor, data_format: str) -> int:
    return axis_of(-1 if is_channels_last(data_format) else 1, x.rank)


def spatial_sizes(shape: Shape, data_format: str) -> Shape:
    return shape[1:-1] if is_channels_last(data_format) else shape[2:]


def channels_first(x: Tensor, data_format: str, compute: Callable[[Tensor], Tensor]) -> Tensor:
    """Apply a function that wants the channels on axis 1."""
    require(x.rank >= 2, f"its input is {show(x.shape)}, which has no channel axis")
    if not is_channels_last(data_format):
        return compute(x)
    return move_axis(compute(move_axis(x, -1, 1)), 1, -1)


def in_float32(op: Op, compute: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
    """Apply an operator in float32, for those that onnxruntime lacks in float64."""
    dtype = same_type(*inputs)
    require(
        dtype.kind == "f",
        f"its input is {dtype}, but only floats are supported",
        "Cast it to float32 first.",
    )
    if dtype != DOUBLE:
        return compute(*inputs)
    op.log.warnings.append(f"{op.origin} is computed in float32: runtimes lack it in float64")
    return cast(compute(*(cast(x, FLOAT) for x in inputs)), dtype)


def at_least_float32(x: Tensor) -> Tensor:
    """Widen to float32 for statistics, whose sums and squares would overflow a narrower type."""
    return cast(x, DOUBLE if x.dtype.itemsize == DOUBLE.itemsize else FLOAT)
