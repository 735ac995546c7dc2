"""Layers that reshape, pad, crop and resize."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_dynamic, show
from dragon_onnx.frontends.keras.functions.resizing import (
    centre,
    like_input,
    pad_to_aspect,
    resample,
    resize,
)
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layout import (
    Counts,
    from_channels_first,
    per_axis,
    spatial_axes,
    to_channels_first,
)
from dragon_onnx.frontends.keras.policies import Floats
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.lowering.source import UNSUPPORTED_HINT
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Identity, cast
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.joining import Pad, Slice, Tile, repeat
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, transpose, unsqueeze
from dragon_onnx.ops.resize import Resize


def _returns_input(layer: KerasLayer) -> bool:
    """Whether a reshape or a crop that changes nothing returns its input, mask and all."""
    return layer.since(3, 0) and layer.model.release.backend in (None, "jax")


def _rearranged(layer: KerasLayer, x: Tensor, y: Tensor) -> Tensor:
    """Return y, without x's mask if the backend makes a new tensor even where nothing moves."""
    return Identity()(y) if y is x and not _returns_input(layer) else y


@keras_layer("Flatten", floats=Floats.ANY)
def flatten_layer(layer: KerasLayer, x: Tensor, *, data_format: str | None = None) -> Tensor:
    # Channels come last in the result, whatever the input's format.
    moves = data_format == "channels_first" and x.rank > 1
    return _rearranged(layer, x, flatten(move_axis(x, 1, -1) if moves else x, 1))


@keras_layer("Reshape", floats=Floats.ANY)
def reshape_layer(layer: KerasLayer, x: Tensor, *, target_shape: Sequence[int]) -> Tensor:
    shape = (x.shape[0], *(max(size, -1) for size in target_shape))
    return _rearranged(layer, x, reshape(x, shape))


@keras_layer("Permute", floats=Floats.ANY)
def permute(layer: KerasLayer, x: Tensor, *, dims: Sequence[int]) -> Tensor:
    return _rearranged(layer, x, transpose(x, (0, *dims)))


@keras_layer("RepeatVector", floats=Floats.ANY)
def repeat_vector(layer: KerasLayer, x: Tensor, *, n: int) -> Tensor:
    return Tile((1, n, 1))(unsqueeze(x, [1]))


def _margins(x: Tensor, amounts: Any, data_format: str | None) -> list[list[int]]:
    """Return the amounts before and after each of x's axes."""
    axes, given = spatial_axes(x, data_format), np.asarray(amounts)
    margins = np.zeros((x.rank, 2), int)
    margins[axes] = given[:, None] if given.ndim == 1 and len(axes) > 1 else given
    return margins.tolist()


@keras_layer("ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D", floats=Floats.ANY)
def zero_padding(
    layer: KerasLayer, x: Tensor, *, padding: Any, data_format: str | None = None
) -> Tensor:
    before, after = zip(*_margins(x, padding, data_format))
    return Pad(before, after)(x)


@keras_layer("Cropping1D", "Cropping2D", "Cropping3D", floats=Floats.ANY)
def cropping(
    layer: KerasLayer, x: Tensor, *, cropping: Any, data_format: str | None = None
) -> Tensor:
    margins = _margins(x, cropping, data_format)
    if not any(map(any, margins)):
        return _rearranged(layer, x, x)
    y = Slice(tuple((before, -after or None, 1) for before, after in margins))(x)
    require(min(y.shape) > 0, f"it leaves nothing of an input of {show(x.shape)}")
    return y


@keras_layer("UpSampling1D", "UpSampling2D", "UpSampling3D", floats=Floats.POLICY)
def upsampling(
    layer: KerasLayer,
    x: Tensor,
    *,
    size: Counts,
    data_format: str | None = None,
    interpolation: str = "nearest",
) -> Tensor:
    """Bicubic and Lanczos interpolation need fixed sizes."""
    factors = per_axis(size, x.rank - 2)
    if interpolation == "nearest" and x.rank != 4:  # OpenCV's Resize takes only images
        for axis, factor in zip(spatial_axes(x, data_format), factors):
            x = repeat(x, axis, factor)
        return x
    x, release = to_channels_first(x, data_format), layer.model.release
    sizes = tuple(old * factor for old, factor in zip(x.shape[2:], factors))
    if interpolation == "nearest":
        y = Resize(sizes, False)(x)
    elif release.on_theano:
        raise ModelError(
            "Theano's bilinear upsampling is not supported",
            UNSUPPORTED_HINT,
            Code.UNSUPPORTED_LAYER,
        )
    elif release.samples_pixel_corners:
        y = Resize(sizes, True)(cast(x, FLOAT))
    else:
        y = resample(layer, x, sizes, interpolation, factors=factors)
        if layer.since(3, 0):  # Keras 2 leaves it float32
            y = layer.in_policy(y, x.dtype) if x.dtype.kind == "f" else like_input(layer, y, x)
    return from_channels_first(y, data_format)


@keras_layer("Resizing", inert=("fill_mode", "bounding_box_format"))
def resizing(
    layer: KerasLayer,
    x: Tensor,
    *,
    height: int,
    width: int,
    interpolation: str = "bilinear",
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    antialias: bool = False,
    data_format: str | None = None,
) -> Tensor:
    """Anything but plain nearest or bilinear resizing needs fixed sizes."""
    x = x if layer.since(3, 0) and not layer.casts_images else cast(x, FLOAT)
    if pad_to_aspect_ratio:
        x = pad_to_aspect(x, (height, width), fill_value, data_format)
    options = interpolation, antialias, crop_to_aspect_ratio, data_format
    return like_input(layer, resize(layer, x, (height, width), *options), x)


@keras_layer("CenterCrop", inert=("bounding_box_format",))
def center_crop(
    layer: KerasLayer, x: Tensor, *, height: int, width: int, data_format: str | None = None
) -> Tensor:
    """With a dynamic height or width, the run fails on an input that is smaller than the crop."""
    require(x.rank == 4, "it needs a batch of images")
    x = cast(x, FLOAT)
    sides = to_channels_first(x, data_format).shape[2:]
    if x in layer.model.masks and _returns_input(layer):
        require(
            not is_dynamic(*sides),
            "its input carries a mask, which JAX keeps only at the size that needs no cropping",
            "Fix the height and width with --input.",
        )
        if sides == (height, width):
            return x
    if is_dynamic(*sides) or (sides[0] >= height and sides[1] >= width):
        need = f"images of at least {height}x{width}"
        x = with_least_sizes(x, zip(sides, (height, width)), need)
        images = to_channels_first(x, data_format)
        return from_channels_first(centre(images, height, width), data_format)
    return resize(layer, x, (height, width), crop_to_aspect_ratio=True, data_format=data_format)


@keras_layer("RandomCrop", inert=("bounding_box_format",), floats=Floats.AS_GIVEN)
def random_crop(
    layer: KerasLayer, x: Tensor, *, height: int, width: int, data_format: str | None = None
) -> Tensor:
    """At inference Keras 2 crops to the ratio and resizes, and Keras 3.16 does nothing."""
    layer.require_inference()
    policy = layer.policy([x])
    if layer.since(3, 16):
        if layer.casts_images:
            return cast(x, policy)
        # JAX has float64 only where it is asked for, and here Keras does not declare it.
        return layer.in_policy(x, FLOAT) if x.dtype == np.float64 != policy else x
    require(
        (2, 7) <= layer.model.release.number < (3, 0),
        f"RandomCrop is not supported as {layer.model.release} runs it at inference",
        "Replace it with CenterCrop or Resizing, and save the model again.",
    )
    size, x = (height, width), cast(x, FLOAT)
    y = resize(layer, x, size, crop_to_aspect_ratio=True, data_format=data_format)
    return layer.in_policy(y, policy)
