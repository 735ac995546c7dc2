import json

from dragon_onnx import inspect_model
from tests.support.models import CASES, DEPLOY, EXAMPLES, WEIGHTS, graph_def, layer, op, write_net


def test_counts_are_the_same_with_and_without_weights():
    for weights in (None, WEIGHTS):
        layers = {row.name: row for row in inspect_model(DEPLOY, weights).layers}
        counts = {
            name: (layers[name].parameters, layers[name].multiply_adds)
            for name in ("conv2", "bn1", "fc3")
        }
        assert counts == {
            "conv2": (16 * 8 * 9 + 16, 16 * 9 * 8 * 9),
            "bn1": (17, 0),
            "fc3": (32 * 145, 32 * 144),
        }
        assert layers["pool1"].shapes == [(1, 8, 7, 7)]


def test_a_model_that_cannot_be_converted(command, tmp_path):
    priors = layer("priors", "PriorBox", "data data", settings="prior_box_param { min_size: 2 }")
    net, _ = write_net(
        tmp_path,
        (1, 3, 2, 2),
        priors,
        layer("warp", "FlowWarp", "data"),
        layer("relu", "ReLU", "warp"),
    )
    outcome = command("inspect", net, "--json")
    rows = [(x["name"], x["status"], x["shapes"]) for x in json.loads(outcome.out)["layers"]]
    assert rows == [
        ("priors", "folded", [[1, 2, 16]]),
        ("warp", "unsupported", None),
        ("relu", "translated", None),
    ]
    assert outcome.status == 0
    assert "would fail" in command("inspect", net).out


def test_a_dragon_graph_needs_no_weights():
    graph = graph_def(op("FullyConnected", "x w b", "h", num_output=5), op("Relu", "h", "y"))
    first, second = inspect_model(graph, inputs={"x": (2, 3)}).layers
    assert (first.parameters, first.multiply_adds, second.shapes) == (20, 30, [(2, 5)])


def test_layers_that_no_output_needs_are_listed_as_such():
    layers = inspect_model(
        CASES / "dragon2019" / "training-graph" / "graph.metatxt", outputs=["scores:0"]
    ).layers
    assert [(row.needed, row.status) for row in layers[1:3]] == [
        (True, "translated"),
        (False, "unsupported"),
    ]


def test_a_training_net_without_an_input_shape(command):
    net = EXAMPLES / "shapes" / "train_val.prototxt"
    text = command("inspect", net).out
    assert ["total", "?", "?"] in map(str.split, text.splitlines())
    assert "--input data=" in text
    layers = inspect_model(net, inputs={"data": (1, 1, 16, 16)}).layers
    assert [row.status for row in layers if row.type == "SoftmaxWithLoss"] == ["translated"]


def test_absent_weights_are_one_problem():
    [problem] = inspect_model(DEPLOY).problems
    assert "needs weights" in problem


def test_a_recurrent_cell_counts_both_products_of_each_gate(tmp_path):
    go_on = layer("go_on", "Input", "", settings="input_param { shape { dim: 5 dim: 2 } }")
    cell = layer("cell", "LSTM", "data go_on", settings="recurrent_param { num_output: 7 }")
    net, _ = write_net(tmp_path, (5, 2, 3), go_on, cell)
    assert inspect_model(net).multiply_adds == 5 * 2 * 4 * 7 * (3 + 7)


def test_a_cut_finds_its_shape_without_weights():
    assert inspect_model(DEPLOY, inputs={"pool1": None}).inputs["pool1"].shape == (1, 8, 7, 7)
