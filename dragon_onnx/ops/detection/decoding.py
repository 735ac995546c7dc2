"""Move prior boxes by the offsets that a net predicts."""

from __future__ import annotations

from collections.abc import Callable

from dragon_onnx.core.graph import Tensor
from dragon_onnx.ops.elementwise import add, apply, maximum, minimum, mul, sub
from dragon_onnx.ops.joining import concat, cut
from dragon_onnx.ops.reshaping import reshape, unsqueeze


def _by_prior(operation: Callable[[Tensor, Tensor], Tensor], x: Tensor, shared: Tensor) -> Tensor:
    """Combine each image's values with those of the priors, which all images may share.

    It is done on long rows: OpenCV takes fifty times as long to broadcast over short ones.
    """
    if x.shape[1:] != shared.shape:
        return operation(x, shared)
    rows = reshape(x, (x.shape[0], shared.size))
    return reshape(operation(rows, reshape(shared, (1, shared.size))), x.shape)


def scale_offsets(offsets: Tensor, variances: Tensor) -> Tensor:
    return _by_prior(mul, offsets, variances)


def move_corners(priors: Tensor, offsets: Tensor) -> Tensor:
    return _by_prior(add, offsets, priors)


def move_corners_by_size(priors: Tensor, offsets: Tensor) -> Tensor:
    """The offsets count in the prior's widths and heights."""
    low, high = _pairs(priors)
    return _by_prior(add, _by_prior(mul, offsets, concat([sub(high, low)] * 2, -1)), priors)


def move_centres(priors: Tensor, offsets: Tensor) -> Tensor:
    """Two offsets shift the centre, in widths and heights; two are logarithms of growth."""
    low, high = _pairs(priors)
    return _shift_and_grow(mul(add(low, high), 0.5), sub(high, low), offsets)


def move_anchors(anchors: Tensor, offsets: Tensor, info: Tensor) -> Tensor:
    """As `move_centres`, for centres and sides. Each row of `info` starts with a height and a
    width, within which that image's boxes stay.
    """
    boxes = _shift_and_grow(*_pairs(anchors), offsets)
    last_pixel = sub(concat([cut(info, 1, 1, 2), cut(info, 1, 0, 1)] * 2, 1), 1)
    return maximum(minimum(boxes, unsqueeze(last_pixel, [1])), 0)


def _shift_and_grow(centres: Tensor, sides: Tensor, offsets: Tensor) -> Tensor:
    shifts, growths = _pairs(offsets)
    centres = _by_prior(add, _by_prior(mul, shifts, sides), centres)
    halves = _by_prior(mul, apply("Exp", growths), mul(sides, 0.5))
    return concat([sub(centres, halves), add(centres, halves)], -1)


def _pairs(boxes: Tensor) -> tuple[Tensor, Tensor]:
    return cut(boxes, boxes.rank - 1, 0, 2), cut(boxes, boxes.rank - 1, 2, 4)
