"""Resizing images, by the rules of TensorFlow 1, TensorFlow 2 and Keras 3."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import gcd, prod
from typing import Any

import numpy as np

from dragon_onnx.core.graph import BOOL, FLOAT, Array, Tensor, constant
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.frontends.keras.functions.environment import format_named, on_tensorflow_1
from dragon_onnx.frontends.keras.functions.limits import require_few, spend
from dragon_onnx.frontends.keras.functions.operands import Number, sizes_of
from dragon_onnx.frontends.keras.functions.table import defines, unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layout import (
    channel_axis,
    from_channels_first,
    to_channels_first,
)
from dragon_onnx.frontends.keras.release import Release
from dragon_onnx.lowering.source import UNSUPPORTED_HINT
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import apply, cast, div, mul
from dragon_onnx.ops.joining import Pad, crop
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import move_axis
from dragon_onnx.ops.resize import Resize

_FIXED_SIZE_HINT = "Fix the height and width with --input."
_BICUBIC_TABLE = 1024  # TensorFlow looks its cubic weights up, at this many offsets
_OLD_METHODS = ("bilinear", "nearest", "bicubic", "area")  # TensorFlow 1 numbered them
_WITHOUT_MATRICES = ("bilinear", "nearest")
_MOST_STEPS = 1024  # between two integers; finer ones are lost in float32's errors
_WEIGHTS_PER_TENSOR = 4096  # so many weights of a matrix count as one tensor against the limit


def _cubic(d: Array) -> Array:
    far = ((2.5 - 0.5 * d) * d - 4) * d + 2
    return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, np.where(d < 2, far, 0))


_FILTERS: dict[str, Callable[[Array], Array]] = {  # of the distance
    "bilinear": lambda d: np.maximum(1 - d, 0),
    "bicubic": _cubic,
    "lanczos3": lambda d: np.sinc(d) * np.sinc(d / 3) * (d < 3),
    "lanczos5": lambda d: np.sinc(d) * np.sinc(d / 5) * (d < 5),
}


def resample(
    layer: KerasLayer,
    x: Tensor,
    sizes: Shape,
    method: str,
    antialias: bool = False,
    factors: Shape = (),
) -> Tensor:
    """Resize channels-first images, with pixel centres at the halves.

    `factors` are given if the sizes are whole multiples of x's.
    """
    if method == "nearest":
        return Resize(sizes, False, "half_pixel")(x)
    if method == "area" and not layer.since(3, 0):
        return _by_matrices(method, cast(x, FLOAT), sizes, align_corners=False)
    require(method in _FILTERS, f"the interpolation {method!r} is not supported", UNSUPPORTED_HINT)
    is_rounded, x = x.dtype.kind != "f" and layer.since(3, 0), cast(x, FLOAT)
    if method == "bilinear" and not antialias:
        y = Resize(sizes, True, "half_pixel")(x)
        return _with_exact_halves(y, x.shape[2:], factors) if is_rounded else y
    require(
        not is_dynamic(*sizes, *x.shape[2:]),
        f"{'antialiased' if antialias else method} resizing needs fixed sizes",
        _FIXED_SIZE_HINT,
    )
    tabled = method == "bicubic" and not antialias and layer.on_tensorflow
    rows, columns = (
        _filter_matrix(old, new, method, antialias, tabled) for old, new in zip(x.shape[2:], sizes)
    )
    return MatMul()(constant(rows, FLOAT), MatMul()(x, constant(columns.T, FLOAT)))


def _with_exact_halves(y: Tensor, sides: Shape, factors: Shape) -> Tensor:
    """Remove a runtime's rounding error from interpolated integers, so that it decides no tie."""
    sizes = y.shape[2:]
    if not factors and is_dynamic(*sizes):
        return y
    parts = factors or [n if is_dynamic(old) else n // gcd(old, n) for old, n in zip(sides, sizes)]
    steps = 4 * prod(parts)  # every exact result is a multiple of its reciprocal
    return div(apply("Round", mul(y, steps)), steps) if steps <= _MOST_STEPS else y


def _filter_matrix(old: int, new: int, method: str, antialias: bool, tabled: bool) -> Array:
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    centres = np.rint(centres * _BICUBIC_TABLE) / _BICUBIC_TABLE if tabled else centres
    width = max(old / new, 1) if antialias else 1
    weights = _FILTERS[method](np.abs(centres - np.arange(old)) / width)
    return weights / weights.sum(1, keepdims=True)


def like_input(layer: KerasLayer, y: Tensor, x: Tensor) -> Tensor:
    """Cast a resized image back. Keras 3 rounds integers, and clips them to their range."""
    if y.dtype == x.dtype or not layer.since(3, 0):
        return y
    layer.require_floats(x, x.dtype != BOOL)
    limits = np.iinfo(x.dtype)
    return cast(Clip(limits.min, limits.max)(apply("Round", y)), x.dtype)


def centre(x: Tensor, height: int, width: int) -> Tensor:
    starts = ((x.shape[2] - height) // 2, (x.shape[3] - width) // 2)
    return crop(x, (0, 0, *starts), (None, None, height, width))


def _crop_to_aspect(x: Tensor, height: int, width: int) -> Tensor:
    rows, columns = x.shape[2:]
    require(
        not is_dynamic(rows, columns), "cropping to a ratio needs fixed sizes", _FIXED_SIZE_HINT
    )
    kept = min(rows, columns * height // width), min(columns, rows * width // height)
    return centre(x, *(max(size, 1) for size in kept))


def pad_to_aspect(x: Tensor, size: Shape, value: float, data_format: str | None) -> Tensor:
    """Pad both sides equally, so the ratio may be missed by a pixel."""
    require(x.rank == 4, "it needs a batch of images")
    x, (height, width) = to_channels_first(x, data_format), size
    rows, columns = x.shape[2:]
    require(
        not is_dynamic(rows, columns, *size),
        "padding to a ratio needs fixed sizes",
        _FIXED_SIZE_HINT,
    )
    require(x.dtype.kind == "f", f"padding to a ratio is not supported with images of {x.dtype}")
    missing = columns * height // width - rows, rows * width // height - columns
    margins = (0, 0, *(max(count, 0) // 2 for count in missing))
    return from_channels_first(Pad(margins, margins, value=value)(x), data_format)


def resize(
    layer: KerasLayer,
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


def _old_cubic_matrix(old: int, new: int, step: np.float32) -> Array:
    places = np.arange(new, dtype=FLOAT) * step
    weights = np.zeros((new, old))
    for offset in (-1, 0, 1, 2):
        d = np.abs(np.rint(places % 1 * _BICUBIC_TABLE) / _BICUBIC_TABLE - offset)
        near, far = (1.25 * d - 2.25) * d * d + 1, ((3.75 - 0.75 * d) * d - 6) * d + 3
        sources = np.clip(places.astype(int) + offset, 0, old - 1)
        weights[np.arange(new), sources] += np.where(d <= 1, near, far)
    return weights


def _area_matrix(old: int, new: int, step: np.float32) -> Array:
    edges, pixels = np.arange(new + 1)[:, None] * step, np.arange(old)
    ends = np.append(pixels[1:], np.inf)  # the last pixel stands for all that is beyond it
    return np.maximum(np.minimum(edges[1:], ends) - np.maximum(edges[:-1], pixels), 0) / step


def _by_matrices(method: str, x: Tensor, sizes: tuple[int, ...], align_corners: bool) -> Tensor:
    require(
        not is_dynamic(*sizes, *x.shape[2:]),
        f"{method} resizing needs fixed sizes",
        "Fix the height and width with --input.",
    )

    def matrix(old: int, new: int) -> Array:
        less = int(align_corners and new > 1)
        make = _area_matrix if method == "area" else _old_cubic_matrix
        return make(old, new, np.float32((old - less) / (new - less)))

    rows, columns = map(matrix, x.shape[2:], sizes)
    return MatMul()(constant(rows, FLOAT), MatMul()(x, constant(columns.T, FLOAT)))


def _check_sizes(sides: Shape, sizes: Shape, needs_matrices: bool) -> None:
    require(len(sides) == len(sizes) == 2, "it needs a batch of images, a height and a width")
    require(min(sizes) > 0, "it resizes to a size below 1")
    require_few(max(map(int, sizes)))
    if needs_matrices:
        spend(sum(int(old) * int(new) for old, new in zip(sides, sizes)) // _WEIGHTS_PER_TENSOR)


@defines(
    "ops.image.resize(images, size, interpolation, antialias, crop_to_aspect_ratio, "
    "pad_to_aspect_ratio, fill_mode:_, fill_value, data_format)"
)
def resize_in_keras(
    layer: KerasLayer,
    images: Number,
    size: Shape,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    data_format = format_named(layer, data_format)
    if pad_to_aspect_ratio:
        images = pad_to_aspect(images, size, fill_value, data_format)
    sides = to_channels_first(images, data_format).shape[2:]
    _check_sizes(sides, size, antialias or interpolation not in _WITHOUT_MATRICES)
    y = resize(layer, images, size, interpolation, antialias, crop_to_aspect_ratio, data_format)
    return cast(y, images.dtype) if images.dtype.kind == "f" else like_input(layer, y, images)


def _resize_on_grid(
    method: str,
    layer: KerasLayer,
    images: Number,
    size: Shape,
    align_corners: bool = False,
    half_pixel_centers: bool = False,
) -> Tensor:
    _check_sizes(images.shape[1:-1], size, method not in _WITHOUT_MATRICES)
    if method == "bicubic" and half_pixel_centers:
        return _resize_in_tensorflow_2(layer, images, size, method)
    x = to_channels_first(images if method == "nearest" else cast(images, FLOAT), None)
    if method in ("bicubic", "area"):
        return from_channels_first(_by_matrices(method, x, size, align_corners), None)
    grid = (
        "align_corners" if align_corners else "half_pixel" if half_pixel_centers else "asymmetric"
    )
    return from_channels_first(Resize(size, method == "bilinear", grid)(x), None)


_ON_GRID = "images, size, align_corners, name, half_pixel_centers"
defines("tf.image.resize_area(images, size, align_corners)")(partial(_resize_on_grid, "area"))
defines(f"tf.image.resize_bicubic({_ON_GRID})")(partial(_resize_on_grid, "bicubic"))
for _method, _name in (("bilinear", "Bilinear"), ("nearest", "Nearest_Neighbor")):
    defines(
        f"tf.image.resize_{_name.lower()}({_ON_GRID})",
        f"tf.raw_ops.Resize{_name.replace('_', '')}",
    )(partial(_resize_on_grid, _method))


@defines("tf.image.resize_images tf1.image.resize")
def resize_in_tensorflow_1(
    layer: KerasLayer,
    images: Number,
    size: Shape,
    method: int | str = "bilinear",
    align_corners: bool = False,
) -> Tensor:
    method = _OLD_METHODS[method] if isinstance(method, int) else method
    if method not in _OLD_METHODS:
        raise unsupported(f"resizes with TensorFlow 1's method {method!r}, which is not supported")
    if not is_dynamic(*size, *images.shape[1:-1]) and size == images.shape[1:-1]:
        return images  # it keeps its type
    return _resize_on_grid(method, layer, images, size, align_corners)


def _resize_in_tensorflow_2(
    layer: KerasLayer, images: Tensor, size: Shape, method: str, antialias: bool = False
) -> Tensor:
    if method == "area":
        return _resize_on_grid(method, layer, images, size)
    _check_sizes(images.shape[1:-1], size, antialias or method not in _WITHOUT_MATRICES)
    # The rules are TensorFlow's, even if the model is of Keras 3.
    in_tensorflow = replace(layer, model=replace(layer.model, release=Release((2, 15))))
    return resize(in_tensorflow, images, size, method, antialias)


@defines(
    "tf.image.resize(images, size, method, preserve_aspect_ratio, antialias, name, align_corners)"
)
def resize_in_tensorflow(
    layer: KerasLayer,
    images: Number,
    size: Shape,
    method: int | str = "bilinear",
    antialias: bool | None = None,
    align_corners: bool | None = None,
) -> Tensor:
    """Only TensorFlow 1 has `align_corners` and numbered methods, and only 2 has `antialias`."""
    is_old = align_corners is not None or isinstance(method, int)
    if is_old or (antialias is None and on_tensorflow_1(layer, "tf.image.resize")):
        return resize_in_tensorflow_1(layer, images, size, method, bool(align_corners))
    return _resize_in_tensorflow_2(layer, images, size, str(method), bool(antialias))


@defines("K.resize_images")
def resize_by_factors(
    layer: KerasLayer,
    x: Number,
    height_factor: int,
    width_factor: int,
    data_format: str,
    interpolation: str = "nearest",
) -> Tensor:
    axis = channel_axis(format_named(layer, data_format))
    images = move_axis(x, axis, -1)
    sizes = images.shape[1] * height_factor, images.shape[2] * width_factor
    if interpolation == "nearest":
        y = _resize_on_grid(interpolation, layer, images, sizes)
    elif layer.model.release.on_theano:
        raise unsupported("resizes with Theano's own interpolation, which is not supported")
    elif layer.model.release.is_standalone:
        y = resize_in_tensorflow_1(layer, images, sizes, interpolation)
    else:
        y = resize_in_tensorflow(layer, images, sizes, interpolation)
    return move_axis(y, -1, axis)
