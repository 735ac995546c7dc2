"""Agreement, on results whose figures can be worked out from the definitions."""

from functools import partial

import numpy as np
import pytest

from dragon_onnx.precision import boxes, metrics
from dragon_onnx.precision.boxes import MatchedBoxes, MatchedPriors
from dragon_onnx.precision.metrics import (
    BestClass,
    Labels,
    Noise,
    Results,
    mean_interval,
    share_interval,
)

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
    assert metrics.same_best(x, y, 1).tolist() == [True, True, False, False]


def test_rows_that_only_fill_a_batch_do_not_count():
    expected, actual = {"y": [[1, 0], [0, 1], [1, 0]]}, {"y": [[1, 0], [1, 0], [1, 0]]}
    assert figures(BestClass("y"), expected, actual, 3, 2) == [("top-1", 0.5, 2)]


@pytest.mark.parametrize(
    ("agreed", "count", "interval"),
    [(50, 50, [0.9287, 1]), (0, 10, [0, 0.2775]), (81, 263, [0.2553, 0.3662]), (1, 1, [0.2065, 1])],
)
def test_wilsons_interval(agreed, count, interval):
    tallies = [(place < agreed, 1) for place in range(count)]
    assert share_interval(tallies) == pytest.approx(interval, abs=1e-4)


def test_the_pixels_of_a_sample_are_not_independent():
    """One picture of ten is all wrong, which says no more than one class of ten would."""
    expected, measure = np.zeros((10, 8, 8)), Labels("y", "pixel labels", np.equal)
    actual = expected + (np.arange(10) == 0)[:, None, None]
    assert figures(measure, {"y": expected}, {"y": actual}, 10) == [("pixel labels", 0.9, 640)]
    assert measure.figures()[0].interval == pytest.approx([0.5958, 0.9821], abs=1e-4)


def test_students_interval():
    """The mean is 3, its standard error the root of 1/2, and t is 2.776."""
    factor = np.exp(2.776 * 0.5**0.5 / 3)
    assert mean_interval([(x, 1) for x in range(1, 6)]) == pytest.approx(
        [3 / factor, 3 * factor], 2e-3
    )


def test_the_interval_of_psnr_holds_the_truth_as_often_as_it_says():
    rng, hits = np.random.default_rng(0), 0
    for _ in range(400):
        measure, expected = Noise("y"), np.ones((50, 4))
        figures(measure, {"y": expected}, {"y": rng.normal(expected, 0.01)}, 50)
        low, high = measure.figures()[0].interval
        hits += low <= 0.96 <= high
    assert 0.92 < hits / 400 < 0.98


@pytest.mark.parametrize(("first", "share"), [(0.1, 0.5), (-3, 1)])
def test_probabilities_are_judged_at_a_half_and_logits_at_0(first, share):
    sides = (Labels("y", "labels", partial(metrics.same_side, line=x)) for x in (0.5, 0))
    found = figures(metrics.YesOrNo(*sides), {"y": [first, 0.6]}, {"y": [first, 0.4]})
    assert found == [("labels", share, 2)]
