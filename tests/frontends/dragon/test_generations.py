"""A graph is told apart by its content, and refused only if the generation matters."""

import numpy as np
import pytest

import dragon_onnx
from dragon_onnx.core.errors import ModelError
from tests.support.dragon_graphs import assert_gives, converted, op
from tests.support.operators import f32

X = f32([[1, -2, 3], [4, 5, -6]])
WEIGHTS = {
    "one": f32(1),
    "row": f32([10, 20, 30]),
    "pair": f32([10, 20]),
    "column": f32([[10], [20]]),
    "deep": f32([[[10, 20, 30]]]),
    "mask": X > 0,
}
CLEAR = {  # id: (operators, y)
    "equal-shapes": (op("Add", "x x"), X * 2),
    "scalar": (op("Sub", "x one"), X - 1),
    "trailing-axes": (op("Add", "x row"), f32([[11, 18, 33], [14, 25, 24]])),
    "column": (op("Add", "x column"), f32([[11, 8, 13], [24, 25, 14]])),
    "only-2019-broadcasts-so": (op("Add", "x pair"), f32([[11, 8, 13], [24, 25, 14]])),
    "only-030-broadcasts-so": (op("Add", "column row"), f32([[20, 30, 40], [30, 40, 50]])),
    "maximum": (op("Maximum", "x one"), f32([[1, 1, 3], [4, 5, 1]])),
    "flatten": (op("Flatten"), X.ravel()),
    "squeeze": (op("Squeeze", "deep"), WEIGHTS["row"]),
    "dropout": (op("Dropout"), X),
    "moments": (op("Moments", "x", "y v", axes=[0]), f32([2.5, 1.5, -1.5])),
    "softmax-with-axis": (op("Softmax", "column", axis=1), f32([[1], [1]])),
    "condition-last": (op("Where", "x one mask"), f32([[1, 1, 3], [4, 5, 1]])),
    "condition-first": (op("Where", "mask one x"), f32([[1, -2, 1], [1, 1, -6]])),
    "slice-that-splits": (op("Slice", "x", "t y"), X[1:]),
    "2019-argument": (op("Relu", slope=0.5), f32([[1, -1, 3], [4, 5, -3]])),
    "030-argument": (op("Relu", max_value=3.0), f32([[1, 0, 3], [3, 3, 0]])),
    "2019-type": (op("Add", "x deep", "t") + op("StopGradient", "t"), X + WEIGHTS["row"]),
    "030-type": (op("Add", "x deep", "t") + op("Identity", "t"), X + WEIGHTS["deep"]),
}
AMBIGUOUS = {
    "rank-of-a-sum": op("Add", "x deep"),
    "equal-counts": op("Transpose", "column", "t") + op("Add", "column t"),
    "softmax-without-axis": op("Softmax"),
    "batch-norm": op("Square", "row", "t") + op("BatchNorm", "x row row t t"),
    "moments-with-a-one": op("Moments", "deep", "y v", axes=[2]),
    "lrn": op("Reshape", "x", "t", dims=[1, 6, 1, 1]) + op("LRN", "t"),
    "write-through-a-view": op("Square") + op("Flatten", "y", "t") + op("Sqrt", "t", "t"),
}


@pytest.mark.parametrize(("text", "y"), CLEAR.values(), ids=list(CLEAR))
def test_graph_with_one_meaning_converts(text, y, tmp_path):
    assert_gives(tmp_path, text + op("Relu", "x", "unused"), {"x": X}, {"y": y}, WEIGHTS)


@pytest.mark.parametrize("text", AMBIGUOUS.values(), ids=list(AMBIGUOUS))
def test_graph_with_two_meanings_needs_a_format(text, tmp_path):
    text += op("Relu", "x", "unused")
    with pytest.raises(ModelError, match="--format dragon2019, or --format dragon"):
        converted(tmp_path, text, {"x": X}, WEIGHTS, outputs=["y"])
    for generation in ("dragon2019", "dragon"):
        result = converted(tmp_path, text, {"x": X}, WEIGHTS, outputs=["y"], format=generation)
        assert result.format == generation


@pytest.mark.parametrize(
    ("sign", "y"),
    [('graph_type: ""', [[0.5], [0.5]]), ('arg { name: "optimization" i: 3 }', [[1], [1]])],
)
def test_what_a_framework_writes_decides(sign, y, tmp_path):
    assert_gives(tmp_path, op("Softmax") + sign, {"x": np.zeros((2, 1), np.float32)}, {"y": f32(y)})


def test_a_loaded_graph_stays_in_doubt(tmp_path):
    (tmp_path / "graph.txt").write_text(op("Softmax"))
    graph = dragon_onnx.load_graph_def(tmp_path / "graph.txt")
    with pytest.raises(ModelError, match="fits both generations"):
        dragon_onnx.convert(graph, inputs={"x": (2, 3)})
