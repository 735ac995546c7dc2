"""MobileNet-YOLO, which has the layers of nets that came from Darknet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, same_size, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.bottoms import image_shape
from dragon_onnx.frontends.caffe.table import Clues, Fit, Layer
from dragon_onnx.ops import activation
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.detection.priors import anchors
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.detection.yolo_output import SelectAcrossClasses
from dragon_onnx.ops.elementwise import (
    add,
    apply,
    cast,
    div,
    mul,
    sub,
)
from dragon_onnx.ops.joining import concat, crop, cut, repeat
from dragon_onnx.ops.reshaping import identical, reshape, transpose, unsqueeze
from dragon_onnx.ops.resize import FIRST_INEXACT_FACTOR, Resize

YOLO = Fork("eric612/MobileNet-YOLO", "YOLO v2 and v3", schema="mobilenet_yolo")
_BOX_VALUES = 4


@YOLO.layer("ReLU6")
def relu6(layer: Layer, x: Tensor) -> Tensor:
    require(
        not layer.param.relu_param.negative_slope or layer.ignores("negative_slope"),
        "the field 'negative_slope' belongs in relu6_param, not relu_param",
        "Move it there or, if your Caffe did not read it, remove it.",
        Code.UNKNOWN_FIELD,
    )
    if slope := layer.param.relu6_param.negative_slope:
        return activation.Clip(high=6)(activation.Relu(slope)(x))
    return activation.Clip(0, 6)(x)


@YOLO.layer("Reorg")
def reorg(layer: Layer, x: Tensor) -> Tensor:
    """Darknet's order of values, which is not SpaceToDepth's."""
    p = layer.param.reorg_param
    (n, c, h, w), s = image_shape(x), p.stride
    complaint = f"an input of {show(x.shape)} cannot be rearranged with the stride {s}"
    require(s > 0 and int(c) % (s * s) == 0, complaint)
    depth = c // (s * s)
    if p.reverse:
        blocks = transpose(reshape(x, (n, s, s, depth, h, w)), (0, 3, 4, 1, 5, 2))
        return reshape(blocks, (n, depth, h * s, w * s))
    require(int(h) % s == 0 and int(w) % s == 0, complaint)
    blocks = transpose(reshape(x, (n, depth, h, s, w, s)), (0, 3, 5, 1, 2, 4))
    return reshape(blocks, (n, c * s * s, h // s, w // s))


def _has_no_mask(clues: Clues) -> Fit:
    return Fit.NO if clues.definition.message.bottom[1:] else Fit.YES


@YOLO.layer("Upsample", evidence=_has_no_mask)
def upsample(layer: Layer, x: Tensor) -> Tensor:
    """With one bottom: it repeats values."""
    scale = layer.param.upsample_param.scale
    require(scale > 0, "its scale must be above 0")
    require(x.rank >= 2, f"its input is {show(x.shape)}, but it needs 2 axes or more")
    if x.rank == 4 and scale < FIRST_INEXACT_FACTOR:
        return Resize(tuple(size * scale for size in x.shape[2:]), linear=False)(x)
    return repeat(repeat(x, x.rank - 1, scale), x.rank - 2, scale)


@YOLO.layer("YoloDetectionOutput", detects=True)
def yolo_output(layer: Layer, first: Tensor, *more: Tensor) -> list[Tensor]:
    """As in the fork, a batch's boxes suppress each other, and every row says image 0."""
    p = layer.param.yolo_detection_output_param
    anchor_sizes = _anchor_sizes(p, range(p.num_box))
    boxes, scores = [], []
    for x in [first, *more][:2]:
        *_, height, width = image_shape(x)
        require(width <= height, f"its bottom is {show(x.shape)}, but must not be wider than high")
        if not identical((height,), (width,)):  # the fork takes every map to be square
            x = crop(x, (0, 0, 0), (None, None, width))
        values = _by_box(x, p, _BOX_VALUES)
        boxes.append(_boxes(cut(values, 2, 0, _BOX_VALUES), x.shape[2:], anchor_sizes))
        classes = activation.Softmax(2)(cut(values, 2, _BOX_VALUES + 1, None))
        scores.append(mul(apply("Sigmoid", cut(values, 2, _BOX_VALUES, _BOX_VALUES + 1)), classes))
    select = SelectAcrossClasses(p.nms_threshold, p.confidence_threshold, threshold_passes=True)
    return detect(select, concat(boxes, 1), concat(scores, 1), layer.options.detections)


@YOLO.layer("Yolov3DetectionOutput", detects=True)
def yolov3_output(layer: Layer, first: Tensor, *more: Tensor) -> list[Tensor]:
    """As in the fork, a batch's boxes suppress each other, and every row says image 0."""
    p, maps = layer.param.yolov3_detection_output_param, [first, *more]
    require(
        len(maps) == p.mask_group_num,
        f"it has {len(maps)} bottoms, but its mask_group_num is {p.mask_group_num}",
    )
    require(
        len(p.anchors_scale) >= len(maps) and all(p.anchors_scale[: len(maps)]),
        "it needs an anchors_scale above 0 for each bottom",
    )
    # With gaussian_box, each of a box's values is followed by its uncertainty.
    step = 2 if p.gaussian_box else 1
    start, group = _BOX_VALUES * step, len(p.mask) // len(maps)
    boxes, scores = [], []
    for position, (x, scale) in enumerate(zip(maps, p.anchors_scale)):
        mask = p.mask[position * group :][: p.num_box]
        require(len(mask) == p.num_box, f"its mask is too short for {p.num_box} boxes a bottom")
        anchor_sizes = _anchor_sizes(p, mask) / scale
        values = _by_box(x, p, start)
        boxes.append(_boxes(cut(values, 2, 0, start, step), x.shape[2:], anchor_sizes))
        chances = apply("Sigmoid", cut(values, 2, start, None))
        scores.append(mul(cut(chances, 2, 0, 1), cut(chances, 2, 1, None)))
        if p.gaussian_box:  # the fork's GPU code counts the first one twice
            x_, y, w, h = (apply("Sigmoid", cut(values, 2, i, i + 1)) for i in (1, 3, 5, 7))
            scores[-1] = mul(scores[-1], add(mul(add(x_, x_, y, w, h), -0.25), 1))
    select = SelectAcrossClasses(p.nms_threshold, p.confidence_threshold, every_class=True)
    return detect(select, concat(boxes, 1), concat(scores, 1), layer.options.detections)


def _anchor_sizes(p: Any, chosen: Sequence[int]) -> Array:
    """Return a width and a height for each box of a cell."""
    require(p.HasField("num_classes") and p.num_classes > 0, "it needs num_classes")
    require(p.num_box > 0, "its num_box must be above 0")
    pairs = len(p.biases) // 2
    require(all(i < pairs for i in chosen), f"its biases hold only {pairs} anchors")
    return np.array([p.biases[2 * i : 2 * i + 2] for i in chosen])


def _by_box(x: Tensor, p: Any, box_values: int) -> Tensor:
    """Return (N, boxes, values), with the boxes by anchor, row and column."""
    images, channels, height, width = image_shape(x)
    values = box_values + 1 + p.num_classes
    complaint = f"its bottom is {show(x.shape)}, but {p.num_box} boxes of {p.num_classes} classes "
    same_size(channels, p.num_box * values, complaint + f"need {p.num_box * values} channels")
    planes = reshape(x, (images, p.num_box, values, height * width))
    return reshape(transpose(planes, (0, 1, 3, 2)), (images, p.num_box * height * width, values))


def _boxes(offsets: Tensor, cells: Shape, anchor_sizes: Array) -> Tensor:
    """Return (N, boxes, 1, 4): corners as shares of the image. The anchors count in cells."""
    grid = anchors(cells, 1, 0, anchor_sizes)
    centres = add(apply("Sigmoid", cut(offsets, 2, 0, 2)), cut(grid, 1, 0, 2))
    halves = mul(apply("Exp", cut(offsets, 2, 2, 4)), mul(cut(grid, 1, 2, 4), 0.5))
    corners = concat([sub(centres, halves), add(centres, halves)], 2)
    return unsqueeze(div(corners, cast(Sizes(cells[::-1] * 2)(), FLOAT)), [2])
