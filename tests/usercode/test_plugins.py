import sys
from random import random

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, VerificationError, convert, plugins
from tests.support.models import CASES, graph_def, layer, op, write_net
from tests.support.operators import f32, node_types, run_onnx

X = f32([[1, -2]])


@plugins.caffe_layer("Gain")
def gain(layer, x):
    p = layer.params["gain_param"]
    assert (layer.name, p["mode"], p["inner"], p["on"]) == ("g", "FANCY", {"text": "a b"}, True)
    y = np.zeros((x.shape[0], 3), np.float32)
    y[:, :2] = x * layer.weights[0]
    y[:, 2] = sum(p["offset"])
    return y


def gain_net(folder):
    settings = 'gain_param { mode: FANCY offset: 1 offset: 0.5 inner { text: "a b" } on: true }'
    return write_net(
        folder, X.shape, layer("g", "Gain", "data", None, settings), weights={"g": [f32([2, 3])]}
    )


def test_a_caffe_plugin_gets_plain_parameters_and_weights(tmp_path):
    model = convert(*gain_net(tmp_path), plugins=[gain], dynamic_axes={"data": [0]}).model
    assert run_onnx(model, X)[0].tolist() == [[2, -6, 1.5]]


def test_a_plugin_holds_for_its_own_call_only_and_the_error_points_to_plugins(tmp_path):
    convert(*gain_net(tmp_path), plugins=[sys.modules[__name__]])
    with pytest.raises(ModelError, match="--plugin"):
        convert(*gain_net(tmp_path))


def test_an_installed_plugin_is_found(tmp_path, monkeypatch):
    (tmp_path / "mine-1.dist-info").mkdir()
    (tmp_path / "mine-1.dist-info" / "METADATA").write_text("Name: mine\nVersion: 1\n")
    (tmp_path / "mine-1.dist-info" / "entry_points.txt").write_text(
        f"[dragon_onnx.plugins]\nmine = {__name__}\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert run_onnx(convert(*gain_net(tmp_path)).model, X)[0].tolist() == [[2, -6, 1.5]]


def test_a_dragon_plugin_with_arguments_and_two_results():
    @plugins.dragon_operator("Spread")
    def spread(layer, x, w):
        return x - layer.params["by"] * w, x + sum(layer.params["more"])

    graph = graph_def(op("Spread", "x w", "a b", by=0.5, more=[1, 2]))
    model = convert(graph, {"w": f32([2, 4])}, inputs={"x": X.shape}, plugins=[spread]).model
    assert [y.tolist() for y in run_onnx(model, X)] == [[[0, -4]], [[4, 1]]]


def test_a_plugin_stands_in_for_a_python_layers_code():
    replacement = plugins.dragon_operator("Product")(lambda layer, x, y: x - y)
    graph = CASES / "python-ops" / "template-product" / "graph.metatxt"
    assert node_types(
        convert(graph, inputs={"x": (2,), "y": (2,)}, plugins=[replacement]).model
    ) == ["Tanh", "Sub"]


def test_a_translator_is_verified_against_its_kernel():
    def plugin(op_type):
        median = plugins.dragon_operator("Median")(lambda layer, x: np.median(x, axis=1))
        median.translator(lambda g, layer, x: getattr(g, op_type)(x, axes=[1], keepdims=0))
        return [median]

    arguments = {"inputs": {"x": ("n", 2)}, "opset_version": 18}
    assert node_types(
        convert(graph_def(op("Median", "x", "y")), plugins=plugin("ReduceMean"), **arguments).model
    ) == ["ReduceMean"]
    with pytest.raises(VerificationError, match="Median"):
        convert(graph_def(op("Median", "x", "y")), plugins=plugin("ReduceMax"), **arguments)


@pytest.mark.parametrize(
    ("source", "words"),
    [("x = (", "SyntaxError"), ("1 / 0", "line 1"), ("x = 1", "defines no plugin")],
)
def test_a_broken_plugin_file(source, words, tmp_path):
    (tmp_path / "p.py").write_text(source)
    with pytest.raises(UsageError, match=words):
        convert(*gain_net(tmp_path), plugins=[tmp_path / "p.py"])


def test_a_plugin_file_imports_its_neighbour_and_serves_two_types(tmp_path):
    (tmp_path / "factors.py").write_text("TWO = 2")
    (tmp_path / "p.py").write_text(
        "from dragon_onnx import plugins\nfrom factors import TWO\n"
        "@plugins.dragon_operator('A')\n@plugins.dragon_operator('B')\n"
        "def double(layer, x):\n    return x * TWO"
    )
    graph = graph_def(op("A", "x", "a"), op("B", "a", "y"))
    model = convert(graph, inputs={"x": X.shape}, plugins=[tmp_path / "p.py"]).model
    assert run_onnx(model, X)[0].tolist() == [[4, -8]]
    assert str(tmp_path) not in sys.path


def test_a_plugin_that_forgets_to_return():
    silent = plugins.dragon_operator("A")(lambda layer, x: None)
    with pytest.raises(ModelError, match="returns nothing"):
        convert(graph_def(op("A", "x", "y")), inputs={"x": X.shape}, plugins=[silent])


def test_a_plugin_may_import_numpy_in_its_body_and_use_its_old_names():
    @plugins.dragon_operator("A")
    def buffered(layer, x):
        import numpy

        y = numpy.zeros(x.shape, numpy.float)
        y[:] = -x
        return y

    model = convert(graph_def(op("A", "x", "y")), inputs={"x": X.shape}, plugins=[buffered]).model
    assert run_onnx(model, X)[0].tolist() == [[-1, 2]]


def test_a_random_function_imported_by_name_is_refused():
    noisy = plugins.dragon_operator("A")(lambda layer, x: x * random())
    with pytest.raises(ModelError, match="random numbers"):
        convert(graph_def(op("A", "x", "y")), inputs={"x": X.shape}, plugins=[noisy], verify=False)
