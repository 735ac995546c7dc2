"""Rules of Dragon 0.3.0 that no recorded case shows. The expected values are model-written."""

import numpy as np
import pytest

from dragon_onnx.core.errors import ModelError
from tests.support.dragon_graphs import assert_gives, converted, op
from tests.support.operators import OPSETS, assert_same, f32, run_onnx

X = f32([[1, 2, 3], [4, 5, 6]])
ONES = {"w": f32([1, 1, 1])}
CASES = {  # id: (operators, x, weights, y)
    "clip-after-relu": (op("Relu", "x", "t") + op("Clip", "t", high=2.0), X[0], {}, f32([1, 2, 2])),
    "clip-at-zero-stays-positive": (
        op("Clip", "x", "t", low=0.0) + op("Sign", "t"),
        -X[0],
        {},
        f32([1, 1, 1]),
    ),
    "angle-of-minus-zero": (
        op("Atan2", "x w"),
        f32([-0.0, 0.0]),
        {"w": f32(-1)},
        f32([-np.pi, np.pi]),
    ),
    "maximum-keeps-only-the-first-nan": (
        op("Maximum", "x w"),
        f32([np.nan, 1, 1]),
        {"w": f32([0, np.nan, 2])},
        f32([np.nan, 1, 2]),
    ),
    "minimum-by-columns-keeps-the-first-nan": (
        op("Minimum", "x w"),
        f32([[np.nan, 1], [1, 1]]),
        {"w": f32([[0], [np.nan]])},
        f32([[np.nan, 0], [1, 1]]),
    ),
    "minimum-of-all-pairs-keeps-the-second-nan": (
        op("Minimum", "x w"),
        f32([np.nan, 1]),
        {"w": f32([[0], [np.nan]])},
        f32([[0, 0], [np.nan, np.nan]]),
    ),
    "max-pool-passes-over-nan": (
        op("Sqrt", "x", "t") + op("Pool", "t", kernel_shape=[2]),
        f32([[[-1, 4, -1, -1]]]),
        {},
        f32([[[2, 2, np.finfo(np.float32).min]]]),
    ),
    "global-max-pool-passes-over-nan": (
        op("Log", "x", "t") + op("Pool", "t", global_pool=1),
        f32([[[[-1, 1], [0, -1]]]]),
        {},
        f32([[[[0]]]]),
    ),
    "arg-max-starts-anew-at-nan": (
        op("Sqrt", "x", "t") + op("ArgMax", "t", axis=1),
        f32([[9, -1, 4, 1], [9, 4, 1, -1], [9, 4, 1, 0]]),
        {},
        np.int64([2, 3, 0]),
    ),
    "reduce-min-keeps-only-a-first-nan": (
        op("Pow", "x w", "t") + op("ReduceMin", "t", axes=[1]),
        f32([[9, -1, 4], [-1, 4, 9]]),
        {"w": f32(0.5)},
        f32([2, np.nan]),
    ),
    "reduce-max-of-an-inner-axis-passes-over-nan": (
        op("Div", "x x", "t") + op("ReduceMax", "t", axes=[1]),
        f32([[[0, 2], [2, 0]]] * 2),
        {},
        f32([[1, 1], [1, 1]]),
    ),
    "sign-of-nan": (op("Log", "x", "t") + op("Sign", "t"), f32([-1, 0, 2]), {}, f32([0, -1, 1])),
    "patches-keep-an-infinity-apart": (
        op("Im2Col", kernel_shape=[2]),
        f32([[[np.inf, 1, 2]]]),
        {},
        f32([[[np.inf, 1], [1, 2]]]),
    ),
    "summed-patches-keep-an-infinity-apart": (
        op("Col2Im", kernel_shape=[2]),
        f32([[[np.inf, 1], [2, 3]]]),
        {},
        f32([[[np.inf, 3, 3]]]),
    ),
    "clip-drops-the-sign-of-zero-in-float16": (
        op("Clip", "x", "t", low=0.0) + op("Atan2", "t w"),
        np.float16([-0.0]),
        {"w": np.float16(-1)},
        np.float16([np.pi]),
    ),
    "whole-quotients-stay-whole": (
        op("ChannelNorm", "x", "t", axis=1, mean=[1.0, 2.0], std=[3.0, 7.0]) + op("Floor", "t"),
        np.int8([[[-14, -20], [-19, -40]]]),
        {},
        f32([[[-5, -7], [-3, -6]]]),
    ),
    "angle-of-infinities": (
        op("Atan2", "x w"),
        f32([np.inf, -np.inf]),
        {"w": f32([np.inf, -np.inf])},
        f32([np.pi / 4, -3 * np.pi / 4]),
    ),
    "clip-after-relu-in-float64": (
        op("Relu", "x", "t") + op("Clip", "t", low=0.5, high=2.0),
        np.float64([-1, 1, 3]),
        {},
        np.float64([0.5, 1, 2]),
    ),
    "integer-reciprocal-in-a-product": (
        op("Div", "w x", "t") + op("Mul", "t x"),
        np.int32([2]),
        {"w": np.int32([1])},
        np.int32([0]),
    ),
    "reciprocal-in-a-product-keeps-its-axes": (
        op("Div", "w x", "t") + op("Mul", "t x"),
        f32([2, 4]),
        {"w": f32([[1]])},
        f32([[1, 1]]),
    ),
    "rounding-to-float16-outlasts-a-tile": (
        op("Cast", "x", "a", dtype="float16") + op("Tile", "a", "b", repeats=[2]) + op("Cast", "b"),
        f32([2049]),
        {},
        f32([2048, 2048]),
    ),
    "negative-slope-gives-no-minus-zero": (
        op("Relu", "x", "t", alpha=-0.5) + op("Atan2", "t w"),
        f32([0.0, -0.0]),
        {"w": f32(-1)},
        f32([np.pi, np.pi]),
    ),
    "split-leaves-a-rest": (op("Split", "x", "t y", axis=1, split=[1, 1]), X, {}, f32([[2], [5]])),
    "sync-batch-norm": (
        op("SyncBatchNorm", "x w w w w", epsilon=3.0, comm=7),
        X,
        ONES,
        (X + 1) / 2,
    ),
    "given-floats": (
        op("GivenTensorFill", "", "t", shape=[3], values=[1.0, 0.0, 2.0]) + op("Mul", "x t"),
        X[0],
        {},
        f32([1, 0, 6]),
    ),
    "given-integers": (
        op("GivenTensorFill", "", "t", shape=[], values=[2**40 + 1], dtype="int64")
        + op("Add", "x t"),
        np.int64([1]),
        {},
        np.int64([2**40 + 2]),
    ),
    "lstm-cell-overwrites-its-gates": (
        op("Identity") + op("LSTMCell", "y w", "h c"),
        f32([[0, 0, 0, 0]]),
        {"w": f32([[1]])},
        f32([[0.5, 0.5, 0.5, 0]]),
    ),
    "global-pool-with-same": (
        op("Pool", kernel_shape=[1], global_pool=1, padding="SAME"),
        X[None, :1],
        {},
        f32([[[2, 3, 3]]]),
    ),
    "empty-window-in-float64": (
        op("Pool", kernel_shape=[1], pads=[0, 1]),
        np.float64([[[1]]]),
        {},
        np.float64([[[1, np.finfo(np.float32).min]]]),
    ),
    "empty-window-in-float16": (
        op("Pool", kernel_shape=[1], pads=[0, 1]),
        np.float16([[[1]]]),
        {},
        np.float16([[[1, -np.inf]]]),
    ),
    "sum-wraps-around": (op("ReduceSum"), np.int32([2**31 - 1, 2]), {}, np.int32(1 - 2**31)),
    "prelu-of-a-vector": (op("PRelu", "x w"), -X[0], {"w": X[1]}, f32([-4, -10, -18])),
    "whole-rewritten-after-its-parts": (
        op("Split", "x", "a b", copy=0)
        + op("Add", "a b", "t")
        + op("Neg", "t", "x")
        + op("Neg")
        + 'output: "y"',
        X,
        {},
        f32([[5, 7, 9]]),
    ),
    "linear-resize-after-a-transpose": (
        op("Transpose", "x", "t", perm=[0, 2, 3, 1])
        + op("Abs", "t", "u")
        + op("Resize", "u", sizes=[1, 1], mode="LINEAR"),
        f32([[[[1, 2], [5, 6]], [[3, 6], [7, 10]]]]),
        {},
        f32([[[[3]], [[7]]]]),
    ),
    "silu-in-float64": (
        op("Silu"),
        np.float64([-800, 0, np.log(3)]),
        {},
        np.float64([0, 0, 0.75 * np.log(3)]),
    ),
    "scalar-output-padding": (
        op("ConvTranspose", "x w", kernel_shape=[1], strides=[2], output_padding=1),
        f32([[[1, 2]]]),
        {"w": f32([3])},
        f32([[[3, 0, 6]]]),
    ),
    "roll-far-back": (op("Roll", shifts=[-4], axes=[1]), X, {}, f32([[2, 3, 1], [5, 6, 4]])),
    "reflect-and-cut": (op("Pad", pads=[2, -1], mode="REFLECT"), X[0], {}, f32([3, 2, 1, 2])),
}


@pytest.mark.parametrize("opset", [9, 17])
@pytest.mark.parametrize(("text", "x", "weights", "y"), CASES.values(), ids=list(CASES))
def test_rule_gives_known_values(text, x, weights, y, opset, tmp_path):
    assert_gives(tmp_path, text, {"x": x}, {"y": y}, weights, format="dragon", opset_version=opset)


@pytest.mark.parametrize("opset", OPSETS)
def test_operators_whose_onnx_spelling_changed_work_at_every_opset(opset, tmp_path):
    text = (
        op("Pool", "x", "a", kernel_shape=[1, 2], strides=[1, 2], mode="AVG")  # 1 3 5 7 -> 2 6
        + op("Resize", "a", "b", scales=[2.0])  # two rows of 2 2 6 6
        + op("Pool", "b", "c", kernel_shape=[2, 2], strides=[2, 1])  # 2 6 6
        + op("Clip", "c", "d", low=3.0, high=5.0)
        + op("Pad", "d", "e", pads=[0, 0, 0, 1, 0, 0, 0, 0], value=4.0)  # 4 3 5 5
        + op("ScatterElements", "e i v", "f", axis=3)  # 4 3 5 1
        + op("Dropout", "f", "g")
        + op("Transpose", "g", "h", perm=[0, 3, 1, 2])
        + op("DepthToSpace", "h", "j")  # 4 3, 5 1
        + op("Slice", "j", "k", starts=[0, 0], sizes=[0, 0])
        + op("Cast", "k", "l", dtype="int32")
        + op("TopK", "l", "least m", k=2, largest=0)
        + op("ArgMax", "l", "n", axis=0)
        + op("OneHot", "n", "y", depth=2)
    )
    weights = {"i": np.int64([[[[3]]]]), "v": f32([[[[1]]]])}
    expected = {"least": np.int32([[3, 4], [1, 5]]), "y": np.int64([[0, 1], [1, 0]])}
    inputs = {"x": f32([[[[1, 3, 5, 7]]]])}
    assert_gives(tmp_path, text, inputs, expected, weights, opset_version=opset)


def test_roi_pool_passes_over_nan(tmp_path):
    text = op("Sqrt", "x", "t") + op("RoiPool", "t w", pooled_h=1, pooled_w=1)
    x, weights = f32([[[[-1, 4], [9, -1]]]]), {"w": f32([[0, 0, 0, 1, 1]])}
    assert_gives(tmp_path, text, {"x": x}, {"y": f32([[[[3]]]])}, weights, format="dragon")


def test_a_quotient_that_cannot_be_nan_costs_a_max_pool_nothing(tmp_path):
    text = (
        op("Div", "x w", "a")
        + op("Square", "a", "b")
        + op("ReduceMean", "b", "c")
        + op("Add", "c w", "d")
        + op("Sqrt", "d", "e")
        + op("Div", "a e", "f")
        + op("Pool", "f", kernel_shape=[2])
    )
    model = converted(tmp_path, text, {"x": X[None]}, {"w": f32(3)}, format="dragon").model
    assert "Where" not in {node.op_type for node in model.graph.node}


def test_float64_convolution_says_that_it_loses_digits(tmp_path):
    text, x = op("Conv", "x w", kernel_shape=[2]), np.float64([[[1, 2, 4]]])
    expected, weights = {"y": np.float64([[[21, 42]]])}, {"w": np.float64([1, 10])}
    result = assert_gives(tmp_path, text, {"x": x}, expected, weights)
    assert "computed in float32" in result.warnings[0]


def test_sizes_from_an_input_are_read_when_the_model_runs(tmp_path):
    inputs = {"x": X, "n": np.int64([1])}
    model = converted(tmp_path, op("Roll", shifts_desc="n", axes=[1]), inputs).model
    assert_same(run_onnx(model, x=X, n=np.int64([-1]))[0], f32([[2, 3, 1], [5, 6, 4]]))
    assert_same(run_onnx(model, x=X, n=np.int64([3]))[0], X)


def test_a_range_may_end_at_a_free_size(tmp_path):
    text = (
        op("Shape", "x", "sizes")
        + op("Concat", "sizes step", "integers")
        + op("Cast", "integers", "bounds", dtype="float64")
        + op("Range", "", "y", slice_desc="bounds")
    )
    free = {"x": [0]}
    result = converted(tmp_path, text, {"x": X[0]}, {"step": np.int64([2])}, dynamic_axes=free)
    assert_same(run_onnx(result.model, np.ones(7, np.float32))[0], f32([0, 2, 4, 6]))


DISTRIBUTIONS = {  # id: (type, arguments, mean, deviation, least, greatest)
    "normal": ("RandomNormal", {"mean": 5.0, "std": 2.0}, 5, 2, -np.inf, np.inf),
    "uniform": ("RandomUniform", {"low": -1.0, "high": 3.0}, 1, 4 / 12**0.5, -1, 3),
    "truncated": ("TruncatedNormal", {"mean": 1.0}, 1, 0.8796, -1, 3),
    "glorot-normal": ("GlorotNormal", {"scale": 400.0}, 0, 2, -np.inf, np.inf),
    "glorot-uniform": ("GlorotUniform", {"scale": 3600.0, "mode": "fan_out"}, 0, 3**0.5, -3, 3),
}


@pytest.mark.parametrize("opset", [9, 21])
@pytest.mark.parametrize("row", DISTRIBUTIONS.values(), ids=list(DISTRIBUTIONS))
def test_random_values_follow_their_distribution(row, opset, tmp_path):
    op_type, arguments, mean, deviation, least, greatest = row
    text = op(op_type, "", dims=[400, 100], **arguments)
    result = converted(tmp_path, text, {}, opset_version=opset)
    [y] = run_onnx(result.model)
    assert result.verification.not_compared == ["y"]
    assert y.shape == (400, 100)
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.04 * deviation)
    assert least <= y.min() and y.max() <= greatest


def test_random_values_follow_a_dynamic_shape(tmp_path):
    model = converted(tmp_path, op("RandomUniform"), {"x": X}, dynamic_axes={"x": [0]}).model
    assert run_onnx(model, np.zeros((5, 3), np.float32))[0].shape == (5, 3)


def test_permutation_shuffles_the_range(tmp_path):
    [y] = run_onnx(converted(tmp_path, op("Permutation", "", limit=50, dtype="int32"), {}).model)
    assert y.tolist() != sorted(y)
    assert_same(np.sort(y), np.arange(50, dtype=np.int32))


def test_multinomial_draws_from_logits(tmp_path):
    x, expected = f32([[[0, 90, 0], [0, 0, 90]]]), np.int64([[[1, 1], [2, 2]]])
    assert_gives(tmp_path, op("Multinomial", sample_size=2), {"x": x}, {"y": expected})


REFUSALS = {  # id: (operators, what is said)
    "mixed-types": (op("Cast", "x", "t", dtype="int32") + op("Add", "x t"), "mix the types"),
    "write-to-a-shared-part": (
        op("Split", "x", "y z", copy=0) + op("Neg", "y", "y"),
        "Record the graph with copy=True",
    ),
    "write-to-a-shared-whole": (
        op("Neg", "x", "t") + op("Split", "t", "y z", copy=0) + op("Exp", "x", "t"),
        "Record the graph with copy=True",
    ),
    "updated-statistics": (
        op("ReduceSum", "x", "m", axes=[0])
        + op("BatchNorm", "x m m m m", "t", use_stats=0)
        + op("Add", "t m"),
        "updates its stored statistics",
    ),
    "global-pool-of-fewer-axes": (
        op("Unsqueeze", "x", "t", axes=[0, 1]) + op("Pool", "t", kernel_shape=[1], global_pool=1),
        "1 sizes for 2 spatial axes",
    ),
    "window-outside": (op("Slice", starts=[1], sizes=[2]), "lies outside axis 0"),
    "float-mask": (op("BooleanMask", "x x"), "--dtype NAME=bool"),
    "linear-resize-of-bytes": (
        op("Cast", "x", "t", dtype="uint8")
        + op("Unsqueeze", "t", "u", axes=[0])
        + op("Resize", "u", sizes=[5], mode="LINEAR"),
        "only floats",
    ),
    "far-tail": (op("TruncatedNormal", low=3.0, high=4.0), "too little of its distribution"),
    "float16-arithmetic": (op("Cast", "x", "t", dtype="float16") + op("Add", "t t"), "--precision"),
    "float16-to-integers": (
        op("Cast", "x", "t", dtype="float16") + op("Cast", "t", dtype="int32"),
        "float16",
    ),
    "random-float16": (op("RandomNormal", dtype="float16"), "float16"),
    "recurrent": (op("Recurrent", "x x"), "not supported"),
    "descriptor-that-dragon-ignores": (op("Softmax", axis_desc="x"), "'axis_desc' is unknown"),
    "negative-flag": (op("Gemm", "x x", transB=-1), "not 0 or 1"),
}


@pytest.mark.parametrize(("text", "said"), REFUSALS.values(), ids=list(REFUSALS))
def test_refusal_says_why(text, said, tmp_path):
    with pytest.raises(ModelError, match=said):
        converted(tmp_path, text, {"x": X}, format="dragon", outputs=["y"])


IMAGE, INTEGERS = X[None, None], np.int32(X)
FAULTS = {  # id: (operators, x)
    "clip-below-zero": (op("Clip", low=-2.0), X),
    "clip-without-lower-bound": (op("Clip", high=2.0), X),
    "clip-integers-without-upper-bound": (op("Clip", low=1.0), INTEGERS),
    "mean-of-integers": (op("ReduceMean", axes=[1]), INTEGERS),
    "moments-of-many-integers": (op("Moments", "x", "m y"), np.zeros(513, np.int32)),
    "broadcast-dividend": (op("ReduceMax", "x", "t") + op("Div", "t x"), INTEGERS),
    "norm-of-one-value": (op("ReduceL2", axes=[0]), IMAGE),
    "pads-that-keep-the-shape": (op("Pad", pads=[0, 1, 0, -1]), X),
    "roll-beyond-the-axis": (op("Roll", shifts=[2, 2], axes=[1, -1]), X),
    "lstm-cell-of-three-axes": (
        op("Concat", "x x x x", "t", axis=2) + op("LSTMCell", "t x", "y c"),
        X[None],
    ),
    "corners-of-one-row": (op("Resize", sizes=[1, 4], mode="LINEAR", align_corners=1), IMAGE),
    "pointwise-transpose": (
        op("ConvTranspose", "x x", kernel_shape=[1], output_padding=[1]),
        X[:1, None],
    ),
    "empty-average": (op("Pool", kernel_shape=[1], pads=[0, 1], mode="AVG"), X[None]),
    "clip-outside-the-type": (op("Clip", low=200.0), np.int8(X)),
    "repeated-axis": (op("ReduceMean", axes=[1, -1]), X),
    "broadcast-that-fits-the-first-axes": (
        op("Stack", "x x", "t")
        + op("ReduceMax", "x", "m", axes=[1], keepdims=1)
        + op("Add", "t m"),
        X,
    ),
    "col2im-same": (op("Col2Im", kernel_shape=[1, 1], padding="SAME"), IMAGE),
}


@pytest.mark.parametrize(("text", "x"), FAULTS.values(), ids=list(FAULTS))
def test_what_dragon_computes_against_its_documentation_is_refused(text, x, tmp_path):
    with pytest.raises(ModelError, match=r"Dragon 0\.3\.0 "):
        converted(tmp_path, text, {"x": x}, format="dragon", outputs=["y"])


def test_an_angle_of_zeros_with_unsure_signs_is_refused_and_its_advice_works(tmp_path):
    x, weights = f32([0, -1]), {"w": f32(-1), "tiny": f32(1e-30)}
    negated = op("Neg", "x", "t")
    with pytest.raises(ModelError, match="another sign than in Dragon"):
        converted(tmp_path, negated + op("Atan2", "t w"), {"x": x}, weights, format="dragon")
    text = negated + op("Add", "t tiny", "u") + op("Atan2", "u w")
    model = converted(tmp_path, text, {"x": x}, weights, format="dragon").model
    assert_same(run_onnx(model, x)[0], f32([np.pi, 0.75 * np.pi]))


def test_a_dynamic_size_that_dragon_broadcasts_wrongly_fails_the_run(tmp_path):
    x, weights = np.zeros((2, 3, 2), np.float32), {"w": f32([[1], [2], [3]])}
    options = {"format": "dragon", "dynamic_axes": {"x": [0]}}
    model = converted(tmp_path, op("Add", "x w"), {"x": x}, weights, **options).model
    for batch in (1, 2, 4):
        [y] = run_onnx(model, np.zeros((batch, 3, 2), np.float32))
        assert_same(y, np.broadcast_to(weights["w"], (batch, 3, 2)))
    with pytest.raises(Exception, match="Dragon would misalign"):
        run_onnx(model, np.zeros((3, 3, 2), np.float32))


def test_a_dynamic_size_at_which_dragons_average_is_nan_fails_the_run(tmp_path):
    text = op("Pool", kernel_shape=[1], strides=[2], mode="AVG", ceil_mode=1)
    options = {"format": "dragon", "dynamic_axes": {"x": [2]}}
    model = converted(tmp_path, text, {"x": X[:1, None]}, **options).model
    assert_same(run_onnx(model, f32([[[1, 2, 3, 4, 5]]]))[0], f32([[[1, 3, 5]]]))
    with pytest.raises(Exception, match="Dragon divides by zero"):
        run_onnx(model, f32([[[1, 2, 3, 4]]]))


def test_a_dynamic_size_at_which_dragon_divides_wrongly_fails_the_run(tmp_path):
    x, weights = np.full((4, 2, 3), 2, np.int32), {"w": np.full((1, 2, 1), 6, np.int32)}
    options = {"format": "dragon", "dynamic_axes": {"x": [0]}}
    model = converted(tmp_path, op("Div", "w x"), {"x": x}, weights, **options).model
    assert_same(run_onnx(model, x[:2])[0], x[:2] + 1)
    with pytest.raises(Exception, match="divides these integers"):
        run_onnx(model, x[:1])


def test_a_smaller_value_is_assigned_to_a_region_of_dynamic_sizes(tmp_path):
    text, x = op("Assign", "x w", starts=[1], sizes=[2, -1]), np.zeros((4, 5, 3), np.float32)
    options = {"format": "dragon", "dynamic_axes": {"x": [0, 1]}}
    model = converted(tmp_path, text, {"x": x}, {"w": X[0]}, **options).model
    assert_same(run_onnx(model, x[:3, :1])[0], f32([[[0, 0, 0]], [[1, 2, 3]], [[1, 2, 3]]]))


def test_verification_allows_for_rounded_positions_far_along_an_axis(tmp_path):
    text = op("Resize", sizes=[41], mode="LINEAR", align_corners=1)
    x = np.zeros((1, 2, 16, 4200), np.float32)
    assert converted(tmp_path, text, {"x": x}, format="dragon").verification


def test_which_nan_a_minimum_keeps_follows_a_dynamic_size(tmp_path):
    x, options = np.zeros((4, 2, 3), np.float32), {"format": "dragon", "dynamic_axes": {"x": [0]}}
    weights = {"w": np.ones((1, 2, 1), np.float32)}
    model = converted(tmp_path, op("Minimum", "x w"), {"x": x}, weights, **options).model
    assert np.isnan(run_onnx(model, x[:1] + np.nan)[0]).all()
    assert_same(run_onnx(model, x + np.nan)[0], x + 1)


@pytest.mark.parametrize(("device", "second_bin"), [("CPU", 0), ("CUDA", -1)])
def test_a_region_left_of_the_map_follows_the_graphs_device(device, second_bin, tmp_path):
    text = op("RoiPool", "x rois", pooled_h=1, pooled_w=2)
    text += f"device_option {{ device_type: PROTO_{device} }}"
    weights = {"rois": f32([[0, -2, 0, 1, 1], [0, -1, 0, 1, 1]])}
    y = f32([[[[0, second_bin]]], [[[-1, -1]]]])
    assert_gives(tmp_path, text, {"x": -IMAGE}, {"y": y}, weights, format="dragon")


CHAIN = op("Abs", "x", "t") + op("Neg", "t")
MEMORY_PLANS = {  # id: (operators, outputs, level, whether Dragon may overwrite a tensor)
    "buffers": (CHAIN, "y", 3, False),
    "in-place": (CHAIN, "y", 2, False),
    "over-what-is-broadcast": (op("ReduceMax", "x", "t") + op("Add", "t x"), "y", 2, True),
    "transposed-in-place": (op("Abs", "x", "t") + op("Transpose", "t"), "y", 2, True),
    "transposed-into-a-buffer": (op("Abs", "x", "t") + op("Transpose", "t"), "y", 3, False),
    "written-again": (CHAIN + op("Relu", "y", "y"), "y", 2, True),
    "over-an-output-unasked": (CHAIN, "t", 2, True),
    "over-an-output": (CHAIN, "ty", 3, True),
    "after-an-output": (op("Abs", "x", "t") + op("Cos", "t"), "ty", 3, False),
    "name-used-twice": (op("Abs", "x", "t") + op("Cos", "x", "t") + op("Cos", "t"), "y", 3, True),
    "view": (op("Abs", "x", "t") + op("Split", "t", "u y", copy=0), "y", 3, True),
}


@pytest.mark.parametrize(
    ("text", "outputs", "level", "is_unsafe"), MEMORY_PLANS.values(), ids=list(MEMORY_PLANS)
)
def test_an_unsafe_memory_plan_is_refused(text, outputs, level, is_unsafe, tmp_path):
    text += f'output: {list(outputs)} arg {{ name: "optimization" i: {level} }}'
    if is_unsafe:
        with pytest.raises(ModelError, match="--ignore-field optimization"):
            converted(tmp_path, text, {"x": X})
    result = converted(tmp_path, text, {"x": X}, ignore_fields=["optimization"] * is_unsafe)
    assert [y.name for y in result.model.graph.output] == list(outputs)


@pytest.mark.parametrize("between", ["Identity", "Neg"])
def test_a_product_between_transposes_can_be_an_output(between, tmp_path):
    text = op("Transpose", "x", "t") + op(between, "t", "u") + op("Gemm", "u w", "v")
    text += op("Transpose", "v") + 'output: ["v", "y"]'
    v = (-X.T if between == "Neg" else X.T) @ X
    assert_gives(tmp_path, text, {"x": X}, {"v": v, "y": v.T}, {"w": X}, format="dragon")


def test_fixed_indices_scatter_into_a_dynamic_batch(tmp_path):
    """Verification also tries a batch that is too small for them."""
    x, weights = (
        np.zeros((4, 1), np.float32),
        {"i": np.zeros((4, 1), np.int64), "v": X[:, :2].reshape(4, 1)},
    )
    text, free = op("ScatterAdd", "x i v", axis=1), {"x": [0]}
    model = converted(tmp_path, text, {"x": x}, weights, dynamic_axes=free).model
    assert_same(run_onnx(model, np.zeros((5, 1), np.float32))[0], f32([[1], [2], [4], [5], [0]]))


def test_the_rounding_of_a_long_sum_is_no_failure_of_verification(tmp_path):
    text = op("ReduceMean", "x", "t", axes=[0]) + op("Sub", "t w")
    x = np.random.default_rng(0).uniform(0, 2, (200_000, 2)).astype(np.float32)
    weights = {"w": f32(x.mean(dtype=float) - 1e-2)}
    result = converted(tmp_path, text, {"x": x}, weights, samples={"x": x})
    assert run_onnx(result.model, x)[0] == pytest.approx(x.mean(0, float) - weights["w"], abs=1e-4)
