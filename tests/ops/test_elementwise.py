"""Functions, activations and casts, in the types and opsets where ONNX spells them differently."""

from functools import partial
from math import prod

import numpy as np
import pytest

from dragon_onnx.ops.activation import Clip, Elu, Gelu, HardSigmoid, Mish, PRelu, Relu, Softmax
from dragon_onnx.ops.elementwise import Cast, Where, apply
from dragon_onnx.ops.reduction import reduce
from tests.support.operators import KEY_OPSETS, assert_computes, f32

INF, NAN, PI = np.inf, np.nan, np.pi
T, F = True, False
BIG = 2**62 + 1  # float64 cannot hold it
FLOAT_CASES = {  # id: (operator or function, inputs, expected)
    "relu": (Relu(), [[-INF, 0, 3]], [0, 0, 3]),
    "leaky": (Relu(0.25), [[-2, 3]], [-0.5, 3]),
    "prelu": (PRelu(), [[-2, -2, 3], [0.5, 2, 9]], [-1, -4, 3]),
    "elu": (Elu(2), [[-np.log(2), 800]], [-1, 800]),
    "selu": (Elu(2, 3), [[-np.log(2), 1]], [-3, 3]),
    "clip": (Clip(-1, 2), [[-3, 0.5, 3]], [-1, 0.5, 2]),
    "crossed-clip": (Clip(2, 1), [[0, 3]], [1, 1]),
    "hard-sigmoid": (HardSigmoid(0.25), [[-3, 1, 3]], [0, 0.75, 1]),
    "gelu": (Gelu(), [[-1, 1]], [-0.158655, 0.841345]),
    "gelu-tanh": (Gelu(approximate=True), [[1]], [0.841192]),
    "mish": (Mish(), [[-200, -np.log(2), 0, 200]], [0, -np.log(2) * 5 / 13, 0, 200]),
    "softmax-of-columns": (Softmax(0), [[[0, 0], [0, np.log(3)]]], [[0.5, 0.25], [0.5, 0.75]]),
    "cos": ("Cos", [[0, PI / 3, PI]], [1, 0.5, -1]),
    "tan": ("Tan", [[PI / 4]], [1]),
    "softplus": ("Softplus", [[0, 200]], [np.log(2), 200]),
    "halves-away": ("RoundHalfAway", [[-2.5, 0.5, 0.49, 1.5]], [-3, 1, 0, 2]),
    "atan2": (
        "Atan2",
        [[1, -1, 0, 0, 1], [-1, -1, -1, 0, 0]],
        [0.75 * PI, -0.75 * PI, PI, 0, PI / 2],
    ),
}
TYPED_CASES = {
    "is-inf": ("IsInf", [f32([-INF, NAN, 1])], np.array([T, F, F])),
    "nan-is-unequal": ("Equal", [f32([1, NAN, 2]), f32([1, NAN, 3])], np.array([T, F, F])),
    "ordered-bools": (
        "LessOrEqual",
        [np.array([F, T, T]), np.array([T, T, F])],
        np.array([T, T, F]),
    ),
    "and-of-numbers": ("And", [f32([0.5, 0]), f32([-1, 1])], np.array([T, F])),
    "division-truncates": ("Div", [np.int32([-7, 7]), np.int32([2, -2])], np.int32([-3, -3])),
    "bytes-wrap": ("Add", [np.uint8([200]), np.uint8([100])], np.uint8([44])),
    "integer-maximum": ("Max", [np.int64([1, BIG]), np.int64(2)], np.int64([2, BIG])),
    "integer-clip": (Clip(-1.5, 300), [np.int8([-9, 127])], np.int8([-1, 127])),
    "bits-and": (
        "BitwiseAnd",
        [np.int64([-1, -2, 12]), np.int64([BIG, -3, 10])],
        np.int64([BIG, -4, 8]),
    ),
    "bits-or": (
        "BitwiseOr",
        [np.int8([[-128], [12]]), np.int8([127, 10])],
        np.int8([[-1, -118], [127, 14]]),
    ),
    "bits-xor": ("BitwiseXor", [np.uint8(255), np.uint8(15)], np.uint8(240)),
    "bits-not": ("BitwiseNot", [np.uint8([0, 200])], np.uint8([255, 55])),
    "bits-of-bools": ("BitwiseXor", [np.array([T, T]), np.array([T, F])], np.array([F, T])),
    "where-of-bools": (Where(), [np.uint8([2, 0]), np.array(T), np.array(F)], np.array([T, F])),
    "cast-truncates": (Cast(np.dtype("int32")), [f32([-1.9, 1.9])], np.int32([-1, 1])),
}


def builder(what):
    return partial(apply, what) if isinstance(what, str) else what


@pytest.mark.parametrize("opset", KEY_OPSETS)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("what", "inputs", "want"), FLOAT_CASES.values(), ids=list(FLOAT_CASES))
def test_float_function_gives_known_values(what, inputs, want, dtype, opset):
    arrays = [np.array(x, dtype) for x in inputs]
    assert_computes(builder(what), arrays, [np.array(want, dtype)], opset)


@pytest.mark.parametrize("opset", KEY_OPSETS)
@pytest.mark.parametrize(("what", "inputs", "want"), TYPED_CASES.values(), ids=list(TYPED_CASES))
def test_typed_function_gives_known_values(what, inputs, want, opset):
    assert_computes(builder(what), list(map(np.asarray, inputs)), [np.asarray(want)], opset)


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
@pytest.mark.parametrize("free", [False, True])
def test_integers_wrap_around_and_keep_all_digits(dtype, opset, free):
    info = np.iinfo(dtype)
    rows = [[info.max - 2, info.max // 3, -7, 5, 3], [info.min + 1, -3, info.min // 7, 1, 9]]
    x, exponents = np.array(rows, dtype), np.array([3, 0, 41, 100, info.max], dtype)

    def wrapped(numbers):
        return np.array([(n - info.min) % 2**info.bits + info.min for n in numbers], dtype)

    def build(x, y):
        return [reduce("Sum", x, [1]), reduce("Prod", x, [1]), apply("Pow", x, y)]

    powers = [pow(n, int(k), 2**64) for row in rows for n, k in zip(row, exponents)]
    expected = wrapped(map(sum, rows)), wrapped(map(prod, rows)), wrapped(powers).reshape(x.shape)
    assert_computes(build, [x, exponents], expected, opset, free)
