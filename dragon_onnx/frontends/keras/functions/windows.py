"""Convolutions, pooling and patches, as functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Tensor, constant
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.functions.environment import format_named
from dragon_onnx.frontends.keras.functions.indexing import get_item
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import Axes, Float32, Number
from dragon_onnx.frontends.keras.functions.table import defines, unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layout import (
    channel_axis,
    from_channels_first,
    per_axis,
    spatial_axes,
    to_channels_first,
    window_pads,
)
from dragon_onnx.frontends.keras.non_finite import reduced
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.elementwise import mul
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import concat
from dragon_onnx.ops.normalization import LRN
from dragon_onnx.ops.reshaping import reshape, transpose

# What follows `name` in a signature is TensorFlow 1's.
_REST = "padding, data_format='NHWC', dilations:dilation_rate, name"


@defines("keras.utils.conv_utils.normalize_tuple(value, n, name)")
def normalize_tuple(value: Axes, n: int) -> tuple[int, ...]:
    require_few(n)
    return per_axis(value, n)


def _spatial(counts: Axes | None, x: Tensor, data_format: str) -> tuple[int, ...]:
    """Return a count for each spatial axis, given one, one for each, or one for every axis."""
    given = per_axis(1 if counts is None else counts, x.rank - 2)
    if len(given) == x.rank:
        axes = spatial_axes(x, data_format)
        if any(n != 1 for axis, n in enumerate(given) if axis not in axes):
            raise ValueError("a window cannot span the batch or the channels")
        given = tuple(given[axis] for axis in axes)
    given *= x.rank - 2 if len(given) == 1 else 1
    if len(given) != x.rank - 2 or not all(isinstance(n, int) and n > 0 for n in given):
        raise ValueError(f"{counts} is not a positive count for each axis")
    return given


def _convolve(
    is_depthwise: bool,
    layer: KerasLayer,
    x: Float32,
    kernel: Float32,
    strides: Axes | None = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Axes | None = 1,
) -> Tensor:
    if layer.model.release.on_theano:
        raise unsupported("calls Theano's convolution, which is not supported")
    require(kernel.rank == x.rank > 2, "its kernel needs as many axes as its input")
    data_format, window = format_named(layer, data_format), kernel.shape[:-2]
    steps, gaps = (_spatial(n, x, data_format) for n in (strides, dilation_rate))
    x = to_channels_first(x, data_format)
    kernel = reshape(kernel, (*window, 1, -1)) if is_depthwise else kernel
    pads = window_pads(layer, padding.lower(), x.shape[2:], window, steps, gaps)
    convolution = Conv(window, steps, *pads, gaps, int(x.shape[1] // kernel.shape[-2]))
    y = convolution(x, transpose(kernel, (-1, -2, *range(len(window)))))
    return from_channels_first(y, data_format)


defines(
    "K.conv1d K.conv2d K.conv3d",
    "ops.conv(inputs, kernel, strides, padding, data_format, dilation_rate)",
    f"tf.conv1d(input, filters, stride:strides, {_REST}, value:x, use_cudnn_on_gpu:_)",
    f"tf.conv2d(input, filters, strides, {_REST}, filter:kernel, use_cudnn_on_gpu:_)",
    f"tf.conv3d tf.convolution(input, filters, strides, {_REST}, filter:kernel)",
    "tf1.convolution(input, filter, padding, strides, dilation_rate, name, data_format='NHWC', "
    "dilations:dilation_rate)",
)(partial(_convolve, False))
defines(
    "K.depthwise_conv2d(x, depthwise_kernel, strides, padding, data_format, dilation_rate)",
    "ops.depthwise_conv(inputs, kernel, strides, padding, data_format, dilation_rate)",
    f"tf.depthwise_conv2d(input, filter, strides, {_REST}, rate:dilation_rate)",
)(partial(_convolve, True))


@defines("ops.image.gaussian_blur")
def gaussian_blur(
    layer: KerasLayer,
    images: Float32,
    kernel_size: Sequence[int] = (3, 3),
    sigma: Sequence[float] = (1.0, 1.0),
    data_format: str | None = None,
) -> Tensor:
    """With one size and one sigma for both axes, whose order changed within Keras 3."""
    [size], [deviation] = set(kernel_size), set(sigma)
    data_format = format_named(layer, data_format)
    channels = images.shape[channel_axis(data_format)]
    require(size > 0 and not is_dynamic(channels), "it needs a size above 0, and fixed channels")
    require_few(size * size * channels)
    bell = np.exp(-0.5 * ((np.arange(size) - (size - 1) / 2) / deviation) ** 2)
    kernel = np.tile(np.outer(bell, bell)[..., None, None] / bell.sum() ** 2, (1, 1, channels, 1))
    return _convolve(True, layer, images, constant(kernel, FLOAT), 1, "same", data_format)


@defines("ops.separable_conv")
def separable(
    layer: KerasLayer,
    inputs: Float32,
    depthwise_kernel: Float32,
    pointwise_kernel: Float32,
    strides: Axes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Axes = 1,
) -> Tensor:
    y = _convolve(
        True, layer, inputs, depthwise_kernel, strides, padding, data_format, dilation_rate
    )
    return _convolve(False, layer, y, pointwise_kernel, data_format=data_format)


def _pool(
    kind: str,
    layer: KerasLayer,
    inputs: Float32,
    pool_size: Axes,
    strides: Axes | None = None,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    data_format, name = format_named(layer, data_format), f"{kind}Pooling2D"
    return keras_layer[name].function(
        replace(layer, config={"class_name": name, "config": {}}),
        inputs,
        pool_size=_spatial(pool_size, inputs, data_format),
        strides=_spatial(strides or pool_size, inputs, data_format),
        padding=padding.lower(),
        data_format=data_format,
    )


def _pool_in_tensorflow(
    kind: str,
    layer: KerasLayer,
    input: Float32,
    ksize: Axes,
    strides: Axes | None,
    padding: str,
    data_format: str | None = None,
) -> Tensor:
    return _pool(kind, layer, input, ksize, strides or 1, padding, data_format or "NHWC")


for _kind, _short in (("Max", "max"), ("Average", "avg")):
    defines(f"ops.{_kind.lower()}_pool")(partial(_pool, _kind))
    defines(
        f"tf.{_short}_pool(input, ksize, strides, padding, data_format, name, value:input)",
        " ".join(f"tf.{_short}_pool{axes}d" for axes in (1, 2, 3)),
    )(partial(_pool_in_tensorflow, _kind))


def adaptive_pool(
    kind: str, layer: KerasLayer, inputs: Float32, output_size: Axes, data_format: str | None = None
) -> Tensor:
    """Pool to a given size. Windows that cannot be equal overlap, and are taken axis by axis."""
    data_format = format_named(layer, data_format)
    x = to_channels_first(inputs, data_format)
    sizes, counts = x.shape[2:], per_axis(output_size, x.rank - 2)
    require(len(counts) == len(sizes) and min(counts) > 0, "it needs a size above 0 for each axis")
    if max(counts) == 1:
        y = reduced("Max" if kind == "Max" else "Mean", x, range(2, x.rank), keep=True)
        return from_channels_first(y, data_format)
    require(not is_dynamic(*sizes), "it needs fixed sizes", "Fix the input's sizes with --input.")
    if not any(size % count for size, count in zip(sizes, counts)):
        window = [size // count for size, count in zip(sizes, counts)]
        return _pool(kind, layer, inputs, window, data_format=data_format)
    for axis, (size, count) in enumerate(zip(sizes, counts), 2):
        require_few(size + count)
        starts = np.arange(count, dtype=INT64)[:, None] * size // count
        stops = -(-np.arange(1, count + 1, dtype=INT64)[:, None] * size // count)
        places = starts + np.arange((stops - starts).max())
        x = Gather(axis)(x, constant(np.minimum(places, stops - 1)))
        if kind != "Max":
            shares = (places < stops) / (stops - starts)
            x = mul(x, constant(shares.reshape(shares.shape + (1,) * (x.rank - axis - 2)), FLOAT))
        x = reduced("Max" if kind == "Max" else "Sum", x, [axis + 1])
    return from_channels_first(x, data_format)


for _kind in ("Max", "Average"):
    defines(f"ops.adaptive_{_kind.lower()}_pool")(partial(adaptive_pool, _kind))


@defines("K.pool2d K.pool3d")
def pool(
    layer: KerasLayer,
    x: Float32,
    pool_size: Axes,
    strides: Axes = 1,
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: str = "max",
) -> Tensor:
    kind = {"max": "Max", "avg": "Average"}[pool_mode]
    return _pool(kind, layer, x, pool_size, strides, padding, data_format)


@defines("tf.lrn tf.local_response_normalization")
def normalize_locally(
    input: Float32, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5
) -> Tensor:
    require_few(size := 2 * depth_radius + 1)
    y = LRN(size, alpha * size, beta, bias)(to_channels_first(input, None))
    return from_channels_first(y, None)


@defines("ops.image.extract_patches")
def patches(
    layer: KerasLayer,
    images: Number,
    size: Axes,
    strides: Axes | None = None,
    dilation_rate: Axes = 1,
    padding: str = "valid",
    data_format: str | None = None,
) -> Tensor:
    """Each patch is a row of (height, width, channels). No padding, and no dilation."""
    data_format = format_named(layer, data_format)
    (height, width), steps, gaps = (
        _spatial(n, images, data_format) for n in (size, strides or size, dilation_rate)
    )
    if (padding.lower(), gaps, data_format) != ("valid", (1, 1), "channels_last"):
        raise ValueError("it must have the channels last, no padding and no dilation")
    require_few(height * width * 64)
    batch, *sides, channels = images.shape
    rows, columns = (
        (n - window) // step + 1 for n, window, step in zip(sides, (height, width), steps)
    )
    if steps == (height, width):
        whole = get_item(images, np.s_[:, : rows * height, : columns * width])
        blocks = reshape(whole, (batch, rows, height, columns, width * channels))
        turned = transpose(blocks, (0, 1, 3, 2, 4))
        return reshape(turned, (batch, rows, columns, height * width * channels))
    shifted = [
        get_item(images, np.s_[:, i :: steps[0], j :: steps[1]])
        for i, j in product(range(height), range(width))
    ]
    return concat([get_item(x, np.s_[:, :rows, :columns]) for x in shifted], -1)


defines("tf.image.extract_patches(images, sizes, strides, rates:dilation_rate, padding)")(
    partial(patches, data_format="channels_last")
)
