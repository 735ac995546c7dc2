"""Layers that reshape, pad and crop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layout import spatial_axes
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.joining import Pad, Slice, Tile
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, transpose, unsqueeze


@keras_layer("Flatten", floats=Floats.ANY)
def flatten_layer(layer: Layer, x: Tensor, *, data_format: str | None = None) -> Tensor:
    # Channels come last in the result, whatever the input's format.
    moves = data_format == "channels_first" and x.rank > 1
    return flatten(move_axis(x, 1, -1) if moves else x, 1)


@keras_layer("Reshape", floats=Floats.ANY)
def reshape_layer(layer: Layer, x: Tensor, *, target_shape: Sequence[int]) -> Tensor:
    return reshape(x, (x.shape[0], *(max(size, -1) for size in target_shape)))


@keras_layer("Permute", floats=Floats.ANY)
def permute(layer: Layer, x: Tensor, *, dims: Sequence[int]) -> Tensor:
    return transpose(x, (0, *dims))


@keras_layer("RepeatVector", floats=Floats.ANY)
def repeat_vector(layer: Layer, x: Tensor, *, n: int) -> Tensor:
    return Tile((1, n, 1))(unsqueeze(x, [1]))


def _margins(x: Tensor, amounts: Any, data_format: str | None) -> list[list[int]]:
    """Return the amounts before and after each of x's axes."""
    axes, given = spatial_axes(x, data_format), np.asarray(amounts)
    margins = np.zeros((x.rank, 2), int)
    margins[axes] = given[:, None] if given.ndim == 1 and len(axes) > 1 else given
    return margins.tolist()


@keras_layer("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D", floats=Floats.ANY)
def zero_padding(
    layer: Layer, x: Tensor, *, padding: Any, data_format: str | None = None
) -> Tensor:
    before, after = zip(*_margins(x, padding, data_format))
    return Pad(before, after)(x)


@keras_layer("Cropping1D", "Cropping2D", "Cropping3D", floats=Floats.ANY)
def cropping(layer: Layer, x: Tensor, *, cropping: Any, data_format: str | None = None) -> Tensor:
    margins = _margins(x, cropping, data_format)
    if not any(map(any, margins)) and layer.model.release.backend in (None, "jax"):
        return x  # and with it, in Keras 3, its mask; other backends make a new tensor
    y = Slice(tuple((before, -after or None, 1) for before, after in margins))(x)
    require(min(y.shape) > 0, f"it leaves nothing of an input of {show(x.shape)}")
    return y
