"""What the recorded cases cannot show: refusals, warnings, and forms that Caffe 1.0 lacks.

Expected values are model-written.
"""

import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.cli import main
from tests.conformance.recorded import caffemodel_bytes
from tests.support.operators import assert_same, f32, run_onnx

IMAGE = (2, 4, 6, 6)
VECTOR, COLUMN = np.ones(4), np.ones((1, 4, 1, 1))
DIALECT = "--format dragon-caffe"


def write_net(folder, kind, body="", shape=IMAGE, blobs=None, bottoms=1, top="y"):
    """One layer, whose bottoms are all the input. Returns the prototxt and the weights, if any."""
    dims = " ".join(f"dim: {size}" for size in shape)
    ends = 'bottom: "x" ' * bottoms + f'top: "{top}"'
    model, weights = folder / "net.prototxt", folder / "net.caffemodel"
    model.write_text(
        f'input: "x" input_shape {{ {dims} }}\n'
        f'layer {{ name: "subject" type: "{kind}" {ends} {body} }}\n'
    )
    if blobs is None:
        return model, None
    weights.write_bytes(caffemodel_bytes({"subject": blobs}))
    return model, weights


def conv(fields):
    return f"convolution_param {{ num_output: 4 {fields} }}"


def pool(fields):
    return f"pooling_param {{ {fields} }}"


REFUSALS = {  # id: (type, parameters, write_net's other arguments, what the error says)
    "stochastic": ("Pooling", pool("pool: STOCHASTIC kernel_size: 2"), {}, "MAX or AVE"),
    "pool-no-kernel": ("Pooling", "", {}, "needs a kernel_size"),
    "pool-half-pair": ("Pooling", pool("kernel_h: 2"), {}, "both kernel_h and kernel_w"),
    "pool-large-pad": ("Pooling", pool("kernel_size: 2 pad: 2"), {}, "smaller than its kernel"),
    "pool-global-kernel": ("Pooling", pool("global_pooling: true kernel_size: 6"), {}, "no kernel"),
    "pool-two-modes": (
        "Pooling",
        pool("kernel_size: 2 ceil_mode: true round_mode: FLOOR"),
        {},
        "disagree",
    ),
    "pool-ave-mask": ("Pooling", 'top: "m" ' + pool("pool: AVE kernel_size: 2"), {}, "only MAX"),
    "pool-1d": ("Pooling", pool("kernel_size: 2"), {"shape": (1, 2, 4)}, "4 axes"),
    "spp-small": ("SPP", "spp_param { pyramid_height: 3 }", {"shape": (1, 1, 5, 5)}, "4x4 bins"),
    "conv-groups": ("Convolution", conv("kernel_size: 1 group: 3"), {}, "3 groups"),
    "conv-two-forms": ("Convolution", conv("kernel_size: 1 kernel_h: 1"), {}, "one form"),
    "conv-counts": ("Convolution", conv("kernel_size: [1, 1, 1]"), {}, "3 kernel_size values"),
    "conv-in-place": ("Convolution", conv("kernel_size: 1"), {"top": "x"}, "a name of its own"),
    "sum-in-place": ("Eltwise", "", {"bottoms": 2, "top": "x"}, "a name of its own"),
    "eltwise-alone": ("Eltwise", "", {}, "2 or more"),
    "eltwise-coeffs": ("Eltwise", "eltwise_param { coeff: 1 }", {"bottoms": 2}, "1 coeff for 2"),
    "scale-misaligned": ("Scale", "", {"bottoms": 2}, "no 4 axes from axis 1"),
    "dropout-training": ("Dropout", "phase: TRAIN", {}, "--ignore-field phase"),
    "random-data": (
        "DummyData",
        'dummy_data_param { shape { dim: 2 dim: 3 } data_filler { type: "gaussian" } }',
        {"bottoms": 0},
        "--input y=2,3",
    ),
    "batchnorm-four-blobs": ("BatchNorm", "", {"blobs": [VECTOR] * 4}, DIALECT),
    "bn-four-vectors": ("BN", "", {"blobs": [VECTOR] * 4}, DIALECT),
    "bn-batch-norm-param": (
        "BN",
        "batch_norm_param { eps: 0.1 }",
        {"blobs": [COLUMN] * 4},
        DIALECT,
    ),
    "bn-segnet-eps": (
        "BN",
        "bn_param { eps: 0.1 }",
        {"blobs": [COLUMN] * 2},
        "hszhao/PSPNet",
    ),
    "bn-pspnet-mode": (
        "BN",
        "bn_param { bn_mode: LEARN }",
        {"blobs": [COLUMN] * 4},
        "meaning in alexgkendall/caffe-segnet",
    ),
    "upsample-no-mask": ("Upsample", "upsample_param { upsample_h: 9 }", {}, "caffe-segnet"),
    "interp-no-size": ("Interp", "", {}, "needs a shrink_factor"),
    "interp-pads": ("Interp", "interp_param { zoom_factor: 2 pad_beg: 1 }", {}, "0 or negative"),
    "lrn-even": ("LRN", "lrn_param { local_size: 4 }", {}, "odd"),
    "clip-one-bound": ("Clip", "clip_param { min: 0 }", {}, "both min and max"),
    "log-base": ("Log", "log_param { base: -2 }", {}, "base is -2"),
    "reshape-two-unknowns": (
        "Reshape",
        "reshape_param { shape { dim: [-1, -1] } }",
        {},
        "cannot become",
    ),
    "reshape-zero": (
        "Reshape",
        "reshape_param { axis: 3 shape { dim: [6, 0] } }",
        {},
        "copies an axis",
    ),
    "crop-offsets": ("Crop", "crop_param { offset: [0, 0, 0] }", {"bottoms": 2}, "3 offsets"),
    "crop-outside": ("Crop", "crop_param { offset: 1 }", {"bottoms": 2}, "outside"),
    "concat-two-axes": ("Concat", "concat_param { axis: 1 concat_dim: 1 }", {}, "both axis and"),
    "permute-repeats": ("Permute", "permute_param { order: [1, 1] }", {}, "not an order"),
    "reorg-stride": ("Reorg", "reorg_param { stride: 2 }", {"shape": (1, 4, 3, 4)}, "stride 2"),
    "argmax-too-many": ("ArgMax", "argmax_param { axis: 1 top_k: 5 }", {}, "5 of 4"),
}


@pytest.mark.parametrize(("kind", "body", "more", "words"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal_names_the_layer_and_the_reason(kind, body, more, words, tmp_path):
    with pytest.raises(ModelError) as refusal:
        convert(*write_net(tmp_path, kind, body, **more), tmp_path / "out.onnx")
    assert f"'subject' ({kind}" in str(refusal.value)
    assert words in str(refusal.value)


VALUES = {  # id: (type, parameters, write_net's other arguments, input, output)
    "clip-crossed": ("Clip", "clip_param { min: 2 max: 1 }", {}, [[0, 3]], [[2, 2]]),
    "relu6-leaky": ("ReLU6", "relu6_param { negative_slope: 0.5 }", {}, [[-4, 3, 9]], [[-2, 3, 6]]),
    "upsample-default": ("Upsample", "", {}, [[[[1, 2]]]], [[[[1, 2]]]]),
    "upsample-3d": (
        "Upsample",
        "upsample_param { scale: 2 }",
        {},
        [[[1, 2]]],
        [[[1, 1, 2, 2]] * 2],
    ),
    "upsample-41": (
        "Upsample",
        "upsample_param { scale: 41 }",
        {},
        [[[[1, 2]]]],
        [[[[1] * 41 + [2] * 41] * 41]],
    ),
    "unpool-collision": (
        "Upsample",
        "upsample_param { scale_h: 1 scale_w: 2 }",
        {"bottoms": 2},
        [[[[3.25, 3.5]]]],
        [[[[0, 0, 0, 3.5]]]],
    ),
    "reverse-two-axes": (
        "Reverse",
        "reverse_param { axis: [0, -1] }",
        {},
        [[1, 2], [3, 4]],
        [[4, 3], [2, 1]],
    ),
    "batchnorm-own-phase": (
        "BatchNorm",
        "phase: TRAIN batch_norm_param { eps: 5 }",
        {},
        [[1], [5]],
        [[-2 / 3], [2 / 3]],
    ),
}


@pytest.mark.parametrize(("kind", "body", "more", "x", "y"), VALUES.values(), ids=list(VALUES))
def test_layer_gives_the_known_values(kind, body, more, x, y, tmp_path):
    convert(*write_net(tmp_path, kind, body, np.shape(x), **more), tmp_path / "out.onnx")
    assert_same(run_onnx(tmp_path / "out.onnx", f32(x))[0], f32(y))


@pytest.mark.parametrize(
    ("body", "field"),
    [
        ("phase: TRAIN", "phase"),
        ("dropout_param { sample_weights_test: true }", "sample_weights_test"),
    ],
)
def test_random_dropout_becomes_a_copy_when_its_field_is_ignored(body, field, tmp_path):
    files = write_net(tmp_path, "Dropout", body, (1, 2))
    convert(*files, tmp_path / "out.onnx", ignore_fields=[field])
    assert_same(run_onnx(tmp_path / "out.onnx", f32([[1, 2]]))[0], f32([[1, 2]]))


def test_a_saved_net_in_text_is_exported_for_inference(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'layer { name: "x" type: "Input" top: "x" phase: TRAIN input_param { shape { dim: 2 } } }\n'
        'layer { name: "y" type: "Dropout" bottom: "x" top: "y" phase: TRAIN }\n'
    )
    convert(tmp_path / "net.prototxt", None, tmp_path / "out.onnx")
    assert_same(run_onnx(tmp_path / "out.onnx", f32([1, 2]))[0], f32([1, 2]))


def test_a_caffemodel_alone_cannot_say_how_pooling_rounds(tmp_path):
    """Field 13 is master's round_mode, where 0 rounds up, and DenseNet's ceil_mode, where not."""
    pooling = b"\xca\x07\x04\x10\x02\x68\x00"  # pooling_param { kernel_size: 2, 13: 0 }
    layer = b"\x0a\x01p\x12\x07Pooling\x1a\x01x\x22\x01y" + pooling
    (tmp_path / "net.caffemodel").write_bytes(b"\x1a\x01x\xa2\x06" + bytes([len(layer)]) + layer)
    with pytest.raises(ModelError, match=r"pooling_param\.13.*give the prototxt"):
        convert(tmp_path / "net.caffemodel", None, tmp_path / "out.onnx", inputs={"x": IMAGE})


def test_statistics_of_the_batch_are_exported_with_a_warning(tmp_path, capsys):
    model, _ = write_net(tmp_path, "BatchNorm", "batch_norm_param { use_global_stats: false }")
    assert main(["convert", str(model), "-o", str(tmp_path / "out.onnx")]) == 0
    assert "own statistics" in capsys.readouterr().err


def test_a_product_in_place_may_not_read_what_it_has_overwritten(tmp_path):
    product = 'type: "Eltwise" eltwise_param { operation: PROD } bottom: ["y", "b", "c"] top: "y"'
    model, _ = write_net(tmp_path, "Split", f'top: "b" top: "c" }} layer {{ name: "p" {product}')
    with pytest.raises(ModelError, match="overwrite values before reading"):
        convert(model)


def test_shared_recurrent_weights_need_the_test_phase(tmp_path):
    body = 'phase: TRAIN param { name: "w" } recurrent_param { num_output: 1 }'
    with pytest.raises(ModelError, match="first step only"):
        convert(*write_net(tmp_path, "RNN", body, (2, 1), bottoms=2))


def test_no_layer_may_overwrite_the_state_of_an_lstm_with_one_step(tmp_path):
    cell = "recurrent_param { num_output: 1 weight_filler { value: 1 } }"
    later = 'layer { name: "next" bottom: "y" top: "y" type:'
    files = write_net(tmp_path, "LSTM", f'{cell} }} {later} "ReLU"', (1, 1), bottoms=2)
    with pytest.raises(ModelError, match="changes its state too"):
        convert(*files)
    assert len(convert(*files, stateless=True).model.graph.output) == 1
    files = write_net(tmp_path, "LSTM", f'{cell} }} {later} "Dropout"', (1, 1), bottoms=2)
    assert len(convert(*files).model.graph.output) == 3


def test_an_average_that_caffe_makes_nan_is_never_a_number(tmp_path):
    model, _ = write_net(tmp_path, "Pooling", pool("pool: AVE kernel_size: 1 stride: 2"))
    with pytest.raises(ModelError, match="Caffe gives NaN"):
        convert(model)
    free = convert(model, inputs={"x": (1, 1, 3, 3)}, dynamic_axes={"x": [2, 3]}).model
    assert_same(run_onnx(free, f32([[[[1, 2, 3]]]]))[0], f32([[[[1, 3]]]]))
    with pytest.raises(Exception, match="does not start at the edge"):
        run_onnx(free, f32([[[[1, 2]]]]))


def test_dummy_data_for_training_only_becomes_an_input(tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'layer { name: "x" type: "DummyData" top: "x" include { phase: TRAIN }\n'
        "        dummy_data_param { shape { dim: 2 } } }\n"
        'layer { name: "y" type: "AbsVal" bottom: "x" top: "y" }\n'
    )
    convert(tmp_path / "net.prototxt", None, tmp_path / "out.onnx")
    assert_same(run_onnx(tmp_path / "out.onnx", f32([-1, 2]))[0], f32([1, 2]))


def test_an_lrn_without_alpha_does_not_square_its_input(tmp_path):
    model, _ = write_net(tmp_path, "LRN", "lrn_param { alpha: 0 beta: 1 k: 2 }", (1, 2, 1, 1))
    x = f32([-3e38, 1]).reshape(1, 2, 1, 1)
    assert_same(run_onnx(convert(model).model, x)[0], x / 2)
