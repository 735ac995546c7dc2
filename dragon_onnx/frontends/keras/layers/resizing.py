"""Upsampling, resizing and central crops."""

from __future__ import annotations

from math import prod

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.functions.resizing import centre, like_input, resample, resize
from dragon_onnx.frontends.keras.layer import Layer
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
from dragon_onnx.ops.elementwise import apply, cast, mul
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.joining import repeat
from dragon_onnx.ops.resize import Resize


@keras_layer("UpSampling1D", "UpSampling2D", "UpSampling3D", floats=Floats.POLICY)
def upsampling(
    layer: Layer,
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
        y = resample(layer, x, sizes, interpolation)  # Keras 2 leaves it float32
        if layer.since(3, 0):
            if (
                x.dtype.itemsize == 1
                and interpolation == "bilinear"
                and set(factors) <= {1, 2, 4, 8}
            ):
                # The results are exact multiples of this step, many of them halves. OpenCV's are
                # slightly off, and would round the other way.
                steps = 4 * prod(factors)
                y = mul(apply("Round", mul(y, steps)), 1 / steps)
            y = layer.in_policy(y, x.dtype) if x.dtype.kind == "f" else like_input(layer, y, x)
    return from_channels_first(y, data_format)


@keras_layer("Resizing", inert=("fill_mode", "fill_value", "bounding_box_format"))
def resizing(
    layer: Layer,
    x: Tensor,
    *,
    height: int,
    width: int,
    interpolation: str = "bilinear",
    crop_to_aspect_ratio: bool = False,
    antialias: bool = False,
    data_format: str | None = None,
) -> Tensor:
    """Anything but plain nearest or bilinear resizing needs fixed sizes."""
    x = x if layer.since(3, 0) and not layer.casts_images else cast(x, FLOAT)
    options = interpolation, antialias, crop_to_aspect_ratio, data_format
    return like_input(layer, resize(layer, x, (height, width), *options), x)


@keras_layer("CenterCrop", inert=("bounding_box_format",))
def center_crop(
    layer: Layer, x: Tensor, *, height: int, width: int, data_format: str | None = None
) -> Tensor:
    """With a free height or width, the run fails on an input that is smaller than the crop."""
    x = cast(x, FLOAT)
    sides = to_channels_first(x, data_format).shape[2:]
    if is_free(*sides) or (sides[0] >= height and sides[1] >= width):
        need = f"images of at least {height}x{width}"
        x = with_least_sizes(x, zip(sides, (height, width)), need)
        images = to_channels_first(x, data_format)
        return from_channels_first(centre(images, height, width), data_format)
    return resize(layer, x, (height, width), crop_to_aspect_ratio=True, data_format=data_format)


@keras_layer("RandomCrop", inert=("bounding_box_format",))
def random_crop(
    layer: Layer, x: Tensor, *, height: int, width: int, data_format: str | None = None
) -> Tensor:
    """At inference Keras 2 crops to the ratio and resizes, and Keras 3.16 does nothing."""
    layer.require_inference()
    if layer.since(3, 16):
        return cast(x, FLOAT) if layer.casts_images else x
    require(
        (2, 7) <= layer.model.release.number < (3, 0),
        f"RandomCrop is not supported as {layer.model.release} runs it at inference",
        "Replace it with CenterCrop or Resizing, and save the model again.",
    )
    x = cast(x, FLOAT)
    return resize(layer, x, (height, width), crop_to_aspect_ratio=True, data_format=data_format)
