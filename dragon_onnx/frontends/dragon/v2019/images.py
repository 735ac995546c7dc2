"""Resizing, and the preparation of images."""

from __future__ import annotations

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import scaled, show
from dragon_onnx.frontends.dragon.common.arrays import first_values
from dragon_onnx.frontends.dragon.common.layout import (
    channels_first,
    in_float32,
    is_channels_last,
    spatial_sizes,
)
from dragon_onnx.frontends.dragon.table import Floats, Ints, Op, dragon2019, dtype_named
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import cast, div, sub
from dragon_onnx.ops.reshaping import move_axis
from dragon_onnx.ops.resize import Resize


@dragon2019("NNResize", "BilinearResize", described=["dsize"])
def resize(
    op: Op,
    x: Tensor,
    *,
    dsize: Ints = (),
    shape_like: Tensor | None = None,
    fy: float = -1.0,
    fx: float = -1.0,
    data_format: str = "NCHW",
) -> Tensor:
    if not dsize and shape_like is not None:
        dsize = spatial_sizes(shape_like.shape, data_format)
    elif not dsize:
        require(min(fy, fx) > 0, "it needs dsize, shape_like, or both fy and fx")
        dsize = tuple(map(scaled, spatial_sizes(x.shape, data_format), (fy, fx)))
    if op.type == "NNResize":
        return channels_first(x, data_format, Resize(dsize, linear=False))
    return channels_first(x, data_format, lambda x: in_float32(op, Resize(dsize, linear=True), x))


@dragon2019("ImageData")
def image_data(
    op: Op,
    x: Tensor,
    *,
    mean_values: Floats = (),
    std_values: Floats = (),
    dtype: str = "float32",
    data_format: str = "NCHW",
) -> Tensor:
    """Its input is always NHWC."""
    require(x.rank == 4, f"its input is {show(x.shape)}, but it needs 4 axes")
    y = cast(x, FLOAT)
    for combine, values in ((sub, mean_values), (div, std_values)):
        if values:
            require(
                len(values) >= x.shape[3],
                f"it has values for {len(values)} channels, but its input is {show(x.shape)}",
                "Its input is (items, height, width, channels), whatever its data_format.",
            )
            y = combine(y, first_values(values, x.shape[3]))
    return cast(y if is_channels_last(data_format) else move_axis(y, -1, 1), dtype_named(dtype))
