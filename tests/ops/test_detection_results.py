"""The three forms of a detector's result, and the selections other than SSD's own."""

import numpy as np
import pytest

from dragon_onnx.ops.detection.results import detect, result_names
from dragon_onnx.ops.detection.ssd_output import SelectDetections
from dragon_onnx.ops.detection.suppression import Suppression
from dragon_onnx.ops.detection.yolo_output import SelectAcrossClasses
from tests.support.operators import assert_computes, f32

A, B, C = [0, 0, 0.1, 0.1], [0.2, 0.2, 0.3, 0.3], [0.4, 0.4, 0.5, 0.5]
BOXES = f32([[A, B, C]] * 2)[:, :, None]
MANY = [[0.2, 1, 0.9], [0.5, 1, 0.15], [0.3, 1, 0.6]]
FEW = [[0, 1, 0.99], [0, 1, 0], [0.11, 1, 0]]
SSD = SelectDetections(background=1, overlap=0.5, threshold=0.1, per_class=10, per_image=4)
BLANKS = [[0, *[-1] * 6], [1, *[-1] * 6]]
ZEROS = [0] * 7

# The rows are those that OpenCV 4.14's DetectionOutput gave for these scores.
PADDED = {
    "full-then-short": (
        [MANY, FEW],
        [
            *([0, 2, 0.9, *A], [0, 2, 0.6, *C], [0, 0, 0.5, *B], [0, 0, 0.3, *C]),
            *([1, 2, 0.99, *A], [1, 0, 0.11, *C], ZEROS, ZEROS),
        ],
    ),
    "no-gap-between-images": (
        [FEW, FEW],
        [[0, 2, 0.99, *A], [0, 0, 0.11, *C], [1, 2, 0.99, *A], [1, 0, 0.11, *C], *[ZEROS] * 4],
    ),
    "nothing": (np.zeros((2, 3, 3)), [ZEROS] * 8),
}


def in_form(select, form):
    return lambda boxes, scores: detect(select, boxes, scores, form)


@pytest.mark.parametrize("opset", [11, 17, 21])
@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize(("scores", "rows"), PADDED.values(), ids=list(PADDED))
def test_padded_rows_are_those_of_opencv_4(scores, rows, free, opset):
    inputs = [BOXES, f32(scores)]
    model = assert_computes(in_form(SSD, "padded"), inputs, [f32([[rows]])], opset, free)
    declared = [dim.dim_value for dim in model.graph.output[0].type.tensor_type.shape.dim]
    assert declared == [1, 1, 0 if free else 8, 7]


def test_without_a_limit_padded_has_a_row_for_every_candidate():
    select = SelectDetections(background=1, overlap=0.5, threshold=0.1)
    rows = [[0, 2, 0.99, *A], [0, 0, 0.11, *C], *[ZEROS] * 4]
    assert_computes(in_form(select, "padded"), [BOXES[:1], f32([FEW])], [f32([[rows]])])


def test_raw_gives_every_box_and_score():
    scores = f32([MANY, FEW])
    model = assert_computes(in_form(SSD, "raw"), [BOXES, scores], [f32([[A, B, C]] * 2), scores])
    assert {node.op_type for node in model.graph.node} <= {"Reshape", "Identity"}
    assert result_names("out", "raw") == ["out_boxes", "out_scores"]
    assert result_names("out", "padded") == result_names("out", "rows") == ["out"]


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("limit", ["per_class", "per_image"])
def test_a_limit_of_0_finds_nothing(limit, free):
    select = SelectDetections(1, 0.5, **{limit: 0})
    inputs = [BOXES, f32([MANY, FEW])]
    assert_computes(in_form(select, "rows"), inputs, [f32([[BLANKS]])], free=free)
    assert_computes(in_form(select, "padded"), inputs, [f32([[[ZEROS] * 2]])], free=free)


def test_textboxes_clips_after_suppression_and_has_one_blank_row():
    select = SelectDetections(-1, 0.5, threshold=0.1, clips=True, one_blank=True)
    boxes = f32([[[-9, 0, 1, 1], [0, 0, 9, 1]]] * 2)[:, :, None]
    rows = [[0, 0, 0.9, 0, 0, 1, 1], [0, 0, 0.8, 0, 0, 1, 1]]
    assert_computes(select, [boxes, f32([[[0.9], [0.8]], [[0], [0]]])], [f32([[rows]])])
    assert_computes(select, [boxes, f32([[[0], [0]]] * 2)], [f32([[[[-1] * 7]]])])


WIDE, HALF, FAR = [0, 0, 2, 1], [0, 0, 1, 1], [5, 5, 6, 6]
BEST, SECOND, THIRD = [0, 2, 0.9, *WIDE], [0, 1, 0.7, *HALF], [0, 2, 0.25, *FAR]
YOLO = {
    "another-image-and-class-suppresses": (SelectAcrossClasses(0.5, 0.25), [BEST]),
    "less-overlap-stays": (SelectAcrossClasses(0.51, 0.25, every_class=True), [BEST, SECOND]),
    "threshold-passes": (SelectAcrossClasses(0.5, 0.25, threshold_passes=True), [BEST, THIRD]),
    "overlap-0": (SelectAcrossClasses(0, 0.1), [BEST]),
    "no-suppression": (
        SelectAcrossClasses(1.5, 0.25, every_class=True),
        [BEST, [0, 1, 0.8, *WIDE], SECOND],
    ),
    "nothing": (SelectAcrossClasses(0.5, 0.95), BLANKS),
}


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize(("select", "rows"), YOLO.values(), ids=list(YOLO))
def test_yolo_has_one_list_for_all_classes_and_images(select, rows, free):
    boxes = f32([[HALF, FAR], [WIDE, FAR]])[:, :, None]
    inputs = [boxes, f32([[[0.7, 0.1], [0, 0]], [[0.8, 0.9], [0.1, 0.25]]])]
    assert_computes(in_form(select, "rows"), inputs, [f32([[rows]])], free=free)
    found = [] if rows is BLANKS else rows
    padded = found + [ZEROS] * ((8 if select.overlap > 1 else 4) - len(found))
    assert_computes(in_form(select, "padded"), inputs, [f32([[padded]])], free=free)


def test_a_box_is_suppressed_by_one_that_is_far_ahead_in_the_list():
    apart = f32([[2 * n, 0, 2 * n + 1, 1] for n in range(700)])
    assert Suppression(0.5).keep(np.vstack([apart, apart])).tolist() == list(range(700))


def scattered_boxes(count, variety):
    """As many per area at every count. `variety` is the logarithm of the widest side."""
    rng = np.random.default_rng(0)
    centres = rng.random((count, 2)) * count**0.5 / 2
    halves = np.exp(rng.uniform(-variety, variety, (count, 2)))
    return f32(np.hstack([centres - halves, centres + halves]))


def one_by_one(boxes, threshold, decay, extra):
    """Suppression as SSD states it."""
    kept, areas = [], (boxes[:, 2:] - boxes[:, :2] + extra).prod(axis=1)
    for n, box in enumerate(boxes):
        sides = np.minimum(box[2:], boxes[kept, 2:]) - np.maximum(box[:2], boxes[kept, :2])
        shared = (sides + extra).prod(axis=1) * (sides >= 0).all(axis=1)
        if not np.any(shared / (areas[n] + areas[kept] - shared) > threshold):
            kept.append(n)
            threshold *= decay if threshold > 0.5 else 1
    return kept


@pytest.mark.parametrize("variety", [0.3, 5])
@pytest.mark.parametrize(
    ("threshold", "decay", "inclusive"), [(0.45, 1, False), (0, 1, False), (0.9, 0.99, True)]
)
def test_many_boxes_are_suppressed_as_if_one_by_one(threshold, decay, inclusive, variety):
    boxes = scattered_boxes(1500, variety)
    kept = Suppression(threshold, None, decay, inclusive).keep(boxes)
    assert kept.tolist() == one_by_one(boxes, threshold, decay, inclusive)


@pytest.mark.parametrize(("limit", "growth"), [(200, 2), (None, 20)])
@pytest.mark.parametrize("variety", [0.3, 10])
def test_ten_times_the_boxes_are_far_from_a_hundred_times_the_work(
    variety, limit, growth, monkeypatch
):
    overlaps, pairs = Suppression._overlaps, []

    def counting(self, boxes, others):
        pairs[-1] += (result := overlaps(self, boxes, others)).size
        return result

    monkeypatch.setattr(Suppression, "_overlaps", counting)
    for count in (2_000, 20_000):
        pairs.append(0)
        Suppression(0.45, limit).keep(scattered_boxes(count, variety))
    assert 0 < pairs[1] < growth * pairs[0]
