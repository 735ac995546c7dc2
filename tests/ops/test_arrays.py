"""Operators that reshape, join, index, reduce or multiply whole tensors."""

import numpy as np
import pytest

from dragon_onnx.core.errors import ModelError
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth, shuffle
from dragon_onnx.ops.creation import Fill, Range, Sizes
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.ops.joining import Pad, concat, crop, cut, expand, repeat, split_at, stack
from dragon_onnx.ops.linear import Dense, MatMul
from dragon_onnx.ops.reduction import CumSum, TopK, moments, reduce
from dragon_onnx.ops.reshaping import flatten, reshape, reshape_copying_zeros, transpose
from tests.support.operators import KEY_OPSETS, assert_computes, f32, graph_of

X = f32([[1, 2, 3], [4, 5, 6]])
TIES = np.int32([5, 1, 5, 3])
DEEP = f32(range(8)).reshape(1, 8, 1, 1)
OFFSETS_FIRST = f32([[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]])
CASES = {  # id: (build, inputs, expected, the lowest opset for fixed sizes)
    "reshape": (lambda x: reshape_copying_zeros(x, [0, -1, 1]), [X], [X[..., None]], 9),
    "flatten-transposed": (
        lambda x: flatten(transpose(x, [-1, 0])),
        [X],
        [f32([1, 4, 2, 5, 3, 6])],
        9,
    ),
    "stack": (lambda a, b: stack([a, b], -1), [*X], [f32([[1, 4], [2, 5], [3, 6]])], 9),
    "split": (lambda x: split_at(x, 1, [1], 2), [X], [f32([[1], [4]]), f32([[2, 3], [5, 6]])], 9),
    "backwards": (lambda x: cut(x, 1, None, None, -2), [X], [f32([[3, 1], [6, 4]])], 9),
    "crop": (lambda x: crop(x, [1, 1], [None, 1]), [X], [f32([[5]])], 9),
    "pad-bytes": (Pad((1,), (0,), value=-1), [np.uint8([7])], [np.uint8([255, 7])], 9),
    "reflect": (Pad((2,), (1,), "reflect"), [X[0]], [f32([3, 2, 1, 2, 3, 2])], 9),
    "repeat": (lambda x: repeat(x, 0, 2), [X[0]], [f32([1, 1, 2, 2, 3, 3])], 9),
    "expand": (lambda x: expand(x, (2, 1)), [X[0]], [f32([[1, 2, 3], [1, 2, 3]])], 9),
    "shuffle": (lambda x: shuffle(x, 0, 2), [X.ravel()], [f32([1, 4, 2, 5, 3, 6])], 9),
    "to-space": (DepthToSpace(2), [DEEP], [OFFSETS_FIRST], 9),
    "to-space-channel-first": (DepthToSpace(2, True), [DEEP], [DEEP.reshape(1, 2, 2, 2)], 9),
    "to-space-one-axis": (
        DepthToSpace(2),
        [np.int32([[[0], [1], [2], [3]]])],
        [np.int32([[[0, 2], [1, 3]]])],
        9,
    ),
    "to-depth": (SpaceToDepth(2), [OFFSETS_FIRST], [DEEP], 9),
    "to-depth-channel-first": (SpaceToDepth(2, True), [DEEP.reshape(1, 2, 2, 2)], [DEEP], 9),
    "gather-from-the-end": (Gather(1), [X, np.int64([-1, 0])], [f32([[3, 1], [6, 4]])], 9),
    "gather-elements": (GatherElements(1), [X, np.int64([[2], [0]])], [f32([[3], [4]])], 11),
    "sizes": (lambda x: Sizes(x.shape)(), [X], [np.int64([2, 3])], 9),
    "fill": (lambda x: Fill(x.shape[:1], 7)(), [X], [f32([7, 7])], 9),
    "count-down": (lambda x: Range(x.shape[1], 0, -2)(), [X], [np.int64([3, 1])], 9),
    "integer-mean": (
        lambda x: reduce("Mean", x, [-1]),
        [np.int8([[-4, -1], [100, 101]])],
        [np.int8([-2, 100])],
        9,
    ),
    "moments": (lambda x: moments(x, [0]), [X], [f32([2.5, 3.5, 4.5]), f32([2.25] * 3)], 9),
    "running-sum": (CumSum(1), [X], [f32([[1, 3, 6], [4, 9, 15]])], 11),
    "sum-of-the-rest": (CumSum(0, True, True), [np.uint8([1, 2, 3])], [np.uint8([5, 3, 0])], 11),
    "largest": (TopK(0, 3).apply, [TIES], [np.int32([5, 5, 3]), np.int64([0, 2, 3])], 9),
    "smallest": (TopK(0, 3, False).apply, [TIES], [np.int32([1, 3, 5]), np.int64([1, 3, 0])], 9),
    "last-maximum": (TopK(0, 1, ties_last=True).apply, [TIES], [np.int32([5]), np.int64([2])], 9),
    "last-maxima": (
        TopK(0, 2, ties_last=True).apply,
        [TIES],
        [np.int32([5, 5]), np.int64([2, 0])],
        9,
    ),
    "matrix-times-vector": (MatMul(), [X, f32([1, 0, -1])], [f32([-2, -2])], 9),
    "dense": (Dense(transposed=True), [X, f32([[1, 1, 0]]), f32([10])], [f32([[13], [19]])], 9),
}
REFUSALS = {  # id: (build, what is said)
    "reshape": (lambda x: reshape(x, [4, -1]), "2x3 cannot become"),
    "concat": (lambda x: concat([x, transpose(x, [1, 0])], 0), "differ outside axis 0"),
    "uneven-split": (lambda x: split_at(x, 1, [], 2), "no 2 equal parts"),
    "crop": (lambda x: crop(x, [1], [2]), "lies outside axis 0"),
    "reflect": (Pad((2, 0), (0, 0), "reflect"), "cannot be reflected by 2"),
    "float-indices": (lambda x: Gather(0)(x, x), "not integers"),
    "too-many": (TopK(0, 3).apply, "cannot take 3 of 2"),
    "product": (lambda x: MatMul()(x, x), "cannot be multiplied"),
}


@pytest.mark.parametrize(
    ("name", "opset"),
    [(name, opset) for name, row in CASES.items() for opset in KEY_OPSETS if opset >= row[3]],
)
def test_operator_gives_known_values(name, opset):
    assert_computes(*CASES[name][:3], opset)


@pytest.mark.parametrize("name", CASES)
def test_operator_gives_the_same_values_with_free_sizes(name):
    assert_computes(*CASES[name][:3], free=True)


@pytest.mark.parametrize(("build", "said"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal_says_why(build, said):
    with pytest.raises(ModelError, match=said):
        graph_of(build, X)
