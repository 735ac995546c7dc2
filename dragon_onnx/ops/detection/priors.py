"""Generate prior (anchor) boxes over a feature map, and decode predicted offsets."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from dragon_onnx.core.graph import FLOAT, Array, Tensor, constant
from dragon_onnx.core.sizes import Shape
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Range, Sizes
from dragon_onnx.ops.elementwise import add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.joining import concat, cut, expand
from dragon_onnx.ops.reshaping import reshape, unsqueeze


def prior_boxes(
    cells: Shape,
    image: Shape,
    sides: Sequence[tuple[float, float]],
    *,
    steps: tuple[float, float] | None,
    offset: float,
    clip: bool,
    variances: Sequence[float],
    shifts: Sequence[tuple[float, float]] = ((0, 0),),
) -> Tensor:
    """Return SSD's (1, 2, 4 x priors): normalised boxes, then four variances for each.

    `cells`, `image` and `steps` are (height, width), and `sides` holds a (width, height) for each
    of a cell's boxes. Without `steps`, the cells divide the image evenly. `shifts` moves each
    box from its cell's centre, by (x, y) pixels.
    """
    extent = _corner_sizes(image)
    step = div(extent, _corner_sizes(cells)) if steps is None else steps[::-1] * 2
    centres = mul(add(cell_positions(cells, [1, 0, 1, 0], [0, 1, 0, 1]), offset), step)
    halves = np.array(sides) / 2
    corners = np.hstack([-halves, halves]) + np.tile(shifts, 2)
    boxes = div(add(reshape(centres, (*cells, 1, 4)), corners), extent)
    if clip:
        boxes = minimum(maximum(boxes, 0), 1)
    spreads = expand(constant(variances, FLOAT), boxes.shape)
    return concat([reshape(part, (1, 1, boxes.size)) for part in (boxes, spreads)], 1)


def anchor_sides(
    base: int, ratios: Sequence[float], scales: Sequence[float], rounded: Callable[[Array], Array]
) -> Array:
    """Return a width and height for each ratio and, within it, for each scale."""
    require(len(ratios) > 0 and len(scales) > 0, "it needs at least one ratio and one scale")
    require(min(base, *ratios, *scales) > 0, "its sizes, ratios and scales must be positive")
    shapes = np.array(ratios, FLOAT)
    widths = rounded(np.sqrt(np.float32(base * base) / shapes))
    sides = np.stack([widths, rounded(widths * shapes)], axis=1)
    return (sides[:, None] * np.array(scales, FLOAT)[:, None]).reshape(-1, 2)


def anchors(cells: Shape, stride: float, first_centre: float, sides: Array) -> Tensor:
    """Return rows of centre x, centre y, width and height, by anchor, map row and map column."""
    shifts = cell_positions(cells, [stride, 0, 0, 0], [0, stride, 0, 0])
    in_first_cell = np.hstack([np.full(sides.shape, first_centre), sides])
    grid = add(shifts, in_first_cell.reshape(-1, 1, 1, 4))
    return reshape(grid, (len(sides) * cells[0] * cells[1], 4))


def cell_positions(cells: Shape, per_column: list[float], per_row: list[float]) -> Tensor:
    """Return (height, width, n): a cell's column times one vector plus its row times another."""
    height, width = cells
    columns = reshape(cast(Range(0, width)(), FLOAT), (width, 1))
    rows = reshape(cast(Range(0, height)(), FLOAT), (height, 1, 1))
    return add(mul(columns, per_column), mul(rows, per_row))


def _corner_sizes(shape: Shape) -> Tensor:
    return cast(Sizes(shape[::-1] * 2)(), FLOAT)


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
    """Decode corner offsets that are relative to the prior's width and height."""
    low, high = _pairs(priors)
    return _by_prior(add, _by_prior(mul, offsets, concat([sub(high, low)] * 2, -1)), priors)


def move_centres(priors: Tensor, offsets: Tensor) -> Tensor:
    """Decode centre-size offsets: two shift the centre, and two are log scale factors."""
    low, high = _pairs(priors)
    return _shift_and_grow(mul(add(low, high), 0.5), sub(high, low), offsets)


def move_anchors(anchors: Tensor, offsets: Tensor, info: Tensor) -> Tensor:
    """As `move_centres`, for anchors given as centres and sides.

    Each row of `info` starts with the height and width that its image's boxes are clipped to.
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
