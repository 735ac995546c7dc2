"""Renaming, pruning, cutting and folding."""

import numpy as np
import pytest

from dragon_onnx import ModelError, UsageError, convert
from tests.support.models import DEPLOY, WEIGHTS, graph_def, op
from tests.support.operators import assert_same, f32, node_types, run_onnx

X = {"x": (3,)}
VALUES = f32([-1, 0, 2])


def test_an_output_written_twice_means_its_last_value():
    result = convert(graph_def(op("Relu", "x", "y"), op("Square", "y", "y")), inputs=X)
    assert [node.output[0] for node in result.model.graph.node] == ["y/Version_1", "y"]
    assert_same(run_onnx(result.model, VALUES)[0], f32([0, 0, 4]))


def test_an_overwritten_input_keeps_its_name_and_first_value():
    graph = graph_def(op("Square", "x", "a"), op("Relu", "x", "x"), op("Sub", "a x", "y"))
    result = convert(graph, inputs=X)
    assert list(result.inputs) == ["x"]
    assert_same(run_onnx(result.model, VALUES)[0], f32([1, 0, 2]))


def test_an_overwritten_input_as_an_output_gets_another_name():
    result = convert(graph_def(op("Relu", "x", "x")), inputs=X)
    assert list(result.outputs) == ["x/Version_1"]
    assert "'x/Version_1'" in result.warnings[0]


def test_a_write_through_a_view_reaches_what_it_views():
    graph = graph_def(
        op("Square", "x", "a"), op("ExpandDims", "a", "v"), op("Sqrt", "v", "v"), outputs="a"
    )
    assert_same(run_onnx(convert(graph, inputs=X).model, VALUES)[0], f32([1, 0, 2]))


def test_what_no_output_needs_is_neither_exported_nor_understood():
    graph = graph_def(
        op("Frobnicate", "x label", "loss"), op("Exp", "x", "dead"), op("Relu", "x", "y")
    )
    assert node_types(convert(graph, inputs=X).model) == ["Relu"]


def test_cutting_out_the_middle():
    result = convert(DEPLOY, WEIGHTS, inputs={"conv1": None}, outputs=["conv2"])
    assert node_types(result.model) == ["MaxPool", "Conv", "Relu"]  # after conv1's last write
    assert result.inputs["conv1"].shape == (1, 8, 14, 14)


def test_constants_and_fixed_shapes_fold():
    graph = graph_def(
        op("Exp", "w", "e"), op("Shape", "x", "s"), op("Mul", "x e", "y"), outputs="y s"
    )
    result = convert(graph, {"w": f32([0, 0, 1])}, inputs=X)
    assert (result.folded, node_types(result.model)) == (["Op_1", "Op_2"], ["Mul", "Identity"])
    y, shape = run_onnx(result.model, VALUES)
    assert_same(y, f32([-1, 0, 2 * np.e]))
    assert shape.tolist() == [3]


def test_a_free_shape_does_not_fold():
    result = convert(
        graph_def(op("Shape", "x", "s")), inputs={"x": (3, 2)}, dynamic_axes={"x": [0]}
    )
    assert result.folded == []
    assert run_onnx(result.model, np.zeros((7, 2), np.float32))[0].tolist() == [7, 2]


def test_a_large_constant_is_described_rather_than_stored():
    graph = graph_def(
        op("Fill", "", "f", dims=[1000, 1000], value=2.0),
        op("Exp", "f", "e"),
        op("Add", "e x", "y"),
    )
    result = convert(graph, inputs={"x": (1000,)})
    assert result.size < 2000
    assert_same(run_onnx(result.model, np.zeros(1000, np.float32))[0][5, :1], f32([np.e**2]))


def test_a_constant_replaces_an_input():
    result = convert(
        graph_def(op("Sub", "x c", "y"), inputs="x c"), inputs=X, constants={"c": [1, 2, 3]}
    )
    assert list(result.inputs) == ["x"]
    assert_same(run_onnx(result.model, VALUES)[0], f32([-2, -2, -1]))


def test_one_error_lists_every_problem():
    graph = graph_def(
        op("Warp", "x", "a"),
        op("Warp", "a", "b"),
        op("Relu", "b", "c", gain=2.0),
        op("Mul", "c w", "y"),
    )
    with pytest.raises(ModelError) as caught:
        convert(graph, inputs=X)
    for part in (
        "4 problems",
        "operators 'Op_1', 'Op_2' (Warp)",
        "--ignore-field gain",
        "inputs: w",
    ):
        assert part in str(caught.value)


def test_a_cycle_is_named():
    with pytest.raises(ModelError, match=r"'Op_1'.*reads 'b' before operator 'Op_2'(.|\n)*cycle"):
        convert(graph_def(op("Add", "x b", "a"), op("Relu", "a", "b")), inputs=X)


def test_the_layer_that_fixes_a_size_is_named_even_without_verification():
    with pytest.raises(ModelError, match=r"'fc3'.*fixes the size"):
        convert(DEPLOY, WEIGHTS, dynamic_axes={"data": [2, 3]}, verify=False)


def test_an_opset_that_is_too_low_names_the_lowest_that_works():
    graph = graph_def(
        op("Pad", "x", "y", pad_l=[1], pad_r=[1]),
        op("BilinearResize", "z", "r", fx=1.5, fy=1.5),
        outputs="y r",
    )
    with pytest.raises(ModelError, match=r"'Op_2'.*opset 11(.|\n)*--opset 11"):
        convert(graph, inputs=X | {"z": (1, 1, "h", "w")}, opset_version=9)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"outputs": ["scor"]}, "Did you mean 'score'"),
        ({"dynamic_axes": {"data": [4]}}, "axis 4"),
        ({"dynamic_axes": {"pool1": [0]}}, "not an input"),
        ({"dynamic_axes": {"data": {0: "n", 2: "n"}}}, "different sizes"),
        ({"inputs": {"data": (1, 0)}}, "above 0"),
        ({"dtypes": {"data": "text"}}, "float32"),
        ({"opset_version": 8}, "from 9"),
        (
            {"samples": {"data": np.zeros((1, 1, 16, 16))}, "inputs": {"data": (2, 1, 16, 16)}},
            "sample",
        ),
    ],
)
def test_wrong_arguments(options, words):
    with pytest.raises(UsageError, match=words):
        convert(DEPLOY, WEIGHTS, **options)


def test_ten_thousand_operators_need_no_recursion():
    chain = [op("Tanh" if i % 2 else "Relu", "x" if i == 0 else "y", "y") for i in range(10_000)]
    assert convert(graph_def(*chain), inputs=X, verify=False).nodes == 10_000
