"""How int8 rounds weights and chooses ranges, and what onnxruntime makes of the file."""

from collections import Counter
from importlib.util import find_spec

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from onnx import numpy_helper

from dragon_onnx import convert
from dragon_onnx.precision import weights
from dragon_onnx.precision.calibration import Statistics
from tests.support.models import conv, layer, uniform, write_net

RUNTIMES = [
    x for x, module in {"opencv": "cv2", "openvino": "openvino"}.items() if find_spec(module)
]
DENSE = "inner_product_param { num_output: 4 }"


def quantised(files, samples, **options):
    return convert(*files, precision="int8", samples={"data": samples}, **options)


def run(model, x):
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"data": x})[0]


def kernels_of(model, folder):
    """Count the operators that onnxruntime runs."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    return Counter(x.op_type for x in onnx.load(folder / "optimised.onnx").graph.node)


def test_a_kernels_sum_survives_rounding():
    kernels = np.float32([[[64, *[0.4] * 8], [0.45, *[0.1] * 8]]])
    rounded = weights.rounded(kernels, 64)
    assert rounded.integers.sum(2).tolist() == [[67, 1]]  # 67.2 and 1.25
    assert np.abs(rounded.integers - kernels).max() < 1
    assert rounded.integers[0, 1, 0] == 1  # the nearest to halfway


@pytest.mark.parametrize("groups", [1, 2])
def test_the_bias_makes_up_for_rounded_weights(tmp_path, groups):
    """The small weights all become 0, though together they are most of the result."""
    kernels = np.tile(np.float32([1, *[0.007] * 199]), (2, 1))[..., None, None]
    settings = f"bias_term: false group: {groups}"
    shape = (1, 200 * groups, 4, 4)
    files = write_net(tmp_path, shape, conv("y", "data", 2, 1, settings), weights={"y": [kernels]})
    x = uniform(9, *shape[1:]) / 10 + np.repeat(np.float32([1, 2][:groups]), 200)[:, None, None]
    expected = np.einsum("gihw,i->ghw", x[8].reshape(groups, 200, 4, 4), kernels[0, :, 0, 0])
    actual = run(quantised(files, x[:8]).model, x[8:])[0]
    assert_allclose(actual, np.broadcast_to(expected, actual.shape), atol=0.05)


@pytest.mark.parametrize(("groups", "largest"), [(1, 64), (16, 127)])
def test_sums_do_not_saturate(tmp_path, groups, largest):
    kernels = np.ones((16, 16 // groups, 3, 3), np.float32)
    net = conv("y", "data", 16, 3, f"bias_term: false group: {groups}")
    files = write_net(tmp_path, (1, 16, 6, 6), net, weights={"y": [kernels]})
    result = quantised(files, np.ones((2, 16, 6, 6)), runtimes=RUNTIMES, min_agreement=0.99)
    stored = [numpy_helper.to_array(x) for x in result.model.graph.initializer]
    assert [x.max() for x in stored if x.ndim == 4] == [largest]
    assert_allclose(run(result.model, np.ones((1, 16, 6, 6), "f")), kernels[0].sum(), rtol=0.01)


def test_a_bias_far_above_its_weights_fits(tmp_path):
    values = [np.float32([1e-12, 0, 1]).reshape(3, 1, 1, 1), np.float32([1, -1, 0])]
    files = write_net(tmp_path, (1, 1, 4, 4), conv("y", "data", 3, 1), weights={"y": values})
    model = quantised(files, uniform(8, 1, 4, 4)).model
    assert_allclose(run(model, np.zeros((1, 1, 4, 4), "f"))[0, :, 0, 0], [1, -1, 0], atol=0.01)


@pytest.mark.parametrize("symmetric", [False, True])
def test_the_range_has_nearly_the_least_error(symmetric):
    x = np.random.default_rng(0).laplace(size=1_000_000).astype("f")
    statistics = Statistics(histogram=True)
    for part in (x, np.float32([np.nan, 0])):
        statistics.add(part)

    def error(low, high):
        step = (high - low) / 255
        return np.square(np.rint(x.clip(low, high) / step) * step - x).mean()

    best = min(error(-end, end) for end in np.linspace(6, 14, 17))
    assert error(*statistics.best_range(symmetric)) < 1.03 * best < error(*statistics.extremes())


def test_a_branching_net_runs_in_integers_throughout(tmp_path):
    layers = [
        conv("a", "data", 4, 3, "pad: 1"),
        layer("relu", "ReLU", "a"),
        conv("b", "relu", 4, 1),
        layer("leaky", "ReLU", "b", None, "relu_param { negative_slope: 0.1 }"),
        conv("c", "relu", 4, 1),
        layer("clip", "Clip", "c", None, "clip_param { min: 0 max: 1 }"),
        layer("sum", "Eltwise", "clip relu"),
        layer("both", "Concat", "leaky sum"),
        layer("pool", "Pooling", "both", None, "pooling_param { kernel_size: 2 stride: 2 }"),
        layer("d", "InnerProduct", "pool", None, DENSE),
        layer("positive", "ReLU", "d"),
        layer("e", "InnerProduct", "positive", None, DENSE),
    ]
    sizes = {"a": (4, 3, 3, 3), "b": (4, 4, 1, 1), "c": (4, 4, 1, 1), "d": (4, 32), "e": (4, 4)}
    values = {name: [uniform(*size), uniform(4)] for name, size in sizes.items()}
    values["c"][0] = uniform(*sizes["c"], seed=1)  # onnxruntime 1.23 would merge two equal layers
    files = write_net(tmp_path, (1, 3, 4, 4), *layers, weights=values)
    result = quantised(files, uniform(200, 3, 4, 4), runtimes=RUNTIMES, min_agreement=0.9)
    assert not result.precision.kept_in_float32
    kernels = kernels_of(result.model, tmp_path)
    assert (kernels["QLinearConv"], kernels["QGemm"]) == (3, 2)
    assert (kernels["QuantizeLinear"], kernels["DequantizeLinear"]) == (1, 0)
    nodes = result.model.graph.node
    grids = {x.output[0]: tuple(x.input[1:]) for x in nodes if x.op_type == "DequantizeLinear"}
    assert grids["leaky"] == grids["sum"] == grids["both"] == grids["pool"]
    # A toolchain that drops the rounding must still find them.
    assert [x.op_type for x in nodes].count("Relu") == 2


def test_an_embedding_is_looked_up_in_integers(tmp_path):
    table, settings = uniform(50, 8), "embed_param { input_dim: 50 num_output: 8 bias_term: false }"
    net = layer("y", "Embed", "data", None, settings)
    files = write_net(tmp_path, (1, 5), net, weights={"y": [table]})
    model = quantised(files, np.arange(10.0).reshape(2, 5)).model
    assert_allclose(run(model, np.float32([range(45, 50)]))[0], table[45:], atol=1 / 250)
    assert kernels_of(model, tmp_path)["QuantizeLinear"] == 0


def test_shared_weights_are_stored_once(tmp_path):
    shared = (
        'param { name: "w" } convolution_param { num_output: 3 kernel_size: 1 bias_term: false }'
    )
    layers = [layer(b, "Convolution", a, None, shared) for a, b in (("data", "a"), ("a", "b"))]
    values = {name: [uniform(3, 3, 1, 1)] for name in "ab"}
    files = write_net(tmp_path, (1, 3, 8, 8), *layers, weights=values)
    model = quantised(files, uniform(8, 3, 8, 8), min_agreement=0.9).model
    assert [x.data_type for x in model.graph.initializer if len(x.dims) == 4] == [
        onnx.TensorProto.INT8
    ]
