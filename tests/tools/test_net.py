import shutil

import numpy as np
import pytest

from dragon_onnx import ModelError, Net, UsageError, convert
from dragon_onnx import workspace as ws
from tests.conformance import recorded
from tests.support.models import CASES, DEPLOY, EXAMPLES, WEIGHTS, conv, layer, uniform, write_net
from tests.support.operators import assert_same, f32, run_onnx

PAINTER = EXAMPLES / "surgery" / "painter.prototxt"
X = uniform(2, 1, 16, 16, low=0)


@pytest.mark.parametrize(
    "case", ["batchnorm-scale-in-place", "shared-params", "in-place-on-input", "lstm"]
)
def test_forward_and_a_saved_copy_give_caffes_outputs(case, tmp_path):
    folder = CASES / "caffe-layers" / case
    model, weights = recorded.model_files(folder, tmp_path)
    Net(model, weights).save(tmp_path / "saved.caffemodel")
    inputs, expected = recorded.read_runs(folder)[0]
    for net in (
        Net(model, weights),
        Net(model, tmp_path / "saved.caffemodel"),
        Net(tmp_path / "saved.caffemodel"),
    ):
        results = net.forward(**inputs)
        assert list(results) == net.outputs == list(expected)
        for name, (_, values) in expected.items():
            assert_same(results[name].ravel(), values, 1e-4)


def test_the_surface_is_pycaffes():
    net = Net(DEPLOY, WEIGHTS, 1)
    assert (net.inputs, net.outputs) == (["data"], ["prob"])
    assert list(net.blobs) == ["data", "conv1", "pool1", "conv2", "fc3", "score", "prob"]
    assert [blob.data.shape for blob in net.params["bn1"]] == [(8,), (8,), (1,)]
    net.blobs["data"].reshape(2, 1, 16, 16)
    net.reshape()
    assert (net.blobs["pool1"].shape, net.blobs["pool1"].channels) == ((2, 8, 7, 7), 8)
    net.blobs["data"].data[...] = X
    assert_same(net.forward()["prob"], Net(DEPLOY, WEIGHTS).forward(data=X)["prob"])
    assert_same(ws.FetchTensor(net.blobs["score"].data), net.workspace.FetchTensor("score"))
    assert net.blobs["conv1"].data.min() == 0  # after its ReLU
    with pytest.raises(UsageError, match="Did you mean 'data'"):
        net.forward(dat=X)


def test_changed_parameters_reach_forward_export_and_save(tmp_path):
    net = Net(DEPLOY, WEIGHTS)
    net.params["score"][0].data[...] = 0
    net.params["score"][1].data[...] = np.log([1, 1, 2])
    expected = f32([[0.25, 0.25, 0.5]] * 2)
    assert_same(net.forward(data=X)["prob"], expected)
    assert_same(run_onnx(net.export().model, X)[0], expected)
    net.save(tmp_path / "new.caffemodel")
    assert_same(Net(DEPLOY, tmp_path / "new.caffemodel").forward(data=X)["prob"], expected)


def test_shared_parameters_are_one_array(tmp_path):
    def sharing(name, bottom):
        return conv(name, bottom, 1, more="bias_term: false").replace(
            "convolution_param", 'param { name: "w" } convolution_param'
        )

    net = Net(
        *write_net(
            tmp_path,
            (1, 1, 1, 1),
            sharing("a", "data"),
            sharing("b", "a"),
            weights={"a": [f32([[[[2]]]])]},
        )
    )
    net.params["b"][0].data[...] = 3
    assert net.forward(data=np.ones((1, 1, 1, 1)))["b"].item() == 9


def test_a_layer_without_weights_is_refused_until_it_is_set(tmp_path):
    net = Net(PAINTER, WEIGHTS)
    net.save(tmp_path / "partial.caffemodel")
    for call in (
        net.forward,
        net.export,
        lambda: convert(PAINTER, tmp_path / "partial.caffemodel"),
    ):
        with pytest.raises(ModelError, match="'colour'"):
            call()
    net.params["colour"][0].data[...] = 1
    assert_same(net.forward()["colour"], f32([[1, 1, 1]]))


def test_copy_from_takes_layers_by_name_and_checks_their_shapes(tmp_path):
    net = Net(DEPLOY)
    held = net.params["conv1"][0]
    net.copy_from(WEIGHTS)
    assert held.data.any()
    assert_same(net.forward(data=X)["prob"], Net(DEPLOY, WEIGHTS).forward(data=X)["prob"])
    (tmp_path / "other.caffemodel").write_bytes(
        recorded.caffemodel_bytes({"conv1": [uniform(9, 1, 3, 3)]})
    )
    with pytest.raises(ModelError, match=r"'conv1'.*9x1x3x3"):
        net.copy_from(tmp_path / "other.caffemodel")


def test_an_unsupported_layer_is_refused_at_once(tmp_path):
    with pytest.raises(ModelError, match="Warp"):
        Net(write_net(tmp_path, (1,), layer("w", "Warp", "data"))[0])


def test_the_phase_may_come_before_the_weights():
    expected = Net(DEPLOY, WEIGHTS).params["score"][0].data
    assert_same(Net(DEPLOY, 1, weights=WEIGHTS).params["score"][0].data, expected)
    with pytest.raises(UsageError, match="TEST phase"):
        Net(DEPLOY, 0, weights=WEIGHTS)
    with pytest.raises(UsageError, match="one set of weights"):
        Net(DEPLOY, WEIGHTS, weights=WEIGHTS)


def test_arrays_taken_from_blobs_stay_live(tmp_path):
    net = Net(write_net(tmp_path, (2,), layer("y", "ReLU", "data"))[0])
    x, y = net.blobs["data"].data, net.blobs["y"].data
    first = net.forward(None, data=[-1, 2])
    assert y.tolist() == [0, 2]
    x[...] = [3, -4]
    assert (net.forward("y")["y"].tolist(), first["y"].tolist()) == ([3, 0], [0, 2])
    with pytest.raises(UsageError, match="runs the whole net"):
        net.forward(end="y")


def test_save_may_replace_weights_but_never_the_definition(tmp_path):
    model, weights, other = (
        shutil.copy(file, tmp_path / name) for file, name in zip((DEPLOY, WEIGHTS, WEIGHTS), "abc")
    )
    for net in (Net(model), Net(model, weights)):
        with pytest.raises(UsageError, match="one of the inputs"):
            net.save(model)
    net.copy_from(other)
    with pytest.raises(UsageError, match="one of the inputs"):
        net.export(other)
    net.params["score"][1].data[...] = 7
    net.save(weights)
    Net(weights).save(weights)
    assert Net(model, weights).params["score"][1].data.tolist() == [7, 7, 7]


@pytest.mark.parametrize(
    ("own", "options", "shapes"),
    [
        ({}, {"inputs": {"pool1": None}}, {"pool1": (1, 8, 7, 7)}),
        ({}, {"samples": {"data": X}}, {"data": X.shape}),
        ({"inputs": {"data": ("n", 1, 16, 16)}}, {}, {"data": ("n", 1, 16, 16)}),
    ],
)
def test_export_has_the_inputs_that_convert_would_give(own, options, shapes):
    inputs = Net(DEPLOY, WEIGHTS, **own).export(**options).inputs
    assert {name: x.shape for name, x in inputs.items()} == shapes
