"""Detection layers in the forms that no recorded case has. Expected values are model-written."""

import numpy as np
import pytest

from dragon_onnx import ModelError, VerificationError, convert
from dragon_onnx.ops.detection.suppression import Suppression
from tests.support.one_layer import one_layer
from tests.support.operators import assert_same, f32, run_onnx

FASTER = "rbgirshick/py-faster-rcnn"
MAPS = {"map": (1, 1, 2, 2), "image": (1, 3, 8, 8)}
SSD = {"loc": (1, 8), "conf": (1, 4), "priors": (1, 2, 8)}
RPN = {"scores": (1, 18, 2, 3), "offsets": (1, 36, 2, 3), "info": (1, 3)}
REGIONS = {"map": (1, 6, 4, 4), "rois": (2, 5)}


def prior(fields):
    return "PriorBox", f"prior_box_param {{ {fields} }}"


def output(fields):
    return "DetectionOutput", f"detection_output_param {{ {fields} }}"


def proposal(fields):
    return "Proposal", f"proposal_param {{ {fields} }}"


def python(settings):
    names = 'module: "rpn.proposal_layer" layer: "ProposalLayer"'
    return "Python", f'python_param {{ {names} param_str: "{settings}" }}'


POOLING = "ROIPooling", "roi_pooling_param { pooled_h: 1 pooled_w: 1 }"
NINE_ANCHORS = proposal("ratio: [0.5, 1, 2] scale: [8, 16, 32]")
REFUSALS = {  # id: (layer, inputs, what the error says)
    "no-min-size": (prior(""), MAPS, "positive min_size"),
    "small-max-size": (prior("min_size: 4 max_size: 3"), MAPS, "a larger one"),
    "two-variances": (prior("min_size: 4 variance: [1, 2]"), MAPS, "2 variances"),
    "half-a-pair": (prior("min_size: 4 step_h: 2"), MAPS, "step_w must be positive"),
    "two-steps": (prior("min_size: 4 step: 1 step_h: 2 step_w: 2"), MAPS, "step as well as"),
    "other-classes": (output("num_classes: 3"), SSD, "2 priors need 1x2x3"),
    "only-background": (output("num_classes: 1"), SSD | {"conf": (1, 2)}, "but the background"),
    "growing-eta": (output("num_classes: 2 nms_param { eta: 2 }"), SSD, "at most 1"),
    "no-variances": (output("num_classes: 2"), SSD | {"priors": (1, 1, 8)}, "as PriorBox makes"),
    "fourth-bottom": (output("num_classes: 2"), SSD | {"more": (1, 4)}, "fourth bottom"),
    "no-anchors": (proposal(""), RPN, "one ratio and one scale"),
    "other-anchors": (proposal("ratio: 1 scale: 8"), RPN, "need 1x2xHxW"),
    "two-images": (NINE_ANCHORS, RPN | {"scores": (2, 18, 2, 3)}, "one image"),
    "short-info": (NINE_ANCHORS, RPN | {"info": (1, 2)}, "height, width and zoom"),
    "other-offsets": (NINE_ANCHORS, RPN | {"offsets": (1, 36, 2, 2)}, "need 1x36x2x3"),
    "unknown-key": (python("{feat_stride: 16, gain: 1}"), RPN, "--ignore-field gain"),
    "no-stride": (python("scales: [1, 2, 3]"), RPN, "feat_stride"),
    "no-bins": (("ROIPooling", ""), REGIONS, "at least 1x1"),
    "bare-boxes": (POOLING, REGIONS | {"rois": (2, 4)}, "rows of image"),
    "other-channels": (
        ("PSROIPooling", "psroi_pooling_param { spatial_scale: 1 output_dim: 2 group_size: 2 }"),
        REGIONS,
        "6 channels, but needs 8",
    ),
}


@pytest.mark.parametrize(("layer", "inputs", "says"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal_says_why(layer, inputs, says, tmp_path):
    with pytest.raises(ModelError, match=says):
        exported(tmp_path, layer, inputs)


def exported(folder, layer, inputs, tops=("y",), **options):
    convert(one_layer(folder, *layer, inputs, tops), output=folder / "net.onnx", **options)
    return folder / "net.onnx"


def test_rois_may_have_ones_appended(tmp_path):
    model = exported(tmp_path, POOLING, {"map": (1, 1, 2, 2), "rois": (1, 5, 1, 1)})
    [y] = run_onnx(model, f32([[[[1, 2], [3, 4]]]]), f32([0, 0, 0, 1, 0]).reshape(1, 5, 1, 1))
    assert_same(y, f32([[[[2]]]]))


def test_the_python_proposal_layer_has_a_column_of_scores(tmp_path):
    inputs = {"scores": (1, 6, 1, 1), "offsets": (1, 12, 1, 1), "info": (1, 3)}
    layer = python("{feat_stride: 4, scales: [1]}")
    model = exported(tmp_path, layer, inputs, ("rois", "z"), fork=FASTER)
    scores = f32([9, 9, 9, 0.7, 0.5, 0.6]).reshape(1, 6, 1, 1)
    rois, kept = run_onnx(model, scores, np.zeros((1, 12, 1, 1), "f4"), f32([[99, 99, 1]]))
    # Of the anchors 23x12, 16x16 and 11x22, two are too thin.
    assert_same(rois, f32([[0, 0, 0, 16, 16]]))
    assert_same(kept, f32([[0.5]]))


def test_dragon_proposes_over_a_pyramid_and_sorts_by_level(tmp_path):
    layer = proposal(
        "stride: [4, 8] ratio: 1 scale: [1, 1] min_size: 0 nms_thresh: 0.9 "
        "min_level: 1 max_level: 3 canonical_level: 2 canonical_scale: 8"
    )
    inputs = {"fine": (2, 1, 1, 2), "coarse": (2, 1, 1, 1)}
    inputs |= {"scores": (2, 3), "offsets": (2, 4, 3), "info": (2, 3)}
    model = exported(tmp_path, layer, inputs, ("a", "b", "c"), format="dragon-caffe")
    offsets = np.zeros((2, 4, 3), "f4")
    offsets[1, 1, 0] = 0.5  # moves the second image's first anchor down by 2
    small, middle, large = run_onnx(
        model,
        *(np.zeros(inputs[name], "f4") for name in ("fine", "coarse")),
        f32([[1, 2, 3], [3, 2, 1]]),
        offsets,
        f32([[99, 99, 1], [99, 8, 1]]),
    )
    assert_same(small, f32([[0, 4, 0, 8, 4], [0, 0, 0, 4, 4], [1, 0, 2, 4, 6], [1, 4, 0, 7, 4]]))
    assert_same(middle, f32([[0, 0, 0, 8, 8], [1, 0, 0, 7, 8]]))
    assert_same(large, f32([[0, 0, 0, 1, 1]]))


def test_verification_gives_work_to_a_detector_that_finds_nothing(tmp_path, monkeypatch):
    layer = output("num_classes: 2 confidence_threshold: 50")
    exported(tmp_path, layer, SSD)
    monkeypatch.setattr(Suppression, "emit", lambda self, g, boxes, eligible, *_: eligible)
    wide = {"loc": (1, 400), "conf": (1, 200), "priors": (1, 2, 400)}
    with pytest.raises(VerificationError, match="DetectionOutput"):
        exported(tmp_path, layer, wide)


FASTER_RCNN = """
input: "map" input_shape { dim: [1, 18, 4, 5] }
input: "offsets" input_shape { dim: [1, 36, 4, 5] }
input: "info" input_shape { dim: [1, 3] }
layer { name: "propose" type: "%s" bottom: ["map", "offsets", "info"] top: "rois" %s }
layer { name: "pool" type: "ROIPooling" bottom: ["map", "rois"] top: "pooled"
        roi_pooling_param { pooled_h: 1 pooled_w: 1 spatial_scale: 0.0625 } }
layer { name: "flat" type: "Flatten" bottom: "pooled" top: "y" }
"""


@pytest.mark.parametrize("layer", [NINE_ANCHORS, python("feat_stride: 16")], ids=lambda x: x[0])
def test_proposals_feed_pooling_at_any_size(layer, tmp_path):
    (tmp_path / "net.prototxt").write_text(FASTER_RCNN % layer)
    free = {"map": [2, 3], "offsets": [2, 3]}
    convert(tmp_path / "net.prototxt", output=tmp_path / "net.onnx", dynamic_axes=free, fork=FASTER)
    features = np.random.default_rng(0).random((1, 18, 2, 3), np.float32)
    # Every anchor covers so small an image, so one roi is left, and it is the whole map.
    [y] = run_onnx(
        tmp_path / "net.onnx", features, np.zeros((1, 36, 2, 3), "f4"), f32([[32, 48, 1]])
    )
    assert_same(y, features.max(axis=(2, 3)))


def test_the_image_as_a_fourth_bottom_changes_nothing(tmp_path):
    model = one_layer(tmp_path, *output("num_classes: 2"), SSD | {"image": (1, 3, 4, 4)})
    convert(model, None, tmp_path / "out.onnx")
    priors = f32([[[0, 0, 0.25, 0.25, 0.5, 0.5, 1, 1], [1] * 8]])
    feeds = f32([[0] * 8]), f32([[0, 0.25, 0, 0.75]]), priors, np.ones((1, 3, 4, 4), "f4")
    rows = [[0, 1, 0.75, 0.5, 0.5, 1, 1], [0, 1, 0.25, 0, 0, 0.25, 0.25]]
    assert_same(run_onnx(tmp_path / "out.onnx", *feeds)[0], f32([[rows]]))


@pytest.mark.parametrize("opset", [11, 13, 17])
def test_a_decaying_threshold_works_with_any_number_of_priors(opset, tmp_path):
    layer = output("num_classes: 2 nms_param { nms_threshold: 0.875 eta: 0.625 }")
    model, dynamic = one_layer(tmp_path, *layer, SSD), {"loc": [1], "conf": [1], "priors": [2]}
    convert(model, None, tmp_path / "out.onnx", dynamic_axes=dynamic, opset_version=opset)
    # The second box overlaps the first by 0.75, which is too much only after the decay.
    priors = f32([[[0, 0, 1, 1, 0, 0, 1, 0.75, 2, 2, 3, 3], [1] * 12]])
    feeds = f32([[0] * 12]), f32([[0, 0.75, 0, 0.5, 0, 0.25]]), priors
    rows = [[0, 1, 0.75, 0, 0, 1, 1], [0, 1, 0.25, 2, 2, 3, 3]]
    assert_same(run_onnx(tmp_path / "out.onnx", *feeds)[0], f32([[rows]]))


def test_opencvs_clip_limits_boxes_before_suppression(tmp_path):
    model = one_layer(tmp_path, *output("num_classes: 2 clip: 1"), SSD)
    convert(model, None, tmp_path / "out.onnx")
    # They overlap by a fifth of their union as they are, and wholly inside the image.
    priors = f32([[[-2, 0, 1, 0.5, 0, 0, 3, 0.5], [1] * 8]])
    [rows] = run_onnx(tmp_path / "out.onnx", f32([[0] * 8]), f32([[0, 0.75, 0, 0.5]]), priors)
    assert_same(rows, f32([[[[0, 1, 0.75, 0, 0, 1, 0.5]]]]))
