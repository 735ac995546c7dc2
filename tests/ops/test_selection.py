import numpy as np
import pytest

from dragon_onnx.ops.selection import NonZero, Unique, boolean_mask
from tests.support.operators import KEY_OPSETS, assert_computes, f32

X = f32([[0, 2, 0], [4, 0, 6]])
CASES = {  # id: (build, inputs, expected)
    "nonzero": (NonZero(), [X], np.int64([[0, 1, 1], [1, 0, 2]])),
    "nothing-nonzero": (NonZero(), [X * 0], np.zeros((2, 0), np.int64)),
    "mask": (boolean_mask, [X, X > 2], f32([4, 6])),
    "mask-of-rows": (boolean_mask, [X, np.array([False, True])], f32([[4, 0, 6]])),
    "mask-of-columns": (
        lambda x, mask: boolean_mask(x, mask, 1),
        [X, np.uint8([0, 7, 1])],
        f32([[2, 0], [0, 6]]),
    ),
    "empty-mask": (boolean_mask, [X, X > 9], f32([])),
}


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("opset", KEY_OPSETS)
@pytest.mark.parametrize(("build", "inputs", "want"), CASES.values(), ids=list(CASES))
def test_selection_gives_known_values(build, inputs, want, opset, free):
    assert_computes(build, inputs, [want], opset, free)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float16", "float32", "float64"])
def test_unique_gives_values_first_places_inverse_and_counts(dtype):
    positions = [np.int64(x) for x in ([1, 3, 0], [2, 0, 2, 1], [1, 1, 2])]
    inputs = [np.array([7, 3, 7, 5], dtype)]
    assert_computes(Unique().apply, inputs, [np.array([3, 5, 7], dtype), *positions])
