"""Roundings that a runtime would add or drop, where a later operator magnifies them."""

import numpy as np
import pytest

from dragon_onnx.ops.elementwise import apply, cast, div, mul
from dragon_onnx.ops.reduction import TopK, reduce
from tests.support.operators import export, f32, graph_of, node_types, run_onnx

FAR_OUT = f32([[-60, -30, -20, -15]])
TAIL = 1 / (1 + np.exp(-FAR_OUT.astype(float)))
MAGNIFIERS = {
    "log": (lambda p: apply("Log", p), np.log(TAIL)),
    "root of a product": (lambda p: apply("Sqrt", mul(p, 2)), np.sqrt(TAIL * 2)),
    "share": (lambda p: div(p, reduce("Sum", p, [1], keep=True)), TAIL / TAIL.sum()),
}


@pytest.mark.parametrize(("magnify", "expected"), MAGNIFIERS.values(), ids=MAGNIFIERS)
def test_a_magnified_sigmoid_keeps_the_digits_of_its_tail(magnify, expected):
    model = export(graph_of(lambda x: magnify(apply("Sigmoid", x)), FAR_OUT))
    np.testing.assert_allclose(run_onnx(model, FAR_OUT)[0], expected, rtol=1e-5)


def test_any_other_sigmoid_stays_one_node():
    graph = graph_of(lambda x: div(apply("Sigmoid", x), x), FAR_OUT)
    assert node_types(export(graph)) == ["Sigmoid", "Div"]


DISCRETE = {
    "argmax": (lambda y: TopK(1, 1).apply(y)[1], lambda y: y.argmax(1)[:, None]),
    "floor": (lambda y: apply("Floor", y), np.floor),
    "comparison": (lambda y: apply("Greater", y, 1000), lambda y: y > 1000),
}


@pytest.mark.parametrize(("build", "formula"), DISCRETE.values(), ids=DISCRETE)
def test_a_discrete_operator_reads_rounded_float16(build, formula):
    x = np.random.default_rng(0).uniform(998, 1002, (50, 20)).astype("float32")
    graph = graph_of(lambda x: build(apply("Abs", cast(x, np.dtype("float16")))), x)
    np.testing.assert_array_equal(run_onnx(export(graph), x)[0], formula(x.astype("float16")))
