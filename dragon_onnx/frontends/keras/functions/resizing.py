"""Resizing images, by the rules of TensorFlow 1, TensorFlow 2 and Keras 3."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Tensor, constant
from dragon_onnx.core.sizes import Shape, is_free
from dragon_onnx.frontends.keras.functions.operands import sizes_of
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layout import (
    from_channels_first,
    to_channels_first,
)
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.lowering.source import UNSUPPORTED_HINT
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import crop
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.resize import Resize

_FIXED_SIZE_HINT = "Fix the height and width with --input."
_BICUBIC_TABLE = 1024  # TensorFlow looks its cubic weights up, at this many offsets


def _cubic(d: Array) -> Array:
    far = ((2.5 - 0.5 * d) * d - 4) * d + 2
    return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, np.where(d < 2, far, 0))


_FILTERS: dict[str, Callable[[Array], Array]] = {  # of the distance
    "bilinear": lambda d: np.maximum(1 - d, 0),
    "bicubic": _cubic,
    "lanczos3": lambda d: np.sinc(d) * np.sinc(d / 3) * (d < 3),
    "lanczos5": lambda d: np.sinc(d) * np.sinc(d / 5) * (d < 5),
}


def resample(layer: Layer, x: Tensor, sizes: Shape, method: str, antialias: bool = False) -> Tensor:
    """Resize channels-first images, with pixel centres at the halves."""
    if method == "nearest":
        return Resize(sizes, False, "half_pixel")(x)
    require(method in _FILTERS, f"the interpolation {method!r} is not supported", UNSUPPORTED_HINT)
    x = cast(x, FLOAT)
    if method == "bilinear" and not antialias:
        return Resize(sizes, True, "half_pixel")(x)
    require(
        not is_free(*sizes, *x.shape[2:]),
        f"{'antialiased' if antialias else method} resizing needs fixed sizes",
        _FIXED_SIZE_HINT,
    )
    tabled = method == "bicubic" and not antialias and layer.model.major_version == 2
    rows, columns = (
        _filter_matrix(old, new, method, antialias, tabled) for old, new in zip(x.shape[2:], sizes)
    )
    return MatMul()(constant(rows, FLOAT), MatMul()(x, constant(columns.T, FLOAT)))


def _filter_matrix(old: int, new: int, method: str, antialias: bool, tabled: bool) -> Array:
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    centres = np.rint(centres * _BICUBIC_TABLE) / _BICUBIC_TABLE if tabled else centres
    width = max(old / new, 1) if antialias else 1
    weights = _FILTERS[method](np.abs(centres - np.arange(old)) / width)
    return weights / weights.sum(1, keepdims=True)


def centre(x: Tensor, height: int, width: int) -> Tensor:
    starts = ((x.shape[2] - height) // 2, (x.shape[3] - width) // 2)
    return crop(x, (0, 0, *starts), (None, None, height, width))


def _crop_to_aspect(x: Tensor, height: int, width: int) -> Tensor:
    rows, columns = x.shape[2:]
    require(not is_free(rows, columns), "cropping to a ratio needs fixed sizes", _FIXED_SIZE_HINT)
    kept = min(rows, columns * height // width), min(columns, rows * width // height)
    return centre(x, *(max(size, 1) for size in kept))


@keras_op(
    "Resize",
    "tf.image.resize",
    inert=("fill_mode", "fill_value"),
    renamed={"method": "interpolation"},
)
def resize(
    layer: Layer,
    x: Tensor,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    data_format: str | None = None,
) -> Tensor:
    require(x.rank == 4, "it needs a batch of images")
    x, sizes = to_channels_first(x, data_format), sizes_of(size)
    x = _crop_to_aspect(x, *sizes) if crop_to_aspect_ratio else x
    return from_channels_first(resample(layer, x, sizes, interpolation, antialias), data_format)


@keras_op("tf.raw_ops.ResizeBilinear", "tf.raw_ops.ResizeNearestNeighbor")
def resize_on_grid(
    layer: Layer,
    x: Tensor,
    size: Any,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    linear = layer.config["config"]["node_def"]["op"] == "ResizeBilinear"
    grid = (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )
    x = to_channels_first(cast(x, FLOAT) if linear else x, None)
    return from_channels_first(Resize(sizes_of(size), linear, grid)(x), None)
