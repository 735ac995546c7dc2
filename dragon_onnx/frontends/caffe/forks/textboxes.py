"""TextBoxes and TextBoxes++, the forks of SSD for lines of text."""

from __future__ import annotations

from dataclasses import replace

from dragon_onnx.core.graph import Tensor
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.ssd import (
    SSD,
    box_sides,
    boxes_and_variances,
    by_prior,
    candidates,
    decoded,
    priors_around,
    selection,
)
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.elementwise import add, apply, mul, sub
from dragon_onnx.ops.joining import concat, cut

TEXTBOXES = Fork("MhLiao/TextBoxes", "TextBoxes", schema="textboxes", base=SSD)
_LATER_FIELDS = ("img_size", "img_h", "img_w", "step", "step_h", "step_w", "offset")


@TEXTBOXES.layer("PriorBox", evidence=Fit.IF_KNOWN)
def prior_box(layer: CaffeLayer, features: Tensor, image: Tensor) -> Tensor:
    """Each box comes twice, the second half a step lower. Sizes keep their fractions."""
    p = layer.param.prior_box_param
    later = list(filter(p.HasField, _LATER_FIELDS))
    if len(p.min_size) > 1:
        later.append("a second min_size")
    require(
        not later, f"it has {', '.join(later)}, which TextBoxes' PriorBox lacks", "Check --fork."
    )
    return priors_around(features, image, p, box_sides(p, float), [(0.5, 0.5), (0.5, 1)])


@TEXTBOXES.layer("DetectionOutput", detects=True, evidence=Fit.IF_KNOWN)
def detection_output(
    layer: CaffeLayer, offsets: Tensor, scores: Tensor, priors: Tensor
) -> list[Tensor]:
    """Corners are limited to 0..1 after suppression."""
    p = layer.param.detection_output_param
    found = candidates(p, offsets, scores, *boxes_and_variances(priors))
    select = replace(selection(p), clips=True, one_blank=True)
    return detect(select, *found, layer.options.detections)


PLUSPLUS = Fork("MhLiao/TextBoxes_plusplus", "TextBoxes++", "textboxes_plusplus", SSD)
_QUADRILATERAL, _TURNED_BOX = 8, 5  # values after the box's four


def _has_its_field(evidence: LayerEvidence) -> Fit:
    return Fit.IF_KNOWN if evidence.param.prior_box_param.HasField("denser_prior_boxes") else Fit.NO


@PLUSPLUS.layer("PriorBox", evidence=_has_its_field)
def slanted_prior_box(layer: CaffeLayer, features: Tensor, image: Tensor) -> Tensor:
    """With `denser_prior_boxes`, each box comes again on its cell's lower edge."""
    p = layer.param.prior_box_param
    centres = [(p.offset, p.offset)]
    if p.denser_prior_boxes:
        centres.append((p.offset, 1))
    return priors_around(features, image, p, box_sides(p), centres)


@PLUSPLUS.layer("DetectionOutput", detects=True, evidence=Fit.IF_KNOWN)
def slanted_detection_output(
    layer: CaffeLayer, offsets: Tensor, scores: Tensor, priors: Tensor
) -> list[Tensor]:
    """A row ends with four more corners or, without `use_polygon`, two corners and a height."""
    p = layer.param.detection_output_param
    require(p.num_classes > 0, "it needs num_classes")
    require(
        enum_name(p, "code_type") == "CENTER_SIZE" and not p.variance_encoded_in_target,
        "the fork computes outlines only with CENTER_SIZE, and without variance_encoded_in_target",
    )
    priors, variances = boxes_and_variances(priors)
    images, count = offsets.shape[0], priors.shape[0]
    extras = _QUADRILATERAL if p.use_polygon else _TURNED_BOX
    places = 1 if p.share_location else p.num_classes
    offsets = by_prior(offsets, "offsets", images, count, places, 4 + extras)
    boxes = decoded(p, priors, variances, cut(offsets, 3, 0, 4))
    outlines = _outlines(priors, variances, cut(offsets, 3, 4, None))
    return detect(
        replace(selection(p), extras=extras),
        concat([boxes, outlines], 3),
        by_prior(scores, "scores", images, count, p.num_classes),
        layer.options.detections,
    )


def _outlines(priors: Tensor, variances: Tensor, offsets: Tensor) -> Tensor:
    left, top, right, bottom = (cut(priors, 2, i, i + 1) for i in range(4))
    low, high = cut(priors, 2, 0, 2), cut(priors, 2, 2, 4)
    unit = mul(cut(variances, 2, 0, 2), sub(high, low))
    if offsets.shape[3] == _QUADRILATERAL:
        corners = concat([low, right, top, high, left, bottom], 2)
        return add(mul(offsets, concat([unit] * 4, 2)), corners)
    centre = mul(add(low, high), 0.5)
    ends = add(mul(cut(offsets, 3, 0, 4), concat([unit] * 2, 2)), concat([centre] * 2, 2))
    growth = apply("Exp", mul(cut(offsets, 3, 4, 5), cut(variances, 2, 3, 4)))
    return concat([ends, mul(growth, sub(bottom, top))], 3)
