"""Layers of the forks for video, optical flow and detection, in forms that no recorded case has.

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
DEFORMED = "num_output: 1 kernel_size: 1 deformable_group: 1"
MESSAGES = {
    "BoxOutput": "box_output",
    "BoxGroupOutput": "box_group_output",
    "Convolution3D": "convolution3d",
    "Correlation": "correlation",
    "Correlation1D": "correlation",
    "DataAugmentation": "augmentation",
    "DeformableConvolution": "deformable_convolution",
    "FlowWarp": "flow_warp",
    "Mean": "mean",
    "NdConvolution": "convolution",
    "NdPooling": "pooling",
    "Pooling": "pooling",
    "Pooling3D": "pooling3d",
    "Resample": "resample",
    "ROIAlign": "roi_pooling",
    "ScaleRoute": "scale_route",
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
    "no-size": ("Resample", "height: 2", IMAGE, "a height and a width"),
    "area": ("Resample", "height: 2 width: 2 type: AREA", IMAGE, "AREA"),
    "lopsided": ("Resample", "height: 1 width: 6 type: NEAREST", IMAGE, "reads beyond"),
    "large-crop": ("DataAugmentation", "crop_height: 5 crop_width: 6", IMAGE, "cannot crop"),
    "no-groups": ("BoxGroupOutput", "", PAIR, "for each box_group_param"),
    "backward-range": ("ScaleRoute", "low_scale: 9 high_scale: 4", {"x": (2, 5)}, "that order"),
    "no-depth": ("Convolution3D", "num_output: 1 kernel_size: 1", CLIP, "kernel_depth above 0"),
    "not-c3d": ("Pooling3D", "global_pooling: true", CLIP, "global_pooling, which C3D"),
    "padded-maximum": ("Pooling3D", "kernel_size: 2 kernel_depth: 2 pad: 1", CLIP, "only AVE"),
    "mean-file": ("Mean", 'operation: ADD file: "mean"', IMAGE, "in a file"),
    "uneven-means": ("Mean", "operation: ADD value: [1, 2]", IMAGE, "2 values for 3 channels"),
    "random": ("DataAugmentation", "zoom { spread: 0.1 }", IMAGE, "(?s)zoom.*flownet2"),
    "whose-slope": ("HardSigmoid", "", IMAGE, "1/6 in MobileNetV3"),
    "few-offsets": ("DeformableConvolution", DEFORMED, PAIR, "not 1x2x4x6"),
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


@pytest.mark.parametrize("fork", [None, "BVLC/caffe"])
def test_five_axes_show_that_a_pooling_is_in_3d(fork, tmp_path):
    fields, inputs = "kernel_size: 2 stride: 2", {"x": (1, 1, 3, 2, 2)}
    path = exported(tmp_path, "Pooling", fields, inputs, fork=fork)
    [y] = run_onnx(path, f32(np.arange(12)).reshape(inputs["x"]))
    assert_same(y, f32([7, 11]).reshape(1, 1, 2, 1, 1))


def c3d_layer(name, *blobs):
    """As version 1.0 stores it: a blob has five sizes, and its values in field 6."""

    def field(number, content):
        return bytes([number * 8 + 2, len(content)]) + content

    def blob(array):
        sizes = b"".join(bytes([8 * n, size]) for n, size in enumerate(array.shape, 1))
        return field(6, sizes + field(6, array.astype("<f4").tobytes()))

    return field(2, field(4, name.encode()) + b"".join(map(blob, blobs)))


def test_the_first_c3d_has_its_own_types_inputs_and_blobs(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        """input: "x" input_dim: [1, 1, 3, 1, 1]
        layers { name: "c" type: CONVOLUTION3D bottom: "x" top: "c" blobs_lr: 1
                 convolution_param { num_output: 1 kernel_size: 1 kernel_depth: 2 stride: 1 } }
        layers { name: "p" type: POOLING3D bottom: "c" top: "p"
                 pooling_param { pool: AVE kernel_size: 1 kernel_depth: 2 temporal_stride: 2 } }
        layers { name: "y" type: INNER_PRODUCT bottom: "p" top: "y"
                 inner_product_param { num_output: 2 } }"""
    )
    (tmp_path / "weights").write_bytes(
        c3d_layer("c", f32([1, 10]).reshape(1, 1, 2, 1, 1), f32([[[[[0.5]]]]]))
        + c3d_layer("y", f32([[[[[1], [2]]]]]), f32([[[[[0, 100]]]]]))
    )
    model = convert(tmp_path / "net.prototxt", tmp_path / "weights").model
    [y] = run_onnx(model, f32([1, 2, 3]).reshape(1, 1, 3, 1, 1))
    assert_same(y, f32([[27, 154]]))  # the mean of 21.5 and 32.5, and twice that plus 100


def test_a_correlation_too_large_to_be_verified_whole_converts(tmp_path):
    inputs = dict.fromkeys(("a", "b"), (1, 8, 40, 40))
    path = exported(tmp_path, "Correlation", f"{NEAR} pad: 1", inputs)
    [y] = run_onnx(path, *[np.full(inputs["a"], n, "f4") for n in (2, 3)])
    assert_same(y[0, :, 0, 0], f32([0, 0, 0, 0, 6, 6, 0, 6, 6]))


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
