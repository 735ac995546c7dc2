"""Agreement, on results whose figures can be worked out from the definitions."""

import numpy as np
import pytest

from dragon_onnx.precision import boxes, measures
from dragon_onnx.precision.boxes import MatchedBoxes, MatchedPriors
from dragon_onnx.precision.measures import Noise, Results, Scores

FACE = [0, 1, 0.9, 0.1, 0.1, 0.3, 0.3]
FAR = [0, 1, 0.8, 0.6, 0.6, 0.9, 0.9]


def figures(measure, expected, actual, *batch):
    measure.add(
        *(Results({k: np.float32(x) for k, x in y.items()}, *batch) for y in (expected, actual))
    )
    return [(x.measure, pytest.approx(x.value, 1e-4), x.compared) for x in measure.figures()]


def with_score(row, score):
    return [*row[:2], score, *row[3:]]


@pytest.mark.parametrize(
    ("expected", "actual", "share", "count"),
    [
        ([FACE, FAR], [FAR, FACE], 1, 2),
        ([FACE, FAR], [FACE], 0.5, 2),
        ([FACE], [FACE, FAR], 0.5, 2),
        ([FACE], [FACE, with_score(FAR, 0.2), [0] * 7], 1, 1),
        ([with_score(FACE, 0.52)], [with_score(FACE, 0.48)], 1, 1),
        ([FACE], [with_score(FACE, 0.3)], 0, 1),
        ([FACE], [[0, 2, *FACE[2:]]], 0, 2),
        ([FACE], [[1, *FACE[1:]]], 0, 2),
        ([FACE], [[*FACE[:3], 0.15, 0.1, 0.35, 0.3]], 1, 1),  # they overlap by 3/5
        ([FACE], [[*FACE[:3], 0.2, 0.1, 0.4, 0.3]], 0, 2),  # by 1/3
        ([FACE], [[0, *[-1] * 6]], 0, 1),
        ([FACE], [[np.nan] * 7], 0, 1),
    ],
)
def test_matched_boxes(expected, actual, share, count):
    measure = MatchedBoxes("y", boxes.from_rows("y"))
    assert figures(measure, {"y": expected}, {"y": actual}) == [("matched boxes", share, count)]


def test_no_boxes_give_no_figure():
    blank = {"y": [[0, *[-1] * 6]]}
    assert figures(MatchedBoxes("y", boxes.from_rows("y")), blank, blank) == []


def test_raw_candidates_are_suppressed_and_the_background_is_left_out():
    corners = [[FACE[3:], FACE[3:], FAR[3:], FAR[3:], FAR[3:]]]
    rest = [[0.9, 0.1]] * 3
    expected = {"b": corners, "s": [[[0.1, 0.9], [0.2, 0.8], *rest]]}
    actual = {"b": corners, "s": [[[0.9, 0.1], [0.2, 0.8], *rest]]}
    measure = MatchedBoxes("b", boxes.from_candidates("b", "s"))
    assert figures(measure, expected, actual) == [("matched boxes", 1, 1)]


def test_undecoded_boxes_are_matched_by_prior():
    offsets, scores = np.tile([1.0, -1], (1, 7, 2)), [[[0.9]] * 3 + [[0]] * 4]
    moved = offsets + np.reshape([0.4, 0.6, 0, 9, 9, 9, 9], (7, 1))
    found = figures(MatchedPriors("b", "s"), {"b": offsets, "s": scores}, {"b": moved, "s": scores})
    assert found == [("matched boxes", 0.5, 4)]  # the second is lost, and comes back elsewhere


def test_regions_may_change_places():
    rois, scores = np.array([[0, 0, 0, 9, 9], [0, 20, 20, 39, 39]]), np.array([[0, 1], [0.3, 0.7]])
    expected = {"r": rois, "s": scores, "o": np.zeros((2, 8))}
    swapped = {name: x[::-1] for name, x in expected.items()}
    for offsets, share, count in ((0, 1, 2), (0.5, 0, 4)):
        measure = MatchedBoxes("s", boxes.from_regions("r", "s", "o"))
        actual = swapped | {"o": np.full((2, 8), offsets)}
        assert figures(measure, expected, actual) == [("matched boxes", share, count)]


@pytest.mark.parametrize(
    ("actual", "psnr", "agreement"),
    [
        ([0.1, 9.9], 40, 0.96),
        ([0, 10], 150, 1),
        ([0, np.inf], 0, 0),
        ([0, np.nan], 0, 0),
        ([0], 0, 0),
    ],
)
def test_psnr(actual, psnr, agreement):
    measure = Noise("y")
    assert figures(measure, {"y": [0, 10]}, {"y": actual}) == [("PSNR", psnr, 2)]
    assert measure.figures()[0].agreement == pytest.approx(agreement)


def test_top_1_allows_ties_and_no_nan():
    x, y = (
        np.array([[1, 0], [1, 1], [1, 0], [1, 0]]),
        np.array([[2, 1], [0, 1], [0, 1], [np.nan, 0]]),
    )
    assert measures.same_best(x, y, 1).tolist() == [True, True, False, False]


def test_rows_that_only_fill_a_batch_do_not_count():
    expected, actual = {"y": [[1, 0], [0, 1], [1, 0]]}, {"y": [[1, 0], [1, 0], [1, 0]]}
    assert figures(Scores("y"), expected, actual, 3, 2) == [("top-1", 0.5, 2)]


def test_a_vector_whose_best_place_never_changes_gets_psnr_too():
    found = figures(Scores("y"), {"y": [[10, 0], [10, 0]]}, {"y": [[9, 1], [9, 1]]})
    assert found == [("top-1", 1, 2), ("PSNR", 20, 4)]
