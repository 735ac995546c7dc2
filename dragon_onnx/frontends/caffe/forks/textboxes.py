"""TextBoxes, which left SSD early and packs its priors closer for lines of text."""

from __future__ import annotations

from dataclasses import replace

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.ssd import (
    SSD,
    box_sides,
    boxes_and_variances,
    candidates,
    priors_around,
    selection,
)
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.results import detect

TEXTBOXES = Fork("MhLiao/TextBoxes", "TextBoxes", schema="textboxes", base=SSD)
_LATER_FIELDS = ("img_size", "img_h", "img_w", "step", "step_h", "step_w", "offset")


@TEXTBOXES.layer("PriorBox", evidence=Fit.IF_KNOWN)
def prior_box(layer: Layer, features: Tensor, image: Tensor) -> Tensor:
    """Each box comes twice, the second half a step lower. Sizes keep their fractions."""
    p = layer.param.prior_box_param
    later = [*filter(p.HasField, _LATER_FIELDS), *["a second min_size"] * (len(p.min_size) > 1)]
    require(
        not later, f"it has {', '.join(later)}, which TextBoxes' PriorBox lacks", "Check --fork."
    )
    return priors_around(features, image, p, box_sides(p, float), [(0.5, 0.5), (0.5, 1)])


@TEXTBOXES.layer("DetectionOutput", detects=True, evidence=Fit.IF_KNOWN)
def detection_output(layer: Layer, offsets: Tensor, scores: Tensor, priors: Tensor) -> list[Tensor]:
    """Corners are limited to 0..1 after suppression."""
    p = layer.param.detection_output_param
    found = candidates(p, offsets, scores, *boxes_and_variances(priors))
    select = replace(selection(p), clips=True, one_blank=True)
    return detect(select, *found, layer.options.detections)
