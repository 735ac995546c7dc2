"""Wrong translators that small inputs, or what follows them, would hide."""

from unittest.mock import patch

import numpy as np
import onnx
import pytest

from dragon_onnx import InternalError, UsageError, VerificationError, convert, plugins, verify_onnx
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.pooling import MaxPool
from dragon_onnx.ops.reduction import Reduce
from dragon_onnx.verify.session import Session
from tests.conformance import recorded
from tests.support.models import CASES, DEPLOY, WEIGHTS, graph_def, layer, op, uniform, write_net
from tests.support.operators import assert_same, f32, run_onnx


def plugin(kernel, translator):
    made = plugins.caffe_layer("Mine")(lambda layer, x: kernel(x))
    made.translator(lambda g, layer, x: translator(g, x))
    return made


UNCAPPED = plugin(lambda x: np.clip(x, 0, 6), lambda g, x: g.Relu(x))
NEGATING = plugin(np.abs, lambda g, x: g.Neg(x))
JOINING = plugin(
    lambda x: np.concatenate([x * 3e4, np.abs(x)], 1), lambda g, x: g.Concat(x * 3e4, x, axis=1)
)
MINE = layer("mine", "Mine", "data")


def power(name, bottom, settings):
    return layer(name, "Power", bottom, settings=f"power_param {{ {settings} }}")


HIDDEN = {
    "above six": (UNCAPPED, [MINE], {}),
    "after a squashing layer": (
        UNCAPPED,
        [layer("t", "TanH", "data"), layer("mine", "Mine", "t")],
        {},
    ),
    "under a mean": (NEGATING, [MINE], {"mean": [104, 117, 123]}),
    "in a dead branch": (
        NEGATING,
        [
            MINE,
            power("s", "mine", "shift: -1e3"),
            layer("r", "ReLU", "s"),
            layer("y", "Eltwise", "r data"),
        ],
        {},
    ),
    "beside large values": (
        NEGATING,
        [MINE, power("s", "data", "scale: 30000"), layer("y", "Concat", "s mine")],
        {},
    ),
    "beside its own large values": (JOINING, [MINE], {}),
}


@pytest.mark.parametrize("name", HIDDEN)
def test_a_hidden_fault_is_found(name, tmp_path):
    wrong, layers, options = HIDDEN[name]
    with pytest.raises(VerificationError, match="'mine'"):
        convert(*write_net(tmp_path, (1, 3, 8, 8), *layers), plugins=[wrong], **options)


def test_a_form_that_is_wrong_only_at_length_one_is_found(monkeypatch):
    graph = graph_def(op("Reduce", "x", "y", axes=[1], keep_dims=1))
    right = Reduce.translate

    def wrong(self, g, x):
        return right(self, g, x) * g.cast(g.Greater(g.constant(x.shape[0], "int64"), 1), x.dtype)

    monkeypatch.setattr(Reduce, "translate", wrong)
    with pytest.raises(VerificationError, match="x 1x3"):
        convert(graph, inputs={"x": (4, 3)}, dynamic_axes={"x": [0]})


@pytest.mark.parametrize(
    ("options", "low", "high"),
    [({}, -1, 1), ({"mean": [104]}, 0, 255), ({"scale": 1 / 255}, 0, 255), ({"scale": 255}, -1, 1)],
)
def test_flags_that_mean_pixels_give_pixels(options, low, high, tmp_path):
    convert(DEPLOY, WEIGHTS, save_sample=tmp_path, **options)
    x = onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "test_data_set_0" / "input_0.pb"))
    margin = (high - low) / 20
    assert low <= x.min() < low + margin
    assert high - margin < x.max() <= high


def test_verify_finds_a_cap_that_only_large_values_reach(monkeypatch, tmp_path):
    files = write_net(tmp_path, (1, 3, 8, 8), layer("r", "ReLU", "data"))
    with monkeypatch.context() as patch:
        patch.setattr(Relu, "translate", lambda self, g, x: g.clip(x, 0, 6))
        convert(*files, tmp_path / "capped.onnx", verify=False)
    assert verify_onnx(*files, onnx=tmp_path / "capped.onnx").first_difference == "r"


def test_starts_that_are_an_input_are_drawn_inside_their_axes():
    graph = graph_def(op("Crop", "x", "y", starts_desc=["row", "column"], sizes=[2, 3]))
    model = convert(
        graph,
        inputs={"x": (2, 4), "row": (1,), "column": (1,)},
        dtypes={"row": "int64", "column": "int64"},
    ).model
    x = uniform(2, 4)
    assert_same(run_onnx(model, x, np.int64([0]), np.int64([1]))[0], x[:, 1:])


def test_an_opset_that_onnxruntime_lacks_is_refused(monkeypatch):
    monkeypatch.setattr("dragon_onnx.verify.runtimes.onnx_runtime._loads", lambda opset: False)
    with pytest.raises(UsageError, match="--opset 21"):
        convert(DEPLOY, WEIGHTS, opset_version=22)


@pytest.mark.parametrize("stage", ["infer", "run", "translate"])
def test_our_own_fault_is_not_blamed_on_the_model(
    stage, monkeypatch, command, tmp_path, internal_errors
):
    monkeypatch.setattr(Relu, stage, lambda *_: undefined)  # noqa: F821
    with pytest.raises(InternalError, match=r"'relu1'.*NameError"):
        convert(DEPLOY, WEIGHTS)
    outcome = command("convert", DEPLOY, WEIGHTS, "-o", tmp_path / "m.onnx")
    assert (outcome.status, "Traceback" in outcome.err, len(internal_errors)) == (5, False, 2)
    internal_errors.clear()


def test_random_values_name_the_last_opset_that_has_them(command, tmp_path):
    (tmp_path / "g.pbtxt").write_text('op { type: "RandomNormal" input: "x" output: "y" }')
    words = "--input", "x=2", "--format", "dragon", "--opset", "22"
    outcome = command("convert", tmp_path / "g.pbtxt", "-o", tmp_path / "m.onnx", *words)
    assert (outcome.status, "--opset 21" in outcome.err) == (3, True)


def test_a_rank_that_would_vary_fails_the_run():
    graph = graph_def(op("Reduce", "x", "y", axes=[1]))
    model = convert(graph, inputs={"x": (4, 3, 2)}, dynamic_axes={"x": [0]}).model
    assert_same(run_onnx(model, np.ones((2, 3, 2), "f"))[0], f32([[3, 3], [3, 3]]))
    with pytest.raises(Exception, match="longer than 1"):
        run_onnx(model, np.ones((1, 3, 2), "f"))


def test_a_broadcast_that_would_change_sides_fails_the_run():
    graph = graph_def(op("Add", "x b", "y"))
    model = convert(graph, {"b": f32([1, 2])}, inputs={"x": (2, 5)}, dynamic_axes={"x": [1]}).model
    assert_same(run_onnx(model, np.zeros((2, 1), "f"))[0], f32([[1], [2]]))
    with pytest.raises(Exception, match="trailing axes"):
        run_onnx(model, np.zeros((2, 2), "f"))


@pytest.mark.parametrize(("heavy", "runs"), [(False, 2), (True, 1)])
def test_a_costly_model_is_run_once_and_a_cap_is_still_found(heavy, runs, monkeypatch, tmp_path):
    files = write_net(tmp_path, (1, 3, 8, 8), layer("r", "ReLU", "data"))
    monkeypatch.setattr("dragon_onnx.pipeline.export.is_heavy", lambda graph: heavy)
    with patch.object(Session, "run", autospec=True, side_effect=Session.run) as run:
        convert(*files)
    assert run.call_count == runs
    monkeypatch.setattr(Relu, "translate", lambda self, g, x: g.clip(x, 0, 100))
    with pytest.raises(VerificationError, match="'r'"):
        convert(*files)


def test_a_costly_detector_still_gets_large_values(monkeypatch, tmp_path):
    files = recorded.model_files(CASES / "caffe-forks" / "detection-top-k", tmp_path)
    monkeypatch.setattr("dragon_onnx.pipeline.export.is_heavy", lambda graph: True)
    with patch.object(Session, "run", autospec=True, side_effect=Session.run) as run:
        convert(*files)
    assert max(x.max() for call in run.call_args_list for x in call.args[1].feeds.values()) > 100


def test_a_pool_that_loses_negative_maxima_is_found(monkeypatch, tmp_path):
    pool = layer("p", "Pooling", "data", None, "pooling_param { kernel_size: 7 }")
    right = MaxPool.translate
    monkeypatch.setattr(MaxPool, "translate", lambda self, g, x: g.Relu(right(self, g, x)))
    with pytest.raises(VerificationError, match="from -300 to 0"):
        convert(*write_net(tmp_path, (1, 2, 8, 8), pool))
