import numpy as np
import pytest

from dragon_onnx.core.errors import ModelError
from dragon_onnx.ops.scatter import ScatterElements, assign
from tests.support.operators import (
    KEY_OPSETS,
    assert_computes,
    assert_same,
    export,
    f32,
    graph_of,
    run_onnx,
    run_reference,
)

ALL = slice(None)
ASSIGNMENTS = {  # id: (index, the value's shape)
    "everything": ((), (5,)),
    "block": ((slice(1, 3), slice(2, None)), (2, 1)),
    "from-the-end": ((ALL, slice(-2, None)), ()),
    "border": ((slice(1, -1), slice(1, -1)), (1, 1, 1)),
    "every-second": ((slice(None, None, 2), slice(1, None, 2)), ()),
    "backwards": ((slice(2, None, -1),), (3, 1)),
    "empty": ((slice(3, 1),), ()),
    "past-the-end": ((slice(2, 99),), ()),
}


def windows_of(index):
    return [(s.start, s.stop, s.step or 1) for s in index]


def assigned(shape, index, value):
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    y = x.copy()
    y[index] = value
    return x, y


def negative_values(shape):
    return f32(-1 - np.arange(np.prod(shape))).reshape(shape)


@pytest.mark.parametrize("opset", KEY_OPSETS)
@pytest.mark.parametrize(("index", "shape"), ASSIGNMENTS.values(), ids=list(ASSIGNMENTS))
def test_assign_agrees_with_numpy(index, shape, opset):
    value = negative_values(shape)
    x, want = assigned((4, 5), index, value)
    assert_computes(lambda x, v: assign(x, windows_of(index), v), [x, value], [want], opset)


@pytest.mark.parametrize("name", [name for name in ASSIGNMENTS if name != "everything"])
def test_assign_follows_free_sizes(name):
    index, value = ASSIGNMENTS[name][0], f32(-1)
    graph = graph_of(
        lambda x, v: assign(x, windows_of(index), v), np.zeros((4, 5), np.float32), value, free=True
    )
    x, want = assigned((7, 8), index, value)
    assert_same(run_reference(graph, x, value)[0], want)
    assert_same(run_onnx(export(graph), x, value)[0], want)


def test_assign_refuses_a_value_that_is_larger_than_the_window():
    with pytest.raises(ModelError, match="a value of 3 does not fit into 1"):
        graph_of(lambda x, v: assign(x, [(0, 1, 1)], v), f32([1, 2, 3]), f32([4, 5, 6]))


@pytest.mark.parametrize("opset", KEY_OPSETS)
def test_scatter_replaces(opset):
    inputs = [f32([[1, 2, 3], [4, 5, 6]]), np.int64([[2], [-3]]), f32([[7], [8]])]
    assert_computes(ScatterElements(1), inputs, [f32([[1, 2, 7], [8, 5, 6]])], opset)


@pytest.mark.parametrize("dtype", ["float16", "float32", "int32"])
def test_scatter_adds_repeated_indices(dtype):
    inputs = [np.array([1, 2, 3], dtype), np.int64([0, 2, 0]), np.array([10, 20, 30], dtype)]
    assert_computes(ScatterElements(0, add=True), inputs, [np.array([41, 2, 23], dtype)])
