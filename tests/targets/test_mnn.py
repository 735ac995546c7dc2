"""The forms for MNN. Each is compared with NumPy in onnxruntime, and in MNN if that is there."""

import numpy as np
import pytest

from dragon_onnx import ModelError
from dragon_onnx.core.graph import constant
from dragon_onnx.ops.activation import PRelu, Softmax
from dragon_onnx.ops.elementwise import Where, apply
from dragon_onnx.ops.joining import Pad, cut
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.normalization import LayerNorm, l2_normalize
from dragon_onnx.ops.pooling import MaxPool
from dragon_onnx.ops.reshaping import reshape, transpose
from tests.support.frameworks import needs
from tests.support.models import uniform
from tests.support.operators import assert_same, f32, run_onnx
from tests.support.targets import export_for, run_in_toolchain

K, COLUMN, SLOPES = uniform(3, 3, seed=1), uniform(3, 1, seed=2), uniform(5, seed=3)
ONES, ZEROS = np.ones((2, 3), np.float32), np.zeros((2, 3), np.float32)


def pool(x):
    """It moves MNN to its packed layout."""
    return MaxPool((1, 2), (1, 1), (0, 0), (0, 0))(x)


def pooled(x):
    return np.maximum(x[..., 1:], x[..., :-1])


def edge_pad(x):
    return transpose(Pad((0, 0, 1, 1, 1), (0, 0, 1, 0, 1), "edge")(x), (0, 3, 2, 4, 1))


FORMS = {
    "less": (
        (2, 3, 4, 5),
        lambda x: Where()(apply("Less", y := cut(x, 3, 1, None), pool(x)), y, constant(f32(9))),
        lambda x: np.where(x[..., 1:] < pooled(x), x[..., 1:], 9),
    ),
    "backward slice": ((2, 1, 4, 8), lambda x: cut(x, 0, None, None, -1), lambda x: x[::-1]),
    "transpose into a pool": (
        (1, 5, 5, 6),
        lambda x: pool(transpose(x, (0, 2, 3, 1))),
        lambda x: pooled(x.transpose(0, 2, 3, 1)),
    ),
    "transpose of a pool": (
        (1, 5, 6, 6),
        lambda x: transpose(pool(x), (0, 3, 1, 2)),
        lambda x: pooled(x).transpose(0, 3, 1, 2),
    ),
    "edge pad": (
        (3, 4, 6, 5, 4),
        edge_pad,
        lambda x: np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 0), (1, 1)], "edge").transpose(
            0, 3, 2, 4, 1
        ),
    ),
    "column after a product": (
        (3, 3),
        lambda x: apply("Add", MatMul()(x, constant(K)), constant(COLUMN)),
        lambda x: x @ K + COLUMN,
    ),
    "vector product": ((3,), lambda x: MatMul()(x, constant(K)), lambda x: x @ K),
    "slopes on the last axis": (
        (1, 5, 2, 5),
        lambda x: PRelu()(x, constant(SLOPES)),
        lambda x: np.where(x < 0, x * SLOPES, x),
    ),
    "norm with the batch": (
        (2, 3),
        lambda x: LayerNorm(0, 0.01)(x, constant(ONES), constant(ZEROS)),
        lambda x: (x - x.mean()) / np.sqrt(x.var() + 0.01),
    ),
    "larger constant": (
        (1, 1, 1, 2),
        lambda x: apply("Sub", constant(K), pool(x)),
        lambda x: K - pooled(x),
    ),
    "mean of squares": (
        (3, 3, 6),
        lambda x: l2_normalize(x, [0], 0.1, "Mean"),
        lambda x: x / np.sqrt((x * x).mean(0) + 0.1),
    ),
    "low scores": (
        (2, 3, 8, 8),
        lambda x: Softmax(1)(apply("Sub", x, 500)),
        lambda x: np.exp(x - 500.0 + 500) / np.exp(x - 500.0 + 500).sum(1, keepdims=True),
    ),
    "large softplus": (
        (9,),
        lambda x: apply("Softplus", apply("Mul", x, 300)),
        lambda x: np.logaddexp(x * 300, 0),
    ),
    "halves": (
        (40,),
        lambda x: apply("Round", apply("Mul", apply("Floor", apply("Mul", x, 9)), 0.5)),
        lambda x: np.rint(np.floor(x * 9) / 2),
    ),
    "output that is read": (
        (2, 8, 5),
        lambda x: [y := reshape(x, (2, 40)), apply("Tanh", y)],
        lambda x: [x.reshape(2, 40), np.tanh(x).reshape(2, 40)],
    ),
}


@pytest.mark.parametrize(
    "runtime", ["onnxruntime", pytest.param("mnn", marks=[needs("mnn"), pytest.mark.slow])]
)
@pytest.mark.parametrize(("shape", "build", "formula"), FORMS.values(), ids=list(FORMS))
def test_a_form_gives_the_formulas_values(shape, build, formula, runtime, tmp_path):
    x = uniform(*shape)
    model, expected = export_for("mnn", build, x), formula(x)
    expected = list(map(f32, expected if isinstance(expected, list) else [expected]))
    if runtime == "mnn":
        results = run_in_toolchain("mnn", model, [x], expected, tmp_path)
    else:
        results = run_onnx(model, x)
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted, 1e-3 if runtime == "mnn" else 1e-5)


@pytest.mark.parametrize(
    ("build", "dtype", "words"),
    [
        (lambda x: apply("IsNaN", x), np.float32, "cannot run IsNaN"),
        (lambda x: apply("Div", x, x), np.int32, "cannot run Div of int32"),
        (lambda x: apply("Neg", x), np.int64, "cannot take the input"),
        (MaxPool((1, 1), (2, 2), (0, 0), (1, 1)), np.float32, "window of only padding"),
    ],
)
def test_what_mnn_gets_wrong_is_refused(build, dtype, words):
    with pytest.raises(ModelError, match=words):
        export_for("mnn", build, np.ones((1, 1, 4, 4), dtype))
