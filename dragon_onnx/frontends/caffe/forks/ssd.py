"""SSD, the single-shot detector. Many later forks start from it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod, sqrt
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import is_dynamic, quotient, same_size, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, channels_of, filler
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.priors import (
    move_centres,
    move_corners,
    move_corners_by_size,
    prior_boxes,
    scale_offsets,
)
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.detection.ssd_output import LOWEST, SelectDetections
from dragon_onnx.ops.elementwise import (
    maximum,
    minimum,
)
from dragon_onnx.ops.joining import concat, cut
from dragon_onnx.ops.normalization import l2_normalize, scale_and_shift
from dragon_onnx.ops.reshaping import reshape, transpose

SSD = Fork("weiliu89/caffe", "SSD", schema="ssd")
_SAME_RATIO = 1e-6
_DECODERS = {1: move_corners, 2: move_centres, 3: move_corners_by_size}  # by code_type


# When no axis moves, the fork shares the bottom's memory.
@SSD.layer(
    "Permute",
    is_view=lambda param: all(i == axis for i, axis in enumerate(param.permute_param.order)),
)
def permute(layer: CaffeLayer, x: Tensor) -> Tensor:
    order = list(layer.param.permute_param.order)
    return transpose(x, order + [axis for axis in range(x.rank) if axis not in order])


def without_scale(evidence: LayerEvidence) -> Fit:
    """The evidence for the other forks' Normalize, which has no blobs."""
    if evidence.stored_shapes:
        return Fit.NO
    return Fit.YES if evidence.has_no_blobs else Fit.IF_KNOWN


def _with_scale(evidence: LayerEvidence) -> Fit:
    return (
        Fit.IF_KNOWN
        if evidence.has_no_blobs and not evidence.param.HasField("norm_param")
        else Fit.YES
    )


@SSD.layer("Normalize", evidence=_with_scale)
def normalize(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.norm_param
    channels = channels_of(x)
    shape = () if p.channel_shared else (channels,)
    [scale] = layer.weights(shape, fillers=[filler(p, "scale_filler", 1)])
    axes = range(1, x.rank) if p.across_spatial else [1]
    return scale_and_shift(l2_normalize(x, axes, p.eps), scale, None)


@SSD.layer("PriorBox")
def prior_box(layer: CaffeLayer, features: Tensor, image: Tensor) -> Tensor:
    """As in the fork, `min_size` and `max_size` are cut to whole numbers."""
    p = layer.param.prior_box_param
    return priors_over(features, image, p, box_sides(p), p.offset)


def priors_over(
    features: Tensor,
    image: Tensor,
    p: Any,
    sides: Sequence[tuple[float, float]],
    offset: Any,
    shifts: Sequence[tuple[float, float]] = ((0, 0),),
) -> Tensor:
    size = pair_of(p, "img_size", "img_h", "img_w")
    for bottom in [features] if size else [features, image]:
        require(bottom.rank == 4, f"its bottom is {show(bottom.shape)}, but needs four axes")
    return prior_boxes(
        features.shape[2:],
        size or image.shape[2:],
        sides,
        steps=pair_of(p, "step", "step_h", "step_w"),
        offset=offset,
        shifts=shifts,
        clip=p.clip,
        variances=variances_of(p),
    )


def priors_around(
    features: Tensor,
    image: Tensor,
    p: Any,
    sides: Sequence[tuple[float, float]],
    centres: Sequence[tuple[float, float]],
) -> Tensor:
    """Lay each box at each of a cell's centres in turn. Those count across and down, in steps."""
    parts = [priors_over(features, image, p, sides, centre * 2) for centre in centres]
    count = prod(features.shape[2:]) * len(sides)
    joined = concat([reshape(x, (2, count, 4)) for x in parts], 2)
    return reshape(joined, (1, 2, count * 4 * len(parts)))


def variances_of(p: Any) -> list[float]:
    variances = list(p.variance) or [0.1]
    require(len(variances) in (1, 4), f"it has {len(variances)} variances, not one or four")
    require(min(variances) > 0, "its variances must be positive")
    return variances


def pair_of(p: Any, both: str, height: str, width: str) -> tuple[Any, Any] | None:
    names = (both, both)
    if p.HasField(height) or p.HasField(width):
        require(not p.HasField(both), f"it has {both} as well as {height} or {width}")
        names = (height, width)
    elif not p.HasField(both):
        return None
    for name in names:
        require(getattr(p, name) > 0, f"its {name} must be positive")
    return getattr(p, names[0]), getattr(p, names[1])


def box_sides(p: Any, size: Callable[[float], float] = int) -> list[tuple[float, float]]:
    """Return the width and height of each box of a cell. `size` may cut off fractions."""
    require(len(p.min_size) > 0 and min(p.min_size) > 0, "it needs a positive min_size")
    require(
        len(p.max_size) in (0, len(p.min_size))
        and all(least < most for least, most in zip(p.min_size, p.max_size)),
        "it needs no max_size, or a larger one for each min_size",
    )
    ratios: list[float] = []
    for ratio in p.aspect_ratio:
        require(ratio > 0, "its aspect ratios must be positive")
        if all(abs(ratio - known) >= _SAME_RATIO for known in (1, *ratios)):
            ratios += [ratio, 1 / ratio] if p.flip else [ratio]
    sides: list[tuple[float, float]] = []
    for position, least in enumerate(map(size, p.min_size)):
        squares = [least, sqrt(least * size(p.max_size[position]))] if p.max_size else [least]
        sides += [(side, side) for side in squares]
        sides += [(least * sqrt(ratio), least / sqrt(ratio)) for ratio in ratios]
    return sides


@SSD.layer(
    "DetectionOutput",
    detects=True,
    evidence=lambda evidence: Fit.YES if len(evidence.definition.message.bottom) <= 4 else Fit.NO,
    meaning="a fourth bottom is only an image to draw on",
)
def detection_output(
    layer: CaffeLayer, offsets: Tensor, scores: Tensor, priors: Tensor, image: Tensor | None = None
) -> list[Tensor]:
    """The number of rows varies. Nothing is saved or drawn."""
    p = layer.param.detection_output_param
    found = candidates(p, offsets, scores, *boxes_and_variances(priors))
    return detect(selection(p), *found, layer.options.detections)


def candidates(
    p: Any, offsets: Tensor, scores: Tensor, priors: Tensor, variances: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the boxes and scores of every prior, as a Selection takes them."""
    require(p.num_classes > 0, "it needs num_classes")
    images, count = offsets.shape[0], variances.shape[0]
    places = 1 if p.share_location else p.num_classes
    boxes = decoded(p, priors, variances, by_prior(offsets, "offsets", images, count, places, 4))
    if p.clip:  # OpenCV's field, which acts before suppression
        boxes = minimum(maximum(boxes, 0), 1)
    return boxes, by_prior(scores, "scores", images, count, p.num_classes)


def decoded(p: Any, priors: Tensor, variances: Tensor, offsets: Tensor) -> Tensor:
    scaled = offsets if p.variance_encoded_in_target else scale_offsets(offsets, variances)
    return _DECODERS[p.code_type](priors, scaled)


def boxes_and_variances(priors: Tensor) -> list[Tensor]:
    """Return (priors, 1, 4) each. All images use the first item's priors."""
    require(
        priors.rank >= 3 and priors.shape[1] == 2 and int(priors.shape[2]) % 4 == 0,
        f"its priors are {show(priors.shape)}, not 1x2x(4 x priors) as PriorBox makes them",
    )
    first = (
        priors if priors.shape[0] == 1 and not is_dynamic(priors.shape[0]) else cut(priors, 0, 0, 1)
    )
    shape = (quotient([priors.shape[2]], [4]), 1, 4)
    return [reshape(cut(first, 1, row, row + 1), shape) for row in range(2)]


def by_prior(x: Tensor, role: str, *shape: int) -> Tensor:
    complaint = f"its {role} are {show(x.shape)}, but {shape[1]} priors need {show(shape)}"
    same_size(x.shape[0], shape[0], complaint)
    same_size(prod(x.shape[1:]), prod(shape[1:]), complaint)
    return reshape(x, (x.shape[0], *shape[1:]))


def selection(p: Any) -> SelectDetections:
    nms = p.nms_param
    require(nms.nms_threshold >= 0, "its nms_threshold is negative")
    require(0 < nms.eta <= 1, "its eta must be above 0 and at most 1")
    per_class = nms.top_k if nms.HasField("top_k") else -1
    return SelectDetections(
        p.background_label_id,
        nms.nms_threshold,
        nms.eta,
        p.confidence_threshold if p.HasField("confidence_threshold") else LOWEST,
        per_class if per_class >= 0 else None,
        p.keep_top_k if p.keep_top_k >= 0 else None,
    )
