"""Darknet's selection among the boxes of all heads, which `--detections` adds to a net."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.frontends.darknet.activations import written_activation
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.heads import classes_of, corners, grid
from dragon_onnx.frontends.darknet.table import Net
from dragon_onnx.lowering.source import Log, Step
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.by_class import SelectByClass, best_rows
from dragon_onnx.ops.detection.results import result_names
from dragon_onnx.ops.elementwise import Labelled, add, apply, cast, div, mul
from dragon_onnx.ops.joining import Split, concat
from dragon_onnx.ops.reshaping import flatten, reshape, transpose, unsqueeze

OUTPUT = "detection_out"

_OVERLAP = 0.45
_KINDS_WITH_DISTANCE = ("greedynms", "diounms")
_SELECTING_OPTIONS = ("score_threshold", "overlap_threshold", "plain_overlap")


def _selection(net: Net) -> SelectByClass:
    score, overlap = net.options.score_threshold, net.options.overlap_threshold
    return SelectByClass(
        net.fork.threshold if score is None else score, _OVERLAP if overlap is None else overlap
    )


def record(net: Net) -> dict[str, str]:
    """Return the options that made the result's form, with their values."""
    form, select = str(net.options.detections), _selection(net)
    if form == "raw":
        return {"detections": form}
    thresholds = {"score_threshold": select.threshold, "overlap_threshold": select.overlap}
    plain = {"plain_overlap": "true"} if net.options.plain_overlap else {}
    return {"detections": form} | {key: str(x) for key, x in thresholds.items()} | plain


def inapplicable(net: Net, has_heads: bool) -> dict[str, str]:
    """Return the reason for each option that was given in vain."""
    options = net.options
    if has_heads and options.detections in ("rows", "padded"):
        return {}
    lack = "--detections rows or padded" if has_heads else f"a head, and {net.path} has none"
    keys = _SELECTING_OPTIONS if has_heads else ("detections", *_SELECTING_OPTIONS)
    given = (key for key in keys if getattr(options, key) is not options.checked(key, None))
    return {key: f"{options.flags()[key].name} needs {lack}" for key in given}


def step(net: Net, heads: Sequence[Section], reads: Sequence[str]) -> Step:
    form, select = str(net.options.detections), _selection(net)
    writes = result_names(OUTPUT, form)

    def lower(inputs: list[Tensor], log: Log) -> list[Tensor]:
        require(len(set(map(classes_of, heads))) == 1, "the heads differ in their classes")
        parts = [_boxes_and_scores(net, head, x) for head, x in zip(heads, inputs)]
        results = [concat(each, 1) if len(each) > 1 else each[0] for each in zip(*parts)]
        if form != "raw":
            kind = heads[-1].values.get("nms_kind", "default")
            require(
                not kind.startswith(_KINDS_WITH_DISTANCE) or net.options.plain_overlap,
                f"with nms_kind={kind}, Darknet's overlap also counts the distance of the "
                "centres, which ONNX's suppression cannot",
                "Pass --plain-overlap for intersection over union, which may drop a few more "
                "boxes. Or select them in your own code, after --detections raw.",
                Code.UNSUPPORTED_LAYER,
                [{"plain_overlap": True}],
            )
            results = [best_rows(select, results[0], results[1], padded=form == "padded")]
        return [Labelled(name)(y) for name, y in zip(writes, results)]

    return Step(Origin("selection", OUTPUT, "detections"), reads, writes, lower)


def _boxes_and_scores(net: Net, head: Section, x: Tensor) -> tuple[Tensor, Tensor]:
    """Return corners (N, boxes, 4) and scores (N, boxes, classes)."""
    if head.type == "detection":
        return _from_vector(head, x)
    rows = x if x.rank == 3 else unsqueeze(x, [0])
    centres, sides, objectness, scores = Split(2, (2, 2, 1, classes_of(head))).apply(rows)
    is_squashed = written_activation(net.sections[head.index - 1]) == "logistic"
    if head.integer("new_coords") and not is_squashed and net.options.detections != "raw":
        # The objectness must pass the threshold too. Where no class is above 1, that follows.
        passes = apply("Greater", objectness, _selection(net).threshold)
        scores = mul(scores, cast(passes, scores.dtype))
    return corners(centres, sides), scores


def _from_vector(head: Section, x: Tensor) -> tuple[Tensor, Tensor]:
    require(head.integer("coords", 1) == 4, "the coords of its [detection] must be 4")
    images, side, boxes = x.shape[0], head.integer("side", 7), head.integer("num", 1)
    cells, classes = side * side, classes_of(head)
    parts = Split(1, (cells * classes, cells * boxes, cells * boxes * 4)).apply(x)
    chances, objectness, values = (
        reshape(part, (images, cells, *shape))
        for part, shape in zip(parts, [(1, classes), (boxes, 1), (boxes, 4)])
    )
    shifts, sides = Split(3, (2, 2)).apply(values)
    centres = div(add(shifts, unsqueeze(transpose(grid((side, side)), (1, 0)), [1])), side)
    sides = mul(sides, sides) if head.integer("sqrt") else sides
    scores = flatten(mul(objectness, chances), 1, 3)
    return corners(flatten(centres, 1, 3), flatten(sides, 1, 3)), scores
