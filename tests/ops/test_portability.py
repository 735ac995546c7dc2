"""Forms that exist because one runtime gets the plain form wrong, run in every runtime."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from dragon_onnx.core.graph import constant
from dragon_onnx.export.optimize import optimize
from dragon_onnx.ops import recurrent
from dragon_onnx.ops.convolution import Conv
from dragon_onnx.ops.detection.regions import RegionOperator
from dragon_onnx.ops.detection.results import detect
from dragon_onnx.ops.detection.ssd_output import SelectDetections
from dragon_onnx.ops.detection.yolo_output import SelectAcrossClasses
from dragon_onnx.ops.elementwise import Apply, apply
from dragon_onnx.ops.normalization import LRN
from dragon_onnx.ops.pooling import MaxPool, MaxPoolWithPositions
from dragon_onnx.ops.reshaping import transpose
from dragon_onnx.ops.selection import NonZero, boolean_mask
from tests.ops import test_detection_random as families
from tests.support.operators import assert_same, export, f32, graph_of, run_onnx, run_reference
from tests.support.runtimes import installed_runtimes
from tests.support.tensorrt import beyond_tensorrt

CELLS = [recurrent.SimpleRNN(), recurrent.LSTM(), recurrent.GRU(reset_after=True), recurrent.GRU()]
REGION_LOOP = "a loop whose output has a changing length"


def pools_regions(graph):
    return any(isinstance(node.op, RegionOperator) for node in graph.nodes)


@pytest.fixture
def assert_portable(tmp_path):
    """The kernels, which other tests hold to known values, are the reference."""

    def check(build, inputs, free=(), optimized=False):
        graph = graph_of(build, *inputs, free=free)
        model = export(optimize(graph)[0] if optimized else graph)
        onnx.save(model, path := tmp_path / "model.onnx")
        # A known limit: it cannot pool a dynamic number of regions.
        assert beyond_tensorrt(path) <= ({REGION_LOOP} if free and pools_regions(graph) else set())
        graph = graph_of(build, *inputs)
        expected, feeds = run_reference(graph, *inputs), dict(zip(graph.inputs, inputs))
        for run in installed_runtimes():
            for actual, want in zip(run(path, list(graph.outputs), feeds), expected, strict=True):
                assert_same(actual, want)
        return [node.op_type for node in model.graph.node]

    return check


def normal(*shape, seed=0):
    return f32(np.random.default_rng(seed).normal(size=shape))


def recur(cell, x, seed, control=None, states=()):
    rows = 4 * len(cell.gates)
    weights = [constant(normal(rows, 4, seed=seed + n) / 2) for n in range(2)]
    return recurrent.recur(cell, x, *weights, gates=cell.gates, control=control, states=states)


@pytest.mark.parametrize("free", [(), (0,), (1,)])
@pytest.mark.parametrize("cell", CELLS, ids=lambda cell: cell.onnx_type)
def test_recurrent_cells_may_share_their_input(cell, free, assert_portable):
    def build(x):
        forward, backward = recur(cell, x, 1)[0], recur(replace(cell, reverse=True), x, 3)[0]
        return [
            backward,
            recur(cell, forward, 5)[0],
            *(transpose(y, (1, 0, 2)) for y in (x, forward)),
        ]

    assert_portable(build, [normal(5, 2, 4)], free)
    assert_portable(build, [normal(5, 2, 4)], free, optimized=True)


@pytest.mark.parametrize("free", [(), (0,)])
@pytest.mark.parametrize("has_states", [False, True])
@pytest.mark.parametrize("cell", CELLS, ids=lambda cell: cell.onnx_type)
def test_two_directions_are_one_node(cell, has_states, free, assert_portable):
    def build(x):
        states = [constant(normal(2, 4, seed=n)) for n in range(2 * cell.state_count * has_states)]
        backward = recur(replace(cell, reverse=True), x, 3, states=states[::2])
        forward = recur(cell, x, 1, states=states[1::2])
        return [*forward, *backward, recur(cell, forward[0], 5)[0]]

    types = assert_portable(build, [normal(5, 2, 4)], free, optimized=True)
    assert (types.count(cell.onnx_type), "Mul" in types) == (2, False)


def test_a_direction_that_starts_from_the_other_ones_state_stays_apart(assert_portable):
    def build(x):
        _, *states = recur(recurrent.LSTM(), x, 1)
        return recur(recurrent.LSTM(reverse=True), x, 3, states=states)

    assert assert_portable(build, [normal(5, 2, 4)], optimized=True).count("LSTM") == 2


@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("control", [None, "mask", "carry"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("cell", CELLS, ids=lambda cell: cell.onnx_type)
def test_recurrent_cells_step_by_step(cell, reverse, control, free, assert_portable):
    softsign = recurrent.Activation(Apply("Softsign"))
    cell = replace(cell, activation=softsign, reverse=reverse, control=control)
    inputs = [normal(5, 2, 4), f32(normal(5, 2) > -0.5)][: 2 if control else 1]
    assert_portable(lambda x, *steps: recur(cell, x, 1, *steps), inputs, free)


@pytest.mark.parametrize("form", ["rows", "padded"])
@pytest.mark.parametrize("free", [(), (0, 1)])
@pytest.mark.parametrize("threshold", [0.1, 2])
@pytest.mark.parametrize("yolo", [False, True])
def test_equal_scores_keep_their_order(yolo, threshold, free, form, assert_portable):
    rng = np.random.default_rng(0)
    inputs = [families.boxes(rng, 2, 300, 1, extent=3), families.scores(rng, 2, 300, 3)]
    select = SelectDetections(0, 0.47, threshold=threshold, per_class=70, per_image=30)
    select = SelectAcrossClasses(0.47, threshold) if yolo else select
    assert_portable(lambda *x: detect(select, *x, form), inputs, free)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "family",
    ["detections", "proposals", "max_pooling", "position_sensitive_pooling", "alignment"],
)
def test_detection_operators(family, seed, assert_portable):
    build, draw, free = getattr(families, family)(np.random.default_rng(seed))
    assert_portable(build, list(draw()), free if seed % 2 else ())


def test_lrn_with_a_fractional_bias(assert_portable):
    assert_portable(LRN(3, 0.4, 0.6, 2.5), [normal(2, 7, 3, 5)])


@pytest.mark.parametrize("divisor", [0.1, -0.7, 3])
@pytest.mark.parametrize("step", [1, 37, 5001])
def test_the_remainder_of_a_near_multiple(step, divisor, assert_portable):
    assert_portable(lambda x: apply("Fmod", x, divisor), [f32(np.arange(-255, 256) * step)])


@pytest.mark.parametrize("step", [1, 37, 5001])
def test_the_remainder_by_a_divisor_that_is_an_input(step, assert_portable):
    inputs = [f32(np.arange(-255, 256) * step), f32([[0.1], [-0.7], [3], [np.inf]])]
    assert_portable(lambda x, divisor: apply("Fmod", x, divisor), inputs)


def test_comparisons_with_nan_are_false(assert_portable):
    def build(x):
        names = ("Less", "Greater", "LessOrEqual", "GreaterOrEqual")
        return [apply("IsInf", x), *(apply(name, x, 0) for name in names)]

    assert_portable(build, [f32([np.nan, -np.inf, -1, 0, 1, np.inf])])


def test_more_boxes_than_tensorrt_ranks_at_once(assert_portable):
    rng = np.random.default_rng(0)
    inputs = [families.boxes(rng, 1, 4000, 1, extent=3), families.scores(rng, 1, 4000, 2)]
    inputs[1][0, ::50] = -np.inf
    assert_portable(SelectDetections(0, 1, threshold=-1), inputs)


@pytest.mark.parametrize("free", [(), (2, 3)])
def test_pooling_with_positions(free, assert_portable):
    pool = MaxPoolWithPositions((3, 2), (2, 2), (1, 0), (2, 1))
    assert_portable(pool.apply, [np.round(normal(2, 3, 7, 6))], free)


def test_pooling_along_one_axis(assert_portable):
    assert_portable(MaxPool((3,), (2,), (1,), (2,)), [normal(2, 3, 8)])


@pytest.mark.parametrize("free", [(), (0, 2)])
def test_a_convolution_over_four_axes(free, assert_portable):
    conv = Conv((2, 1, 2, 3), (2, 1, 1, 2), (1, 0, 0, 1), (2, 0, 1, 1), (2, 1, 1, 1), groups=2)
    weights, bias = constant(normal(6, 2, *conv.kernel)), constant(normal(6))
    assert_portable(lambda x: conv(x, weights, bias), [normal(2, 4, 5, 2, 3, 4)], free)


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("build", [NonZero(), lambda x: boolean_mask(x, x)])
def test_all_that_nonzero_finds_is_in_the_first_of_opencvs_16_stripes(build, free, assert_portable):
    """The race that misplaces the other stripes strikes once in a thousand runs, on two threads."""
    ones = np.ones((5, 7), np.float32)
    assert_portable(build, [ones], free)
    model = export(graph_of(build, ones, free=free))
    [searched] = [node.input[0] for node in model.graph.node if node.op_type == "NonZero"]
    model.graph.output.add(name=searched)
    flags = run_onnx(model, ones)[-1].ravel()
    assert flags[: flags.size // 16].sum() == flags.sum() == ones.size
