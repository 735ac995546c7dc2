"""Convolution, pooling, resizing, and the preparation of images."""

from __future__ import annotations

from dataclasses import replace

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import scaled, show
from dragon_onnx.frontends.dragon.common import windows
from dragon_onnx.frontends.dragon.common.arrays import first_values
from dragon_onnx.frontends.dragon.common.layout import (
    channels_first,
    in_float32,
    is_channels_last,
    spatial_sizes,
)
from dragon_onnx.frontends.dragon.common.windows import Geometry, is_same, per_axis
from dragon_onnx.frontends.dragon.table import Floats, Ints, Op, dragon2019, dtype_named
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import cast, div, sub
from dragon_onnx.ops.reshaping import move_axis
from dragon_onnx.ops.resize import Resize

# Traced convolutions carry the arguments of their transposes.
_TRANSPOSED_ONLY = ["output_padding", "output_shape"]


def _geometry(
    x: Tensor, kernel: Ints, strides: Ints, pads: Ints, dilations: Ints, padding: str = "VALID"
) -> Geometry:
    geometry = Geometry.of(x, per_axis("kernel_shape", kernel, 2), strides, pads, dilations)
    if not is_same(padding):
        return geometry
    # UPPER and LOWER mean the reverse of what they do in ONNX.
    return geometry.with_same_padding(x, odd_unit_last=padding != "SAME_UPPER")


@dragon2019("Conv2d", "DepthwiseConv2d", inert=_TRANSPOSED_ONLY, described=_TRANSPOSED_ONLY)
def conv(
    op: Op,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    num_output: int = 0,
    group: int = 1,
    padding: str = "VALID",
    data_format: str = "NCHW",
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        geometry = _geometry(x, kernel_shape, strides, pads, dilations, padding)
        if op.type != "DepthwiseConv2d":
            return windows.convolve(op, x, w, b, geometry, num_output, group, data_format)
        complaint = f"its num_output is {num_output}, but must equal its {x.shape[1]} channels"
        require(num_output in (0, x.shape[1]), complaint)
        return windows.convolve_depthwise(op, x, w, b, geometry)

    return channels_first(x, data_format, compute)


@dragon2019("ConvTranspose2d", described=["output_padding", "output_shape"])
def conv_transpose(
    op: Op,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints,
    pads: Ints,
    dilations: Ints,
    num_output: int = 0,
    group: int = 1,
    padding: str = "VALID",
    output_padding: Ints = (),
    output_shape: Ints = (),
    data_format: str = "NCHW",
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        geometry = _geometry(x, kernel_shape, strides, pads, dilations)
        if is_same(padding):
            growth = _growth(geometry.full_sizes(x), output_padding, output_shape)
            # The result grows by that much, and also moves toward its start by half of it.
            before = tuple((n + (padding == "SAME_UPPER")) // 2 for n in growth)
            after = tuple(-(n + shift) for n, shift in zip(growth, before))
            geometry = replace(geometry, before=before, after=after)
        return windows.convolve_transposed(op, x, w, b, geometry, num_output, group, data_format)

    return channels_first(x, data_format, compute)


def _growth(full: Ints, output_padding: Ints, output_shape: Ints) -> Ints:
    growth = output_padding or tuple(wanted - n for wanted, n in zip(output_shape, full))
    require(
        len(output_padding or output_shape) == len(full) and min(growth) >= 0,
        "with SAME padding it needs an output_padding, or an output_shape of at least "
        f"{list(full)}",
    )
    return growth


@dragon2019("Pool2d")
def pool(
    op: Op,
    x: Tensor,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (),
    pads: Ints = (),
    mode: str = "MAX",
    padding: str = "VALID",
    ceil_mode: bool = True,
    ceil: bool = True,  # January 2019's name for ceil_mode
    global_pooling: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        if global_pooling:
            return windows.global_pool(x, mode)
        geometry = _geometry(x, kernel_shape, strides, pads, (1,), padding)
        if ceil_mode and ceil and not is_same(padding):
            # Round up, but start no window beyond the padding.
            overhang = tuple(min(s, k) - 1 for s, k in zip(geometry.strides, geometry.kernel))
            geometry = geometry.with_more_after(overhang)
        return windows.pool(op, x, mode, geometry)

    return channels_first(x, data_format, compute)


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
