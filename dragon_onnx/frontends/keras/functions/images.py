"""`tf.image` apart from resizing, and the `preprocess_input` of Keras's applications."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from dragon_onnx.core.graph import FLOAT, DType, Tensor, constant
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.frontends.keras.functions.environment import format_named
from dragon_onnx.frontends.keras.functions.indexing import get_item
from dragon_onnx.frontends.keras.functions.operands import (
    Float,
    Float32,
    Number,
    real,
    tensor_of,
)
from dragon_onnx.frontends.keras.functions.rearranging import swapaxes, unstack
from dragon_onnx.frontends.keras.functions.table import defines, unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.arrays import flip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, mul, sub
from dragon_onnx.ops.joining import Pad, concat, crop, stack
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reduction import moments, reduce
from dragon_onnx.ops.reshaping import move_axis

defines("tf.image.flip_left_right", takes="Tensor")(lambda image: flip(image, [-2]))
defines("tf.image.flip_up_down", takes="Tensor")(lambda image: flip(image, [-3]))
defines("tf.image.grayscale_to_rgb", takes="Tensor")(lambda images: concat([images] * 3, -1))


@defines("tf.image.convert_image_dtype(image, dtype, saturate:_)")
def convert_type(image: Number, dtype: DType) -> Tensor:
    """To floats."""
    require(dtype.kind == "f", f"an image cannot be made {dtype}")
    return mul(cast(image, dtype), 1 if image.dtype.kind == "f" else 1 / np.iinfo(image.dtype).max)


def _mix_colors(matrix: list[list[float]], images: Float32) -> Tensor:
    return MatMul()(images, constant(matrix, FLOAT))


_COLORS = {
    "rgb_to_grayscale": [[0.2989], [0.5870], [0.1140]],
    "rgb_to_yuv": [
        [0.299, -0.14714119, 0.61497538],
        [0.587, -0.28886916, -0.51496512],
        [0.114, 0.43601035, -0.10001026],
    ],
}
for _name, _matrix in _COLORS.items():
    defines(f"tf.image.{_name}")(partial(_mix_colors, _matrix))


@defines("tf.image.rgb_to_hsv")
def rgb_to_hsv(images: Float32) -> Tensor:
    red, green, blue = unstack(images, 3, -1)
    value, zero = reduce("Max", images, [-1]), constant(0, FLOAT)
    spread = sub(value, reduce("Min", images, [-1]))

    def hue_near(third: int, rising: Tensor, falling: Tensor) -> Tensor:
        return add(div(sub(rising, falling), mul(spread, 6)), third / 3)

    hue = Where()(apply("Equal", green, value), hue_near(1, blue, red), hue_near(2, red, green))
    hue = Where()(apply("Equal", red, value), hue_near(0, green, blue), hue)
    hue = Where()(apply("Greater", spread, 0), hue, zero)
    saturation = Where()(apply("Greater", value, 0), div(spread, value), zero)
    return stack([Where()(apply("Less", hue, 0), add(hue, 1), hue), saturation, value], -1)


def _hsv_to_rgb(images: Tensor) -> Tensor:
    hue, saturation, value = (get_item(images, np.s_[..., i : i + 1]) for i in range(3))
    distances = apply("Abs", sub(mul(sub(hue, apply("Floor", hue)), 6), [3, 2, 4]))
    pure = Clip(0, 1)(add(mul(distances, [1, -1, -1]), [-1, 2, 2]))
    return mul(value, add(mul(saturation, sub(pure, 1)), 1))


def _in_any_format(
    convert: Callable[[Tensor], Tensor],
    layer: KerasLayer,
    images: Float32,
    data_format: str | None = None,
) -> Tensor:
    axis = -3 if format_named(layer, data_format) == "channels_first" else -1
    return move_axis(convert(move_axis(images, axis, -1)), -1, axis)


def _gray(images: Tensor) -> Tensor:
    return images if images.shape[-1] == 1 else _mix_colors(_COLORS["rgb_to_grayscale"], images)


defines("ops.image.rgb_to_grayscale")(partial(_in_any_format, _gray))
defines("ops.image.hsv_to_rgb")(partial(_in_any_format, _hsv_to_rgb))
defines("ops.image.rgb_to_hsv")(partial(_in_any_format, rgb_to_hsv))


@defines("tf.image.per_image_standardization")
def standardize(image: Float32) -> Tensor:
    """Of floats: releases differ in whether they scale integers first."""
    mean, variance = moments(image, [-3, -2, -1], keep=True)
    pixels = cast(tensor_of(image.shape[-3] * image.shape[-2] * image.shape[-1]), FLOAT)
    return div(sub(image, mean), apply("Sqrt", maximum(variance, apply("Reciprocal", pixels))))


@defines("tf.image.sobel_edges")
def sobel_edges(image: Float) -> Tensor:
    padded = Pad((0, 1, 1, 0), (0, 1, 1, 0), "reflect")(image)

    def neighbours(x: Tensor, axis: int) -> list[Tensor]:
        windows = np.s_[:-2], np.s_[1:-1], np.s_[2:]
        return [get_item(x, [slice(None)] * axis + [window]) for window in windows]

    def gradient(along: int, across: int) -> Tensor:
        before, _, after = neighbours(padded, along)
        left, middle, right = neighbours(sub(after, before), across)
        return add(left, mul(middle, 2), right)

    return stack([gradient(1, 2), gradient(2, 1)], -1)


_BOX = "image, offset_height, offset_width, target_height, target_width"


@defines(f"tf.image.crop_to_bounding_box({_BOX})")
def crop_to_box(image: Tensor, top: Shape, left: Shape, height: Shape, width: Shape) -> Tensor:
    leading = image.rank - 3
    return crop(image, (0,) * leading + top + left, (None,) * leading + height + width)


@defines(f"tf.image.pad_to_bounding_box({_BOX})")
def pad_to_box(image: Tensor, top: Shape, left: Shape, height: Shape, width: Shape) -> Tensor:
    rest = height[0] - top[0] - image.shape[-3], width[0] - left[0] - image.shape[-2]
    leading = (0,) * (image.rank - 3)
    return Pad((*leading, *top, *left, 0), (*leading, *rest, 0))(image)


def _margins(before: int | None, after: int | None, total: int | None) -> Shape:
    """Complete the margins of one axis, given two of the three."""
    require([before, after, total].count(None) == 1, "it needs two of three sizes for each axis")
    if total is not None:
        before = total - (after or 0) if before is None else before
        after = total - before
    require(min(before or 0, after or 0) >= 0, "its margins cannot be negative")
    return before or 0, after or 0


def _add_margins(verb: str, noun: str, sign: int) -> None:
    @defines(
        f"ops.image.{verb}_images(images, top_{noun}:top, left_{noun}:left, bottom_{noun}:bottom, "
        f"right_{noun}:right, target_height:height, target_width:width, data_format)"
    )
    def with_margins(
        layer: KerasLayer,
        image: Tensor,
        top: int | None = None,
        left: int | None = None,
        bottom: int | None = None,
        right: int | None = None,
        height: int | None = None,
        width: int | None = None,
        data_format: str | None = None,
    ) -> Tensor:
        axis = -3 if format_named(layer, data_format) == "channels_first" else -1
        x = move_axis(image, axis, -1)
        (up, down), (start, end) = (
            _margins(before, after, None if new is None else sign * (new - old))
            for before, after, new, old in zip(
                (top, left), (bottom, right), (height, width), _sides(x)
            )
        )
        if verb == "pad":
            leading = (0,) * (x.rank - 3)
            x = Pad((*leading, up, start, 0), (*leading, down, end, 0))(x)
        else:
            x = get_item(x, np.s_[..., up : -down or None, start : -end or None, :])
        return move_axis(x, -1, axis)


_add_margins("pad", "padding", 1)
_add_margins("crop", "cropping", -1)


def _sides(image: Tensor) -> Shape:
    require(
        not is_dynamic(*image.shape[-3:-1]),
        "its images must have fixed sizes",
        "Fix the height and width with --input.",
    )
    return image.shape[-3:-1]


@defines("tf.image.resize_with_crop_or_pad tf.image.resize_image_with_crop_or_pad")
def crop_or_pad(image: Tensor, target_height: int, target_width: int) -> Tensor:
    sides = list(zip(_sides(image), (target_height, target_width)))
    starts, lengths = zip(*(((max(old - new, 0) // 2,), (min(old, new),)) for old, new in sides))
    top, left = ((max(new - old, 0) // 2,) for old, new in sides)
    image = crop_to_box(image, *starts, *lengths)
    return pad_to_box(image, top, left, (target_height,), (target_width,))


@defines("tf.image.central_crop")
def central_crop(image: Tensor, central_fraction: float) -> Tensor:
    require(0 < central_fraction <= 1, "the fraction must be above 0, and at most 1")
    height, width = _sides(image)
    top, left = (int((n - n * central_fraction) / 2) for n in (height, width))
    return get_item(image, np.s_[..., top : height - top, left : width - left, :])


@defines("tf.image.transpose tf.image.transpose_image")
def transpose(image: Tensor) -> Tensor:
    return swapaxes(image, -3, -2)


@defines("tf.image.rot90")
def rotate(image: Tensor, k: int = 1) -> Tensor:
    for _ in range(k % 4):
        image = transpose(flip(image, [-2]))
    return image


@defines("keras.applications.imagenet_utils.preprocess_input")
def preprocess(
    layer: KerasLayer, x: Number, data_format: str | None = None, mode: str = "caffe"
) -> Tensor:
    require(
        x.dtype.kind == "f" or mode != "caffe",
        "Keras takes the means off integer images in their own type, which is not supported",
        "Cast the images to float32 first, and save the model again.",
    )
    x = real(x)
    if mode == "tf":
        return sub(div(x, 127.5), 1)
    require(mode in ("caffe", "torch"), f"there is no mode {mode!r}")
    axis = -3 if format_named(layer, data_format) == "channels_first" else -1
    x = move_axis(x, axis, -1)
    if mode == "torch":
        x = div(sub(div(x, 255), [0.485, 0.456, 0.406]), [0.229, 0.224, 0.225])
    else:
        x = sub(flip(x, [-1]), [103.939, 116.779, 123.68])
    return move_axis(x, -1, axis)


@defines("keras.applications.mobilenet_v2.preprocess_input")
def preprocess_for_mobilenet_v2(
    layer: KerasLayer, x: Number, data_format: str | None = None
) -> Tensor:
    if not layer.since(2, 3):
        raise unsupported("prepares images for MobileNetV2, which old releases did in two ways")
    return preprocess(layer, x, data_format, "tf")


def _preprocessors(names: str) -> str:
    return " ".join(f"keras.applications.{name}.preprocess_input" for name in names.split())


for _mode, _names in {
    "caffe": "vgg16 vgg19 resnet resnet50",
    "tf": "mobilenet inception_v3 inception_resnet_v2 xception nasnet resnet_v2",
    "torch": "densenet",
}.items():
    defines(f"{_preprocessors(_names)}(x, data_format)")(partial(preprocess, mode=_mode))
_unscaled = _preprocessors("efficientnet efficientnet_v2 convnext mobilenet_v3 regnet resnet_rs")
defines(f"{_unscaled}(x, data_format:_)", takes="Tensor")(lambda x: x)
