"""How a fork is chosen, and the forks' rules that no recorded case has.

Expected values are model-written, from the formulas, unless a table says otherwise.
"""

import json
from itertools import pairwise

import numpy as np
import pytest

from dragon_onnx import ModelError, Net, UsageError, convert
from dragon_onnx.cli import main
from dragon_onnx.formats import caffemodel, wire
from dragon_onnx.frontends.caffe.forks import hed, known_forks
from tests.support.caffe_nets import export, layer, refused
from tests.support.models import ROOT, write_net
from tests.support.one_layer import one_layer
from tests.support.operators import assert_same, f32, run_onnx

BVLC, HED, NVCAFFE, OPENCV = "BVLC/caffe", "s9xie/hed", "NVIDIA/caffe", "opencv/opencv"
EDGE_SAMPLE = "opencv/edge_detection"
SSD_INPUTS = {"loc": (1, 8), "conf": (1, 4), "priors": (1, 2, 8)}
SSD_FEEDS = f32([[0] * 8]), f32([[0, 0.25, 0, 0.75]]), f32([[[0, 0, 1, 1, 2, 2, 3, 3], [1] * 8]])


def padding(pad=1, more=""):
    fields = f"num_output: 1 kernel_size: 1 pad: {pad} weight_filler {{ value: 1 }} {more}"
    return layer("Convolution", "x", "wide", f"convolution_param {{ {fields} }}")


CROP = layer("Crop", "wide x", "y")
PICTURE = np.arange(1, 17, dtype="f4").reshape(1, 1, 4, 4)
SHIFTED = np.pad(PICTURE, [(0, 0), (0, 0), (1, 0), (1, 0)])[..., :4, :4]


def test_a_crop_with_three_readings_names_the_flag_for_each(tmp_path):
    problem = refused(tmp_path, padding() + CROP)
    assert problem.code == "ambiguous"
    assert f"--fork {BVLC}" in problem.next_step
    assert f"--fork {HED}" in problem.next_step
    assert f"--fork {EDGE_SAMPLE}" in problem.next_step


def test_opencvs_sample_crops_the_middle_at_every_size(tmp_path):
    text = layer("Tile", "x", "wide", "tile_param { axis: 3 tiles: 2 }") + CROP
    model = export(tmp_path, text, fork=EDGE_SAMPLE, dynamic_axes={"x": [2, 3]}).model
    assert_same(run_onnx(model, f32([[[[1, 2, 3, 4]]]]))[0], f32([[[[3, 4, 1, 2]]]]))
    assert_same(run_onnx(model, f32([[[[1, 2, 3]]]]))[0], f32([[[[2, 3, 1]]]]))


@pytest.mark.parametrize(("fork", "want"), [(BVLC, SHIFTED), (HED, PICTURE), (OPENCV, SHIFTED)])
def test_the_named_fork_counts_in_any_letter_case(fork, want, tmp_path):
    result = export(tmp_path, padding() + CROP, fork=fork.swapcase())
    assert_same(run_onnx(result.model, PICTURE)[0], want)
    assert result.reading == {"fork": fork}
    assert fork in [entry.value for entry in result.model.metadata_props]


ONE_READING = {  # id: the net, which can only be BVLC's, or is the same in both
    "offset-zero": padding(0) + CROP,
    "dilation": padding(more="dilation: 2") + CROP,
    "layer-that-hed-lacks": padding() + layer("ELU", "wide", "e") + layer("Crop", "e x", "y"),
    "crop-param-elsewhere": padding() + CROP + layer("Crop", "y x", "z", "crop_param { axis: 2 }"),
    "half-an-offset-elsewhere": padding()
    + CROP
    + layer("Pooling", "x", "p", "pooling_param { kernel_size: 2 pad: 1 }")
    + layer("Crop", "p x", "z"),
    "half-an-offset": layer("Pooling", "x", "wide", "pooling_param { kernel_size: 2 pad: 1 }")
    + CROP,
}


@pytest.mark.parametrize("text", ONE_READING.values(), ids=list(ONE_READING))
def test_a_crop_with_one_reading_asks_nothing(text, tmp_path):
    assert export(tmp_path, text).reading == {"fork": BVLC}


def test_another_forks_layer_settles_a_crop_only_if_that_fork_has_bvlcs(tmp_path):
    early = layer("Dropout", "y", "z", "dropout_param { scale_train: false }")
    assert refused(tmp_path, padding() + CROP + early).code == "ambiguous"
    model = export(tmp_path, padding() + CROP + "default_forward_type: FLOAT").model
    assert_same(run_onnx(model, PICTURE)[0], SHIFTED)


def test_hed_refuses_what_it_cannot_align(tmp_path):
    problem = refused(tmp_path, ONE_READING["half-an-offset"], fork=HED)
    assert "0.5" in problem.message


def test_the_old_type_crop_is_heds(tmp_path):
    text = padding() + 'layers { name: "y" type: CROP bottom: "wide" bottom: "x" top: "y" }'
    assert_same(run_onnx(export(tmp_path, text).model, PICTURE)[0], PICTURE)


def test_a_net_keeps_its_fork_when_it_is_read_again(tmp_path):
    export(tmp_path, padding() + CROP, fork=HED)
    net = Net(tmp_path / "net.prototxt", fork=HED)
    assert_same(run_onnx(net.export().model, PICTURE)[0], PICTURE)


def test_an_unknown_fork_is_a_usage_error_that_suggests_one(tmp_path):
    with pytest.raises(UsageError, match=HED):
        export(tmp_path, padding(), fork="hed")


def test_the_manual_lists_every_fork():
    page = (ROOT / "docs/reference/known-forks.md").read_text("utf-8")
    assert [fork.name for fork in known_forks() if f"| `{fork.name}` |" not in page] == []


def test_a_forks_address_names_it_too(tmp_path):
    result = export(tmp_path, padding() + CROP, fork=f"https://github.com/{HED}.git")
    assert result.reading == {"fork": HED}


def test_dragons_dialect_has_no_forks(tmp_path):
    with pytest.raises(UsageError, match="no forks"):
        export(tmp_path, layer("ReLU", "x", "y"), format="dragon-caffe", fork=HED)


def test_ops_lists_every_fork(capsys):
    assert main(["ops", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)["forks"]
    names = [fork.name for fork in known_forks()]
    assert [fork["name"] for fork in listed[: len(names)]] == names  # Darknet's follow
    assert len({name.lower() for name in names}) == len(names)


def test_reverse_without_an_axis_follows_the_evidence(tmp_path):
    reverse, x = layer("Reverse", "x", "y"), f32([[[1]], [[2]]])
    assert refused(tmp_path, reverse, x.shape).next_step.count("--fork") == 2
    export(tmp_path, reverse, (1, 2))  # one row is the same either way
    lstm = layer("Lstm", "x", "z", "lstm_param { num_output: 1 weight_filler { value: 1 } }")
    assert_same(run_onnx(export(tmp_path, reverse + lstm, x.shape).model, x)[0], x[::-1])
    synopsys = "foss-for-synopsys-dwc-arc-processors/synopsys-caffe"
    assert_same(run_onnx(export(tmp_path, reverse, x.shape, fork=synopsys).model, x)[0], x)


NORM, PAIR = layer("BatchNorm", "x", "y"), f32([[[[5]], [[8]]]])
MEAN, VARIANCE, SCALE, SHIFT = f32([[1, 2], [4e-4, 9e-4], [2, 3], [10, 20]])


def normalized(epsilon, scale=SCALE, shift=SHIFT):
    return (PAIR.ravel() - MEAN) / np.sqrt(VARIANCE + epsilon) * scale + shift


def test_a_factor_of_zero_is_asked_about_unless_the_net_shows_nvcaffe(tmp_path):
    blobs = {"y": [MEAN, VARIANCE, f32([0])]}
    problem = refused(tmp_path, NORM, PAIR.shape, blobs)
    assert f"--fork {NVCAFFE}" in problem.next_step
    result = export(tmp_path, "default_forward_type: FLOAT16\n" + NORM, PAIR.shape, blobs)
    assert result.reading == {"fork": NVCAFFE}
    np.testing.assert_allclose(run_onnx(result.model, PAIR)[0].flat, normalized(1e-5, 1, 0), 1e-5)
    export(tmp_path, NORM, PAIR.shape, {"y": [0 * MEAN, 0 * MEAN, f32([0])]})


ORDERS = {  # release: (blobs, whether they have four axes, eps)
    "0.14-cudnn": ([SCALE, SHIFT, f32([0]), MEAN, VARIANCE], True, 1e-4),
    "0.15": ([SCALE, SHIFT, MEAN, VARIANCE, f32([0])], False, 1e-5),
    "0.15-cudnn": ([SCALE, SHIFT, MEAN, VARIANCE, f32([0])], True, 1e-5),
    "0.16": ([MEAN, VARIANCE, f32([0]), SCALE, SHIFT], False, 1e-5),
}


@pytest.mark.parametrize(("blobs", "has_four_axes", "epsilon"), ORDERS.values(), ids=list(ORDERS))
def test_five_blobs_are_read_in_their_releases_order(blobs, has_four_axes, epsilon, tmp_path):
    blobs = [blob.reshape(1, -1, 1, 1) if has_four_axes else blob for blob in blobs]
    model = export(tmp_path, NORM, PAIR.shape, {"y": blobs}).model
    np.testing.assert_allclose(run_onnx(model, PAIR)[0].flat, normalized(epsilon), 1e-5)


def test_the_sign_of_a_blob_does_not_choose_the_release(tmp_path):
    blobs = [x.reshape(1, -1, 1, 1) for x in (MEAN, VARIANCE, f32([0]), SCALE, -VARIANCE)]
    assert "scale_bias: true" in refused(tmp_path, NORM, PAIR.shape, {"y": blobs}).next_step
    text = layer("BatchNorm", "x", "y", "batch_norm_param { scale_bias: true }")
    [y] = run_onnx(export(tmp_path, text, PAIR.shape, {"y": blobs}).model, PAIR)
    np.testing.assert_allclose(y.flat, normalized(1e-5, SCALE, -VARIANCE), 1e-5)


def test_the_order_of_five_single_values_comes_from_a_wider_layer(tmp_path):
    blobs = {"y": [f32([n]) for n in (1, 4, 1, 3, 10)]}  # in the order of release 0.16
    assert "scale_bias: true" in refused(tmp_path, NORM, (1, 1), blobs).next_step
    text = NORM + layer("Concat", "x x", "two") + layer("BatchNorm", "two", "z")
    model = export(tmp_path, text, (1, 1), blobs | {"z": ORDERS["0.16"][0]}).model
    np.testing.assert_allclose(run_onnx(model, f32([[5]]))[0], [[16]], 1e-5)


def binary_net(folder, kind, extra, on_data=b""):
    def text(number, value):
        return wire.prefix(number, len(value)) + value.encode()

    data = text(1, "x") + text(2, "Data") + text(4, "x") + on_data
    subject = text(1, "y") + text(2, kind) + text(3, "x") + text(4, "y") + extra
    with (folder / "net.caffemodel").open("wb") as file:
        caffemodel.write_layers(file, [(data, []), (subject, [])])
    return folder / "net.caffemodel"


@pytest.mark.parametrize("order", [1, -1], ids=["on-a-layer", "on-the-data-layer"])
def test_nvcaffes_caffemodel_converts_alone(order, tmp_path):
    precisions = b"".join(wire.varint(number << 3) + b"\x01" for number in range(145, 149))
    result = convert(
        binary_net(tmp_path, "ReLU", *(precisions, b"")[::order]), inputs={"x": (1, 2)}
    )
    assert result.reading == {"fork": NVCAFFE}
    assert_same(run_onnx(result.model, f32([[-1, 2]]))[0], f32([[0, 2]]))


def test_a_number_that_two_forks_use_is_asked_about(tmp_path):
    model = binary_net(tmp_path, "Dropout", wire.prefix(108, 2) + b"\x10\x00")
    with pytest.raises(ModelError, match=r"caffe-segnet.*caffe-fast-rcnn"):
        convert(model, inputs={"x": (1,)})
    result = convert(model, inputs={"x": (1,)}, fork="rbgirshick/caffe-fast-rcnn")
    assert_same(run_onnx(result.model, f32([4]))[0], f32([2]))


ADVICE = {  # id: (a Dropout's fields, whether --ignore-field is advised)
    "unknown": ("dropout_param { gain: 2 }", True),
    "twice": ("dropout_param { dropout_ratio: 0.1 dropout_ratio: 0.2 }", False),
    "not-read": ("dropout_param { sqrt_scale: true }", False),
    "in-dragons-dialect": ("group_norm_param { group: 2 }", False),
    "two-forks": ("dropout_param { scale_train: false sample_weights_test: true }", False),
}


@pytest.mark.parametrize(("body", "advised"), ADVICE.values(), ids=list(ADVICE))
def test_only_a_field_without_any_meaning_may_be_ignored(body, advised, tmp_path):
    problem = refused(tmp_path, layer("Dropout", "x", "y", body))
    assert ("--ignore-field" in problem.next_step) == advised


def test_another_layers_message_is_passed_over(tmp_path):
    model = export(tmp_path, layer("AbsVal", "x", "y", "permute_param { order: 1 }")).model
    assert_same(run_onnx(model, -PICTURE)[0], PICTURE)


def test_another_layers_message_does_not_choose_a_fork(tmp_path):
    body = "pooling_param { kernel_size: 2 } upsample_param { scale: 2 }"
    result = export(tmp_path, layer("Pooling", "x", "y", body))
    assert_same(run_onnx(result.model, PICTURE)[0], PICTURE[..., 1:, 1:])
    assert result.reading == {"fork": BVLC}


def test_offsets_that_fit_another_priorbox_name_its_fork(tmp_path):
    priors = layer("PriorBox", "x x", "priors", "prior_box_param { min_size: 4 }")
    fields = "detection_output_param { num_classes: 4 }"
    text = layer("Flatten", "x", "f") + priors + layer("DetectionOutput", "f f priors", "y", fields)
    assert "--fork MhLiao/TextBoxes" in refused(tmp_path, text, (1, 8, 1, 1)).next_step
    export(tmp_path, text, (1, 8, 1, 1), fork="MhLiao/TextBoxes")
    hint = refused(tmp_path, text, (1, 4, 1, 1), fork="MhLiao/TextBoxes").next_step
    assert "--fork weiliu89/caffe" in hint
    assert "plusplus" not in hint  # its priors are SSD's here, but it has more offsets for each
    assert "No known fork" in refused(tmp_path, text, (1, 28, 1, 1)).next_step


@pytest.mark.parametrize("limit", ["keep_top_k: 0", "nms_param { top_k: 0 }"])
def test_a_limit_of_zero_finds_nothing(limit, tmp_path):
    body = f"detection_output_param {{ num_classes: 2 {limit} }}"
    model = convert(one_layer(tmp_path, "DetectionOutput", body, SSD_INPUTS)).model
    assert_same(run_onnx(model, *SSD_FEEDS)[0], f32([[[[0] + [-1] * 6]]]))


def test_raw_detections_are_two_outputs_and_need_a_detector(tmp_path):
    body = "detection_output_param { num_classes: 2 }"
    model = convert(
        one_layer(tmp_path, "DetectionOutput", body, SSD_INPUTS), detections="raw"
    ).model
    assert [output.name for output in model.graph.output] == ["y_boxes", "y_scores"]
    assert_same(run_onnx(model, *SSD_FEEDS)[0], f32([[[0, 0, 1, 1], [2, 2, 3, 3]]]))
    with pytest.raises(UsageError, match="has none"):
        export(tmp_path, padding(), detections="raw")


def test_rows_with_outlines_may_be_raw_or_padded(tmp_path):
    body = "detection_output_param { num_classes: 2 code_type: CENTER_SIZE use_polygon: true }"
    net = one_layer(tmp_path, "DetectionOutput", body, SSD_INPUTS | {"loc": (1, 24)})
    model = convert(net, detections="raw").model
    boxes, _ = run_onnx(model, np.zeros((1, 24), "f4"), *SSD_FEEDS[1:])
    assert_same(boxes[0, 0], f32([0, 0, 1, 1, 0, 0, 1, 0, 1, 1, 0, 1]))
    model = convert(net, detections="padded").model
    [padded] = run_onnx(model, np.zeros((1, 24), "f4"), *SSD_FEEDS[1:])
    assert_same(padded[0, 0], f32([[0, 1, 0.75, *boxes[0, 1]], [0, 1, 0.25, *boxes[0, 0]]]))


def test_a_gaussian_box_is_refused(tmp_path):
    fields = "num_classes: 1 num_box: 1 mask_group_num: 1 mask: 0 biases: [4, 8] anchors_scale: 8"
    body = f"yolov3_detection_output_param {{ {fields} gaussian_box: true }}"
    with pytest.raises(ModelError, match="gaussian_box"):
        export(tmp_path, layer("Yolov3DetectionOutput", "x", "y", body), (1, 10, 1, 1))


def test_the_proposal_layers_settings_are_vouched_for_or_written(tmp_path):
    def proposing(settings):
        fields = f'module: "rpn.proposal_layer" layer: "ProposalLayer" param_str: "{settings}"'
        return one_layer(tmp_path, "Python", f"python_param {{ {fields} }}", inputs)

    inputs = {"scores": (1, 6, 1, 1), "offsets": (1, 12, 1, 1), "info": (1, 3)}
    with pytest.raises(ModelError, match=r"6000.*300.*0.7.*16.*--fork rbgirshick/py-faster-rcnn"):
        convert(proposing("{feat_stride: 4, scales: [1]}"))
    settings = "RPN_PRE_NMS_TOP_N: 9, post_nms_topn: 2, nms_thresh: 0.99, min_size: 1"
    model = convert(proposing(f"{{feat_stride: 4, scales: [1], {settings}}}")).model
    scores = f32([9, 9, 9, 0.7, 0.5, 0.6]).reshape(1, 6, 1, 1)
    [rois] = run_onnx(model, scores, np.zeros((1, 12, 1, 1), "f4"), f32([[99, 99, 1]]))
    assert_same(rois, f32([[0, 0, 2, 19.5, 14], [0, 2.5, 0, 13.5, 19]]))


def test_bayesian_dropout_stays_random(tmp_path):
    text = layer("Dropout", "x", "y", "dropout_param { dropout_ratio: 0.2 sample_weights_test: 1 }")
    result, ones = export(tmp_path, text, (1, 10000)), np.ones((1, 10000), "f4")
    [y] = run_onnx(result.model, ones)
    assert set(y.flat) == {0, 1.25}
    assert 0.15 < (y == 0).mean() < 0.25  # twelve standard deviations
    assert "random" in result.warnings[0]
    calm = export(tmp_path, text, ones.shape, ignore_fields=["sample_weights_test"]).model
    assert_same(run_onnx(calm, ones)[0], ones)


def test_roi_align_takes_rois_of_four_axes(tmp_path):
    body = "roi_align_param { pooled_h: 1 pooled_w: 1 sampling_ratio: 1 }"
    net = one_layer(tmp_path, "ROIAlign", body, {"x": PICTURE.shape, "rois": (1, 2, 1, 5)})
    rois = f32([[0, 0, 0, 2, 2], [0, 1, 1, 3, 3]]).reshape(1, 2, 1, 5)
    assert_same(run_onnx(convert(net).model, PICTURE, rois)[0], f32([6, 11]).reshape(2, 1, 1, 1))


def test_lstms_state_is_an_input_only_with_a_second_bottom(tmp_path):
    body = "lstm_param { num_output: 1 weight_filler { value: 1 } }"
    net = one_layer(tmp_path, "Lstm", body, {"x": (1, 1, 1), "keep": (1,)})
    model = convert(net).model
    assert [x.name for x in model.graph.input] == ["x", "keep", "subject_h", "subject_c"]
    _, _, cell = run_onnx(model, f32([[[0]]]), f32([1]), f32([[[0]]]), f32([[[3]]]))
    assert_same(cell, f32([[[1.5]]]))
    assert len(convert(net, stateless=True).model.graph.input) == 2


SQUARE = f32([[[[1, 2], [3, 4]]]])
AS_OPENCV = {  # id: (type, bottoms, fields, what OpenCV 4.14 gave)
    "k": ("LRN", "x", "lrn_param { k: 3 local_size: 1 alpha: 1 beta: 1 }", [0.5, 0.4, 0.3, 0.2353]),
    "alpha": ("LRN", "x", "lrn_param { local_size: 1 beta: 1 }", [0.9999, 1.9992, 2.9973, 3.9936]),
    "log": ("Log", "x", "log_param { base: 2 scale: 2 shift: 1 }", [0, 0.6931, 1.0986, 1.3863]),
    "mvn": ("MVN", "x", "mvn_param { eps: 1 }", [-1, -0.3333, 0.3333, 1]),
    "swish": ("Swish", "x", "swish_param { beta: 2 }", [0.7311, 1.7616, 2.8577, 3.9281]),
    "concat": ("Concat", "x x", "concat_param { concat_dim: 3 }", [1, 2, 3, 4] * 2),
}


@pytest.mark.parametrize(("kind", "ends", "body", "want"), AS_OPENCV.values(), ids=list(AS_OPENCV))
def test_opencvs_numbers_are_kept_on_request_and_else_mentioned(kind, ends, body, want, tmp_path):
    text = layer(kind, ends, "y", body)
    result = export(tmp_path, text, SQUARE.shape, fork=OPENCV)
    np.testing.assert_allclose(run_onnx(result.model, SQUARE)[0].flat, want, atol=1e-4)
    assert not result.warnings
    assert f"--fork {OPENCV}" in export(tmp_path, text, SQUARE.shape).warnings[0]


@pytest.mark.parametrize(("fork", "want"), [(None, 10 * SQUARE + 100), (OPENCV, 1000 + SQUARE)])
def test_opencv_swaps_the_bottoms_of_axpy(fork, want, tmp_path):
    net = one_layer(tmp_path, "Axpy", "", {"a": (1, 1), "x": SQUARE.shape, "z": SQUARE.shape})
    model = convert(net, fork=fork).model
    assert_same(run_onnx(model, f32([[10]]), SQUARE, 0 * SQUARE + 100)[0], want)


IN_PLACE = {  # id: (a layer that writes x in place, what OpenCV 4.14 gave)
    "Pooling": ("pooling_param { kernel_size: 2 }", [4]),
    "Convolution": ("convolution_param { num_output: 1 kernel_size: 2 bias_term: false }", [10]),
}


@pytest.mark.parametrize("kind", IN_PLACE)
def test_opencv_runs_any_layer_in_place(kind, tmp_path):
    body, want = IN_PLACE[kind]
    text = layer("AbsVal", "x", "y") + layer(kind, "y", "y", body).replace('e: "y"', 'e: "z"')
    blobs = {"z": [np.ones_like(SQUARE)]} if kind == "Convolution" else None
    assert f"--fork {OPENCV}" in refused(tmp_path, text, SQUARE.shape, blobs).next_step
    model = export(tmp_path, text, SQUARE.shape, blobs, fork=OPENCV).model
    assert_same(run_onnx(model, SQUARE)[0].ravel(), f32(want))


def test_a_difference_of_opencvs_that_is_not_reproduced_is_refused(tmp_path):
    fields = "num_output: 1 kernel_size: 2 dilation: 2 weight_filler { value: 1 }"
    text = layer("Deconvolution", "x", "y", f"convolution_param {{ {fields} }}")
    assert "not reproduced" in refused(tmp_path, text, fork=OPENCV).message
    assert "OpenCV 4" in export(tmp_path, text).warnings[0]


def test_deeplabs_hole_is_a_dilation(tmp_path):
    fields = "num_output: 1 kernel_size: 2 hole: 3 weight_filler { value: 1 }"
    text = f'layers {{ type: CONVOLUTION bottom: "x" top: "y" convolution_param {{ {fields} }} }}'
    result = export(tmp_path, text)
    assert_same(run_onnx(result.model, PICTURE)[0], f32([[[[1 + 4 + 13 + 16]]]]))
    assert result.reading == {"fork": "TheLegendAli/DeepLab-Context"}


def test_deconvnet_unpools_to_the_size_that_is_written(tmp_path):
    text = layer("Pooling", "x", "most", 'top: "at" pooling_param { kernel_size: 2 stride: 2 }')
    text += 'layers { type: UNPOOLING bottom: "most" bottom: "at" top: "y" unpooling_param { %s } }'
    x = f32([[[[1, 5, 2], [0, 3, 4], [7, 6, 8]]]])
    model = export(tmp_path, text % "kernel_size: 2 stride: 2 unpool_size: 3", x.shape).model
    assert_same(run_onnx(model, x)[0], f32([[[[0, 5, 0], [0, 0, 4], [7, 0, 8]]]]))
    assert "TILE" in refused(tmp_path, text % "unpool: TILE unpool_size: 3", x.shape).message


def test_maps_that_fit_only_darknets_pooling_name_its_fork(tmp_path):
    text = layer("Pooling", "x", "p", "pooling_param { kernel_size: 2 stride: 1 }")
    text, fork = text + layer("Concat", "p x", "y"), "ChenYingpeng/darknet2caffe"
    assert f"--fork {fork}" in refused(tmp_path, text, SQUARE.shape).next_step
    model = export(tmp_path, text, SQUARE.shape, fork=fork).model
    assert_same(run_onnx(model, -SQUARE)[0], np.hstack([-SQUARE, -SQUARE]))
    assert_same(run_onnx(model, SQUARE)[0], np.hstack([0 * SQUARE + 4, SQUARE]))


def test_many_layers_share_one_blob(tmp_path):
    names = ["x", *map(str, range(300))]
    text = "".join(layer("Bias", a, b, 'param { name: "b" }') for a, b in pairwise(names))
    model = export(tmp_path, text, (1, 1), {"7": [f32([5])], "3": [f32([2])]}).model
    assert_same(run_onnx(model, f32([[0]]))[0], f32([[600]]))


def test_a_chain_of_crops_is_followed_once(tmp_path, monkeypatch):
    followed, line = [], hed._line
    monkeypatch.setattr(hed, "_line", lambda *given: followed.append(given) or line(*given))
    crop = 'layer {{ name: "{0}" type: "Crop" bottom: "{1}" bottom: "data" top: "{0}" }}\n'
    names = ["data", *(f"crop{n}" for n in range(101))]
    crops = map(crop.format, names[1:], names)
    convert(*write_net(tmp_path, (1, 1, 4, 4), *crops), verify=False)
    assert len(followed) == 2 * 100  # down and across
