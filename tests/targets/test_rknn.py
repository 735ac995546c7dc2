"""The forms and refusals for RKNN. A form must give the numbers of the formula."""

import numpy as np
import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.core.graph import INT64, constant
from dragon_onnx.export.assemble import assemble
from dragon_onnx.ops import joining, recurrent
from dragon_onnx.ops.activation import Elu, Relu, Softmax
from dragon_onnx.ops.blocks import shuffle
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import add, apply, cast, mul, sub
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.normalization import BatchNorm, LayerNorm, l2_normalize, standardize
from dragon_onnx.ops.pooling import AveragePool, MaxPool, MaxPoolWithPositions
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import reshape, transpose
from dragon_onnx.ops.resize import Resize
from dragon_onnx.ops.selection import NonZero
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.run import translated
from tests.support.frameworks import needs, python_of
from tests.support.models import conv, layer, uniform, write_net
from tests.support.operators import assert_same, graph_of, node_types, run_onnx

X, VOLUME, SEQUENCE = uniform(1, 4, 6, 6), uniform(2, 2, 4, 4, 4), uniform(3, 1, 2)
ONE, TWO, NONE = (1, 1), (2, 2), (0, 0)
PADS = [(0, 0), (0, 0), (1, 1), (1, 1)]


def weights(values):
    return constant(np.asarray(values, np.float32), np.dtype("float32"))


def ones(*shape):
    return weights(np.ones(shape))


def exported(build, x, optimize=False):
    options = ExportOptions(target="rknn", optimize=optimize)
    return assemble(translated(graph_of(build, x), options, "test")[0]).whole()


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.1)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def spread(x, step):
    y = np.zeros((*x.shape[:2], *((n - 1) * step + 1 for n in x.shape[2:])))
    y[..., ::step, ::step] = x
    return y


def cell(kind, x, rows):
    return recurrent.recur(kind(), x, ones(rows, 2), weights(np.zeros((rows, 1))), gates=kind.gates)


def last_of_gru():
    h = 0
    for total in SEQUENCE.sum(2, keepdims=True):
        keep = 1 / (1 + np.exp(-total))
        h = keep * h + (1 - keep) * np.tanh(total)
    return h


def masked_softmax(x):
    return Softmax(3)(add(x, mul(sub(1, cast(apply("Greater", x, 0.5), x.dtype)), -1e9)))


FORMS = {  # id: (model, input, expected output, a run of nodes that shows the form)
    "window of only padding": (
        lambda x: Conv(ONE, ONE, ONE, ONE)(x, ones(1, 4, 1, 1)),
        X,
        np.pad(X.sum(1, keepdims=True), PADS),
        "Pad Max Conv",
    ),
    "large stride": (
        lambda x: Conv(ONE, (9, 9), NONE, NONE)(x, ones(1, 1, 1, 1)),
        uniform(1, 1, 20, 20),
        uniform(1, 1, 20, 20)[..., ::9, ::9],
        "Conv Slice",
    ),
    "pointwise with a stride": (
        lambda x: Conv((1,), (2,), (0,), (0,))(x, ones(1, 4, 1)),
        X[:, :, 0],
        X[:, :, 0, ::2].sum(1, keepdims=True),
        "Slice Conv",
    ),
    "convolution of one step": (
        lambda x: Conv((3,), (1,), (1,), (1,))(x, ones(1, 4, 3)),
        X[:, :, 0, :1],
        X[:, :, 0, :1].sum(1, keepdims=True),
        "Reshape Max Conv",
    ),
    "channels of one step": (
        lambda x: Gather(1)(x, constant(np.array([3, 0]), INT64)),
        X[:, :, 0, :1],
        X[:, [3, 0], 0, :1],
        "Reshape Max Gather",
    ),
    "sum of one step": (
        lambda x: reduce("Sum", x, [1]),
        X[:, :, 0, :1],
        X[:, :, 0, :1].sum(1),
        "Reshape Max ReduceSum",
    ),
    "weights times columns": (
        lambda x: MatMul()(weights(X[0, 0, :2]), x),
        X[..., :1],
        X[0, 0, :2] @ X[..., :1],
        "Reshape MatMul Reshape",
    ),
    "convolution of a volume": (
        lambda x: Conv((2, 1, 1), (1,) * 3, (0,) * 3, (0,) * 3)(x, ones(1, 2, 2, 1, 1)),
        VOLUME,
        (VOLUME[:, :, 1:] + VOLUME[:, :, :-1]).sum(1, keepdims=True),
        "Conv Add",
    ),
    "deconvolution cut beyond its kernel": (
        lambda x: ConvTranspose(ONE, TWO, ONE, ONE)(x, ones(4, 1, 1, 1)),
        X,
        spread(X.sum(1, keepdims=True), 2)[..., 1:-1, 1:-1],
        "ConvTranspose Slice",
    ),
    "deconvolution with a large stride": (
        lambda x: ConvTranspose(ONE, (16, 16), NONE, NONE)(x, ones(4, 1, 1, 1)),
        X,
        spread(X.sum(1, keepdims=True), 16),
        "Gather ConvTranspose",
    ),
    "shuffle after groups": (
        lambda x: shuffle(Conv(ONE, ONE, NONE, NONE, groups=4)(x, ones(4, 1, 1, 1)), 1, 2),
        X,
        X[:, [0, 2, 1, 3]],
        "Conv Max Reshape",
    ),
    "gather after a mean": (
        lambda x: Gather(1)(reduce("Mean", x, [2, 3], True), constant(np.array([3, 0]), INT64)),
        X,
        X.mean((2, 3), keepdims=True)[:, [3, 0]],
        "Max Gather",
    ),
    "pad before a pool": (
        lambda x: MaxPool((8, 8), ONE, NONE, NONE)(joining.Pad((0, 0, 1, 1), (0, 0, 1, 1))(x)),
        X - 2,
        np.zeros((1, 4, 1, 1)),
        "Pad Max MaxPool",
    ),
    "pool that looks global": (
        AveragePool((6, 6), (6, 6), ONE, NONE),
        X,
        X[..., :5, :5].mean((2, 3), keepdims=True),
        "Pad Max AveragePool Mul",
    ),
    "pool of a volume": (
        MaxPool((2,) * 3, (2,) * 3, (0,) * 3, (0,) * 3),
        VOLUME,
        VOLUME.reshape([2] * 8).max((3, 5, 7)),
        "MaxPool Reshape MaxPool",
    ),
    "resize of a line": (Resize((4,), False), SEQUENCE, SEQUENCE.repeat(2, 2), "Reshape Resize"),
    "mirrored batch": (
        joining.Pad((1, 0, 0), (0, 0, 0), "reflect"),
        SEQUENCE,
        SEQUENCE[[1, 0, 1, 2]],
        "Slice Max Concat",
    ),
    "steps on five axes": (
        lambda x: joining.cut(x, 4, None, None, -2),
        VOLUME,
        VOLUME[..., ::-2],
        "Reshape Slice Reshape",
    ),
    "value joined twice": (
        lambda x: joining.concat([x, Relu()(x), x], 1),
        X,
        np.concatenate([X, X.clip(0), X], 1),
        "Concat Gather",
    ),
    "parts in another order": (
        lambda x: joining.concat([joining.cut(x, 1, 3, 4), joining.cut(x, 1, 0, 3)], 1),
        X,
        np.roll(X, 1, 1),
        "Max Concat",
    ),
    "slices of different axes": (
        lambda x: add(*(joining.Slice(((0, 1, 1),) * n)(x) for n in (2, 3))),
        VOLUME[0],
        VOLUME[0, :1, :1] + VOLUME[0, :1, :1, :1],
        "Slice Max Slice",
    ),
    "value added to itself": (lambda x: add(x, x), X, 2 * X, "Mul"),
    "product with zeros": (lambda x: mul(x, weights(0)), X, 0 * X, "Abs Min"),
    "product with its transpose": (
        lambda x: MatMul()(x, transpose(x, [0, 1, 3, 2])),
        X,
        X @ X.swapaxes(2, 3),
        "Max MatMul",
    ),
    "arithmetic on five axes": (
        lambda x: add(x, weights([1, 2, 3, 4])),
        VOLUME,
        VOLUME + np.arange(1, 5),
        "Reshape Add Reshape",
    ),
    "dense on five axes": (
        lambda x: MatMul()(x, ones(4, 1)),
        VOLUME,
        VOLUME.sum(4, keepdims=True),
        "Reshape MatMul Reshape",
    ),
    "batch norm on five axes": (
        lambda x: BatchNorm(3)(x, *[ones(2)] * 4),
        VOLUME,
        (VOLUME - 1) / 2 + 1,
        "Reshape BatchNormalization",
    ),
    "softmax on five axes": (Softmax(4), VOLUME, softmax(VOLUME), "Reshape Softmax"),
    "softmax of one value": (Softmax(1), SEQUENCE, np.ones((3, 1, 2)), "Abs Min Add"),
    "masked softmax": (masked_softmax, X, softmax(np.where(X > 0.5, X, -50)), "Add Clip Softmax"),
    "statistics of a batch": (
        lambda x: standardize(x, [0, 2, 3], 0.1),
        X,
        standardized(X, (0, 2, 3)),
        "Transpose Reshape ReduceMean",
    ),
    "layer norm of all axes": (
        lambda x: LayerNorm(0, 0.1)(x, ones(*X.shape), ones(*X.shape)),
        X,
        standardized(X, None) + 1,
        "Reshape LayerNormalization",
    ),
    "norm across the batch": (
        lambda x: l2_normalize(x, [0], 0.1),
        SEQUENCE,
        SEQUENCE / np.sqrt((SEQUENCE**2).sum(0) + 0.1),
        "Mul Max ReduceSum",
    ),
    "last state of a GRU": (
        lambda x: cell(recurrent.GRU, x, 3)[1],
        SEQUENCE,
        last_of_gru(),
        "GRU Squeeze Slice",
    ),
    "cell state alone": (
        lambda x: cell(recurrent.LSTM, x, 4)[2],
        SEQUENCE[:1],
        np.tanh(SEQUENCE[0].sum(keepdims=True)) / (1 + np.exp(-SEQUENCE[0].sum())),
        "Max Min Max",
    ),
    "simple recurrence": (
        lambda x: cell(recurrent.SimpleRNN, x, 1)[0],
        SEQUENCE,
        np.tanh(SEQUENCE.sum(2, keepdims=True)),
        "Conv Add Add Tanh",
    ),
    "product": (lambda x: reduce("Prod", x, [0]), SEQUENCE, SEQUENCE.prod(0), "Mul Slice Concat"),
    "constant base": (lambda x: apply("Pow", 2, x), X, 2**X, "Mul Exp"),
    "int32": (lambda x: cast(cast(x, np.int32), x.dtype), X * 9, np.trunc(X * 9), "Cast Cast Cast"),
    "selu": (Elu(2, 3), X, 3 * np.where(X > 0, X, 2 * np.expm1(X)), "Elu Mul"),
    **{
        name: (lambda x, name=name: apply(name, x), X, formula(X), nodes)
        for name, formula, nodes in [
            ("Ceil", np.ceil, "Neg Floor Neg"),
            ("Cosh", np.cosh, "Exp"),
            ("Sign", np.sign, "Sub"),
            ("Sinh", np.sinh, "Tanh"),
            ("Softsign", lambda x: x / (1 + abs(x)), "Abs Add Div"),
            ("Tan", np.tan, "Sin Cos Div"),
        ]
    },
    "logic": (
        lambda x: cast(apply("Xor", apply("Less", x, 0), apply("IsNaN", x)), x.dtype),
        X,
        X < 0,
        "Not And",
    ),
}


@pytest.mark.parametrize(("build", "x", "expected", "nodes"), FORMS.values(), ids=list(FORMS))
def test_form(build, x, expected, nodes):
    model = exported(build, x)
    assert nodes in " ".join(node_types(model))
    assert_same(*run_onnx(model, x), np.float32(expected))


def test_ordinary_layers_keep_their_plain_form():
    def build(x):
        y = Relu()(Conv((3, 3), TWO, ONE, ONE, groups=4)(x, ones(4, 1, 3, 3)))
        return Softmax(1)(reshape(MaxPool(TWO, ONE, NONE, NONE)(y), [1, 16]))

    assert node_types(exported(build, X)) == ["Conv", "Relu", "MaxPool", "Reshape", "Softmax"]


def test_repeated_output_is_a_copy_that_the_toolkit_keeps():
    def build(x):
        return [y := Relu()(x), y, mul(y, weights(1))]

    model = exported(build, X)
    assert node_types(model).count("Max") == 2
    for y in run_onnx(model, X):
        assert_same(y, X.clip(0))


def test_input_that_nothing_reads_is_kept():
    graph = graph_of(lambda x, unused: Relu()(x), X, SEQUENCE)
    model = assemble(translated(graph, ExportOptions(target="rknn"), "test")[0]).whole()
    assert any("x1" in node.input for node in model.graph.node)
    assert_same(*run_onnx(model, X, SEQUENCE), X.clip(0))


REFUSALS = {  # words of the message: (model, input)
    "cannot run Atan": (lambda x: apply("Atan", x), X),
    "cannot run NonZero": (lambda x: NonZero().apply(x), X),
    "float64 values": (lambda x: cast(x, np.float64), X),
    "as uint8": (Relu(), np.ones(3, np.uint8)),
    "takes no scalar": (Relu(), np.float32(1)),
    "depends on no input": (lambda x: [Relu()(x), ones(2)], X),
    r"constant of 1e\+05": (lambda x: mul(x, weights(1e5)), X),
    "computed integers": (lambda x: apply("Div", x, x), np.ones(3, np.int32)),
    "exact division": (lambda x: apply("Div", cast(x, INT64), 3), X),
    "computed parameters": (lambda x: Conv((6, 6), ONE, NONE, NONE)(x, x), X),
    "over 3 axes": (
        lambda x: ConvTranspose(*[(1,) * 3] * 2, *[(0,) * 3] * 2)(x, ones(2, 1, 1, 1, 1)),
        VOLUME,
    ),
    "at most [0-9]+ steps": (lambda x: cell(recurrent.SimpleRNN, x, 1)[0], uniform(999, 1, 2)),
    "only padding": (MaxPool(ONE, ONE, ONE, ONE), X),
    "--dtype x0=int32": (lambda x: Gather(0)(ones(3000, 1), cast(x, INT64)), X),
    "indices above 2048": (lambda x: cast(TopK(0, 1).apply(x)[1], x.dtype), uniform(3000)),
    "positions of its maxima": (
        MaxPoolWithPositions(TWO, TWO, NONE, NONE).apply,
        uniform(1, 1, 50, 50),
    ),
}


@pytest.mark.parametrize("words", REFUSALS)
def test_refusal(words):
    with pytest.raises(ModelError, match=words):
        exported(*REFUSALS[words])


def test_large_table_takes_integer_indices():
    table = np.arange(3000)[:, None] / 4
    ids = np.int32([2049, 2999])
    model = exported(lambda x: Gather(0)(weights(table), cast(x, INT64)), ids)
    assert_same(*run_onnx(model, ids), np.float32([[512.25], [749.75]]))


def test_smaller_precisions_are_left_to_the_toolkit(tmp_path):
    files = write_net(tmp_path, X.shape, layer("y", "TanH", "data"))
    with pytest.raises(ModelError, match="do_quantization=True"):
        convert(*files, target="rknn", precision="int8", samples={"data": X})
    with pytest.raises(ModelError, match="float16 itself"):
        convert(*files, target="rknn", precision="float16")


@pytest.mark.slow
@needs("rknn")
def test_toolkit_builds_and_runs_what_it_fails_on_in_the_plain_form(tmp_path):
    layers = (
        conv("wide", "data", 4, 3, "pad: 5"),
        layer(
            "mean",
            "Pooling",
            "wide",
            None,
            "pooling_param { pool: AVE kernel_size: 3 pad: 1 stride: 2 }",
        ),
        conv("grouped", "mean", 4, 1, "group: 2"),
        layer("y", "ShuffleChannel", "grouped", None, "shuffle_channel_param { group: 2 }"),
    )
    blobs = {
        "wide": [uniform(4, 4, 3, 3), uniform(4)],
        "grouped": [uniform(4, 2, 1, 1), uniform(4)],
    }
    files = write_net(tmp_path, X.shape, *layers, weights=blobs)
    python = str(python_of("rknn"))
    result = convert(*files, tmp_path / "m.onnx", target="rknn", target_python=python).target
    assert "rk3588" in result.checked_in
    assert 0 < result.max_error < 5e-3
    assert result.inputs["data"].shape == (1, 6, 6, 4)
    assert (tmp_path / "m.rknn").read_bytes().startswith(b"RKNN")
