"""Verification must catch what is wrong, and only that."""

import numpy as np
import pytest

from dragon_onnx import VerificationError, convert
from dragon_onnx.formats import schemas
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.detection.ssd_output import SelectDetections
from dragon_onnx.ops.linear import Dense
from dragon_onnx.ops.reshaping import Reshape
from tests.conformance import checking
from tests.support.models import CASES, DEPLOY, WEIGHTS, graph_def, layer, op, uniform, write_net
from tests.support.operators import f32


def test_a_wrong_translator_is_named_and_nothing_is_written(monkeypatch, command, tmp_path):
    monkeypatch.setattr(Relu, "translate", lambda self, g, x: g.LeakyRelu(x, alpha=0.01))
    target = tmp_path / "out.onnx"
    target.write_bytes(b"old")
    outcome = command("convert", DEPLOY, WEIGHTS, "-o", target)
    assert outcome.status == 4
    assert "first to differ is layer 'relu1' (ReLU" in outcome.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def break_dense(monkeypatch):
    right = Dense.translate
    monkeypatch.setattr(Dense, "translate", lambda self, g, *inputs: right(self, g, *inputs) * 1.01)


HIDING = {
    "softmax": [op("Softmax", "h", "y", axis=1)],
    "softmax after a copy": [op("Dropout", "h", "d"), op("Softmax", "d", "y", axis=1)],
    "sigmoid": [op("Sigmoid", "h", "y")],
    "argmax": [op("ArgReduce", "h", "y v", operation="ARGMAX", axis=1)],
    "dead relu": [op("Square", "h", "s"), op("Pow", "s", "n", scale=-1.0), op("Relu", "n", "y")],
}


@pytest.mark.parametrize("tail", HIDING.values(), ids=list(HIDING))
def test_an_output_that_hides_the_error_does_not_pass(tail, monkeypatch):
    graph = graph_def(op("FullyConnected", "x w", "h", num_output=4), *tail, outputs="y")
    arguments = graph, {"w": uniform(4, 8) * 1e5}
    assert convert(*arguments, inputs={"x": (2, 8)}).verification.inner_tensors > 0
    break_dense(monkeypatch)
    with pytest.raises(VerificationError, match="'Op_1'"):
        convert(*arguments, inputs={"x": (2, 8)})


def test_an_output_of_nan_is_no_proof():
    graph = graph_def(op("Exp", "x", "e"), op("Mul", "e w", "m"), op("Tanh", "m", "y"))
    with pytest.raises(VerificationError, match=r"NaN throughout.*'Op_2'"):
        convert(graph, {"w": f32([np.nan] * 3)}, inputs={"x": (3,)})


def test_inputs_are_drawn_again_where_the_first_give_nan():
    graph = graph_def(op("Log", "x", "l"), op("FullyConnected", "l w", "y", num_output=2))
    assert (
        convert(graph, {"w": uniform(2, 30)}, inputs={"x": (1, 30)}).verification.max_error < 1e-5
    )


def test_a_size_that_a_translator_bakes_in_shows_at_the_second_size(monkeypatch):
    monkeypatch.setattr(
        Reshape, "translate", lambda self, g, x: g.Reshape(x, list(map(int, self.shape)))
    )
    convert(DEPLOY, WEIGHTS)
    with pytest.raises(VerificationError):
        convert(DEPLOY, WEIGHTS, dynamic_axes={"data": [0]})


def test_a_detector_that_finds_nothing_is_given_something_to_find(monkeypatch, tmp_path):
    settings = "num_classes: 2 confidence_threshold: 0.5 nms_param { nms_threshold: 0.4 }"
    files = write_net(
        tmp_path,
        (1, 4, 3, 3),
        layer("priors", "PriorBox", "data data", settings="prior_box_param { min_size: 2 }"),
        layer("offsets", "Flatten", "data"),
        layer("halves", "Slice", "offsets", "half rest"),
        layer("scores", "Power", "half", settings="power_param { scale: 0.1 }"),
        layer(
            "boxes",
            "DetectionOutput",
            "offsets scores priors",
            settings=f"detection_output_param {{ {settings} }}",
        ),
    )
    convert(*files, outputs=["boxes"])
    right = SelectDetections.translate
    monkeypatch.setattr(
        SelectDetections,
        "translate",
        lambda self, g, x, *rest: right(self, g, _like(x * 2, x), *rest),
    )
    with pytest.raises(VerificationError, match="'boxes'"):
        convert(*files, outputs=["boxes"])


def _like(value, other):
    value.shape = other.shape
    return value


def test_near_ties_raise_no_alarm():
    """The columns differ by less than rounding, so each side may find another maximum."""
    weights = np.tile(uniform(1, 512), (64, 1)) * (1 + 1e-7 * uniform(64, 512))
    graph = graph_def(
        op("FullyConnected", "x w", "h", num_output=64),
        op("ArgReduce", "h", "y v", operation="ARGMAX", axis=1, top_k=5),
    )
    assert convert(graph, {"w": weights}, inputs={"x": (16, 512)}).verification.max_error < 1e-5


def test_noise_that_a_net_amplifies_raises_no_alarm_but_hides_no_fault(monkeypatch):
    pair = [op("FullyConnected", "h w", "h", num_output=64), op("Tanh", "h", "h")]
    graph = graph_def(op("Tanh", "x", "h"), *pair * 40, op("Pow", "h", "y", shift=1.0))
    arguments = graph, {"w": uniform(64, 64)}
    assert convert(*arguments, inputs={"x": (4, 64)}).verification is not None
    break_dense(monkeypatch)
    with pytest.raises(VerificationError, match="'Op_2'"):
        convert(*arguments, inputs={"x": (4, 64)})


def test_a_mean_that_cancels_raises_no_alarm(tmp_path):
    mean = layer(
        "mean", "Reduction", "centred", settings="reduction_param { operation: MEAN axis: 2 }"
    )
    files = write_net(tmp_path, (2, 3, 30, 30), layer("centred", "MVN", "data"), mean)
    assert convert(*files).verification is not None


def test_random_outputs_are_said_not_to_be_compared():
    graph = graph_def(
        op("RandomNormal", "x", "noise"),
        op("Add", "x noise", "noisy"),
        op("Exp", "x", "plain"),
        outputs="noisy plain",
        schema=schemas.GraphDef030,
    )
    verification = convert(graph, inputs={"x": (2, 3)}).verification
    assert (verification.not_compared, list(verification.output_errors)) == (["noisy"], ["plain"])


def test_a_result_that_rounding_decides_on_every_input_asks_for_samples(monkeypatch):
    """The translator's error passes for rounding, until the model takes the difference."""
    right = Dense.translate
    monkeypatch.setattr(Dense, "translate", lambda self, g, *x: right(self, g, *x) * (1 + 5e-5))
    graph = graph_def(
        op("FullyConnected", "x w b", "h", num_output=4), op("Pow", "h", "y", shift=-1000.0)
    )
    weights = {"w": uniform(4, 8), "b": f32([1000] * 4)}
    with pytest.raises(VerificationError, match="--sample"):
        convert(graph, weights, inputs={"x": (2, 8)}, optimize=False)


def test_a_ranking_of_nan_raises_no_alarm(tmp_path):
    """Half of the logarithms are NaN, whatever the inputs."""
    files = write_net(
        tmp_path,
        (2, 8),
        layer("negated", "Power", "data", settings="power_param { scale: -1 }"),
        layer("both", "Concat", "data negated"),
        layer("log", "Log", "both"),
        layer("best", "ArgMax", "log", settings="argmax_param { top_k: 3 }"),
    )
    assert convert(*files).verification.max_error < 1e-5


def test_a_file_that_runs_only_with_its_probes_does_not_pass(monkeypatch, tmp_path):
    """onnxruntime merges the Transposes and moves them past the Resize, unless one is probed."""
    monkeypatch.setattr("dragon_onnx.ops.resize._follows_odd_transpose", lambda g, x: False)
    assert checking.convert(CASES / "generated/resize-after-two-transposes", tmp_path) == 4
