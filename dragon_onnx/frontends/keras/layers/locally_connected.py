"""Convolutions that have a kernel of their own at each position."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import FLOAT, INT64, Array, Tensor, constant
from dragon_onnx.core.sizes import FixedSizeError, Shape, ceil_div, is_free, show
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.activations import activate
from dragon_onnx.frontends.keras.layout import Counts, per_axis, spatial_axes
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Where, add, cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import flatten, reshape, transpose

_PATCHES, _DENSE, _SPARSE = 1, 2, 3  # the values of `implementation`, each with its own kernel
_OUTSIDE = -1


@keras_layer("LocallyConnected1D", "LocallyConnected2D")
def locally_connected(
    layer: Layer,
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
    if is_free(*x.shape[1:]):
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
    """The kernel joins every input to every output, and most of it is never used."""
    outputs = np.arange(len(patches) * filters)
    grid = outputs.reshape(filters, -1).T if is_first else outputs.reshape(-1, filters)
    return patches[..., None] * outputs.size + grid[:, None]


def _sparse_places(patches: Array, filters: int, is_first: bool) -> Array:
    """The kernel lists the weights that are used, by output and then by input."""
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
