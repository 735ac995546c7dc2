"""Pooling, against values worked out from its rule."""

import numpy as np
import pytest

from dragon_onnx.ops.joining import Pad
from dragon_onnx.ops.pooling import MaxPool, MaxPoolWithPositions
from tests.support.operators import KEY_OPSETS, assert_computes, f32

LOWEST = np.finfo(np.float32).min
PLANE = [[1, 5, 2], [7, 0, 7], [3, 9, 4]]

CASES = {  # id: (kernel, strides, before, after, plane, maxima, positions)
    "overlapping": (2, 1, 0, 0, PLANE, [[7, 7], [9, 9]], [[3, 5], [7, 7]]),
    "overhanging": (2, 2, 0, 1, PLANE, [[7, 7], [9, 4]], [[3, 5], [7, 8]]),
    "padded": (2, 2, 1, 1, PLANE, [[1, 5], [7, 9]], [[0, 1], [3, 7]]),
    "first-of-equals": (2, 1, 0, 0, [[0, 4, 4], [4, 4, 4]], [[4, 4]], [[1, 1]]),
    "negative": (2, 2, 1, 0, [[-3]], [[-3]], [[0]]),
    "empty-window": (
        1,
        2,
        0,
        1,
        [[1, 2], [3, 4], [5, 6]],
        [[1, LOWEST], [5, LOWEST]],
        [[0, -1], [4, -1]],
    ),
    "pad-over-kernel": (
        1,
        2,
        1,
        0,
        [[1, 2], [3, 4]],
        [[LOWEST] * 2, [LOWEST, 4]],
        [[-1, -1], [-1, 3]],
    ),
}


@pytest.mark.parametrize("free", [False, True], ids=["fixed", "free"])
@pytest.mark.parametrize("opset", KEY_OPSETS)
@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_positions_count_within_each_plane(case, opset, free):
    op = MaxPoolWithPositions(*((n, n) for n in case[:4]))
    x, *expected = (np.tile(f32(plane), (2, 3, 1, 1)) for plane in case[4:])
    assert_computes(op.apply, [x], expected, opset, free)


@pytest.mark.parametrize("opset", [11, 17, 21])
def test_a_pad_of_zeros_before_a_pool_takes_part_in_the_maximum(opset):
    def padded_maximum(x):
        return MaxPool((2, 2), (2, 2), (0, 0), (0, 0))(Pad((0, 0, 0, 1), (0, 0, 0, 0))(x))

    x = f32([[[[-1, -2, -3], [-4, -5, -6]]]])
    assert_computes(padded_maximum, [x], [f32([[[[0, -2]]]])], opset)
