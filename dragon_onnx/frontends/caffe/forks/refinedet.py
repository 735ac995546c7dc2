"""RefineDet, whose first stage moves the priors and rules some out."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor, constant
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.ssd import (
    SSD,
    boxes_and_variances,
    by_prior,
    candidates,
    decoded,
    selection,
)
from dragon_onnx.frontends.caffe.table import Clues, Fit, Layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.elementwise import (
    Where,
    apply,
)
from dragon_onnx.ops.joining import cut

REFINEDET = Fork("sfzhang15/RefineDet", "RefineDet", schema="refinedet", base=SSD)


def _by_bottoms(clues: Clues) -> Fit:
    bottoms = len(clues.definition.message.bottom)
    if bottoms == 4 and not clues.param.detection_output_param.visualize:
        return Fit.YES
    return Fit.PROOF if bottoms > 4 else Fit.IF_KNOWN


@REFINEDET.layer(
    "DetectionOutput",
    detects=True,
    evidence=_by_bottoms,
    meaning="a fourth bottom is each prior's objectness",
)
def detection_output(
    layer: Layer,
    offsets: Tensor,
    scores: Tensor,
    priors: Tensor,
    objectness: Tensor | None = None,
    first_offsets: Tensor | None = None,
) -> list[Tensor]:
    """A fourth bottom is objectness, and a fifth refines the priors."""
    p = layer.param.detection_output_param
    priors, variances = boxes_and_variances(priors)
    images, count = offsets.shape[0], priors.shape[0]
    if first_offsets is not None:
        require(p.share_location, "its fifth bottom needs share_location")
        moves = by_prior(first_offsets, "first stage's offsets", images, count, 1, 4)
        priors = decoded(p, priors, variances, moves)
    boxes, scores = candidates(p, offsets, scores, priors, variances)
    if objectness is not None:
        pairs = by_prior(objectness, "objectness scores", images, count, 2)
        is_empty = apply("Less", cut(pairs, 2, 1, 2), p.objectness_score)
        # The prior stays, as a sure member of class 0, whichever class is the background.
        scores = Where()(is_empty, constant(np.arange(p.num_classes) == 0, FLOAT), scores)
    return detect(selection(p), boxes, scores, layer.options.detections)
