"""Decode a YOLO head: a map that holds a box, an objectness and classes for each anchor."""

from __future__ import annotations

from dragon_onnx.core.graph import FLOAT, Array, Tensor
from dragon_onnx.core.sizes import Shape, same_size, show
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.detection.priors import anchors
from dragon_onnx.ops.elementwise import add, apply, cast, div, mul, sub
from dragon_onnx.ops.joining import concat, cut
from dragon_onnx.ops.reshaping import reshape, transpose, unsqueeze

BOX_VALUES = 4


def by_box(x: Tensor, boxes: int, classes: int) -> Tensor:
    """Turn an NCHW map into (N, boxes, values), with the boxes by anchor, row and column."""
    images, channels, height, width = x.shape
    values = BOX_VALUES + 1 + classes
    complaint = f"its input is {show(x.shape)}, but {boxes} boxes of {classes} classes "
    same_size(channels, boxes * values, complaint + f"need {boxes * values} channels")
    planes = reshape(x, (images, boxes, values, height * width))
    return reshape(transpose(planes, (0, 1, 3, 2)), (images, boxes * height * width, values))


def box_corners(offsets: Tensor, cells: Shape, anchor_sizes: Array) -> Tensor:
    """Decode (tx, ty, tw, th) into normalised corners, (N, boxes, 1, 4).

    `cells` is the map's height and width. Each anchor has a width and a height, in cells.
    """
    grid = anchors(cells, 1, 0, anchor_sizes)
    centres = add(apply("Sigmoid", cut(offsets, 2, 0, 2)), cut(grid, 1, 0, 2))
    halves = mul(apply("Exp", cut(offsets, 2, 2, 4)), mul(cut(grid, 1, 2, 4), 0.5))
    corners = concat([sub(centres, halves), add(centres, halves)], 2)
    return unsqueeze(div(corners, cast(Sizes(cells[::-1] * 2)(), FLOAT)), [2])


def class_scores(logits: Tensor, softmax: bool) -> Tensor:
    """Multiply the classes' probabilities by the objectness, whose logit comes before theirs."""
    if softmax:
        return mul(apply("Sigmoid", cut(logits, 2, 0, 1)), Softmax(2)(cut(logits, 2, 1, None)))
    chances = apply("Sigmoid", logits)
    return mul(cut(chances, 2, 0, 1), cut(chances, 2, 1, None))
