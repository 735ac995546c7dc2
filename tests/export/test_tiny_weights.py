"""Almost-zero weights go only where that cannot change a float32 result."""

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from dragon_onnx import convert
from dragon_onnx.core.graph import constant
from dragon_onnx.export import writer
from dragon_onnx.export.optimize import optimize
from dragon_onnx.ops.activation import Clip, Relu
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import add, apply, mul
from dragon_onnx.ops.joining import concat
from dragon_onnx.ops.linear import fully_connected
from dragon_onnx.ops.normalization import BatchNorm
from dragon_onnx.ops.pooling import MaxPool
from tests.support.models import layer, uniform, write_net
from tests.support.operators import export, f32, graph_of, run_onnx, run_reference

T = 1e-33
MIXED, DEAD_FILTER, DEAD_INPUT = [[1, T], [T, 2]], [[1, 2], [T, T]], [[1, T], [2, T]]
ONES, PLAIN = [1, 1], [[1, 2], [3, 4]]
POINT = (1, 1), (1, 1), (0, 0), (0, 0)


def conv(x, weights, bias=None, kind=Conv, groups=1):
    filters = constant(np.array(weights, x.dtype)[..., None, None])
    biases = [] if bias is None else [constant(bias, x.dtype)]
    return kind(*POINT, groups=groups)(x, filters, *biases)


def by_channel(x, factors):
    return mul(Relu()(x), f32(factors).reshape(-1, 1, 1))


def normalized(x, variance):
    return BatchNorm(0)(x, *(constant(f32(v)) for v in (ONES, ONES, [0, 0], variance)))


def shared(x):
    weights, bias = constant(f32(MIXED)[..., None, None]), constant(f32(ONES))
    return [Conv(*POINT)(x, weights, bias), Conv(*POINT)(Relu()(x), weights)]


def also_an_output(x):
    y = conv(x, DEAD_FILTER)
    return [conv(y, PLAIN, ONES), y]


def dense(x, transposed):
    weights = f32(np.repeat(MIXED, 9, axis=1))
    stored = constant(weights if transposed else weights.T)
    return fully_connected(x, 1, stored, constant(f32([1, 0])), transposed=transposed)


# The model, and how many tiny weights must stay.
MODELS = {
    "beside a bias": (lambda x: conv(x, MIXED, ONES), 0),
    "a whole filter": (lambda x: conv(x, DEAD_FILTER, ONES), 0),
    "a whole layer": (lambda x: conv(x, [[T, T], [T, T]], ONES), 0),
    "subnormal": (lambda x: conv(x, [[1, 1e-42], [1, 1]], ONES), 0),
    "lost in a later bias": (lambda x: conv(Relu()(conv(x, DEAD_FILTER)), PLAIN, ONES), 0),
    "a dead channel": (lambda x: conv(Relu()(conv(x, DEAD_FILTER, [1, T])), DEAD_INPUT, ONES), 0),
    "after a join": (lambda x: conv(concat([x, add(x, x)], 2), MIXED, ONES), 0),
    "after a cap": (lambda x: conv(Clip(0, 6)(apply("Exp", x)), MIXED, ONES), 0),
    "made tiny by a BatchNorm": (
        lambda x: mul(normalized(conv(x, PLAIN), [1, 1e38]), 1e-9 * f32(ONES)[:, None, None]),
        0,
    ),
    "only the filter with a bias": (lambda x: conv(x, [[1, T], [T, T]], [1, 0]), 2),
    "in groups": (lambda x: conv(concat([x, x], 1), MIXED * 2, [1, 1, 1, 0], groups=2), 1),
    "transposed": (lambda x: conv(x, [[1, T], [T, T]], [0, 1], ConvTranspose), 1),
    "an inner product": (lambda x: dense(x, transposed=True), 9),
    "an inner product by columns": (lambda x: dense(x, transposed=False), 9),
    "no bias": (lambda x: conv(x, MIXED), 2),
    "a tiny bias": (lambda x: conv(x, DEAD_FILTER, [1, T]), 2),
    "a later scale": (lambda x: add(by_channel(conv(x, DEAD_FILTER), [1, 1 / T]), 1), 2),
    "a later layer's weights": (lambda x: conv(conv(x, DEAD_FILTER), [[1, 1 / T]], [1]), 2),
    "a later BatchNorm": (
        lambda x: conv(normalized(Relu()(conv(x, DEAD_FILTER)), [1, 1e-37]), [[1, 1e14]], [1]),
        2,
    ),
    "a later logarithm": (
        lambda x: conv(apply("Log", apply("Abs", conv(x, DEAD_FILTER))), PLAIN, ONES),
        2,
    ),
    "also an output": (also_an_output, 2),
    "a tiny tensor": (lambda x: conv(conv(x, [[T, T], [T, T]]), PLAIN, ONES), 4),
    "an earlier scale": (lambda x: conv(by_channel(x, [1, 1 / T]), MIXED, ONES), 1),
    "earlier layers": (
        lambda x: conv(conv(conv(x, np.eye(2) * 1e16), np.eye(2) * 1e16), MIXED, ONES),
        2,
    ),
    "an earlier exponential": (lambda x: conv(apply("Exp", mul(x, 80)), MIXED, ONES), 2),
    "earlier infinities": (lambda x: conv(apply("Log", Relu()(x)), MIXED, ONES), 2),
    "an empty window": (
        lambda x: conv(MaxPool((1, 1), (1, 1), (0, 0), (1, 1))(x), [[T, T], [1, 0]], ONES),
        2,
    ),
    "shared with a layer that needs them": (shared, 2),
}


def tiny_in(model):
    weights = [numpy_helper.to_array(x) for x in model.graph.initializer if len(x.dims) > 1]
    return sum(np.count_nonzero(x[np.abs(x) < 1e-20]) for x in weights)


@pytest.mark.parametrize(("build", "kept"), MODELS.values(), ids=list(MODELS))
def test_only_the_weights_that_cannot_matter_go(build, kept):
    x = uniform(1, 2, 3, 3)
    graph = graph_of(build, x)
    model = export(optimize(graph)[0])
    assert tiny_in(model) == kept
    for actual, expected in zip(run_onnx(model, x), run_reference(graph, x), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=1e-5)


def test_float64_keeps_them():
    graph = graph_of(lambda x: conv(x, MIXED, ONES), np.ones((1, 2, 3, 3)))
    assert tiny_in(export(optimize(graph)[0])) == 2


def test_a_huge_sample_keeps_them():
    graph = graph_of(lambda x: conv(x, MIXED, ONES), sample := uniform(1, 2, 3, 3) / f32(T))
    graph.inputs["x0"].sample = sample
    assert tiny_in(export(optimize(graph)[0])) == 2


@pytest.mark.parametrize("optimized", [True, False])
def test_weights_that_are_streamed_from_their_file(optimized, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "BYTES_PER_COPY", 4 * 12345)  # parts end inside rows
    weights, bias = uniform(700, 1601), uniform(700, low=0.5)
    weights[uniform(700, 1601, seed=1) > 0] *= T
    bias[[3, 699]] = 0
    product = layer("ip", "InnerProduct", "data", None, "inner_product_param { num_output: 700 }")
    files = write_net(tmp_path, (1, 1601), product, weights={"ip": [weights, bias]})
    convert(*files, tmp_path / "out.onnx", optimize=optimized)
    if optimized:
        weights[(np.abs(weights) < 1e-20) & (bias != 0)[:, None]] = 0
    written = onnx.load(tmp_path / "out.onnx").graph.initializer[0]
    np.testing.assert_array_equal(numpy_helper.to_array(written), weights)
