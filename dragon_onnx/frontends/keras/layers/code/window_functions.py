"""Convolutions, pooling and normalisation, as functions."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import real
from dragon_onnx.frontends.keras.functions.table import (
    data_format_of,
    defines,
    format_named,
    unsupported,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code.symbols import Symbol, active_layer, composes, ops
from dragon_onnx.frontends.keras.layout import (
    from_channels_first,
    per_axis,
    spatial_axes,
    to_channels_first,
    window_pads,
)
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.normalization import LRN
from dragon_onnx.ops.reshaping import reshape, transpose


def _spatial(counts: Any, x: Tensor, data_format: str) -> tuple[int, ...]:
    """TensorFlow takes one count, one for each spatial axis, or one for every axis."""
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
    layer: Layer,
    x: Tensor,
    kernel: Tensor,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
) -> Tensor:
    if layer.model.release.on_theano:
        raise unsupported("calls Theano's convolution, which is not supported")
    require(kernel.rank == x.rank > 2, "its kernel needs as many axes as its input")
    data_format, window = format_named(layer, data_format), kernel.shape[:-2]
    steps, gaps = (_spatial(n, x, data_format) for n in (strides, dilation_rate))
    x = to_channels_first(real(x), data_format)
    kernel = reshape(kernel, (*window, 1, -1)) if is_depthwise else kernel
    pads = window_pads(layer, padding.lower(), x.shape[2:], window, steps, gaps)
    convolution = Conv(window, steps, *pads, gaps, int(x.shape[1] // kernel.shape[-2]))
    y = convolution(x, transpose(real(kernel), (-1, -2, *range(len(window)))))
    return from_channels_first(y, data_format)


defines("K.conv1d K.conv2d K.conv3d ops.conv")(partial(_convolve, False))
defines("K.depthwise_conv2d ops.depthwise_conv")(partial(_convolve, True))


def _convolve_in_tensorflow(
    is_depthwise: bool,
    layer: Layer,
    input: Tensor,
    filters: Any = None,
    strides: Any = 1,
    padding: str = "VALID",
    *,
    filter: Any = None,
    stride: Any = None,
    data_format: str | None = None,
    dilations: Any = 1,
) -> Tensor:
    kernel, steps = real(filter if filters is None else filters), stride or strides
    return _convolve(
        is_depthwise, layer, input, kernel, steps, padding, data_format or "NHWC", dilations
    )


defines("tf.conv1d tf.conv2d tf.conv3d")(partial(_convolve_in_tensorflow, False))
defines("tf.depthwise_conv2d")(partial(_convolve_in_tensorflow, True))


def _pool(
    kind: str,
    layer: Layer,
    inputs: Tensor,
    pool_size: Any,
    strides: Any = None,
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
    layer: Layer,
    input: Tensor,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = None,
) -> Tensor:
    return _pool(kind, layer, input, ksize, strides or 1, padding, data_format or "NHWC")


for _kind, _name in (("Max", "max"), ("Average", "avg")):
    defines(f"ops.{_kind.lower()}_pool")(partial(_pool, _kind))
    defines(" ".join(f"tf.{_name}_pool{axes}" for axes in ("", "1d", "2d", "3d")))(
        partial(_pool_in_tensorflow, _kind)
    )


@defines("K.pool2d K.pool3d")
def pool(
    layer: Layer,
    x: Tensor,
    pool_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: str = "max",
) -> Tensor:
    kind = {"max": "Max", "avg": "Average"}[pool_mode]
    return _pool(kind, layer, x, pool_size, strides, padding, data_format)


@defines("tf.lrn tf.local_response_normalization")
def normalize_locally(
    layer: Layer,
    input: Tensor,
    depth_radius: int = 5,
    bias: float = 1,
    alpha: float = 1,
    beta: float = 0.5,
) -> Tensor:
    require_few(size := 2 * depth_radius + 1)
    y = LRN(size, alpha * size, beta, bias)(to_channels_first(real(input), None))
    return from_channels_first(y, None)


@composes("tf.batch_normalization")
def normalize(
    x: Symbol, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: float
) -> Symbol:
    y = (x - mean) * ops.rsqrt(ops.add(variance, variance_epsilon))
    y = y if scale is None else y * scale
    return y if offset is None else y + offset


@composes("tf.image.extract_patches")
def patches(images: Symbol, sizes: Any, strides: Any, rates: Any, padding: str) -> Symbol:
    """Each patch is a row of (height, width, channels)."""
    if padding != "VALID" or list(rates) != [1] * 4:
        raise ValueError("it must have no padding and no rates")
    (height, width), steps = (_spatial(n, images.tensor, "channels_last") for n in (sizes, strides))
    require_few(height * width * 64)
    rows, columns = (
        (size - window) // step + 1
        for size, window, step in zip(images.shape[1:3], (height, width), steps)
    )
    if steps == (height, width):
        whole = images[:, : rows * height, : columns * width]
        blocks = whole.reshape(-1, rows, height, columns, width * images.shape[3])
        return blocks.transpose(0, 1, 3, 2, 4).reshape(
            -1, rows, columns, height * width * images.shape[3]
        )
    shifted = [
        images[:, i :: steps[0], j :: steps[1]][:, :rows, :columns]
        for i, j in product(range(height), range(width))
    ]
    return ops.concatenate(shifted, -1)


@composes("ops.image.extract_patches")
def keras_patches(
    images: Symbol, size: Any, strides: Any = None, dilation_rate: int = 1, padding: str = "valid"
) -> Symbol:
    data_format_of(active_layer())  # it refuses unless the channels are last
    return patches(
        images, size, strides or size, [1, dilation_rate, dilation_rate, 1], padding.upper()
    )
