"""The detection heads. Each gives rows of centre x and y, width, height, objectness and scores."""

from __future__ import annotations

import numpy as np

from dragon_onnx.core.errors import question
from dragon_onnx.core.graph import FLOAT, Array, Tensor, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, is_dynamic, same_size
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.forks import ALEXEYAB, OPENCV, PJREDDIE
from dragon_onnx.frontends.darknet.layers import unlike_opencv
from dragon_onnx.frontends.darknet.table import DarknetLayer, as_map, darknet_layer
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Sizes
from dragon_onnx.ops.detection.by_class import ScoresAbove, UnsuppressedScores
from dragon_onnx.ops.detection.priors import cell_positions
from dragon_onnx.ops.elementwise import add, apply, cast, div, mul, sub
from dragon_onnx.ops.joining import Split, concat, cut
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, reshape, transpose

ROW_HEADS = ("yolo", "Gaussian_yolo", "region")
HEADS = (*ROW_HEADS, "detection")
READS_INPUT = ("yolo", "Gaussian_yolo")  # for its size, since their anchors are in pixels

_UNSET_ANCHOR = 0.5
_OPENCV_REGION_OVERLAP = 0.4


@darknet_layer("yolo")
def yolo(layer: DarknetLayer, x: Tensor, image: Tensor) -> Tensor:
    """Also with `scale_x_y` and `new_coords`."""
    section, x = layer.section, as_map(x)
    shifts, growths, objectness, classes = _planes(section, x, (2, 2))
    if section.integer("new_coords"):
        growths = mul(growths, growths, 4)
    else:
        shifts, objectness, classes = (apply("Sigmoid", y) for y in (shifts, objectness, classes))
        growths = apply("Exp", growths)
    boxes = (
        _centres(section, shifts, x.shape[2:]),
        _sides(section, growths, as_map(image).shape[2:]),
    )
    zeroing = section.number("thresh", 0.2), section.number("nms_threshold", 0)
    return _rows(layer, *boxes, objectness, mul(classes, objectness), zeroing)


@darknet_layer("Gaussian_yolo")
def gaussian_yolo(layer: DarknetLayer, x: Tensor, image: Tensor) -> Tensor:
    """Its rows are those of `yolo`, with scores that the uncertainties have lowered."""
    section, x = layer.section, as_map(x)
    pairs, objectness, classes = _planes(section, x, (8,))
    doubt = reduce("Mean", apply("Sigmoid", cut(pairs, 2, 1, 8, 2)), [2], keep=True)
    centres = _centres(section, apply("Sigmoid", cut(pairs, 2, 0, 4, 2)), x.shape[2:])
    sides = _sides(section, apply("Exp", cut(pairs, 2, 4, 8, 2)), as_map(image).shape[2:])
    point, halves = section.values.get("yolo_point", "center"), {"left_top": 1, "right_bottom": -1}
    require(point in ("center", *halves), f"its yolo_point is {point!r}, which is not known")
    if point in halves:
        centres = add(centres, mul(sides, halves[point] / 2))
    objectness = apply("Sigmoid", objectness)
    scores = mul(apply("Sigmoid", classes), mul(objectness, sub(1, doubt)))
    return _rows(layer, centres, sides, objectness, scores)


@darknet_layer("region")
def region(layer: DarknetLayer, x: Tensor) -> Tensor:
    """Without `tree`. Without `softmax`, it needs `--fork`."""
    section, x, fork = layer.section, as_map(x), layer.net.fork
    require(section.integer("coords", 4) == 4, "its coords must be 4", code=Code.UNSUPPORTED_LAYER)
    shifts, growths, objectness, classes = _planes(section, x, (2, 2))
    if section.integer("softmax"):
        classes = Softmax(2)(classes)
    elif not layer.net.is_fork_certain:
        raise question(
            f"it has no softmax, so {ALEXEYAB.name} leaves its classes as they are, and "
            f"{PJREDDIE.name} takes their sigmoid",
            f"Pass --fork {ALEXEYAB.name} or --fork {PJREDDIE.name}.",
            [{"fork": ALEXEYAB.name}, {"fork": PJREDDIE.name}],
        )
    elif fork is not ALEXEYAB:
        require(fork is PJREDDIE, *unlike_opencv("a region without softmax"))
        classes = apply("Sigmoid", classes)
    factor = objectness = apply("Sigmoid", objectness)
    if section.integer("classfix") == -1:
        factor = ScoresAbove(float(np.nextafter(np.float32(0.5), np.float32(0))))(objectness)
    centres = _centres(section, apply("Sigmoid", shifts), x.shape[2:])
    sides = _sides(section, apply("Exp", growths), x.shape[2:])
    # No cfg sets this overlap, but OpenCV's DetectionModel does.
    zeroing = (
        section.number("thresh", 0.001),
        section.number("nms_threshold", _OPENCV_REGION_OVERLAP),
    )
    return _rows(layer, centres, sides, objectness, mul(classes, factor), zeroing)


@darknet_layer("detection")
def detection(layer: DarknetLayer, x: Tensor) -> Tensor:
    """YOLOv1's head. As in Darknet, its result is a flat vector."""
    section, x = layer.section, flatten(x, 1)
    cells, classes = section.positive("side", 7) ** 2, section.positive("classes")
    length = cells * (classes + section.positive("num") * (1 + section.positive("coords")))
    complaint = f"its side, classes, num and coords need {length} values, but it gets {x.shape[1]}"
    same_size(x.shape[1], length, complaint)
    if not section.integer("softmax"):
        return x
    chances = Softmax(2)(reshape(cut(x, 1, 0, cells * classes), (x.shape[0], cells, classes)))
    return concat([flatten(chances, 1), cut(x, 1, cells * classes, None)], 1)


def classes_of(head: Section) -> int:
    return head.integer("classes", 1 if head.type == "detection" else 20)


def _mask(section: Section) -> list[int] | range:
    return section.integers("mask") or range(section.positive("num"))


def _planes(section: Section, x: Tensor, box_parts: Shape) -> list[Tensor]:
    """Cut a map into (images, anchors, values, cells): the box's parts, objectness and classes."""
    images, channels, height, width = x.shape
    anchors, classes = len(_mask(section)), section.positive("classes", 20)
    values = sum(box_parts) + 1 + classes
    same_size(
        channels,
        anchors * values,
        f"it gets {channels} channels, but {anchors} anchors with classes={classes} need "
        f"{anchors * values}",
        f"Set filters={anchors * values} in the section before it, or correct classes or mask.",
    )
    planes = reshape(x, (images, anchors, values, height * width))
    return Split(2, (*box_parts, 1, classes)).apply(planes)


def _anchors(section: Section) -> Array:
    given, count, mask = section.numbers("anchors"), section.positive("num"), _mask(section)
    require(
        all(0 <= index < count for index in mask),
        f"its mask names an anchor beyond the {count} that num gives it",
    )
    places = [2 * index + side for index in mask for side in (0, 1)]
    sides = [given[place] if place < len(given) else _UNSET_ANCHOR for place in places]
    return np.array(sides).reshape(-1, 2, 1)


def _across_and_down(size: Shape) -> Tensor:
    return reshape(cast(Sizes(size[::-1])(), FLOAT), (2, 1))


def grid(cells: Shape) -> Tensor:
    """Return (2, cells): each cell's column and row."""
    return transpose(flatten(cell_positions(cells, [1, 0], [0, 1]), 0, 2), (1, 0))


def _centres(section: Section, shifts: Tensor, cells: Shape) -> Tensor:
    reach = section.number("scale_x_y", 1)
    return div(add(mul(shifts, reach), sub(grid(cells), (reach - 1) / 2)), _across_and_down(cells))


def _sides(section: Section, growths: Tensor, whole: Shape) -> Tensor:
    return mul(growths, div(constant(_anchors(section), FLOAT), _across_and_down(whole)))


def corners(centres: Tensor, sides: Tensor) -> Tensor:
    halves = mul(sides, 0.5)
    return concat([sub(centres, halves), add(centres, halves)], 2)


def _rows(
    layer: DarknetLayer,
    centres: Tensor,
    sides: Tensor,
    objectness: Tensor,
    scores: Tensor,
    zeroing: tuple[float, float] = (0, 0),
) -> Tensor:
    """Order the boxes by cell and then by anchor. `zeroing` has OpenCV's threshold and overlap."""
    (images, anchors, _, cells), (threshold, overlap) = scores.shape, zeroing

    def by_box(*planes: Tensor) -> Tensor:
        joined = concat(planes, 2)
        return reshape(transpose(joined, (0, 3, 1, 2)), (images, cells * anchors, joined.shape[2]))

    if layer.net.fork is OPENCV and overlap > 0:
        require(threshold >= 0, *unlike_opencv("a negative thresh"))
        kept = UnsuppressedScores(threshold, overlap)(
            by_box(corners(centres, sides)), by_box(scores)
        )
        rows = concat([by_box(centres, sides, objectness), kept], 2)
    else:
        scores = ScoresAbove(threshold)(scores) if layer.net.fork is OPENCV else scores
        rows = by_box(centres, sides, objectness, scores)
    return rows if images > 1 or is_dynamic(images) else reshape(rows, rows.shape[1:])
