"""Convolution, pooling and patches, over any number of spatial axes."""

from __future__ import annotations

from dataclasses import replace
from math import prod

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import is_dynamic, larger
from dragon_onnx.frontends.dragon.common import windows
from dragon_onnx.frontends.dragon.common.arrays import fixed
from dragon_onnx.frontends.dragon.common.layout import channels_first, is_channels_last
from dragon_onnx.frontends.dragon.common.windows import Geometry, is_same
from dragon_onnx.frontends.dragon.float16 import refuse_float16
from dragon_onnx.frontends.dragon.table import Ints, Op, dragon030
from dragon_onnx.frontends.dragon.v030 import faults, non_finite
from dragon_onnx.ops.blocks import shuffle
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv, ConvTranspose, patches
from dragon_onnx.ops.elementwise import add
from dragon_onnx.ops.joining import Pad, crop, cut, with_size
from dragon_onnx.ops.reshaping import flatten, unsqueeze


def _geometry(
    x: Tensor, kernel: Ints, strides: Ints, pads: Ints, dilations: Ints, padding: str
) -> Geometry:
    geometry = Geometry.of(x, kernel, strides, pads, dilations)
    if not is_same(padding):
        return geometry
    # Plain SAME is the opposite of TensorFlow's.
    return geometry.with_same_padding(x, odd_unit_last=padding == "SAME_UPPER")


def _transposed(
    x: Tensor, geometry: Geometry, padding: str, output_padding: Ints, output_shape: Ints
) -> Geometry:
    axes = len(geometry.kernel)
    if not is_same(padding):
        return geometry.with_more_after(tuple(-n for n in (*output_padding, *[0] * axes)))
    require(
        len(output_shape) == axes, f"with SAME padding it needs an output_shape of {axes} sizes"
    )
    excess = [n - wanted for n, wanted in zip(geometry.full_sizes(x), output_shape)]
    before = tuple((larger(n, 0) + (padding != "SAME_UPPER")) // 2 for n in excess)
    return replace(geometry, before=before, after=tuple(n - b for n, b in zip(excess, before)))


def _channels(x: Tensor) -> int:
    """Return the number of channels, which must be fixed to sort them into patches."""
    hint = "Leave the channel axis out of --dynamic."
    require(not is_dynamic(x.shape[1]), "its number of channels must be fixed", hint)
    return x.shape[1]


@dragon030("Conv", "DepthwiseConv")
def conv(
    op: Op,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints = (1,),
    pads: Ints = (0,),
    dilations: Ints = (1,),
    group: int = 1,
    out_channels: int = 0,
    padding: str = "VALID",
    data_format: str = "NCHW",
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        geometry = _geometry(x, kernel_shape, strides, pads, dilations, padding)
        if op.type == "DepthwiseConv":
            return windows.convolve_depthwise(op, x, w, b, geometry)
        return windows.convolve(op, x, w, b, geometry, out_channels, group, data_format)

    return channels_first(x, data_format, compute)


@dragon030("ConvTranspose", described=["output_padding", "output_shape"])
def conv_transpose(
    op: Op,
    x: Tensor,
    w: Tensor,
    b: Tensor | None = None,
    *,
    kernel_shape: Ints,
    strides: Ints = (1,),
    pads: Ints = (0,),
    dilations: Ints = (1,),
    group: int = 1,
    out_channels: int = 0,
    padding: str = "VALID",
    output_padding: Ints = (),
    output_shape: Ints = (),
    data_format: str = "NCHW",
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        geometry = Geometry.of(x, kernel_shape, strides, pads, dilations)
        is_pointwise = {*kernel_shape, *geometry.strides} == {1} and not any(pads)
        geometry = _transposed(x, geometry, padding, output_padding, output_shape)
        y = windows.convolve_transposed(op, x, w, b, geometry, out_channels, group, data_format)
        faults.check_pointwise_transpose(is_pointwise, x, y)
        return y

    return channels_first(x, data_format, compute)


def _summed_patches(x: Tensor, geometry: Geometry) -> Tensor:
    """Undo `patches` axis by axis, adding up where the patches overlap."""
    wanted = ConvTranspose(*geometry.fields)
    channels = x.shape[1] // prod(geometry.kernel)
    sizes = wanted.infer(x, Tensor((x.shape[1], channels, *geometry.kernel), x.dtype)).shape[2:]
    for axis, k, stride, before, after, dilation in reversed(
        list(zip(range(2, x.rank), *geometry.fields))
    ):
        spaced = flatten(_padded(unsqueeze(x, [axis + 1]), axis + 1, 0, stride - 1), axis, axis + 2)
        taps = (cut(spaced, 1, i, None, k) for i in range(k))
        x = add(
            *(_padded(y, axis, i * dilation, (k - 1 - i) * dilation) for i, y in enumerate(taps))
        )
        x = _padded(x, axis, 0, max(-after - stride + 1, 0))
        x = crop(x, (*[0] * axis, before), (*[None] * axis, sizes[axis - 2]))
    return x


def _padded(x: Tensor, axis: int, before: int, after: int) -> Tensor:
    zeros = (0,) * x.rank
    return Pad(with_size(zeros, axis, before), with_size(zeros, axis, after))(x)


@dragon030("Im2Col", inert=["group"])
def image_to_columns(
    op: Op,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1,),
    pads: Ints = (0,),
    dilations: Ints = (1,),
    padding: str = "VALID",
    data_format: str = "NCHW",
) -> Tensor:
    if len(kernel_shape) > 2:
        refuse_float16([x])

    def compute(x: Tensor) -> Tensor:
        geometry = _geometry(x, kernel_shape, strides, pads, dilations, padding)
        y = patches(x, Conv(*geometry.fields))
        # In NHWC the kernel's places come before the channels.
        return shuffle(y, 1, _channels(x)) if is_channels_last(data_format) else y

    return channels_first(x, data_format, compute)


@dragon030("Col2Im", inert=["group"], described=["output_padding"])
def columns_to_image(
    op: Op,
    x: Tensor,
    *,
    kernel_shape: Ints,
    strides: Ints = (1,),
    pads: Ints = (0,),
    dilations: Ints = (1,),
    padding: str = "VALID",
    output_padding: Ints = (),
    data_format: str = "NCHW",
) -> Tensor:
    faults.check_col2im(is_same(padding))

    def compute(x: Tensor) -> Tensor:
        geometry = Geometry.of(x, kernel_shape, strides, pads, dilations)
        geometry = _transposed(x, geometry, padding, output_padding, ())
        places = prod(kernel_shape)
        spare = _channels(x) % places
        require(not spare, f"{x.shape[1]} channels do not fill patches of {places} places")
        x = shuffle(x, 1, places) if is_channels_last(data_format) else x
        return _summed_patches(x, geometry)

    return channels_first(x, data_format, compute)


@dragon030("Pool")
def pool(
    op: Op,
    x: Tensor,
    *,
    kernel_shape: Ints = (),
    strides: Ints = (1,),
    pads: Ints = (0,),
    mode: str = "MAX",
    padding: str = "VALID",
    ceil_mode: bool = False,
    global_pool: bool = False,
    data_format: str = "NCHW",
) -> Tensor:
    def compute(x: Tensor) -> Tensor:
        require(
            len(kernel_shape) in (0, x.rank - 2),
            f"its kernel_shape has {len(kernel_shape)} sizes for {x.rank - 2} spatial axes",
        )
        x = non_finite.for_max_pooling(x) if mode == "MAX" else x
        if global_pool and not is_same(padding):
            return windows.global_pool(x, mode)
        if global_pool:  # SAME still pads, so the input-sized window visits every position
            whole = fixed("kernel_shape", x.shape[2:])
            return windows.pool(op, x, mode, _geometry(x, whole, (1,), (0,), (1,), padding))
        geometry = _geometry(x, kernel_shape, strides, pads, (1,), padding)
        if ceil_mode and not is_same(padding):  # a last window stays even if it holds no values
            geometry = geometry.with_more_after(tuple(stride - 1 for stride in geometry.strides))
        y = windows.pool(op, x, mode, geometry)
        return faults.checked_average(x, y, geometry) if mode == "AVG" else y

    return channels_first(x, data_format, compute)
