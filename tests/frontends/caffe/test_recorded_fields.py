"""Every layer and field that Caffe 1.0 cannot run is compared with something else.

That is OpenCV in a generated net, or a recorded case. The few that have neither are listed here.
Expected values are model-written, from the formulas.
"""

import numpy as np
import pytest

from dragon_onnx.frontends.caffe.fork import BVLC
from dragon_onnx.frontends.caffe.forks import known_forks
from dragon_onnx.frontends.caffe.options import CaffeOptions
from dragon_onnx.frontends.loading import load
from tests.conformance import recorded
from tests.generators.caffe_nets import opencv_layers
from tests.generators.caffe_nets.entries import OUTSIDE_AN_EXPORT, entries, entries_of, fields_under
from tests.support.caffe_nets import export, layer, refused
from tests.support.models import CASES
from tests.support.operators import run_onnx


def listed(**fields):
    return {f"{key}Parameter.{name}" for key, names in fields.items() for name in names.split()}


# By the forks' sources, these steer only training, speed, or what is saved and drawn.
NO_EFFECT = listed(
    Augmentation="chromatic_eigvec max_multiplier write_augmented write_mean",
    BBoxReg="cls_aware",
    DecodeBBox="gt_iou_thr",
    DeformableConvolution="force_nd_im2col",
    DenseBlock="BC_ultra_space_efficient conv_horizentalStride conv_verticalStride filter_H "
    "filter_W gpuIdx moving_average_fraction pad_h pad_w workspace_MB",
    DetectionOutput="save_file save_output_param",
    Layer="decode_bbox_param",
    Normalize="bp_norm fix_gradient",
    Unpooling="pad pad_h pad_w",
    YoloDetectionOutput="label_map_file",
)
# The same code reads these for BoxOutput.
LIKE_ANOTHER_LAYERS = listed(BoxGroupOutput="field_xyr nms_type")
# This folder's tests have model-written values for these, or show that they are refused.
IN_A_TEST = {"alexgkendall/caffe-segnet:Dropout"} | listed(
    BoxOutput="nms_type",
    DeformableConvolution="axis bias_filler stride stride_h stride_w weight_filler",
    Dropout="sample_weights_test",
    Mean="file",
    Resample="factor type=AREA",
    Unpooling="unpool=AVE unpool=TILE",
    Yolov3DetectionOutput="gaussian_box",
)


def accepted():
    def is_left_out(name, entry):
        return name == "engine" or not OUTSIDE_AN_EXPORT.isdisjoint((name, entry))

    for fork in known_forks():
        yield from (f"{fork.name}:{kind}" for kind in fork.layers if kind != "Python")
        fields = fields_under(fork.layer_class.DESCRIPTOR, is_left_out)
        yield from (x for x in fields if not x.startswith(("SaveOutput", "ResizeParameter")))


def recorded_entries(scratch):
    for path in CASES.glob("caffe-*/*/case.json"):
        spec = recorded.read_spec(path.parent)
        args = spec.get("args", [])
        if spec.get("refuse") or "--python-path" in args:
            continue
        fork = args[args.index("--fork") + 1] if "--fork" in args else None
        model, weights = [*recorded.model_files(path.parent, scratch), None][:2]
        for step in load(model, weights, CaffeOptions(fork=fork)).steps:
            choice = getattr(getattr(step.lower, "__self__", None), "choice", None)
            for reading in (choice, *choice.claimants) if choice else ():
                yield f"{reading.fork.name}:{reading.layer.message.type}"
                yield from entries_of(reading.layer.message)


def test_each_is_drawn_recorded_or_listed(tmp_path):
    drawn = {*entries(), *(f"{BVLC.name}:{x}" for x in entries()), *opencv_layers.entries()}
    rest = set(accepted()) - drawn - set(recorded_entries(tmp_path))
    # A field's default is what a record without the field shows.
    assert sorted(rest - defaults()) == sorted(NO_EFFECT | LIKE_ANOTHER_LAYERS | IN_A_TEST)


def defaults():
    def under(message):
        for field in message.fields:
            if field.message_type:
                yield from under(field.message_type)
            elif field.enum_type and field.has_presence:
                value = field.enum_type.values_by_number[field.default_value].name
                yield f"{message.name}.{field.name}={value}"

    return {x for fork in known_forks() for x in under(fork.layer_class.DESCRIPTOR)}


POOLED = layer("Pooling", "x", "most", 'top: "at" pooling_param { kernel_size: 2 stride: 2 }')
SUMMING = "num_output: 1 weight_filler { value: 1 } bias_filler { value: 0.5 }"


def deformed(strides, cells):
    fields = f"{SUMMING} kernel_size: 1 deformable_group: 1 axis: 1 {strides}"
    still = f"dummy_data_param {{ shape {{ dim: [1, 2, {cells}] }} }}"
    body = f"deformable_convolution_param {{ {fields} }}"
    return layer("DummyData", "", "moves", still) + layer(
        "DeformableConvolution", "x moves", "y", body
    )


def transformed(fields):
    theta = "dummy_data_param { shape { dim: [1, 2] } data_filler { value: 1 } }"
    body = f"st_param {{ theta_1_2: 0 theta_2_1: 0 theta_1_3: 0 theta_2_3: 0.5 {fields} }}"
    return layer("DummyData", "", "t", theta) + layer("SpatialTransformer", "x t", "y", body)


def unpooled(fields):
    return POOLED + layer("Unpooling", "most at", "y", f"unpooling_param {{ {fields} }}")


def pooled(fields):
    return layer("PoolingND", "x", "y", f"pooling_nd_param {{ {fields} }}")


def resampled(fields):
    return layer("Resample", "x", "y", f"resample_param {{ {fields} }}")


VALUES = {  # id: (the net, and its result for 0 to 11 in three rows)
    "deformable-fillers": (deformed("stride: 1", "3, 4"), np.arange(12).reshape(3, 4) + 0.5),
    "resample-factor": (
        resampled("type: NEAREST factor: 2"),
        np.arange(12).reshape(3, 4).repeat(2, 0).repeat(2, 1),
    ),
}
REFUSALS = {  # what the error says: the net
    "its stride is not 1": deformed("stride_h: 2 stride_w: 3", "2, 2"),
    "with an eps of 0": pooled("global_pooling: true")
    + layer("MVN", "y", "z", "mvn_param { eps: 0 }"),
    "only 1": pooled("kernel_size: 2 axis: 2"),
    "STOCHASTIC": pooled("pool: STOCHASTIC kernel_size: 2"),
    "rounding": resampled("factor: 0.3"),
    "'affine'": transformed('transform_type: "projective"'),
    "'bilinear'": transformed('sampler_type: "nearest"'),
    "AVE": unpooled("unpool: AVE unpool_size: 4"),
    "file": layer("Mean", "x", "y", 'mean_param { operation: SUBTRACT file: "mean" }'),
}


@pytest.mark.parametrize(("text", "want"), VALUES.values(), ids=list(VALUES))
def test_a_rare_field_gives_the_values_of_its_formula(text, want, tmp_path):
    x = np.arange(12, dtype="f").reshape(1, 1, 3, 4)
    [y] = run_onnx(export(tmp_path, text, x.shape).model, x)
    np.testing.assert_allclose(y[0, 0], want, atol=1e-5)


@pytest.mark.parametrize(("said", "text"), REFUSALS.items(), ids=list(REFUSALS))
def test_a_rare_field_that_is_not_followed_is_refused(said, text, tmp_path):
    assert said in refused(tmp_path, text).message
