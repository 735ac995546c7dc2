"""Rules of Dragon 2019 that no recorded case shows. The expected values are model-written."""

import numpy as np
import pytest

from dragon_onnx.core.errors import ModelError
from dragon_onnx.frontends.dragon.generations import TABLES
from dragon_onnx.frontends.dragon.steps import OperatorStep
from tests.conformance import recorded
from tests.conformance.checking import convert
from tests.support.dragon_graphs import assert_gives, converted, op
from tests.support.models import ROOT
from tests.support.operators import assert_same, f32, run_onnx

X = f32([[1, 2, 3], [4, 5, 6]])
ROW = f32([[[[1, 2, 3]]]])
LOWEST = np.finfo(np.float32).min
WINDOW = {"kernel_shape": [1], "strides": [1], "pads": [0], "dilations": [1]}
STRIDED = {"kernel_shape": [1, 2], "strides": [1, 2]}
CASES = {  # id: (operators, x, weights, y)
    "conv-infers-num-output": (
        op("Conv2d", "x w", **WINDOW),
        ROW,
        {"w": f32([2, -1])},
        f32([[[[2, 4, 6]], [[-1, -2, -3]]]]),
    ),
    "depthwise-nhwc": (
        op("DepthwiseConv2d", "x w", num_output=3, data_format="NHWC", **WINDOW),
        ROW,
        {"w": f32([1, 10, 100])},
        f32([[[[1, 20, 300]]]]),
    ),
    "deconv-valid-ignores-output-padding": (
        op("ConvTranspose2d", "x w", **WINDOW | STRIDED, output_padding=[1, 1]),
        ROW,
        {"w": f32([1, 10])},
        f32([[[[1, 10, 2, 20, 3, 30]]]]),
    ),
    "deconv-same-upper-drops-the-larger-half": (
        op(
            "ConvTranspose2d",
            "x w",
            **WINDOW | STRIDED,
            padding="SAME_UPPER",
            output_padding=[0, 1],
        ),
        ROW,
        {"w": f32([1, 10])},
        f32([[[[10, 2, 20, 3, 30, 0, 0]]]]),
    ),
    "maximum-of-a-window-in-the-padding": (
        op("Pool2d", **STRIDED, pads=[0, 1]),
        ROW,
        {},
        f32([[[[1, 3, LOWEST]]]]),
    ),
    "no-window-starts-beyond-the-padding": (
        op("Pool2d", kernel_shape=[1], strides=[3], pads=[0]),
        ROW,
        {},
        f32([[[[1]]]]),
    ),
    "earlier-ceil": (op("Pool2d", **STRIDED, pads=[0], ceil=0), ROW, {}, f32([[[[2]]]])),
    "earlier-coefficients": (op("Eltwise", "x x", coefficients=[3.0, -1.0]), X, {}, X * 2),
    "dot-of-vectors": (op("Dot", "x x"), X[0], {}, f32(14)),
    "dot-merges-before-transposing": (
        op("Dot", "x w", transA=1),
        X[None],
        {"w": f32([1, 10])},
        f32([41, 52, 63]),
    ),
    "matmul-takes-the-first-leading-shape": (
        op("Matmul", "x w"),
        X.reshape(2, 1, 3),
        {"w": f32([1, 1, 1, 0, 0, 1]).reshape(1, 2, 3, 1)},
        f32([[[6]], [[6]]]),
    ),
    "prelu-nhwc": (
        op("PRelu", "x w", data_format="NHWC"),
        -ROW,
        {"w": f32([1, 2, 3])},
        f32([[[[-1, -4, -9]]]]),
    ),
    "small-operand-with-more-axes": (op("Add", "x w"), X[0], {"w": f32([[[1]]])}, f32([2, 3, 4])),
    "compare-with-the-large-one-second": (
        op("Compare", "w x", operation="LT"),
        X,
        {"w": f32([2, 4])},
        np.array([[False, False, True], [False, True, True]]),
    ),
    "lrn-within-channel": (
        op("LRN", local_size=3, alpha=9.0, beta=1.0, mode="WITHIN_CHANNEL"),
        ROW,
        {},
        f32([[[[1 / 6, 2 / 15, 3 / 14]]]]),
    ),
    "moments-of-integers": (op("Moments", "x", "y v"), np.int64([1, 2]), {}, f32(1.5)),
    "last-maximum-wins": (
        op("ArgReduce", "x", "y v", operation="ARGMAX"),
        f32([7, 1, 7]),
        {},
        np.array(2),
    ),
    "assign-along-leading-axes": (
        op("StopGradient") + op("Assign", "w", starts=[0, 0], sizes=[-1, -1]),
        X,
        {"w": f32([8, 9])},
        f32([[8, 8, 8], [9, 9, 9]]),
    ),
    "write-through-a-view": (
        op("StopGradient") + op("Flatten", "y", "flat") + op("Square", "flat", "flat"),
        X,
        {},
        X * X,
    ),
    "flatten-omits-a-merged-one": (op("Flatten", keep_axes=3), X[..., None], {}, X),
    "unused-slot-and-version": (
        op("Affine", "x/ver:2 w NULL"),
        X[:1],
        {"w": X[1]},
        f32([[4, 10, 18]]),
    ),
}


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize(("text", "x", "weights", "y"), CASES.values(), ids=list(CASES))
def test_rule_gives_known_values(text, x, weights, y, opset, tmp_path):
    options = {"format": "dragon2019", "opset_version": opset}
    assert_gives(tmp_path, text, {"x": x}, {"y": y}, weights, **options)


@pytest.mark.parametrize("small", [(1,), (1, 1), (1, 3)], ids=str)
def test_broadcasting_from_a_dynamic_batch_of_one_holds_for_larger_ones(small, tmp_path):
    inputs = {"x": np.zeros((1, 3, 4), np.float32), "w": np.zeros(small, np.float32)}
    options = {"format": "dragon2019", "dynamic_axes": {"x": [0], "w": [0]}}
    model = converted(tmp_path, op("Add", "x w"), inputs, **options).model
    w = f32(np.arange(2 * np.prod(small))).reshape(2, *small[1:])
    [y] = run_onnx(model, x=np.zeros((2, 3, 4), np.float32), w=w)
    assert_same(y, np.broadcast_to(w.reshape(2, -1, 1), (2, 3, 4)))


def test_a_training_graph_uses_batch_statistics(tmp_path):
    text = op("BatchNorm", "x w w w w", eps=0.0) + 'arg { name: "phase" s: "TRAIN" }'
    expected = {"y": f32([[0, 0, 0], [2, 2, 2]])}
    result = assert_gives(tmp_path, text, {"x": X}, expected, {"w": f32([1, 1, 1])})
    assert "each batch's own statistics" in result.warnings[0]


@pytest.mark.parametrize("generation", ["dragon2019", "dragon"])
@pytest.mark.parametrize("op_type", ["Dropout", "DropPath"])
def test_a_dropout_is_refused_until_the_phase_is_test(generation, op_type, tmp_path):
    text = op(op_type) + 'arg { name: "phase" s: "TRAIN" }'
    with pytest.raises(ModelError, match='"phase" to "TEST"'):
        converted(tmp_path, text, {"x": X}, format=generation)
    assert_gives(tmp_path, text.replace("TRAIN", "TEST"), {"x": X}, {"y": X}, format=generation)


def test_a_recorded_case_compares_every_operator(tmp_path, monkeypatch):
    """This generation cannot be installed, so only its records can show what it computes."""
    lowered, lower = set(), OperatorStep.lower

    def noting(step, *arguments):
        lowered.add(step.origin.type)
        return lower(step, *arguments)

    monkeypatch.setattr(OperatorStep, "lower", noting)
    for file in (ROOT / "tests" / "conformance").glob("*/*/case.json"):
        spec = recorded.read_spec(file.parent)
        is_2019 = file.parts[-3] == "dragon2019" or "Dragon 2019" in spec.get("oracle", "")
        if is_2019 and "refuse" not in spec:
            assert convert(file.parent, tmp_path, "--no-verify") == 0
            (tmp_path / "out.onnx").unlink()
    assert sorted(TABLES["dragon2019"].keys() - lowered) == []


REFUSALS = {  # id: (operators, shapes of x and w, dynamic axes, what is said)
    "no-broadcast": (
        op("Add", "x w"),
        [(2, 3, 4), (1, 3, 1)],
        {},
        "cannot broadcast 1x3x1 with 2x3x4",
    ),
    "small-one-first": (op("Add", "w x"), [(2, 3), (3,)], {}, "cannot broadcast 2x3 with 3"),
    "rule-depends-on-size": (
        op("Add", "x w"),
        [(3, 3), (3,)],
        {"x": [0], "w": [0]},
        "would pair 3 with 3x3 differently",
    ),
    "reduce-rank": (op("Reduce", axes=[1]), [(1, 3)], {"x": [0]}, "a size above 1"),
    "squeeze-rank": (op("Squeeze"), [(1, 3)], {"x": [0]}, "a size above 1"),
    "eltwise-max": (
        op("Eltwise", "x w", operation="MAX"),
        [(2,), (2,)],
        {},
        "not one of SUM, PROD",
    ),
    "weight-count": (
        op("FullyConnected", "x w", num_output=2),
        [(1, 3), (7,)],
        {},
        "'w' is 7, but its input needs 2x3",
    ),
    "deconv-without-size": (
        op("ConvTranspose2d", "x w", padding="SAME", **WINDOW),
        [(1, 1, 2, 2), (1,)],
        {},
        "needs an output_padding",
    ),
    "unknown-argument": (op("Relu", alpha=0.5), [(2,)], {}, "--ignore-field alpha"),
    "loss": (op("L1Loss", "x w"), [(2,), (2,)], {}, "It is for training"),
}


@pytest.mark.parametrize(
    ("text", "shapes", "dynamic", "said"), REFUSALS.values(), ids=list(REFUSALS)
)
def test_refusal_says_why(text, shapes, dynamic, said, tmp_path):
    inputs = {name: np.zeros(shape, np.float32) for name, shape in zip("xw", shapes)}
    with pytest.raises(ModelError, match=said):
        converted(tmp_path, text, inputs, format="dragon2019", dynamic_axes=dynamic)


def test_an_unused_slot_is_no_output(tmp_path):
    text = op("ArgReduce", "x", "y NULL", operation="ARGMAX")
    assert list(converted(tmp_path, text, {"x": f32([1, 2])}).outputs) == ["y"]
