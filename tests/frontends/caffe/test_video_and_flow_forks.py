"""Layers of the forks for video, optical flow and MS-CNN, in forms that no recorded case has.

Expected values are worked out from the forks' formulas.
"""

import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from tests.support.models import layer, uniform, write_net
from tests.support.one_layer import one_layer
from tests.support.operators import assert_same, f32, run_onnx

IMAGE, CLIP = {"x": (1, 3, 4, 6)}, {"x": (1, 2, 5, 4, 4)}
PAIR, SCORES = IMAGE | {"other": (1, 3, 4, 6)}, {"x": (1, 6, 2, 2)}
REGIONS = IMAGE | {"rois": (2, 5)}
FIELDS = "field_h: 16 field_w: 16 downsample_rate: 8"
NEAR = "kernel_size: 1 max_displacement: 1"
PAIRS = "kernel_shape { dim: [2, 2, 2] } stride_shape { dim: [2, 2, 2] }"
MESSAGES = {
    "BoxOutput": "box_output",
    "Correlation": "correlation",
    "Correlation1D": "correlation",
    "DataAugmentation": "augmentation",
    "FlowWarp": "flow_warp",
    "NdConvolution": "convolution",
    "NdPooling": "pooling",
    "Pooling": "pooling",
    "Resample": "resample",
    "ROIAlign": "roi_pooling",
}
REFUSALS = {  # id: (type, fields, inputs, what the error says)
    "no-fields": ("BoxOutput", "", SCORES, "for each of its 1 bottoms"),
    "no-classes": ("BoxOutput", FIELDS, {"x": (1, 5, 2, 2)}, "two or more scores"),
    "other-overlap": ("BoxOutput", f'{FIELDS} nms_type: "IOMU"', SCORES, "IOMU"),
    "four-offsets": ("DecodeBBox", "", {"x": (2, 4), "rois": (2, 5)}, "8 for each"),
    "whose-align": ("ROIAlign", "pooled_h: 2 pooled_w: 2", REGIONS, "--fork zhaoweicai/mscnn"),
    "too-few-sizes": ("Pooling", "kernel_size: [2, 2]", CLIP, "2 kernel_size values for 3"),
    "wide-pad": ("Pooling", "kernel_size: [2, 2] pad: [0, 2]", IMAGE, "smaller than its kernel"),
    "overhang": ("NdPooling", f"pool: AVE {PAIRS}", CLIP, "beyond the padded input"),
    "empty-window": ("Pooling", "kernel_size: [1, 1, 1] stride: 3", CLIP, "starts beyond"),
    "no-kernel": ("NdConvolution", "num_output: 2", CLIP, "kernel_shape of 3 dims"),
    "even-kernel": ("Correlation", "kernel_size: 2 max_displacement: 1", PAIR, "odd kernel_size"),
    "far-displacement": ("Correlation", "kernel_size: 1 max_displacement: 2", PAIR, "do not fit"),
    "row-above": ("Correlation1D", f"{NEAR} single_direction: -1", PAIR, "the row above"),
    "three-flows": ("Warp", "", PAIR, "must be 1x2x4x6"),
    "no-size": ("Resample", "", IMAGE, "a height and a width"),
    "area": ("Resample", "height: 2 width: 2 type: AREA", IMAGE, "AREA"),
    "lopsided": ("Resample", "height: 1 width: 6 type: NEAREST", IMAGE, "reads beyond"),
    "large-crop": ("DataAugmentation", "crop_height: 5 crop_width: 6", IMAGE, "cannot crop"),
    "random": ("DataAugmentation", "zoom { spread: 0.1 }", IMAGE, "zoom"),
}


def exported(folder, kind, fields, inputs, **options):
    body = f"{MESSAGES[kind]}_param {{ {fields} }}" if fields else ""
    convert(one_layer(folder, kind, body, inputs), output=folder / "out.onnx", **options)
    return folder / "out.onnx"


@pytest.mark.parametrize(
    ("kind", "fields", "inputs", "said"), REFUSALS.values(), ids=list(REFUSALS)
)
def test_refusal_says_what_is_wrong(kind, fields, inputs, said, tmp_path):
    with pytest.raises(ModelError, match=said):
        exported(tmp_path, kind, fields, inputs)


def test_lists_in_a_pooling_need_no_flag(tmp_path):
    fields = "pool: AVE kernel_size: [2, 4] stride: [2, 4]"
    path = exported(tmp_path, "Pooling", fields, {"x": (1, 1, 4, 8)})
    [y] = run_onnx(path, f32(np.arange(32)).reshape(1, 1, 4, 8))
    assert_same(y, f32([[[[5.5, 9.5], [21.5, 25.5]]]]))


def test_naming_the_fork_settles_roi_align(tmp_path):
    inputs, fields = {"x": (1, 1, 2, 2), "rois": (1, 5)}, "pooled_h: 1 pooled_w: 2"
    path = exported(tmp_path, "ROIAlign", fields, inputs, fork="ZhaoweiCai/MSCNN")
    [y] = run_onnx(path, f32([[[[0, 2], [4, 8]]]]), f32([[0, 0.5, 0.5, 1.5, 1.5]]))
    assert_same(y, f32([[[[0, 1, 2], [4, 6, 8]]]]))


def test_an_average_fails_at_a_size_where_its_window_would_overhang(tmp_path):
    inputs = {"x": (1, 1, 2, 2, 2)}
    path = exported(tmp_path, "NdPooling", f"pool: AVE {PAIRS}", inputs, dynamic_axes={"x": [2]})
    assert_same(run_onnx(path, np.ones((1, 1, 4, 2, 2), "f4"))[0], np.ones((1, 1, 2, 1, 1), "f4"))
    with pytest.raises(Exception, match="no last window that reaches beyond"):
        run_onnx(path, np.ones((1, 1, 5, 2, 2), "f4"))


@pytest.mark.parametrize(("name", "fill"), [("ZERO", 0), ("NOT_A_NUMBER", np.nan)])
def test_a_flow_that_leaves_the_image_or_is_unknown_gives_the_fill(name, fill, tmp_path):
    inputs = {"x": (1, 1, 1, 4), "flow": (1, 2, 1, 4)}
    path = exported(tmp_path, "FlowWarp", f"fill_value: {name}", inputs)
    flow = f32([[[[0.5, np.nan, np.inf, -4]], [[0, 0, 0, 0]]]])
    [y] = run_onnx(path, f32([[[[1, 2, 3, 4]]]]), flow)
    assert_same(y, f32([[[[1.5, fill, fill, fill]]]]))


def test_a_mean_that_is_still_being_gathered_is_refused(tmp_path):
    settings = "augmentation_param { recompute_mean: 1000 mean_per_pixel: false }"
    blobs = [f32([[[[999]]]]), uniform(1, 3, 2, 2), uniform(1, 3, 1, 1)]
    mean = layer("mean", "DataAugmentation", "data", settings=settings)
    files = write_net(tmp_path, (1, 3, 2, 2), mean, weights={"mean": blobs})
    with pytest.raises(ModelError, match="lower its recompute_mean to 999"):
        convert(*files, output=tmp_path / "out.onnx")
