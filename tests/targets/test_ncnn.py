"""--target ncnn. Each form is compared with its formula, in onnxruntime and in ncnn itself."""

import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.core.graph import FLOAT, INT64, constant
from dragon_onnx.export.assemble import assemble
from dragon_onnx.ops.activation import Elu, HardSigmoid, PRelu, Softmax
from dragon_onnx.ops.blocks import SpaceToDepth
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, mul, sub
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.ops.joining import Pad, Tile, concat, cut
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.normalization import BatchNorm, LayerNorm
from dragon_onnx.ops.pooling import AveragePool, MaxPool
from dragon_onnx.ops.recurrent import LSTM, recur
from dragon_onnx.ops.reduction import CumSum, TopK, reduce
from dragon_onnx.ops.reshaping import Transpose, reshape
from dragon_onnx.ops.resize import Resize
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.run import translated
from tests.support.frameworks import needs, python_of
from tests.support.models import conv, layer, write_net
from tests.support.operators import assert_same, graph_of, node_types, run_onnx
from tests.support.targets import run_in_toolchain

RNG = np.random.default_rng(0)
TABLE, ROW, W, R = (RNG.normal(size=s).astype(FLOAT) for s in ((9, 3), 6, (8, 6), (8, 2)))
PLACES = RNG.integers(-6, 6, 80)
RARE = {"Acos": np.arccos, "Asin": np.arcsin, "Cosh": np.cosh, "Sinh": np.sinh, "Tan": np.tan}
ONES = constant(np.ones((1, 4, 2, 2)), FLOAT)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def windows(x, size, stride, before, after, fill=np.nan):
    padded = np.pad(x, [(0, 0), (0, 0), *[(before, after)] * 2], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, (size, size), (2, 3))
    return view[:, :, ::stride, ::stride]


def lstm(x, reverse, states=()):
    cell, steps = LSTM(reverse=reverse), reshape(x, (5, x.size // 30, 6))
    results = recur(cell, steps, constant(W), constant(R), gates="iofc", states=states)
    return concat([reshape(y, (y.size,)) for y in results], 0)


def lstm_formula(x, reverse, start=0.0):
    steps = x.reshape(5, -1, 6)
    y, h, c = np.zeros((*steps.shape[:2], 2)), *np.full((2, steps.shape[1], 2), start)
    for t in range(5)[:: -1 if reverse else 1]:
        i, o, f, candidate = np.split(steps[t] @ W.T + h @ R.T, 4, 1)
        c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)
        y[t] = h = sigmoid(o) * np.tanh(c)
    return np.concatenate([y, h, c], None)


def attention(x):
    return MatMul()(Softmax(3)(div(MatMul()(x, Transpose((0, 1, 3, 2))(x)), 3)), x)


def attention_formula(x):
    scores = np.exp(x @ x.swapaxes(2, 3) / 3)
    return scores / scores.sum(3, keepdims=True) @ x


def standardized(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 0.1)


# fmt: off
FORMS = {  # for an input of (batch, 4, 5, 6): the operators, and the formula
    "max pool, rounded up": (
        MaxPool((3, 3), (2, 2), (1, 1), (2, 2)),
        lambda x: np.nanmax(windows(x, 3, 2, 1, 2), (4, 5))),
    "average pool, unequal pads": (
        AveragePool((3, 3), (1, 1), (0, 0), (2, 2)),
        lambda x: np.nanmean(windows(x, 3, 1, 0, 2), (4, 5))),
    "window larger than the input": (
        MaxPool((7, 7), (2, 2), (0, 0), (3, 3)),
        lambda x: np.nanmax(windows(x, 7, 2, 0, 3), (4, 5))),
    "convolution, unequal pads": (
        lambda x: Conv((2, 2), (1, 1), (0, 0), (1, 1))(x, ONES),
        lambda x: windows(x, 2, 1, 0, 1, 0).sum((1, 4, 5))[:, None]),
    "transposed convolution, unequal pads": (
        lambda x: ConvTranspose((2, 2), (2, 2), (1, 0), (0, 0))(x, reshape(ONES, (4, 1, 2, 2))),
        lambda x: x.sum(1, keepdims=True).repeat(2, 2).repeat(2, 3)[:, :, 1:]),
    "convolution over one axis": (
        lambda x: Conv((4,), (4,), (0,), (0,))(
            reshape(x, (x.shape[0], 1, 120)), constant(np.ones((1, 1, 4)), FLOAT)),
        lambda x: x.reshape(len(x), 1, 30, 4).sum(3)),
    "pad": (
        Pad((0, 2, 0, 0), (0, 1, 0, 1), "reflect"),
        lambda x: np.pad(x, [(0, 0), (2, 1), (0, 0), (0, 1)], "reflect")),
    "tile": (Tile((2, 1, 3, 1)), lambda x: np.tile(x, (2, 1, 3, 1))),
    "steps": (lambda x: cut(x, 3, None, None, -2), lambda x: x[..., ::-2]),
    "stored indices": (lambda x: Gather(3)(x, constant(PLACES)), lambda x: x[..., PLACES]),
    "computed indices": (
        lambda x: Gather(0)(constant(TABLE), cast(mul(x, 2), INT64)),
        lambda x: TABLE[(x * 2).astype(int)]),
    "nearest over one axis": (
        lambda x: Resize((60,), False)(reshape(x, (x.shape[0], 4, 30))),
        lambda x: x.reshape(-1, 4, 30).repeat(2, 2)),
    "asymmetric bilinear": (
        Resize((5, 12), True),
        lambda x: np.apply_along_axis(lambda r: np.interp(np.arange(12) / 2, range(6), r), 3, x)),
    "blocks": (
        lambda x: SpaceToDepth(2)(cut(x, 2, 0, 4)),
        lambda x: np.concatenate([x[:, :, i:4:2, j::2] for i in (0, 1) for j in (0, 1)], 1)),
    "six axes": (
        lambda x: reshape(
            Transpose((5, 3, 0, 2, 4, 1))(reshape(x, (x.shape[0], 2, 2, 5, 3, 2))), (x.size,)),
        lambda x: x.reshape(-1, 2, 2, 5, 3, 2).transpose(5, 3, 0, 2, 4, 1).ravel()),
    "sum": (lambda x: reduce("Sum", x, [2]), lambda x: x.sum(2)),
    "sum of all": (lambda x: reduce("Sum", x, range(4)), np.sum),
    "mean of the batch": (
        lambda x: sub(x, reduce("Mean", x, [0, 2], keep=True)),
        lambda x: x - x.mean((0, 2), keepdims=True)),
    "cumulative sum": (CumSum(2, False, True), lambda x: x[:, :, ::-1].cumsum(2)[:, :, ::-1]),
    "argmax": (
        lambda x: cast(TopK(axis=1, k=1).apply(x)[1], FLOAT), lambda x: x.argmax(1)[:, None]),
    "top three": (
        lambda x: cast(TopK(axis=3, k=3).apply(x)[1], FLOAT), lambda x: (-x).argsort(3)[..., :3]),
    "power of a negative base": (lambda x: apply("Pow", x, 3), lambda x: x**3),
    "power of zero": (
        lambda x: apply("Pow", apply("Max", x, 0), 0.1), lambda x: np.maximum(x, 0) ** 0.1),
    "choice beside an overflow": (
        lambda x: Where()(apply("Less", x, 0), apply("Exp", mul(x, 200)), x),
        lambda x: np.where(x < 0, np.exp(np.minimum(x, 0) * 200), x)),
    "log softmax that underflows": (
        lambda x: div(Softmax(1, True)(mul(x, 100)), 100),
        lambda x: x - np.logaddexp.reduce(x * 100, 1, keepdims=True) / 100),
    "hard sigmoid": (HardSigmoid(0.1675, 0.5), lambda x: np.clip(x * 0.1675 + 0.5, 0, 1)),
    "selu": (Elu(1.5, 2), lambda x: 2 * np.where(x > 0, x, 1.5 * np.expm1(x))),
    "slopes on the last axis": (
        lambda x: PRelu()(x, constant(ROW)), lambda x: np.where(x > 0, x, x * ROW)),
    "batch norm of vectors": (
        lambda x: BatchNorm(1)(reshape(x, (x.size // 6, 6)), *map(constant, [ROW] * 3 + [ROW**2])),
        lambda x: (x.reshape(-1, 6) - ROW) / np.sqrt(ROW**2 + 1) * ROW + ROW),
    "layer norm": (
        lambda x: LayerNorm(3, 0.1)(x, constant(ROW), constant(ROW)),
        lambda x: standardized(x) * ROW + ROW),
    "softsign": (lambda x: apply("Softsign", x), lambda x: x / (abs(x) + 1)),
    "rare functions": (
        lambda x: concat([apply(name, div(x, 3)) for name in RARE], 0),
        lambda x: np.concatenate([function(x / 3) for function in RARE.values()])),
    "tanhshrink": (lambda x: sub(x, apply("Tanh", x)), lambda x: x - np.tanh(x)),
    "matrix": (lambda x: MatMul()(x, constant(W.T)), lambda x: x @ W.T),
    "attention": (attention, attention_formula),
    "lstm": (lambda x: lstm(x, False), lambda x: lstm_formula(x, False)),
    "reversed lstm": (lambda x: lstm(x, True), lambda x: lstm_formula(x, True)),
    "lstm with states": (
        lambda x: lstm(x, False, [constant(np.ones((x.size // 30, 2)), FLOAT)] * 2),
        lambda x: lstm_formula(x, False, 1.0)),
    "one stored value in a concat": (
        lambda x: concat([reshape(x, (x.size,)), constant([7], FLOAT)], 0),
        lambda x: np.append(x, 7)),
    "constant output": (lambda x: constant(TABLE), lambda x: TABLE),
    "input as an output": (lambda x: x, lambda x: x),
    "output that pnnx would drop": (lambda x: mul(x, 1), lambda x: x),
}
# fmt: on


def sample(batch):
    return np.random.default_rng(batch).uniform(-2, 2, (batch, 4, 5, 6)).astype(FLOAT)


def exported(build, *arrays):
    options = ExportOptions(target="ncnn", optimize=False)
    model = assemble(translated(graph_of(build, *arrays), options, "test")[0]).whole()
    onnx.checker.check_model(model, full_check=True)
    return model


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize(("build", "formula"), FORMS.values(), ids=list(FORMS))
def test_form_gives_the_formulas_numbers(build, formula, batch):
    x = sample(batch)
    [y] = run_onnx(exported(build, x), x)
    assert_same(y, np.asarray(formula(np.float64(x)), FLOAT), 1e-4)


@needs("ncnn")
@pytest.mark.slow
@pytest.mark.parametrize("batch", [1, 2])
def test_ncnn_computes_every_form(batch, tmp_path):
    x = sample(batch)
    model = exported(lambda x: [build(x) for build, _ in FORMS.values()], x)
    expected = {name: np.asarray(f(np.float64(x)), FLOAT) for name, (_, f) in FORMS.items()}
    results = run_in_toolchain("ncnn", model, [x], expected.values(), tmp_path)
    for (name, wanted), y in zip(expected.items(), results, strict=True):
        np.testing.assert_allclose(y, wanted, 1e-4, 1e-4, err_msg=name)


@needs("ncnn")
@pytest.mark.slow
def test_files_are_kept_and_ports_are_described(tmp_path):
    weights = {"y": [np.ones((2, 4, 3, 3), FLOAT), np.ones(2, FLOAT)]}
    files = write_net(tmp_path, (1, 4, 5, 6), conv("y", "data", 2, 3), weights=weights)
    python = str(python_of("ncnn"))
    result = convert(*files, tmp_path / "m.onnx", target="ncnn", target_python=python).target
    assert result.files == [str(tmp_path / "m.param"), str(tmp_path / "m.bin")]
    assert "Convolution" in (tmp_path / "m.param").read_text()
    ports = [(x.name, x.shape, x.layout) for x in (result.inputs["data"], result.outputs["y"])]
    assert ports == [("in0", (4, 5, 6), "no batch axis"), ("out0", (2, 3, 4), "no batch axis")]


def test_constants_are_named_by_one_short_word():
    model = exported(lambda x: add(x, constant(ROW, name="é a\n" * 99)), sample(1))
    assert model.graph.initializer[0].name == "__a_" * 50


def test_plain_network_gets_no_further_nodes():
    def network(x):
        y = MaxPool((2, 2), (2, 2), (0, 0), (1, 0))(x)
        return Softmax(1)(add(y, Conv((2, 2), (2, 2), (1, 1), (1, 1))(cut(x, 3, 0, 4), ONES)))

    assert sorted(node_types(exported(network, sample(1)))) == [
        *("Add", "Conv", "MaxPool", "Slice", "Softmax")
    ]


def test_formula_that_doubles_with_each_step_is_cut_short():
    def steps(x):
        for _ in range(30):
            x = mul(add(x, apply("Abs", x)), 0.5)
        return x

    model = exported(steps, x := sample(1))
    assert node_types(model).count("Clip") >= 3
    assert_same(run_onnx(model, x)[0], np.maximum(x, 0))


def test_lstm_stays_one_node():
    assert node_types(exported(lambda x: lstm(x, False), sample(1))).count("LSTM") == 1


# fmt: off
REFUSED = {
    "GatherElements": lambda x: GatherElements(3)(x, cast(x, INT64)),
    "Cast of uint8": lambda x: cast(cast(x, np.dtype("uint8")), FLOAT),
    "Div of int64": lambda x: cast(div(cast(x, INT64), 2), FLOAT),
    "integer above 16777216": lambda x: cast(mul(cast(x, INT64), 2**24 + 1), FLOAT),
    "Pow": lambda x: apply("Pow", x, x),
    "one may be NaN": lambda x: Where()(apply("Less", x, 0), x, apply("Sqrt", x)),
    "Conv with computed weights": lambda x: Conv((5, 6), (1, 1), (0, 0), (0, 0))(x, x),
    "the output 'y0' as int64": lambda x: cast(x, INT64),
    "the output 'y0', of shape": lambda x: reshape(x, (1, 2, 2, 5, 3, 2)),
}
# fmt: on


@pytest.mark.parametrize(("words", "build"), REFUSED.items(), ids=list(REFUSED))
def test_what_ncnn_lacks_is_refused(words, build):
    with pytest.raises(ModelError, match=words):
        exported(build, sample(1))


@pytest.mark.parametrize(
    ("x", "hint"), [(np.int32([[1, 2]]), "--dtype x0=float32"), (np.float32(1), "--input x0=1")]
)
def test_input_is_refused_with_a_way_round(x, hint):
    with pytest.raises(ModelError, match=hint):
        exported(lambda x: mul(cast(x, FLOAT), 2), x)


@pytest.mark.parametrize(("precision", "hint"), [("int8", "ncnn2int8"), ("float16", "fp16=1")])
def test_precision_is_left_to_ncnns_own_tools(precision, hint, tmp_path):
    files = write_net(tmp_path, (1, 4, 5, 6), layer("y", "TanH", "data"))
    samples = {"data": sample(4)}
    with pytest.raises(ModelError, match=hint):
        convert(*files, tmp_path / "m.onnx", target="ncnn", precision=precision, samples=samples)
