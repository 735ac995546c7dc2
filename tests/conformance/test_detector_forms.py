"""`--detections padded` and `raw` hold what the recorded rows of each detector hold."""

import numpy as np
import onnx
import pytest

from tests.conformance import recorded
from tests.conformance.checking import assert_same_detections, convert
from tests.support.models import CASES
from tests.support.runtimes import installed_runtimes
from tests.support.tensorrt import beyond_tensorrt

DETECTORS = [
    "caffe-forks/ssd-whole",
    "caffe-forks/ssd-dynamic",
    "caffe-forks/detection-own-locations",
    "caffe-more-forks/refinedet-whole",
    "caffe-more-forks/yolo-detection-two-maps",
    "caffe-more-forks/yolov3-detection-two-maps",
]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("name", DETECTORS)]


def results_of(name, form, folder):
    """Yield the recorded rows and the export's outputs, for each run and runtime."""
    assert convert(CASES / name, folder, "--detections", form) == 0
    path = folder / "out.onnx"
    assert not beyond_tensorrt(path)
    graph = onnx.load(path).graph
    for inputs, expected in recorded.read_runs(CASES / name):
        [(_, rows)] = expected.values()
        feeds = {x.name: inputs[x.name] for x in graph.input}
        for run in installed_runtimes():
            yield rows.reshape(-1, 7), run(path, [y.name for y in graph.output], feeds)


def test_padded_has_the_rows_and_then_zeros(name, tmp_path):
    for rows, [padded] in results_of(name, "padded", tmp_path):
        assert_same_detections(padded, rows)
        assert not padded[0, 0, np.count_nonzero(rows[:, 2] > 0) :].any()
    declared = onnx.load(tmp_path / "out.onnx").graph.output[0].type.tensor_type.shape.dim
    is_dynamic = "--dynamic" in recorded.read_spec(CASES / name).get("args", ())
    assert is_dynamic or tuple(size.dim_value for size in declared) == padded.shape


def test_raw_has_each_rows_box_and_score_and_no_selection(name, tmp_path):
    errors = []
    for rows, (boxes, scores) in results_of(name, "raw", tmp_path):
        for image, label, score, *box in rows[rows[:, 2] > 0]:
            # YOLO's rows all say image 0, and count labels from 1.
            images, column = (..., int(label) - 1) if "yolo" in name else (int(image), int(label))
            own = boxes[:, :, column] if boxes.ndim == 4 else boxes
            candidates = np.concatenate([scores[:, :, column, None], own], axis=2)[images]
            errors.append(np.abs(candidates - [score, *box]).max(axis=-1).min())
    assert max(errors) < 1e-3
    used = {node.op_type for node in onnx.load(tmp_path / "out.onnx").graph.node}
    assert not used & {"NonMaxSuppression", "NonZero", "TopK", "Loop"}
