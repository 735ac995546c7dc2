"""A detector's forms of result, its pictures, and its use from OpenCV."""

import numpy as np
import pytest
from onnx import load_tensor, numpy_helper
from PIL import Image

from dragon_onnx import ModelError, UsageError, VerificationError, convert, verify_onnx
from dragon_onnx.frontends.darknet import pictures
from dragon_onnx.precision.result import BOXES as BOXES_MEASURE
from tests.frontends.darknet.nets import case, edited, results, write
from tests.support.frameworks import needs, python_of
from tests.support.runtimes import installed_runtimes

# Three cells in a row, whose boxes are twice as wide: neighbours overlap by 1/3.
HEAD = "[net] width=3 height=1 channels=7 [yolo] classes=2 anchors=2,1"
BOXES = [[-1 / 6, 0, 1 / 2, 1], [1 / 6, 0, 5 / 6, 1], [1 / 2, 0, 7 / 6, 1]]
SCORES = np.array([[0.6, 0.1], [0.9, 0.3], [0.4, 0.7]])


def head_input(*scores):
    x = np.zeros((len(scores), 7, 1, 3))
    x[:, 4], x[:, 5:, 0] = 30, np.log(np.divide(scores, np.subtract(1, scores))).swapaxes(1, 2)
    return x


def rows_of(found, image=0):
    return [[image, label, SCORES[box, label], *BOXES[box]] for box, label in found]


@pytest.mark.parametrize(
    ("options", "found"),
    [
        ({}, [(1, 0), (2, 1), (0, 0), (2, 0), (1, 1)]),
        ({"fork": "pjreddie/darknet"}, [(1, 0), (2, 1), (0, 0)]),
        ({"overlap_threshold": 0.3}, [(1, 0), (2, 1)]),
        ({"overlap_threshold": 0.01, "score_threshold": 0}, [(1, 0), (2, 1), (0, 1)]),
        ({"overlap_threshold": 1, "score_threshold": 0.65}, [(1, 0), (2, 1)]),
    ],
)
def test_rows_are_darknets_selection_with_the_best_first(options, found, tmp_path):
    for run in installed_runtimes():
        [rows] = results(
            write(tmp_path, HEAD), head_input(SCORES), tmp_path, run, detections="rows", **options
        )
        np.testing.assert_allclose(rows, [[rows_of(found)]], atol=1e-6)


def test_each_form_of_a_batch(tmp_path):
    files, nothing = write(tmp_path, HEAD), np.full((3, 2), 0.01)
    options = {"dynamic_axes": {"data": [0]}}

    def form(name, *scores, **more):
        return results(files, head_input(*scores), tmp_path, detections=name, **options, **more)

    boxes, scores = form("raw", nothing, SCORES)
    np.testing.assert_allclose(boxes, [BOXES, BOXES], atol=1e-6)
    np.testing.assert_allclose(scores, [nothing, SCORES], atol=1e-6)
    [padded] = form("padded", nothing, SCORES, overlap_threshold=0.3)
    np.testing.assert_allclose(padded, [[rows_of([(1, 0), (2, 1)], 1) + [[0] * 7] * 10]], atol=1e-6)
    assert form("rows", nothing, nothing)[0].tolist() == [[[[0] + [-1] * 6, [1] + [-1] * 6]]]
    assert not form("padded", nothing)[0].any()


@pytest.mark.parametrize("kind", ["greedynms", "diounms"])
def test_an_overlap_with_distances_is_refused_unless_plain_overlap_is_chosen(kind, tmp_path):
    files = write(tmp_path, f"{HEAD} nms_kind={kind}")
    with pytest.raises(ModelError, match=f"(?s)nms_kind={kind}.*--plain-overlap"):
        convert(*files, detections="rows")
    convert(*files, detections="raw")
    chosen = {"detections": "rows", "plain_overlap": True, "overlap_threshold": 0.3}
    assert results(files, head_input(SCORES), tmp_path, **chosen)[0].shape == (1, 1, 2, 7)
    again = verify_onnx(*files, onnx=tmp_path / "out.onnx").built_in
    assert (again["overlap_threshold"], again["plain_overlap"]) == ("0.3", "true")


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("route", {"detections": "rows"}, "needs a head"),
        ("yolo", {"score_threshold": 0}, "needs --detections"),
        ("yolo", {"detections": "raw", "plain_overlap": True}, "needs --detections"),
        ("yolo", {"detections": "rows", "overlap_threshold": 45}, "from 0 to 1"),
    ],
)
def test_a_flag_that_cannot_apply_is_refused(name, options, words):
    with pytest.raises(UsageError, match=words):
        convert(*case(name), **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("yolo", {}),
        ("yolo", {"dynamic_axes": {"data": [0, 2, 3]}}),
        ("yolo", {"detections": "raw"}),
        ("region", {"fork": "opencv/opencv"}),
        ("cfg_training", {}),
    ],
)
def test_both_of_opencvs_ways_name_the_outputs(name, options, tmp_path):
    cv2 = pytest.importorskip("cv2")
    outputs = list(convert(*case(name), tmp_path / "out.onnx", **options).outputs)
    net = cv2.dnn.readNet(str(tmp_path / "out.onnx"))
    assert list(net.getUnconnectedOutLayersNames()) == outputs
    assert [net.getLayerNames()[i - 1] for i in net.getUnconnectedOutLayers()] == outputs


def test_reduced_precision_is_judged_by_the_boxes_of_all_heads(tmp_path):
    Image.effect_mandelbrot((48, 32), (-2, -1, 1, 1), 30).save(tmp_path / "a.png")
    found = convert(*case("yolo"), precision="float16", samples={"data": tmp_path / "a.png"})
    assert [(x.output, x.measure) for x in found.precision.figures] == [("yolo_4", BOXES_MEASURE)]


@pytest.mark.parametrize("fit", [pictures.resized, pictures.letterboxed, pictures.cropped])
def test_the_last_row_is_black_where_darknets_rounding_makes_it_so(fit):
    result = fit(np.full((2, 2, 1), 200, np.uint8), 42, 42)
    np.testing.assert_allclose(result[:, 0, 0], [200] * 41 + [0], atol=1e-3)


def test_resizing_aligns_the_corners():
    ramp = np.array([[[0], [90]], [[60], [150]]], np.uint8)
    expected = np.add.outer([0, 30, 60], [0, 30, 60, 90])
    np.testing.assert_allclose(pictures.resized(ramp, 3, 4)[..., 0], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("sections", "options", "expected"),
    [
        ("[yolo] classes=1 mask=0", {}, [[0, 0.5, 1]] * 3),
        ("letter_box=1 [yolo] classes=1", {}, [[0.5] * 3, [0, 0.5, 1], [0.5] * 3]),
        ("[yolo] classes=1", {"fork": "pjreddie/darknet"}, [[0.5] * 3, [0, 0.5, 1], [0.5] * 3]),
        ("[yolo] classes=1", {"fork": "opencv/opencv"}, np.divide([[26, 128, 230]] * 3, 255)),
        ("[yolo] classes=1", {"scale": 1 / 255}, [[0, 127.5, 255]] * 3),
        ("[avgpool]", {}, [[3 / 8, 4 / 8, 5 / 8]] * 3),
    ],
)
def test_a_picture_is_fitted_as_the_fork_does(sections, options, expected, tmp_path):
    picture = np.zeros((2, 6, 3), np.uint8)
    picture[..., 0] = np.arange(6) * 51
    Image.fromarray(picture).save(tmp_path / "a.png")
    sections = sections.replace("[yolo]", "[dropout] [route] layers=0,0 [yolo]")
    files = write(tmp_path, f"[net] width=3 height=3 channels=3 {sections}")
    samples = {"data": tmp_path / "a.png"}
    found = convert(*files, samples=samples, save_sample=tmp_path / "saved", **options)
    saved = numpy_helper.to_array(load_tensor(next(tmp_path.rglob("input_0.pb"))))
    np.testing.assert_allclose(saved[0, 0], expected, atol=1e-4)
    assert not found.warnings


@needs("opencv4")
@pytest.mark.parametrize(
    ("name", "fork"),
    [
        ("yolo", None),
        ("batch_norm_epsilon", None),
        ("batch_norm_epsilon", "pjreddie/darknet"),
        ("region", "opencv/opencv"),
    ],
)
def test_opencv_4_can_be_the_witness_of_each_reading(name, fork):
    found = convert(*case(name), fork=fork, against=python_of("opencv4")).verification.against
    assert found.outputs
    assert found.max_error < 1e-4


@needs("opencv4")
def test_opencv_4_shows_a_key_that_it_does_not_read(tmp_path):
    files = edited("upsample", tmp_path, (rb"stride=-\d", b"stride=1"))
    with pytest.raises(VerificationError, match=r"first to differ from OpenCV.*upsample"):
        convert(*files, against=python_of("opencv4"))
