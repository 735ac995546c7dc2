import json

import onnx
import pytest
from onnx import numpy_helper

from dragon_onnx import ModelError, UsageError, VerificationError, convert, verify_onnx
from tests.support.models import DEPLOY, WEIGHTS, layer, uniform, write_net
from tests.support.operators import f32


def saved(tmp_path, change=lambda graph: None, **options):
    model = convert(DEPLOY, WEIGHTS, **options).model
    change(model.graph)
    onnx.save(model, tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def rename(graph, new_name):
    for names in (names for node in graph.node for names in (node.input, node.output)):
        names[:] = [new_name(name) for name in names]
    for item in (*graph.input, *graph.output, *graph.initializer):
        item.name = new_name(item.name)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimize": False},
        {"inputs": {"data": (3, 1, 16, 16)}},
        {"inputs": {"pool1": None}, "outputs": ["score"]},
        {"dynamic_axes": {"data": [0]}},
    ],
)
def test_a_right_file_passes(options, tmp_path):
    comparison = verify_onnx(DEPLOY, WEIGHTS, onnx=saved(tmp_path, **options))
    assert comparison.passed
    assert {"conv2", "relu2", "score"} <= {row.layer for row in comparison.layers}


def test_the_first_wrong_layer_is_named_and_drawn(command, tmp_path):
    def spoil(graph):
        weights = next(tensor for tensor in graph.initializer if tensor.name == "conv2/param:0")
        weights.CopyFrom(
            numpy_helper.from_array(numpy_helper.to_array(weights) * 1.1, weights.name)
        )

    outcome = command(
        "verify",
        DEPLOY,
        WEIGHTS,
        "--onnx",
        saved(tmp_path, spoil),
        "--json",
        "--plot",
        tmp_path / "e.png",
    )
    layers = {row["layer"]: row for row in json.loads(outcome.out)["layers"]}
    assert (outcome.status, [name for name in layers if not layers[name]["agrees"]]) == (
        4,
        ["conv2"],
    )
    assert layers["pool1"]["error"] < 1e-5 < 1e-2 < layers["score"]["error"]
    assert "'conv2'" in outcome.err
    assert json.loads(outcome.out)["exit_status"] == 4
    assert (tmp_path / "e.png").read_bytes().startswith(b"\x89PNG")


def test_tensors_named_after_layers_are_matched(tmp_path):
    def as_caffe2onnx(graph):
        names = {node.output[0]: f"{node.name}_Y" for node in graph.node} | {"data": "data_input"}
        names["conv1/Version_3"] = "scale1_Y"
        rename(graph, lambda name: names.get(name, name))

    comparison = verify_onnx(DEPLOY, WEIGHTS, onnx=saved(tmp_path, as_caffe2onnx))
    assert comparison.passed
    assert {"scale1", "pool1", "score", "prob"} <= {row.layer for row in comparison.layers}


def test_comparing_nothing_is_a_failure(tmp_path):
    path = saved(tmp_path, lambda graph: rename(graph, lambda name: f"t{name[::-1]}"))
    with pytest.raises(VerificationError, match="nothing can be compared"):
        verify_onnx(DEPLOY, WEIGHTS, onnx=path)


def test_an_only_input_is_matched_whatever_its_name(tmp_path, caplog):
    path = saved(tmp_path, lambda graph: rename(graph, lambda x: "input" if x == "data" else x))
    assert verify_onnx(DEPLOY, WEIGHTS, onnx=path).passed
    assert "'input', for 'data'" in caplog.text


def test_one_of_several_inputs_is_not_guessed(tmp_path):
    other = layer("b", "Input", "", settings="input_param { shape { dim: 2 } }")
    net, _ = write_net(tmp_path, (2,), other, layer("y", "Eltwise", "data b"))
    model = convert(net).model
    rename(model.graph, lambda name: "input" if name == "data" else name)
    onnx.save(model, tmp_path / "m.onnx")
    with pytest.raises(VerificationError, match="cannot match the input 'input'"):
        verify_onnx(net, onnx=tmp_path / "m.onnx")


def test_a_file_that_ends_early_is_called_a_part(tmp_path, caplog):
    assert verify_onnx(DEPLOY, WEIGHTS, onnx=saved(tmp_path, outputs=["score"])).passed
    assert "no output for 'prob'" in caplog.text


def test_an_input_of_the_file_cannot_be_a_constant(tmp_path):
    with pytest.raises(UsageError, match="--sample"):
        verify_onnx(
            DEPLOY, WEIGHTS, onnx=saved(tmp_path), constants={"data": uniform(1, 1, 16, 16)}
        )


def test_a_damaged_name(tmp_path):
    path = saved(tmp_path)
    path.write_bytes(path.read_bytes().replace(b"pool1", b"poo\xff1"))
    with pytest.raises(ModelError, match="damaged"):
        verify_onnx(DEPLOY, WEIGHTS, onnx=path)


@pytest.mark.parametrize(("middle", "top"), [("bn", "bn"), ("bn", "scaled"), ("first", "first")])
@pytest.mark.parametrize(("gain", "differing"), [(3, []), (4, ["scale"])])
def test_a_merged_node_may_have_its_first_layers_name(middle, top, gain, differing, tmp_path):
    layers = (
        layer("first", "BatchNorm", "data", middle, "batch_norm_param { eps: 0 }"),
        layer("scale", "Scale", middle, top),
        layer("y", "TanH", top),
    )
    weights = {"first": [f32([1]), f32([4]), f32([1])], "scale": [f32([3])]}
    net = write_net(tmp_path, (1, 1, 2, 2), *layers, weights=weights)
    text = f"""<ir_version: 8, opset_import: ["" : 17]>
    g (float[1, 1, 2, 2] data) => (float[1, 1, 2, 2] y)
    <float[1] gain = {{{gain}}}, float[1] bias = {{0}}, float[1] mean = {{1}}, float[1] var = {{4}}>
    {{ first = BatchNormalization <epsilon = 0.0> (data, gain, bias, mean, var)  y = Tanh (first) }}
    """
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    rows = verify_onnx(*net, onnx=tmp_path / "m.onnx").layers
    assert [row.layer for row in rows] == ["scale", "y"]
    assert [row.layer for row in rows if not row.agrees] == differing


@pytest.mark.parametrize("top", ["a", "d"], ids=["in place", "apart"])
def test_random_results_are_left_out(top, tmp_path, caplog):
    random = layer("d", "Dropout", "a", top, "dropout_param { sample_weights_test: true }")
    net = write_net(tmp_path, (1, 3, 8, 8), layer("a", "TanH", "data"), random)
    comparison = verify_onnx(*net, onnx=convert(*net, tmp_path / "m.onnx").output)
    assert comparison.passed
    assert [row.layer for row in comparison.layers] == ["a"]
    assert f"random outputs are not compared: {top!r}" in caplog.text
