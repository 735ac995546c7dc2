"""RefineDet and FaceBoxes, two forks of SSD."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor, constant
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.ssd import (
    SSD,
    box_sides,
    boxes_and_variances,
    by_prior,
    candidates,
    decoded,
    priors_over,
    selection,
)
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.elementwise import (
    Where,
    apply,
)
from dragon_onnx.ops.joining import cut

REFINEDET = Fork("sfzhang15/RefineDet", "RefineDet", schema="refinedet", base=SSD)


def _by_bottoms(evidence: LayerEvidence) -> Fit:
    bottoms = len(evidence.definition.message.bottom)
    if bottoms == 4 and not evidence.param.detection_output_param.visualize:
        return Fit.YES
    return Fit.PROOF if bottoms > 4 else Fit.IF_KNOWN


@REFINEDET.layer(
    "DetectionOutput",
    detects=True,
    evidence=_by_bottoms,
    meaning="a fourth bottom is each prior's objectness",
)
def detection_output(
    layer: CaffeLayer,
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


FACEBOXES = Fork("sfzhang15/FaceBoxes", "FaceBoxes", base=SSD)
_SHIFTS = {32: (-16, -8, 0, 8), 64: (-16, 0)}  # by min_size: pixels along each axis
_ROOM_FOR_THREE_SIZES = 21


@FACEBOXES.layer("PriorBox", evidence=Fit.IF_KNOWN, meaning="it lays small boxes more densely")
def faceboxes_prior_box(layer: CaffeLayer, features: Tensor, image: Tensor) -> Tensor:
    """A `min_size` of 32 gives 16 squares, and one of 64 gives 4. All are a pixel short."""
    p = layer.param.prior_box_param
    plain = box_sides(p)
    per_size = len(plain) // len(p.min_size)
    boxes: list[tuple[tuple[float, float], tuple[int, int]]] = []
    for position, size in enumerate(map(int, p.min_size)):
        steps = _SHIFTS.get(size, (0,))
        boxes += [((size - 1, size - 1), (x, y)) for y in steps for x in steps]
        boxes += [(sides, (0, 0)) for sides in plain[position * per_size :][1:per_size]]
    room = _ROOM_FOR_THREE_SIZES + len(p.max_size) if len(p.min_size) == 3 else len(plain)
    require(
        len(boxes) == room,
        f"the fork makes room for {room} boxes in each cell, but writes {len(boxes)}",
        "Its code suits the sizes 32, 64 and 128 together, and others than 32 and 64 alone. "
        "Check --fork.",
    )
    sides, shifts = zip(*boxes)
    return priors_over(features, image, p, sides, p.offset, shifts)
