"""The targets that have no toolchain: OpenCV, OpenVINO and TensorRT."""

import json
from importlib.util import find_spec

import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.core.graph import constant
from dragon_onnx.ops.elementwise import apply, cast
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.verify import runtimes
from tests.conformance import checking
from tests.support.models import CASES, conv, layer, uniform, write_net
from tests.support.operators import f32, node_types
from tests.support.runtimes import in_onnxruntime, in_openvino
from tests.support.targets import export_for

needs_openvino = pytest.mark.skipif(not find_spec("openvino"), reason="OpenVINO is not installed")
RUNS = [in_onnxruntime, pytest.param(in_openvino, marks=needs_openvino)]


@pytest.mark.parametrize("run", RUNS)
def test_a_box_that_overlaps_by_exactly_the_threshold_stays(run, tmp_path):
    net = tmp_path / "ssd.prototxt"
    shapes = {"loc": "1 dim: 8", "conf": "1 dim: 4", "priors": "1 dim: 2 dim: 8"}
    settings = (
        "detection_output_param { num_classes: 2 code_type: CORNER keep_top_k: 2"
        " nms_param { nms_threshold: 0.5 top_k: 2 } }"
    )
    inputs = "".join(f'input: "{k}" input_shape {{ dim: {x} }}\n' for k, x in shapes.items())
    net.write_text(inputs + layer("out", "DetectionOutput", "loc conf priors", settings=settings))
    path = convert(net, None, tmp_path / "m.onnx", target="openvino").output
    feeds = {
        "loc": np.zeros((1, 8), np.float32),
        "conf": f32([[0.1, 0.9, 0.2, 0.8]]),
        "priors": f32([[[0, 0, 0.5, 1, 0, 0, 0.5, 0.5], [1] * 8]]),
    }
    [rows] = run(path, ["out"], feeds)
    assert rows[0, 0, :, 2].tolist() == f32([0.9, 0.8]).tolist()


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("divisor", [2, 3, -7, 1000, 2**22])
def test_large_integers_are_divided_exactly(run, divisor, tmp_path):
    rng = np.random.default_rng(0)
    multiples = rng.integers(-(2**31) // abs(divisor) + 2, 2**31 // abs(divisor) - 2, 3000)
    x = np.int32([*(multiples * divisor + rng.integers(-1, 2, 3000)), 0, 2**31 - 1, 1 - 2**31])
    model = export_for("openvino", lambda x: apply("Div", x, constant(divisor, np.int32)), x)
    onnx.save(model, path := tmp_path / "m.onnx")
    [y] = run(path, [model.graph.output[0].name], {model.graph.input[0].name: x})
    toward_zero = np.abs(np.int64(x)) // abs(divisor) * np.sign(x) * np.sign(divisor)
    np.testing.assert_array_equal(y, toward_zero)


@pytest.mark.parametrize(
    ("build", "dtype", "words"),
    [
        (lambda x: apply("Div", x, x), np.int32, "Div of integers beyond"),
        (lambda x: reduce("Sum", x, [0]), np.int32, "ReduceSum of integers beyond"),
        (lambda x: apply("Add", x, x), np.int64, "--dtype"),
    ],
)
def test_openvino_refuses_integers_that_it_would_get_wrong(build, dtype, words):
    with pytest.raises(ModelError, match=words):
        export_for("openvino", build, np.ones(3, dtype))


def test_openvino_takes_the_same_arithmetic_on_bytes():
    assert "Div" in node_types(
        export_for("openvino", lambda x: apply("Div", x, x), np.ones(3, np.uint8))
    )


@pytest.fixture
def grey(tmp_path):
    weights = {"c": [uniform(2, 1, 3, 3), uniform(2)]}
    first = conv("c", "data", 2, 3, "stride: 2 pad: 1")
    return write_net(tmp_path, (1, 1, 256, 256), first, weights=weights)


def test_naming_opencv_as_a_runtime_gives_its_forms(grey):
    pytest.importorskip("cv2")
    assert node_types(convert(*grey, runtimes=["opencv"]).model) == ["SpaceToDepth", "Conv"]


def test_an_installed_target_is_run(grey):
    pytest.importorskip("cv2")
    result = convert(*grey, target="opencv")
    assert (result.verification.runtimes[-1], result.target.not_run) == ("opencv", None)


def test_the_summary_says_that_a_missing_target_was_not_run(grey, command, tmp_path, monkeypatch):
    monkeypatch.setattr(runtimes.base, "find_spec", lambda name: name != "cv2" or None)
    status, out, _ = command("convert", *grey, "-o", tmp_path / "m.onnx", "--target", "opencv")
    assert status == 0
    assert "opencv was NOT run" in out and "pip install opencv-python-headless" in out


def test_the_summary_says_that_tensorrt_is_known_by_its_table(grey, command, tmp_path):
    status, out, _ = command("convert", *grey, "-o", tmp_path / "m.onnx", "--target", "tensorrt")
    assert status == 0
    assert "tensorrt was NOT run" in out and "table of operators" in out


def test_tensorrt_refuses_what_its_table_lacks(tmp_path, capsys):
    case = CASES / "caffe-forks/roi-pooling-dynamic"
    assert checking.convert(case, tmp_path, "--target", "tensorrt", "--json") == 3
    [problem] = json.loads(capsys.readouterr().out)["problems"]
    assert (problem["code"], problem["type"]) == ("unsupported-by-target", "ROIPooling")


@pytest.mark.parametrize("target", ["openvino", "litert", "mnn"])
@pytest.mark.parametrize("function", ["Add", "Mul"])
def test_int64_arithmetic_that_may_pass_32_bits_is_refused(target, function):
    with pytest.raises(ModelError, match="of int64 in 32 bits"):
        export_for(target, lambda x: apply(function, *[cast(x, np.int64)] * 2), np.int32([[1]]))
