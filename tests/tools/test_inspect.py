import json

from dragon_onnx import inspect_model
from tests.support.models import CASES, DEPLOY, WEIGHTS, graph_def, layer, op, write_net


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
