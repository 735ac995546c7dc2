"""Convolutions and locally connected layers. Keras's kernels are (*window, inputs, outputs)."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import FLOAT, INT64, Array, Tensor, constant
from dragon_onnx.core.sizes import FixedSizeError, Shape, ceil_div, is_dynamic, show
from dragon_onnx.frontends.keras.functions.environment import format_named
from dragon_onnx.frontends.keras.functions.operands import Float32
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.activations import activate
from dragon_onnx.frontends.keras.layers.core import LORA
from dragon_onnx.frontends.keras.layout import (
    Counts,
    flipped,
    from_channels_first,
    oriented,
    per_axis,
    require_padding,
    spatial_axes,
    to_channels_first,
    window_pads,
)
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import Where, add, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Pad
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import flatten, reshape, transpose
from dragon_onnx.ops.windows import spans_of

_PATCHES, _DENSE, _SPARSE = 1, 2, 3  # the values of `implementation`, each with its own kernel
_OUTSIDE = -1


def _channels_to_front(kernel: Tensor) -> Tensor:
    return transpose(kernel, (-1, -2, *range(kernel.rank - 2)))


def _bias(layer: KerasLayer, use_bias: bool, channels: int) -> list[Tensor]:
    return layer.weights((channels,)) if use_bias else []


def _convolve(
    layer: KerasLayer,
    x: Tensor,
    kernel: Tensor,
    bias: list[Tensor],
    strides: Counts = 1,
    padding: str = "valid",
    dilation_rate: Counts = 1,
    groups: int = 1,
) -> Tensor:
    window = kernel.shape[:-2]
    steps, gaps = per_axis(strides, len(window)), per_axis(dilation_rate, len(window))
    pads = window_pads(layer, padding, x.shape[2:], window, steps, gaps)
    return Conv(window, steps, *pads, gaps, int(groups))(x, _channels_to_front(kernel), *bias)


def _depthwise_kernel(layer: KerasLayer, x: Tensor, kernel_size: Counts, multiplier: int) -> Tensor:
    window = per_axis(kernel_size, x.rank - 2)
    [kernel] = layer.weights((*window, x.shape[1], multiplier))
    return reshape(kernel, (*window, 1, -1))


@keras_layer("Conv1D", "Conv2D", "Conv3D", inert=LORA)
def convolution(
    layer: KerasLayer,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Counts,
    strides: Counts = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Counts = 1,
    groups: int = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    x = to_channels_first(cast(x, FLOAT), data_format)
    [kernel] = layer.weights((*per_axis(kernel_size, x.rank - 2), x.shape[1] // groups, filters))
    bias = _bias(layer, use_bias, filters)
    y = _convolve(layer, x, oriented(layer, kernel), bias, strides, padding, dilation_rate, groups)
    return activate(layer, from_channels_first(y, data_format), activation)


# Keras 2 records `groups` for the next three, and then takes no notice of it.
@keras_layer("DepthwiseConv1D", "DepthwiseConv2D", inert=("groups",))
def depthwise(
    layer: KerasLayer,
    x: Tensor,
    *,
    kernel_size: Counts,
    depth_multiplier: int = 1,
    strides: Counts = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Counts = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    x = to_channels_first(cast(x, FLOAT), data_format)
    kernel = _depthwise_kernel(layer, x, kernel_size, depth_multiplier)
    bias = _bias(layer, use_bias, kernel.shape[-1])
    y = _convolve(layer, x, kernel, bias, strides, padding, dilation_rate, x.shape[1])
    return activate(layer, from_channels_first(y, data_format), activation)


@keras_layer("SeparableConv1D", "SeparableConv2D", inert=("groups",))
def separable(
    layer: KerasLayer,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Counts,
    depth_multiplier: int = 1,
    strides: Counts = 1,
    padding: str = "valid",
    data_format: str | None = None,
    dilation_rate: Counts = 1,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    x = to_channels_first(cast(x, FLOAT), data_format)
    kernel = _depthwise_kernel(layer, x, kernel_size, depth_multiplier)
    if padding == "same" and layer.model.release.on_theano:  # an even kernel's surplus stays
        spans = spans_of(kernel.shape[:-2], per_axis(dilation_rate, x.rank - 2))
        halves = (0, 0, *(span // 2 for span in spans))
        x, padding = Pad(halves, halves)(x), "valid"
    y = _convolve(layer, x, kernel, [], strides, padding, dilation_rate, x.shape[1])
    [pointwise] = layer.weights((*[1] * (x.rank - 2), y.shape[1], filters))
    y = _convolve(layer, y, pointwise, _bias(layer, use_bias, filters))
    return activate(layer, from_channels_first(y, data_format), activation)


@keras_layer("Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose", inert=("groups",))
def transposed(
    layer: KerasLayer,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Counts,
    strides: Counts = 1,
    padding: str = "valid",
    output_padding: Counts | None = None,
    data_format: str | None = None,
    dilation_rate: Counts = 1,
    activation: Any = None,
    use_bias: bool = True,
    output_size: Counts | None = None,  # from Keras 1's `output_shape`
) -> Tensor:
    require_padding(layer, padding)
    x, on_theano = to_channels_first(cast(x, FLOAT), data_format), layer.model.release.on_theano
    axes = x.rank - 2
    window, steps, gaps = (per_axis(n, axes) for n in (kernel_size, strides, dilation_rate))
    spans = spans_of(window, gaps)
    if output_size is None:
        extras = [None] * axes if output_padding is None else per_axis(output_padding, axes)
        excess = [_excess(padding, *axis) for axis in zip(spans, steps, extras)]
    else:
        is_cut = on_theano and padding == "same"
        excess = _excess_over(per_axis(output_size, axes), x.shape[2:], spans, steps, is_cut)
    if on_theano:
        before = tuple({"same": n // 2, "full": n - 1}.get(padding, 0) for n in spans)
    else:
        before = tuple(max(total // 2, 0) for total in excess)
    after = tuple(total - first for total, first in zip(excess, before))
    [kernel] = layer.weights((*window, filters, x.shape[1]))
    # Keras makes up for another backend's weights only in two dimensions.
    kernel = oriented(layer, kernel) if axes == 2 else flipped(kernel) if on_theano else kernel
    bias = _bias(layer, use_bias, filters)
    y = ConvTranspose(window, steps, before, after, gaps)(x, _channels_to_front(kernel), *bias)
    return activate(layer, from_channels_first(y, data_format), activation)


@defines("ops.conv_transpose")
def transposed_function(
    layer: KerasLayer,
    inputs: Float32,
    kernel: Float32,
    strides: Counts = 1,
    padding: str = "valid",
    output_padding: Counts | None = None,
    data_format: str | None = None,
    dilation_rate: Counts = 1,
) -> Tensor:
    require_padding(layer, padding)
    require(kernel.rank == inputs.rank > 2, "its kernel needs as many axes as its input")
    data_format, window = format_named(layer, data_format), kernel.shape[:-2]
    steps, gaps = (per_axis(n, len(window)) for n in (strides, dilation_rate))
    require(min(*steps, *gaps) > 0, "its strides and dilation_rate must be above 0")
    extras = (
        [None] * len(window) if output_padding is None else per_axis(output_padding, len(window))
    )
    excess = [_excess(padding, *axis) for axis in zip(spans_of(window, gaps), steps, extras)]
    before = tuple(max(total // 2, 0) for total in excess)
    after = tuple(total - first for total, first in zip(excess, before))
    x = to_channels_first(inputs, data_format)
    y = ConvTranspose(window, steps, before, after, gaps)(x, _channels_to_front(kernel))
    return from_channels_first(y, data_format)


def _excess(padding: str, span: int, stride: int, output_padding: int | None) -> int:
    """Return by how much the full result is longer than Keras's."""
    if padding == "full":
        return 2 * (span - 1) - (output_padding or 0)
    if output_padding is None:
        return span - stride if padding == "same" else min(span - stride, 0)
    return (span // 2 * 2 if padding == "same" else 0) - output_padding


def _excess_over(
    wanted: Shape, sizes: Shape, spans: Shape, steps: Shape, is_cut: bool
) -> list[int]:
    """Return the excess over Keras 1's `output_shape`. With `is_cut`, Theano cropped the result."""
    require(
        not is_dynamic(*sizes),
        "its output_shape holds for only one size of input",
        "Fix the height and width with --input.",
    )
    return [
        (n - 1) * step + span - (min(out, ceil_div(n, step)) if is_cut and span % 2 == 0 else out)
        for out, n, span, step in zip(wanted, sizes, spans, steps)
    ]


@keras_layer("LocallyConnected1D", "LocallyConnected2D")
def locally_connected(
    layer: KerasLayer,
    x: Tensor,
    *,
    filters: int,
    kernel_size: Counts,
    strides: Counts = 1,
    padding: str = "valid",
    data_format: str | None = None,
    activation: Any = None,
    use_bias: bool = True,
    implementation: int = _PATCHES,
) -> Tensor:
    """Only its batch can be dynamic."""
    require(implementation in (_PATCHES, _DENSE, _SPARSE), "its implementation is not 1, 2 or 3")
    is_same = padding == "same" and implementation != _PATCHES
    require(padding == "valid" or is_same, f"the padding {padding!r} is not supported")
    if is_dynamic(*x.shape[1:]):
        raise FixedSizeError(
            "it has weights for each position, so only its batch can be dynamic",
            "Leave the other axes out of --dynamic.",
        )
    is_first = data_format == "channels_first"
    sizes = [x.shape[axis] for axis in spatial_axes(x, data_format)]
    window, steps = per_axis(kernel_size, len(sizes)), per_axis(strides, len(sizes))
    require(0 < len(sizes) == len(window) == len(steps), "its kernel does not fit its input's axes")
    counts = [ceil_div(n if is_same else n - k + 1, s) for n, k, s in zip(sizes, window, steps)]
    require(min(counts) > 0, f"its {show(window)} window does not fit into {show(x.shape)}")
    channels = x.shape[1 if is_first else -1]
    shape = (prod(counts), prod(window) * channels, filters)
    limits.check_shape(shape, INT64.itemsize)

    starts = [np.arange(n) * s - k // 2 * is_same for n, k, s in zip(counts, window, steps)]
    starts.insert(0 if is_first else len(starts), np.zeros(1, int))
    whole = (channels, *window) if is_first else (*window, channels)
    patches = _patches(x.shape[1:], starts, whole).reshape(shape[:2])
    result = (filters, *counts) if is_first else (*counts, filters)
    if implementation == _PATCHES:
        [kernel] = layer.weights(shape)
    elif implementation == _DENSE:
        [stored] = layer.weights((*x.shape[1:], *result))
        kernel = _picked(stored, _dense_places(patches, filters, is_first), patches)
    else:
        [stored] = layer.weights((int((patches != _OUTSIDE).sum()) * filters,))
        kernel = _picked(stored, _sparse_places(patches, filters, is_first), patches)

    values = Gather(1)(flatten(cast(x, FLOAT), 1), constant(np.maximum(patches, 0), INT64))
    y = MatMul()(transpose(values, (1, 0, 2)), kernel)
    y = reshape(transpose(y, (1, 2, 0) if is_first else (1, 0, 2)), (x.shape[0], *result))
    if bias := layer.weight((*counts, filters), use_bias):
        y = add(y, reshape(bias, result))  # for channels first too, Keras reshapes it
    return activate(layer, y, activation)


def _patches(sizes: Shape, starts: list[Array], window: Shape) -> Array:
    """Return, as (*positions, *window), where in a flattened sample each value of a window is."""
    rank = len(sizes)
    places, is_inside = np.zeros((), int), np.ones((), bool)
    for axis, (size, first, length) in enumerate(zip(sizes, starts, window)):
        others = [i for i in range(2 * rank) if i % rank != axis]
        along = np.expand_dims(first[:, None] + np.arange(length), tuple(others))
        places, is_inside = places * size + along, is_inside & (along >= 0) & (along < size)
    return np.where(is_inside, places, _OUTSIDE)


def _dense_places(patches: Array, filters: int, is_first: bool) -> Array:
    """Return the used indices of a dense kernel, which joins every input to every output."""
    outputs = np.arange(len(patches) * filters)
    grid = outputs.reshape(filters, -1).T if is_first else outputs.reshape(-1, filters)
    return patches[..., None] * outputs.size + grid[:, None]


def _sparse_places(patches: Array, filters: int, is_first: bool) -> Array:
    """Return the indices into a sparse kernel, which is ordered by output and then by input."""
    ranks = np.cumsum(patches != _OUTSIDE, 1)
    lengths = np.repeat(ranks[:, -1:], filters, 1)
    order: Any = "F" if is_first else "C"
    ends = np.cumsum(lengths.ravel(order)).reshape(lengths.shape, order=order)
    return (ends - lengths)[:, None] + ranks[..., None] - 1


def _picked(stored: Tensor, places: Array, patches: Array) -> Tensor:
    """Return a kernel for each position, with zeros where the window overhangs."""
    is_inside = (patches != _OUTSIDE)[..., None]
    kernel = Gather(0)(flatten(stored), constant(places * is_inside, INT64))
    return Where()(constant(is_inside), kernel, constant(0, FLOAT))
