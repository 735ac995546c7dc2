"""Detection operators against model-written values from their rules."""

import numpy as np
import pytest

from dragon_onnx import ModelError
from dragon_onnx.ops.detection.priors import (
    anchor_sides,
    move_centres,
    move_corners,
    move_corners_by_size,
    prior_boxes,
)
from dragon_onnx.ops.detection.proposals import RoisByLevel, SelectProposals, SmallBoxes
from dragon_onnx.ops.detection.region_align import RoiAlign
from dragon_onnx.ops.detection.region_pooling import PositionSensitivePool, RoiMaxPool
from dragon_onnx.ops.detection.ssd_output import SelectDetections
from dragon_onnx.ops.functions import round_half_away
from tests.support.operators import (
    assert_computes,
    export,
    f32,
    graph_of,
    node_types,
    run_onnx,
    run_reference,
)

OPSETS = [11, 13, 17, 21, 22]
each_opset = pytest.mark.parametrize("opset", OPSETS)


def cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=list(table))


def strip(x1, x2):
    """Such boxes overlap as their intervals do."""
    return [x1, 0, x2, 1]


APART = [strip(0, 1), strip(2, 3), strip(4, 5)]
CHAIN = [strip(0, 4), strip(1, 5), strip(2, 6)]  # neighbours overlap by 3/5, the ends by 1/3
SUPPRESSIONS = {  # id: (arguments, boxes, scores, the boxes that stay)
    "dropped-boxes-drop-nothing": ({"overlap": 0.5}, CHAIN, [0.9, 0.8, 0.7], [0, 2]),
    "best-in-the-middle": ({"overlap": 0.5}, CHAIN, [0.8, 0.9, 0.7], [1]),
    "at-the-overlap": ({"overlap": 0.5}, [strip(0, 4), strip(0, 2)], [0.9, 0.8], [0, 1]),
    "overlap-above-one": ({"overlap": 2}, [strip(0, 1)] * 2, [0.9, 0.8], [0, 1]),
    "at-the-score": ({"overlap": 0.5, "threshold": 0.3}, APART, [0.3, 0.4, 0.2], [1]),
    "negative-scores": ({"overlap": 0.5}, APART, [-3, -1, 0], [2, 1, 0]),
    "top-k-comes-first": ({"overlap": 0.5, "per_class": 2}, CHAIN, [0.9, 0.8, 0.7], [0]),
    "keep-top-k-comes-last": ({"overlap": 0.5, "per_image": 2}, CHAIN, [0.9, 0.8, 0.7], [0, 2]),
    "earlier-wins-a-tie": ({"overlap": 0.5}, CHAIN, [0.5, 0.5, 0.1], [0, 2]),
    "earlier-wins-at-top-k": ({"overlap": 0.5, "per_class": 2}, APART, [0.5, 0.5, 0.5], [0, 1]),
    "inverted": ({"overlap": 0.1}, [strip(4, 0), strip(0, 4), strip(4, 0)], [3, 2, 1], [0, 1, 2]),
    "no-area": ({"overlap": 0.1}, [strip(1, 1), strip(1, 1), strip(0, 2)], [3, 2, 1], [0, 1, 2]),
    # The threshold is 0.63 for the second box, and 0.567 for the third.
    "decay": ({"overlap": 0.7, "decay": 0.9}, CHAIN, [3, 2, 1], [0, 1]),
    # The third box meets the first under the threshold of its own turn.
    "decay-reaches-back": (
        {"overlap": 0.7, "decay": 0.9},
        [strip(0, 4), strip(8, 9), strip(1, 5)],
        [3, 2, 1],
        [0, 1],
    ),
    # 0.8 falls to 0.4 and stays there, above the ends' 1/3.
    "decay-ends": (
        {"overlap": 0.8, "decay": 0.5},
        [strip(0, 4), strip(8, 9), strip(2, 6)],
        [3, 2, 1],
        [0, 1, 2],
    ),
}


@each_opset
@cases(("arguments", "boxes", "scores", "stay"), SUPPRESSIONS)
def test_suppression_follows_ssd(arguments, boxes, scores, stay, opset):
    inputs = [f32(boxes)[None, :, None], f32(scores)[None, :, None]]
    rows = f32([[[[0, 0, scores[i], *boxes[i]] for i in stay]]])
    assert_computes(SelectDetections(-1, **arguments), inputs, [rows], opset)


@each_opset
@pytest.mark.parametrize("free", [(), (0, 1)])
def test_rows_go_by_image_then_label_then_falling_score(opset, free):
    scores = f32(
        [
            [[0.2, 1, 0.9], [0.5, 1, 0.15], [0.3, 1, 0.6]],
            [[0, 1, 0], [0, 1, 0], [0, 1, 0]],
            [[0, 1, 0.99], [0, 1, 0], [0.11, 1, 0]],
        ]
    )
    rows = [
        [0, 0, 0.5, *APART[1]],
        [0, 0, 0.3, *APART[2]],
        [0, 2, 0.9, *APART[0]],
        [0, 2, 0.6, *APART[2]],
        [2, 0, 0.11, *APART[2]],
        [2, 2, 0.99, *APART[0]],
    ]
    op = SelectDetections(background=1, overlap=0.5, threshold=0.1, per_image=4)
    assert_computes(op, [f32([APART] * 3)[:, :, None], scores], [f32([[rows]])], opset, free)


def test_each_class_may_have_its_own_boxes():
    boxes = f32([[[APART[0], APART[1]], [APART[0], APART[2]]]])
    rows = [[0, 0, 4, *APART[0]], [0, 1, 3, *APART[2]], [0, 1, 1, *APART[1]]]
    assert_computes(SelectDetections(-1, 0.5), [boxes, f32([[[4, 1], [2, 3]]])], [f32([[rows]])])


@each_opset
def test_an_empty_batch_has_a_row_for_each_image(opset):
    inputs = [f32([APART] * 2)[:, :, None], np.zeros((2, 3, 2), np.float32)]
    rows = f32([[[[0, *[-1] * 6], [1, *[-1] * 6]]]])
    op = SelectDetections(0, 0.5, threshold=0.1, per_image=2)
    model = assert_computes(op, inputs, [rows], opset)
    assert "NonMaxSuppression" in node_types(model)


@pytest.mark.parametrize(
    ("move", "want"),
    [
        (move_corners, [1.5, 1.75, 3, 6 + np.log(2)]),
        (move_corners_by_size, [2, 1, 3, 6 + 4 * np.log(2)]),
        (move_centres, [2, -1, 4, 7]),
    ],
)
def test_offsets_move_priors(move, want):
    assert_computes(move, [f32([[1, 2, 3, 6]]), f32([[0.5, -0.25, 0, np.log(2)]])], [f32([want])])


@pytest.mark.parametrize("free", [False, True])
def test_priors_fold_unless_their_sizes_are_free(free):
    def build(features, image):
        settings = {"steps": None, "offset": 0.5, "clip": True, "variances": [1, 2, 3, 4]}
        return prior_boxes(features.shape, image.shape, [(4, 2), (30, 5)], **settings)

    boxes = [0.15, 0.4, 0.35, 0.6, 0, 0.25, 1, 0.75, 0.65, 0.4, 0.85, 0.6, 0, 0.25, 1, 0.75]
    inputs = [np.zeros(shape, np.float32) for shape in ((1, 2), (10, 20))]
    model = assert_computes(build, inputs, [f32([[boxes, [1, 2, 3, 4] * 4]])], 11, free)
    assert (node_types(model) == ["Identity"]) != free


def test_anchor_sides_round_as_their_source_does():
    assert anchor_sides(16, [0.5, 2], [1, 8], np.rint).tolist() == [
        [23, 12],
        [184, 96],
        [11, 22],
        [88, 176],
    ]
    # 9 / sqrt(0.5) rounds to 13, and half of that is 6.5.
    assert anchor_sides(9, [0.5], [1], np.rint).tolist() == [[13, 6]]
    assert anchor_sides(9, [0.5], [1], round_half_away).tolist() == [[13, 7]]


TINY, LEFT, RIGHT = [50, 50, 51, 51], [0, 0, 9, 9], [20, 0, 29, 9]
SLIVERS = [[0, 0, 0, 9], [0.1, 0, 0.1, 9]]  # 9/11 by their added pixel, but they do not touch
PROPOSALS = {  # id: (arguments, boxes, zooms, the boxes that stay, their scores)
    "removed": ((3, 3, 0.5, 4, SmallBoxes.REMOVED), [TINY, LEFT, RIGHT], [1], [1, 2], [2, 1]),
    "all-removed": ((3, 3, 0.5, 4, SmallBoxes.REMOVED), [LEFT, RIGHT], [3], [], []),
    "last": ((3, 3, 0.5, 4, SmallBoxes.SCORE_ZERO), [TINY, LEFT, RIGHT], [1], [1, 2, 0], [2, 1, 0]),
    "no-place": ((2, 3, 0.5, 4, SmallBoxes.SCORE_ZERO), [TINY, LEFT, RIGHT], [1], [1, 2], [2, 1]),
    "takes-a-place": (
        (2, 3, 0.5, 4, SmallBoxes.SCORE_ZERO_AFTER_RANKING),
        [TINY, LEFT, RIGHT],
        [1],
        [1, 0],
        [2, 0],
    ),
    "at-the-minimum": ((3, 1, 0.5, 4, SmallBoxes.REMOVED), [TINY, LEFT], [0.5], [0], [3]),
    "zoom-of-widths": (
        (3, 3, 0.5, 4, SmallBoxes.REMOVED, (3, 2)),
        [[0, 0, 4, 19], [30, 0, 49, 4]],
        [1, 2],
        [1],
        [2],
    ),
    # 2/6 with the added pixel; without it they would only touch.
    "added-pixel": (
        (3, 3, 0.3, 0, SmallBoxes.SCORE_ZERO),
        [strip(0, 1), strip(1, 2)],
        [1],
        [0],
        [3],
    ),
    "near-apart": ((3, 3, 0.7, 0, SmallBoxes.SCORE_ZERO), SLIVERS, [1], [0, 1], [3, 2]),
    "near-overlap": ((3, 3, 0.7, 0, SmallBoxes.REMOVED, (2, 2), True), SLIVERS, [1], [0], [3]),
}


@each_opset
@cases(("arguments", "boxes", "zooms", "stay", "scores"), PROPOSALS)
def test_proposals_follow_their_source(arguments, boxes, zooms, stay, scores, opset):
    inputs = [f32([boxes]), f32([[3, 2, 1][: len(boxes)]]), f32([[99, 99, *zooms]])]
    rois = f32([[0, *boxes[i]] for i in stay]).reshape(-1, 5)
    assert_computes(SelectProposals(*arguments).apply, inputs, [rois, f32(scores)], opset)


@each_opset
def test_rois_go_to_the_level_of_their_size(opset):
    rois = f32([[1, 0, 0, side - 1, side - 1] for side in (224, 5, 896, 223, 447)])
    want = [rois[[1]], rois[[3]], rois[[0, 4]], f32([[0, 0, 0, 1, 1]]), rois[[2]]]
    assert_computes(RoisByLevel(2, 6, 4, 224).apply, [rois], want, opset)


RAMP = np.arange(16, dtype=np.float32).reshape(1, 1, 4, 4)  # 4 y + x
STACK = np.concatenate([RAMP, RAMP + 100], axis=1)
POOLINGS = {  # id: (operator, map, roi, its result)
    "max": (RoiMaxPool((2, 2), 1), RAMP, [0, 0, 0, 3, 3], [[5, 7], [13, 15]]),
    "max-shared-cell": (RoiMaxPool((1, 2), 1), -RAMP, [0, 0, 1, 2, 1], [[-4, -5]]),
    "max-half-rounds-up": (RoiMaxPool((1, 1), 0.5), RAMP, [0, 0, 0, 5, 1], [[7]]),
    "max-outside": (RoiMaxPool((1, 2), 1), -RAMP - 1, [0, 2, 0, 5, 0], [[-3, 0]]),
    "max-inverted": (RoiMaxPool((1, 1), 1), RAMP, [0, 2, 2, 0, 0], [[10]]),
    "max-no-image": (RoiMaxPool((1, 1), 1), RAMP, [-1, 0, 0, 3, 3], [[0]]),
    "position": (PositionSensitivePool((1, 2), 1, 1), STACK, [0, 0, 0, 3, 1], [[2.5, 104.5]]),
    "position-rounds-first": (
        PositionSensitivePool((1, 1), 0.5, 1),
        RAMP,
        [0, 1.5, 0, 4.4, 0],
        [[1.5]],
    ),
    "position-outside": (PositionSensitivePool((1, 2), 1, 1), STACK, [0, 2, 0, 5, 0], [[2.5, 0]]),
    "align": (RoiAlign((1, 2), 1, 2), RAMP, [0, 0, 0, 3, 2], [[4.75, 6.25]]),
    "align-at-least-a-cell": (RoiAlign((1, 1), 1, 1), RAMP, [0, 1, 1, 1, 1], [[7.5]]),
    # Samples at x = 2.5, 3.5 (moved to 3) and 4.5 (counted as 0), and y = 0.5.
    "align-over-the-edge": (RoiAlign((1, 1), 1, 0), RAMP, [0, 2, 0, 5, 1], [[9.5 / 3]]),
    "align-half-pixel": (RoiAlign((1, 1), 1, 1, True), RAMP, [0, 1, 1, 1, 1], [[2.5]]),
    "align-no-samples": (RoiAlign((1, 1), 1, 0, True), RAMP, [0, 1, 1, 1, 1], [[0]]),
    "align-no-image": (RoiAlign((1, 1), 1, 2), RAMP, [-1, 0, 0, 3, 3], [[0]]),
    "half-precision": (RoiMaxPool((1, 1), 1), RAMP.astype("f2"), [0, 0, 0, 1, 1], [[5]]),
    "double-precision": (RoiAlign((1, 1), 1, 1), RAMP.astype("f8"), [0, 0, 0, 1, 1], [[2.5]]),
}


@each_opset
@cases(("op", "x", "roi", "want"), POOLINGS)
def test_pooling_over_a_roi(op, x, roi, want, opset):
    model = assert_computes(op, [x, f32([roi])], [np.array([[want]], x.dtype)], opset)
    assert "MaxRoiPool" not in node_types(model)


@pytest.mark.parametrize("op", [RoiMaxPool((2, 3), 1), RoiAlign((2, 3), 1, 0)], ids=repr)
def test_there_may_be_no_rois(op):
    model = export(graph_of(op, RAMP, np.zeros((2, 5), np.float32), free=[0]))
    assert run_onnx(model, RAMP, np.zeros((0, 5), np.float32))[0].shape == (0, 1, 2, 3)


def test_a_roi_in_a_missing_image_is_an_error():
    inputs = RAMP, f32([[1, 0, 0, 1, 1]])
    with pytest.raises(ModelError, match="in image 1, but the batch has 1"):
        run_reference(graph_of(RoiMaxPool((1, 1), 1), *inputs), *inputs)
