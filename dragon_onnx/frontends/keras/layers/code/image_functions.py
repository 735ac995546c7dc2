"""`tf.image`, and the `preprocess_input` of Keras's applications."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Tensor, constant
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.functions.limits import require_few, spend
from dragon_onnx.frontends.keras.functions.operands import sizes_of
from dragon_onnx.frontends.keras.functions.table import (
    data_format_of,
    defines,
    format_named,
    forward,
    on_tensorflow_1,
    operate,
    unsupported,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code.symbols import Symbol, active_layer, composes, ops, tf
from dragon_onnx.frontends.keras.layout import (
    channel_axis,
    from_channels_first,
    to_channels_first,
)
from dragon_onnx.frontends.keras.release import Release
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import move_axis
from dragon_onnx.ops.resize import Resize

_OLD_METHODS = ("bilinear", "nearest", "bicubic", "area")  # TensorFlow 1 numbered them
_WITHOUT_MATRICES = ("bilinear", "nearest")
_PER_TENSOR = 4096  # so many weights of a matrix count as one tensor against the limit
_CUBIC_TABLE = 1024  # TensorFlow looks its cubic weights up, at this many offsets

forward("tf.image.flip_left_right", "tf.image.flip_left_right", "image:x")
forward("tf.image.flip_up_down", "tf.image.flip_up_down", "image:x")


def _old_cubic_matrix(old: int, new: int, step: np.float32) -> Array:
    places = np.arange(new, dtype=FLOAT) * step
    weights = np.zeros((new, old))
    for offset in (-1, 0, 1, 2):
        d = np.abs(np.rint(places % 1 * _CUBIC_TABLE) / _CUBIC_TABLE - offset)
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
        not is_free(*sizes, *x.shape[2:]),
        f"{method} resizing needs fixed sizes",
        "Fix the height and width with --input.",
    )

    def matrix(old: int, new: int) -> Array:
        less = int(align_corners and new > 1)
        make = _area_matrix if method == "area" else _old_cubic_matrix
        return make(old, new, np.float32((old - less) / (new - less)))

    rows, columns = map(matrix, x.shape[2:], sizes)
    return MatMul()(constant(rows, FLOAT), MatMul()(x, constant(columns.T, FLOAT)))


def _sizes(images: Tensor, size: Any, needs_matrices: bool) -> tuple[int, ...]:
    require(images.rank == 4, "it needs a batch of images")
    height, width = sizes = sizes_of(size)
    require(min(height, width) > 0, "it resizes to a size below 1")
    require_few(max(map(int, sizes)))
    if needs_matrices:
        spend(sum(int(old) * int(new) for old, new in zip(images.shape[1:], sizes)) // _PER_TENSOR)
    return sizes


def _resize_on_grid(
    method: str,
    layer: Layer,
    images: Tensor,
    size: Any,
    align_corners: bool = False,
    *,
    half_pixel_centers: bool = False,
) -> Tensor:
    sizes = _sizes(images, size, method not in _WITHOUT_MATRICES)
    x = to_channels_first(images if method == "nearest" else cast(images, FLOAT), None)
    if method in ("bicubic", "area"):
        if half_pixel_centers:
            return new_resize(layer, images, size, method)
        return from_channels_first(_by_matrices(method, x, sizes, align_corners), None)
    grid = "half_pixel" if half_pixel_centers else "asymmetric"
    resize = Resize(sizes, method == "bilinear", "align_corners" if align_corners else grid)
    return from_channels_first(resize(x), None)


for _method in _OLD_METHODS:
    _name = "nearest_neighbor" if _method == "nearest" else _method
    defines(f"tf.image.resize_{_name}")(partial(_resize_on_grid, _method))


@defines("tf.image.resize_images tf1.image.resize")
def old_resize(
    layer: Layer, images: Tensor, size: Any, method: Any = "bilinear", align_corners: bool = False
) -> Tensor:
    method = dict(enumerate(_OLD_METHODS)).get(method, method)
    if method not in _OLD_METHODS:
        raise unsupported(f"resizes with TensorFlow 1's method {method!r}, which is not supported")
    return _resize_on_grid(method, layer, images, size, align_corners)


def new_resize(
    layer: Layer,
    images: Tensor,
    size: Any,
    method: str = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
) -> Tensor:
    if preserve_aspect_ratio:
        raise TypeError("its argument 'preserve_aspect_ratio' is not supported")
    if method == "area":
        return _resize_on_grid(method, layer, images, size)
    # The rules are TensorFlow's, even where the model is of Keras 3.
    in_tensorflow = replace(layer, model=replace(layer.model, release=Release((2, 15))))
    sizes = _sizes(images, size, antialias or method not in _WITHOUT_MATRICES)
    return operate("Resize", in_tensorflow, images, sizes, method, antialias)


@defines("tf.image.resize")
def resize(layer: Layer, *arguments: Any, **keywords: Any) -> Tensor:
    is_old = "align_corners" in keywords or (
        "antialias" not in keywords and on_tensorflow_1(layer, "tf.image.resize")
    )
    return (old_resize if is_old else new_resize)(layer, *arguments, **keywords)


@defines("ops.image.resize")
def keras_resize(
    layer: Layer,
    images: Tensor,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    *,
    data_format: str | None = None,
) -> Tensor:
    data_format = format_named(layer, data_format)
    last = move_axis(images, channel_axis(data_format), -1)
    sizes = _sizes(last, size, antialias or interpolation not in _WITHOUT_MATRICES)
    settings = interpolation, antialias, crop_to_aspect_ratio, data_format
    return operate("Resize", layer, images, sizes, *settings)


@composes("tf.image.convert_image_dtype")
def convert_type(image: Symbol, dtype: str, saturate: bool = False) -> Symbol:
    if not dtype.startswith("float"):
        raise TypeError(f"an image cannot be made {dtype}")
    return image.astype(dtype) * (1 if image.dtype.is_floating else 1 / image.dtype.max)


def _mix_colors(matrix: list[list[float]], images: Symbol) -> Symbol:
    if images.dtype != "float32":
        raise TypeError("the images must be float32")
    return images @ matrix


_COLORS = {
    "rgb_to_grayscale": [[0.2989], [0.5870], [0.1140]],
    "rgb_to_yuv": [
        [0.299, -0.14714119, 0.61497538],
        [0.587, -0.28886916, -0.51496512],
        [0.114, 0.43601035, -0.10001026],
    ],
}
for _name, _matrix in _COLORS.items():
    composes(f"tf.image.{_name}")(partial(_mix_colors, _matrix))


@composes("tf.image.grayscale_to_rgb")
def gray_to_rgb(images: Symbol) -> Symbol:
    return ops.concatenate([images] * 3, -1)


@composes("tf.image.rgb_to_hsv")
def rgb_to_hsv(images: Symbol) -> Symbol:
    red, green, blue = ops.unstack(images, 3, -1)
    value = images.max(-1)
    spread = value - images.min(-1)

    def hue_near(third: int, rising: Symbol, falling: Symbol) -> Symbol:
        return ops.divide_no_nan(rising - falling, spread * 6) + third / 3

    hue = ops.where(ops.equal(green, value), hue_near(1, blue, red), hue_near(2, red, green))
    hue = ops.where(ops.equal(red, value), hue_near(0, green, blue), hue)
    saturation = ops.where(value > 0, ops.divide_no_nan(spread, value), 0)
    return ops.stack([ops.where(hue < 0, hue + 1, hue), saturation, value], -1)


@composes("tf.image.per_image_standardization")
def standardize(image: Symbol) -> Symbol:
    if not image.dtype.is_floating:  # releases differ in whether they scale it first
        raise TypeError("the images must be floats")
    mean, variance = ops.moments(image, [-3, -2, -1], True)
    pixels = ops.cast(image.shape[-3] * image.shape[-2] * image.shape[-1], image.dtype)
    return (image - mean) / ops.maximum(ops.sqrt(variance), ops.rsqrt(pixels))


@composes("tf.image.sobel_edges")
def sobel_edges(image: Symbol) -> Symbol:
    x = ops.pad(image, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    down, across = x[:, 2:] - x[:, :-2], x[:, :, 2:] - x[:, :, :-2]
    down = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    return ops.stack([down, across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]], -1)


@composes("tf.image.crop_to_bounding_box")
def crop_to_box(
    image: Symbol, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Symbol:
    rows = slice(offset_height, offset_height + target_height)
    return image[..., rows, offset_width : offset_width + target_width, :]


@composes("tf.image.pad_to_bounding_box")
def pad_to_box(
    image: Symbol, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> Symbol:
    rows = offset_height, target_height - offset_height - image.shape[-3]
    columns = offset_width, target_width - offset_width - image.shape[-2]
    return ops.pad(image, [*[(0, 0)] * (image.ndim - 3), rows, columns, (0, 0)])


@composes("tf.image.resize_with_crop_or_pad tf.image.resize_image_with_crop_or_pad")
def crop_or_pad(image: Symbol, target_height: Any, target_width: Any) -> Symbol:
    target = int(target_height), int(target_width)
    excess = [int(size) - wanted for size, wanted in zip(image.shape[-3:-1], target)]
    image = crop_to_box(image, *(max(n // 2, 0) for n in excess), *target)  # type: ignore[call-arg]
    return pad_to_box(image, *(max(-n // 2, 0) for n in excess), *target)  # type: ignore[call-arg]


@composes("tf.image.central_crop")
def central_crop(image: Symbol, central_fraction: float) -> Symbol:
    if not 0 < central_fraction <= 1:
        raise ValueError("the fraction must be above 0, and at most 1")
    height, width = map(int, image.shape[-3:-1])
    top, left = (int((n - n * central_fraction) / 2) for n in (height, width))
    return image[..., top : height - top, left : width - left, :]


@composes("tf.image.transpose tf.image.transpose_image")
def transpose(image: Symbol) -> Symbol:
    return ops.swapaxes(image, -3, -2)


@composes("tf.image.rot90")
def rotate(image: Symbol, k: int = 1) -> Symbol:
    for _ in range(int(k) % 4):
        image = transpose(tf.image.flip_left_right(image))
    return image


def _preprocess(x: Symbol, data_format: str | None = None, mode: str = "caffe") -> Symbol:
    if mode == "none":
        return x
    if mode == "tf":
        return x / 127.5 - 1
    is_first = (data_format or data_format_of(active_layer())) == "channels_first"
    x = ops.moveaxis(x, -3, -1) if is_first else x
    if mode == "torch":
        x = (x / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    elif mode == "caffe":
        x = x[..., ::-1] - [103.939, 116.779, 123.68]
    else:
        raise ValueError(f"there is no mode {mode!r}")
    return ops.moveaxis(x, -1, -3) if is_first else x


@composes("keras.applications.mobilenet_v2.preprocess_input")
def _preprocess_for_mobilenet_v2(x: Symbol, data_format: str | None = None) -> Symbol:
    if not active_layer().since(2, 3):
        raise unsupported("prepares images for MobileNetV2, which old releases did in two ways")
    return _preprocess(x, data_format, "tf")


_APPLICATIONS = {
    "caffe": "imagenet_utils vgg16 vgg19 resnet resnet50",
    "tf": "mobilenet inception_v3 inception_resnet_v2 xception nasnet resnet_v2",
    "torch": "densenet",
    "none": "efficientnet efficientnet_v2 convnext mobilenet_v3 regnet resnet_rs",
}
for _mode, _names in _APPLICATIONS.items():
    for _name in _names.split():
        composes(f"keras.applications.{_name}.preprocess_input")(partial(_preprocess, mode=_mode))
