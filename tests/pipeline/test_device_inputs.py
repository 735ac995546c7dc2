"""uint8 and NHWC inputs, with preprocessing, and `verify` on such files."""

import json
import re
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose

from dragon_onnx import UsageError, convert, verify_onnx
from tests.conformance import recorded
from tests.support.models import CASES, conv, graph_def, layer, op, write_net
from tests.support.tensorrt import beyond_tensorrt

FRAME = np.random.default_rng(0).integers(0, 256, (1, 4, 5, 3), np.uint8)
WEIGHTS = np.float32([1, 10, 100])
CAMERA = {
    "dtypes": {"data": "uint8"},
    "channels_last": True,
    "swap_rb": True,
    "mean": [1, 2.5, 3],
    "scale": 1 / 255,
}


@pytest.fixture
def net(tmp_path):
    weights = {"c": [WEIGHTS.reshape(1, 3, 1, 1), np.zeros(1, np.float32)]}
    layers = conv("c", "data", 1), layer("r", "Sigmoid", "c")
    return write_net(tmp_path, (1, 3, 4, 5), *layers, weights=weights)


def run(result, **feeds):
    return onnxruntime.InferenceSession(result.model.SerializeToString()).run(None, feeds)[0]


def test_a_frame_goes_in_as_it_is(net):
    result = convert(*net, outputs=["c"], **CAMERA)
    expected = (FRAME[..., ::-1] - [1, 2.5, 3]) / 255 @ WEIGHTS
    assert_allclose(run(result, data=FRAME), expected[None], rtol=1e-5)
    assert result.model.graph.node[0].op_type == "Cast"  # all that TensorRT does with uint8
    recorded = {x.key.removeprefix("dragon_onnx."): x.value for x in result.model.metadata_props}
    assert result.built_in.items() <= recorded.items()
    assert result.built_in == {
        "swap_rb": "true",
        "mean": "1,2.5,3",
        "scale": str(1 / 255),
        "channels_last": "true",
        "cast": "data from uint8",
    }


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int32"])
def test_integers_are_cast(net, dtype):
    result = convert(*net, outputs=["c"], dtypes={"data": dtype})
    pixels = FRAME.transpose(0, 3, 1, 2).astype(dtype)
    assert_allclose(run(result, data=pixels), (FRAME @ WEIGHTS)[None])


def test_bytes_are_cast_before_they_are_moved(net, tmp_path):
    assert beyond_tensorrt(convert(*net, tmp_path / "m.onnx", **CAMERA).output) == set()


def test_bytes_do_not_wrap_around_in_a_layer_that_would_take_them(tmp_path):
    files = write_net(tmp_path, (1, 2), layer("sum", "Eltwise", "data data"))
    result = convert(*files, dtypes={"data": "uint8"})
    assert run(result, data=np.uint8([[200, 3]])).tolist() == [[400, 6]]


@pytest.mark.parametrize("dtype", ["int32", "int64", "float16", "float64"])
def test_an_inputs_type_does_not_change_that_of_a_declared_nets_output(dtype, tmp_path):
    files = write_net(tmp_path, (1, 2), layer("sum", "Eltwise", "data data"))
    y = run(convert(*files, dtypes={"data": dtype}), data=np.array([[40000, 3]], dtype))
    assert (y.tolist(), y.dtype) == ([[80000, 6]], np.float32)


def test_a_graph_that_declares_no_type_computes_in_the_given_one():
    graph = graph_def(op("Flatten", "x", "y"), inputs="x")
    result = convert(graph, inputs={"x": [2, 3]}, dtypes={"x": "uint8"})
    assert (result.outputs["y"].dtype, result.built_in) == ("uint8", {})


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"inputs": {"data": [2, 6, 7, 3]}}, (2, 6, 7, 3)),
        ({"inputs": {"data": [2, 3, 6, 7]}}, (2, 6, 7, 3)),
        ({"samples": {"data": np.ones((2, 6, 7, 3))}}, (2, 6, 7, 3)),
        ({"samples": {"data": np.ones((2, 3, 6, 7))}}, (2, 6, 7, 3)),
        ({"dynamic_axes": {"data": {1: "h", 2: "w"}}}, (1, "h", "w", 3)),
        ({"dynamic_axes": {"data": {2: "h", 3: "w"}}}, (1, "h", "w", 3)),
    ],
)
def test_shapes_may_be_given_in_either_layout(net, options, shape):
    assert (
        convert(*net, channels_last=True, mean=[1, 2, 3], **options).inputs["data"].shape == shape
    )


def test_only_images_change_their_layout(tmp_path):
    model, _ = write_net(tmp_path, (1, 3, 4, 5), layer("a", "ReLU", "data"))
    more = 'input: "size" input_shape { dim: 1 dim: 3 dim: 1 dim: 1 }' + layer("b", "ReLU", "size")
    model.write_text(model.read_text() + more)
    shapes = [x.shape for x in convert(model, channels_last=True).inputs.values()]
    assert shapes == [(1, 4, 5, 3), (1, 3, 1, 1)]


def test_keras_is_channels_last_already():
    pytest.importorskip("h5py")
    model = CASES / "keras" / "keras3_unet_any_size" / "model.keras"
    assert convert(model, channels_last=True, verify=False).built_in == {}
    with pytest.raises(UsageError, match="not both"):
        convert(model, channels_last=True, channels_first=True)


def test_verify_needs_no_flags_for_what_the_file_records(net, tmp_path):
    exported = convert(*net, tmp_path / "m.onnx", **CAMERA)
    for options in ({}, CAMERA):
        result = verify_onnx(*net, onnx=exported.output, **options)
        assert (result.passed, result.built_in) == (True, exported.built_in)
    assert not verify_onnx(*net, onnx=exported.output, mean=[9, 9, 9]).passed


@pytest.mark.parametrize(("form", "outputs"), [("padded", 1), ("raw", 2)])
def test_verify_knows_the_form_of_a_detector(tmp_path, form, outputs):
    files = recorded.model_files(CASES / "caffe-forks" / "ssd-whole", tmp_path)
    path = convert(*files, tmp_path / "m.onnx", detections=form, verify=False).output
    result = verify_onnx(*files, onnx=path)
    assert (result.passed, result.built_in) == (True, {"detections": form})
    assert (
        sum(re.fullmatch("detection_out[_a-z]*", x.tensor) is not None for x in result.layers)
        == outputs
    )


def test_verify_feeds_a_file_without_metadata_by_its_input(net, tmp_path):
    model = convert(*net, dtypes={"data": "uint8"}, channels_last=True).model
    del model.metadata_props[:]
    onnx.save(model, tmp_path / "m.onnx")
    assert verify_onnx(*net, onnx=tmp_path / "m.onnx").passed


def test_verify_asks_for_a_mean_image(net, tmp_path):
    mean = np.arange(60.0).reshape(3, 4, 5)
    path = convert(*net, tmp_path / "m.onnx", mean=mean, channels_last=True).output
    with pytest.raises(UsageError, match="Give --mean"):
        verify_onnx(*net, onnx=path)
    assert verify_onnx(*net, onnx=path, mean=mean).passed


def test_verify_does_not_miss_outputs_that_were_not_asked_for(net, tmp_path, command):
    path = convert(*net, tmp_path / "m.onnx", outputs=["c"]).output
    assert "'r'" in command("verify", *net, "--onnx", path).err
    assert command("verify", *net, "--onnx", path, "--output", "c")[::2] == (0, "")


def test_the_tolerance_bounds_the_error_that_is_shown(net, tmp_path, command):
    off = {"c": [WEIGHTS.reshape(1, 3, 1, 1) * 1.01, np.zeros(1, np.float32)]}
    path = convert(net[0], off, tmp_path / "m.onnx", outputs=["c"]).output
    words = "verify", *net, "--onnx", path, "--output", "c", "--json"
    assert command(*words).status == 4
    assert command(*words, "--tolerance", "0.009").status == 4
    outcome = command(*words, "--tolerance", "0.011")
    assert (outcome.status, json.loads(outcome.out)["tolerance"]) == (0, 0.011)
    assert {command(*words, f"--tolerance={x}").status for x in ("-1", "nan", "inf", "x")} == {2}


@pytest.mark.parametrize(("runtime", "module"), [("opencv", "cv2"), ("openvino", "openvino")])
def test_verify_runs_in_other_runtimes(net, tmp_path, command, runtime, module):
    if find_spec(module) is None:
        pytest.skip(f"needs the {runtime} extra")
    path = convert(*net, tmp_path / "m.onnx", **CAMERA).output
    outcome = command("verify", *net, "--onnx", path, "--runtime", runtime)
    assert (outcome.status, outcome.err) == (0, "")
    assert f"in onnxruntime and {runtime}" in outcome.out
