"""The manual's stand-in for `DetectionModel.detect` gives what OpenCV 4's did."""

import numpy as np
import pytest

from dragon_onnx import convert
from tests.project.test_docs import ROOT, blocks_of

TINY_SSD = """
input: "data" input_shape { dim: 1 dim: 3 dim: 8 dim: 8 }
layer { name: "pool" type: "Pooling" bottom: "data" top: "pool"
  pooling_param { pool: AVE kernel_size: 8 } }
layer { name: "flat" type: "Flatten" bottom: "pool" top: "flat" }
layer { name: "cut" type: "Slice" bottom: "flat" top: "conf" top: "rest"
  slice_param { slice_point: 2 } }
layer { name: "loc" type: "Concat" bottom: ["rest", "rest", "rest", "rest"] top: "loc" }
layer { name: "pri" type: "PriorBox" bottom: "pool" bottom: "data" top: "pri"
  prior_box_param { min_size: 4 variance: 0.1 clip: false } }
layer { name: "out" type: "DetectionOutput" bottom: ["loc", "conf", "pri"] top: "out"
  detection_output_param { num_classes: 2 code_type: CENTER_SIZE keep_top_k: 5
    confidence_threshold: 0.1 nms_param { nms_threshold: 0.4 top_k: 5 } } }
"""


@pytest.mark.parametrize("form", ["rows", "padded"])
def test_detect_gives_the_labels_scores_and_boxes_of_opencv_4(form, tmp_path, monkeypatch):
    cv2 = pytest.importorskip("cv2")
    monkeypatch.chdir(tmp_path)
    (source := tmp_path / "ssd.prototxt").write_text(TINY_SSD)
    convert(source, output="face.onnx", detections=form)
    [recipe] = [x for _, x in blocks_of(ROOT / "docs" / "from-opencv.md") if "def detect" in x]
    exec(recipe.partition("\n\n\nmodel =")[0], names := {})
    model = cv2.dnn.Model("face.onnx")
    model.setInputParams(size=(8, 8), scale=1 / 255)
    labels, scores, boxes = names["detect"](model, np.full((50, 70, 3), (10, 200, 120), np.uint8))
    # As OpenCV 4.14's DetectionModel gave them.
    assert (labels.tolist(), boxes.tolist()) == ([1], [[18, 13, 37, 27]])
    assert scores == pytest.approx([0.7843134])
    nothing = names["detect"](model, np.zeros((50, 70, 3), np.uint8), 0)
    assert [x.shape for x in nothing] == [(0,), (0,), (0, 4)]
