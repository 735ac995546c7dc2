"""FaceBoxes' Caffe: SSD's, with a PriorBox that lays small boxes more densely."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.ssd import SSD, box_sides, priors_over
from dragon_onnx.frontends.caffe.table import Fit, Layer
from dragon_onnx.ops.checks import require

FACEBOXES = Fork("sfzhang15/FaceBoxes", "FaceBoxes", base=SSD)
_SHIFTS = {32: (-16, -8, 0, 8), 64: (-16, 0)}  # by min_size: pixels along each axis
_ROOM_FOR_THREE_SIZES = 21


@FACEBOXES.layer("PriorBox", evidence=Fit.IF_KNOWN, meaning="it lays small boxes more densely")
def faceboxes_prior_box(layer: Layer, features: Tensor, image: Tensor) -> Tensor:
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
