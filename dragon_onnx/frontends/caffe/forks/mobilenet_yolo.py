"""MobileNet-YOLO and darknet2caffe, which have the layers of nets that came from Darknet."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers import pooling
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, Wiring, image_shape
from dragon_onnx.ops import activation, blocks
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.detection.yolo_boxes import BOX_VALUES, box_corners, by_box, class_scores
from dragon_onnx.ops.detection.yolo_output import SelectAcrossClasses
from dragon_onnx.ops.joining import concat, crop, cut, repeat
from dragon_onnx.ops.pooling import MaxPool
from dragon_onnx.ops.reshaping import identical
from dragon_onnx.ops.resize import FIRST_INEXACT_FACTOR, Resize

YOLO = Fork("eric612/MobileNet-YOLO", "YOLO v2 and v3", schema="mobilenet_yolo")


@YOLO.layer("ReLU6")
def relu6(layer: CaffeLayer, x: Tensor) -> Tensor:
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
def reorg(layer: CaffeLayer, x: Tensor) -> Tensor:
    """Darknet's order of values, which is not SpaceToDepth's."""
    image_shape(x)
    return blocks.reorg(x, layer.param.reorg_param.stride, layer.param.reorg_param.reverse)


def _has_no_mask(evidence: LayerEvidence) -> Fit:
    return Fit.NO if evidence.definition.message.bottom[1:] else Fit.YES


@YOLO.layer("Upsample", evidence=_has_no_mask)
def upsample(layer: CaffeLayer, x: Tensor) -> Tensor:
    """With one bottom: it repeats values."""
    scale = layer.param.upsample_param.scale
    require(scale > 0, "its scale must be above 0")
    require(x.rank >= 2, f"its input is {show(x.shape)}, but it needs 2 axes or more")
    if x.rank == 4 and scale < FIRST_INEXACT_FACTOR:
        return Resize(tuple(size * scale for size in x.shape[2:]), linear=False)(x)
    return repeat(repeat(x, x.rank - 1, scale), x.rank - 2, scale)


@YOLO.layer("YoloDetectionOutput", detects=True)
def yolo_output(layer: CaffeLayer, first: Tensor, *more: Tensor) -> list[Tensor]:
    """As in the fork, a batch's boxes suppress each other, and every row says image 0."""
    p = layer.param.yolo_detection_output_param
    anchor_sizes = _anchor_sizes(p, range(p.num_box))
    boxes, scores = [], []
    for x in [first, *more][:2]:
        *_, height, width = image_shape(x)
        require(width <= height, f"its bottom is {show(x.shape)}, but must not be wider than high")
        if not identical((height,), (width,)):  # the fork takes every map to be square
            x = crop(x, (0, 0, 0), (None, None, width))
        values = by_box(x, p.num_box, p.num_classes)
        boxes.append(box_corners(cut(values, 2, 0, BOX_VALUES), x.shape[2:], anchor_sizes))
        scores.append(class_scores(cut(values, 2, BOX_VALUES, None), softmax=True))
    select = SelectAcrossClasses(p.nms_threshold, p.confidence_threshold, threshold_passes=True)
    return detect(select, concat(boxes, 1), concat(scores, 1), layer.options.detections)


@YOLO.layer("Yolov3DetectionOutput", detects=True)
def yolov3_output(layer: CaffeLayer, first: Tensor, *more: Tensor) -> list[Tensor]:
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
    require(
        not p.gaussian_box,
        "it has gaussian_box, which the fork's CPU code gets wrong, so no export was compared",
        "Convert the part before it with --output, and decode the boxes yourself.",
        Code.UNSUPPORTED_LAYER,
    )
    group = len(p.mask) // len(maps)
    boxes, scores = [], []
    for position, (x, scale) in enumerate(zip(maps, p.anchors_scale)):
        mask = p.mask[position * group :][: p.num_box]
        require(len(mask) == p.num_box, f"its mask is too short for {p.num_box} boxes a bottom")
        anchor_sizes = _anchor_sizes(p, mask) / scale
        cells = image_shape(x)[2:]
        values = by_box(x, p.num_box, p.num_classes)
        boxes.append(box_corners(cut(values, 2, 0, BOX_VALUES), cells, anchor_sizes))
        scores.append(class_scores(cut(values, 2, BOX_VALUES, None), softmax=False))
    select = SelectAcrossClasses(p.nms_threshold, p.confidence_threshold, every_class=True)
    return detect(select, concat(boxes, 1), concat(scores, 1), layer.options.detections)


def _anchor_sizes(p: Any, chosen: Sequence[int]) -> Array:
    """Return a width and a height for each box of a cell."""
    require(p.HasField("num_classes") and p.num_classes > 0, "it needs num_classes")
    require(p.num_box > 0, "its num_box must be above 0")
    pairs = len(p.biases) // 2
    require(all(i < pairs for i in chosen), f"its biases hold only {pairs} anchors")
    return np.array([p.biases[2 * i : 2 * i + 2] for i in chosen])


DARKNET = Fork("ChenYingpeng/darknet2caffe", "YOLOv3-tiny, from Darknet", base=YOLO)


@DARKNET.layer(
    "Pooling", in_place=False, evidence=Fit.IF_KNOWN, meaning="it keeps the size at stride 1"
)
def darknet_pooling(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    """A kernel of 2 with a stride of 1 keeps the map's size."""
    p = layer.param.pooling_param
    if _is_darknets(p) and layer.tops == 1:
        image_shape(x)
        return [MaxPool((2, 2), (1, 1), (0, 0), (1, 1))(x)]
    height = image_shape(x)[2] if p.global_pooling else p.kernel_h or p.kernel_size
    excess = int(height) - (p.stride_h or p.stride)
    require(
        excess < 0 or excess % 2 == 0,
        "darknet2caffe adds a row and a column to it, which is followed only for MAX with a "
        "kernel_size of 2 and a stride of 1",
        "Check --fork.",
    )
    return pooling.pooling(layer, x)


def _is_darknets(p: Any) -> bool:
    others = {field.name for field, _ in p.ListFields()} - {"pool", "kernel_size", "stride", "pad"}
    return not others and (p.pool, p.kernel_size, p.stride, p.pad) == (p.MAX, 2, 1, 0)


def hint_about_pooling(net: Wiring) -> tuple[str, list[Fork]] | None:
    """For maps that do not fit together."""
    for layer in net.layers:
        if layer.message.type == "Pooling" and _is_darknets(layer.message.pooling_param):
            return (
                f"In a net from Darknet, {layer.origin} may be meant to keep its input's size: "
                f"for that, pass --fork {DARKNET.name}. Otherwise check --input."
            ), [DARKNET]
    return None
