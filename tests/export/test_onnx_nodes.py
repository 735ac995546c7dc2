"""What is redundant only among ONNX nodes goes too."""

import numpy as np
import pytest

from dragon_onnx import convert
from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.translate import translate
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.elementwise import Labelled, add, apply, mul, sub
from dragon_onnx.ops.random_values import Random
from dragon_onnx.ops.reshaping import Reshape, reshape, transpose
from tests.conformance import recorded
from tests.support.models import CASES, uniform
from tests.support.operators import assert_same, graph_of, node_types, run_onnx, run_reference


def simplified(graph):
    return assemble(translate(graph, 17, "test", simplify=True)).whole()


def rows(x):
    return reshape(transpose(x, (2, 0, 1)), (-1, 6))


MODELS = {
    "equal nodes": (lambda x: add(mul(Relu()(x), 2), mul(Relu()(x), x)), "Relu Mul Mul Add"),
    "other attributes": (lambda x: add(Relu(0.1)(x), Relu(0.2)(x)), "LeakyRelu LeakyRelu Add"),
    "other operands": (lambda x: mul(sub(x, y := Relu()(x)), sub(y, x)), "Relu Sub Sub Mul"),
    "equal outputs": (lambda x: [Relu()(x), Relu()(x)], "Relu Relu"),
    "a reshape that changes nothing": (lambda x: Relu()(Reshape(x.shape)(x)), "Relu"),
    "such a reshape as an output": (lambda x: Reshape(x.shape)(Relu()(x)), "Relu"),
    "and of an input": (lambda x: Reshape(x.shape)(x), "Reshape"),
    "and of another output": (lambda x: [Reshape(x.shape)(y := Relu()(x)), y], "Relu Reshape"),
    "one of the same rank": (lambda x: Relu()(reshape(x, (3, 2, 4))), "Reshape Relu"),
    "two reshapes": (lambda x: reshape(reshape(x, (6, 4)), (2, 12)), "Reshape"),
    "a label": (lambda x: Labelled("y0")(rows(x)), "Transpose Reshape"),
    "a label after nodes that may be fused": (
        lambda x: Labelled("y0")(Relu()(apply("Neg", x))),
        "Neg Relu Identity Identity",
    ),
    "a label on another output": (
        lambda x: [Labelled("y0")(y := rows(x)), y],
        "Transpose Reshape Identity Identity",
    ),
}


@pytest.mark.parametrize(("build", "nodes"), MODELS.values(), ids=list(MODELS))
def test_the_nodes_that_remain(build, nodes):
    graph = graph_of(build, x := uniform(2, 3, 4))
    model = simplified(graph)
    assert node_types(model) == nodes.split()
    for actual, expected in zip(run_onnx(model, x), run_reference(graph, x), strict=True):
        assert_same(actual, expected)


def test_random_nodes_stay_apart():
    def build(x):
        return add(x, sub(*(Random(x.shape, False)() for _ in range(2))))

    x = np.zeros(50, np.float32)
    assert run_onnx(simplified(graph_of(build, x)), x)[0].any()


@pytest.mark.parametrize("form", ["rows", "padded", "raw"])
@pytest.mark.parametrize("case", ["caffe-forks/detection-keep-top-k", "darknet-layers/yolo"])
def test_a_detector_computes_nothing_twice_and_nothing_from_constants(case, form, tmp_path):
    files = recorded.model_files(CASES / case, tmp_path)
    graph = convert(*files, detections=form, verify=False).model.graph
    constants = {x.name for x in graph.initializer}
    assert [node.name for node in graph.node if constants >= set(node.input)] == []
    work = [(node.op_type, *node.input, str(node.attribute)) for node in graph.node]
    assert len(set(work)) == len(work)
    assert "Identity" not in {node.op_type for node in graph.node}
