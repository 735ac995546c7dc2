"""--target litert. Each form is compared with its formula, in onnxruntime and in LiteRT itself."""

import subprocess
from inspect import getsource

import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, convert
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, constant
from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.targets.litert import run_litert
from dragon_onnx.ops.activation import Clip, Elu, PRelu, Relu, Softmax
from dragon_onnx.ops.blocks import DepthToSpace, SpaceToDepth, shuffle
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, mul, sub
from dragon_onnx.ops.indexing import Gather, GatherElements
from dragon_onnx.ops.joining import Pad, concat, cut, expand
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.normalization import BatchNorm, LayerNorm
from dragon_onnx.ops.pooling import AveragePool, MaxPool
from dragon_onnx.ops.recurrent import LSTM, recur
from dragon_onnx.ops.reduction import CumSum, TopK, reduce
from dragon_onnx.ops.reshaping import Transpose, reshape
from dragon_onnx.ops.resize import Resize
from dragon_onnx.ops.scatter import ScatterElements
from dragon_onnx.ops.selection import NonZero
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.run import translated
from tests.support.frameworks import needs, python_of
from tests.support.models import layer, write_net
from tests.support.operators import assert_same, graph_of, node_types, run_onnx

RNG = np.random.default_rng(0)
ROW, W, R = (RNG.normal(size=shape).astype(FLOAT) for shape in (6, (24, 6), (24, 6)))
# onnx2tf takes a tensor of this shape for NHWC, and cannot tell its layouts apart.
X, OTHER = RNG.uniform(-2, 2, (2, 2, 6, 6, 6)).astype(FLOAT)
PLACES = RNG.integers(-6, 6, X.shape)
INT32, UINT8, INT8 = map(np.dtype, ("int32", "uint8", "int8"))


def ones(*shape):
    return constant(np.ones(shape), FLOAT)


def summed(x):
    return Conv((1, 1), (1, 1), (0, 0), (0, 0))(x, ones(2, 6, 1, 1))


def summed_formula(x):
    return x.sum(1, keepdims=True).repeat(2, 1)


def windows(x, size, stride, before, after, fill=0):
    axes = tuple(range(2, x.ndim))
    padded = np.pad(x, [(0, 0), (0, 0), *[(before, after)] * len(axes)], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, (size,) * len(axes), axes)
    return view[(slice(None), slice(None), *[slice(None, None, stride)] * len(axes))]


def volume(x):
    return reshape(x, (1, 2, 6, 6, 6))


def spread(x):
    """Sum the channels, and repeat each place twice along every axis."""
    y = x.sum(1, keepdims=True)
    for axis in range(2, x.ndim):
        y = y.repeat(2, axis)
    return y


def lstm(x, reverse=False):
    return recur(LSTM(reverse=reverse), x, constant(W), constant(R), gates="iofc")


def lstm_formula(x, reverse=False):
    y, (h, c) = np.zeros(x.shape), np.zeros((2, *x.shape[1:]))
    for t in range(len(x))[:: -1 if reverse else 1]:
        sums = np.split(x[t] @ W.T + h @ R.T, 4, 1)
        admit, show, keep = (1 / (1 + np.exp(-gate)) for gate in sums[:3])
        c = keep * c + admit * np.tanh(sums[3])
        y[t] = h = show * np.tanh(c)
    return y, h, c


def steps(x):
    return reshape(x, (4, 18, 6))


def whole(x, dtype=INT64):
    return cast(mul(x, 10), dtype)


def moved(x):
    y = concat([cut(x, 2, 1, 4), Gather(2)(x, constant([5, 0]))], 2)
    return Transpose((3, 0, 2, 1))(y)


def moved_formula(x):
    return x[:, :, [1, 2, 3, 5, 0]].transpose(3, 0, 2, 1)


# fmt: off
FORMS = {
    "scale of each row": (lambda x: mul(x, constant(ROW[:, None])), lambda x: x * ROW[:, None]),
    "operands that both broadcast": (
        lambda x: sub(cut(x, 1, 0, 1), cut(x, 3, 2, 3)), lambda x: x[:, :1] - x[..., 2:3]),
    "last transpose": (
        lambda x: Transpose((0, 2, 3, 1))(summed(x)),
        lambda x: summed_formula(x).transpose(0, 2, 3, 1)),
    "channel shuffle": (
        lambda x: shuffle(x, 1, 2), lambda x: x[:, [0, 3, 1, 4, 2, 5]]),
    "concat of rows": (lambda x: concat([x, Relu()(x)], 2), lambda x: np.append(x, x.clip(0), 2)),
    "first of two channels": (lambda x: cut(summed(x), 1, 0, 1), lambda x: x.sum(1)[:, None]),
    "backward slice": (lambda x: cut(x, 3, 4, None, -2), lambda x: x[..., 4::-2]),
    "pad": (
        Pad((0, 0, 0, 2), (0, 1, 0, 0)), lambda x: np.pad(x, [(0, 0), (0, 1), (0, 0), (2, 0)])),
    "reflecting pad": (
        Pad((0, 0, 0, 2), (0, 0, 1, 0), mode="reflect"),
        lambda x: np.pad(x, [(0, 0), (0, 0), (0, 1), (2, 0)], "reflect")),
    "expand": (lambda x: expand(cut(x, 2, 0, 1), X.shape), lambda x: x[:, :, :1].repeat(6, 2)),
    "gather elements": (
        lambda x: GatherElements(2)(x, constant(PLACES)),
        lambda x: np.take_along_axis(x, PLACES, 2)),
    "embedding": (
        lambda x: Gather(0)(constant(W), whole(cut(x, 1, 0, 1))),
        lambda x: W[np.int32(x[:, :1] * 10)]),
    "blocks there and back": (lambda x: DepthToSpace(2)(SpaceToDepth(2)(x)), lambda x: x),
    "bound after a convolution": (
        lambda x: Clip(high=0.5)(summed(add(x, 1))), lambda x: summed_formula(x + 1).clip(max=0.5)),
    "strides that keep the size": (
        lambda x: Conv((2, 2), (2, 2), (3, 3), (3, 3))(x, ones(1, 6, 2, 2)),
        lambda x: windows(x, 2, 2, 3, 3).sum((1, 4, 5))[:, None]),
    "convolution of one axis": (
        lambda x: Conv((3,), (2,), (1,), (0,))(reshape(x, (2, 6, 36)), ones(1, 6, 3)),
        lambda x: windows(x.reshape(2, 6, 36), 3, 2, 1, 0).sum((1, 3))[:, None]),
    "convolution of three axes": (
        lambda x: Conv((2,) * 3, (2,) * 3, (1,) * 3, (1,) * 3)(volume(x), ones(1, 2, 2, 2, 2)),
        lambda x: windows(x[None], 2, 2, 1, 1).sum((1, 5, 6, 7))[:, None]),
    "transposed convolution that grows": (
        lambda x: ConvTranspose((2, 2), (2, 2), (1, 0), (-1, 0))(x, ones(6, 1, 2, 2), ones(1)),
        lambda x: np.pad(spread(x)[:, :, 1:], [(0, 0), (0, 0), (0, 1), (0, 0)]) + 1),
    "transposed convolution of three axes": (
        lambda x: ConvTranspose((2,) * 3, (2,) * 3, (0,) * 3, (0,) * 3)(
            volume(x), ones(2, 1, 2, 2, 2)),
        lambda x: spread(x[None])),
    "average with end pads": (
        AveragePool((3, 3), (2, 2), (0, 0), (1, 1)),
        lambda x: np.nanmean(windows(x, 3, 2, 0, 1, np.nan), (4, 5))),
    "pool of three axes": (
        lambda x: MaxPool((3,) * 3, (2,) * 3, (1,) * 3, (1,) * 3)(volume(x)),
        lambda x: windows(x[None], 3, 2, 1, 1, -9).max((5, 6, 7))),
    "pool of one place": (MaxPool((1, 1), (2, 2), (0, 0), (0, 0)), lambda x: x[:, :, ::2, ::2]),
    "resize of three axes": (
        lambda x: Resize((12, 6, 18), False)(volume(x)),
        lambda x: x[None].repeat(2, 2).repeat(3, 4)),
    "elu": (Elu(0.5), lambda x: np.where(x > 0, x, 0.5 * np.expm1(x))),
    "slopes along one axis": (
        lambda x: PRelu()(x, constant(ROW)), lambda x: np.where(x > 0, x, x * ROW)),
    "slopes for each place": (
        lambda x: PRelu()(x, constant(W[:6])), lambda x: np.where(x > 0, x, x * W[:6])),
    "log softmax that underflows": (
        lambda x: div(Softmax(2, True)(mul(x, 100)), 100),
        lambda x: x - np.logaddexp.reduce(x * 100, 2, keepdims=True) / 100),
    "batch norm": (
        lambda x: BatchNorm(1)(x, *map(constant, [ROW] * 3 + [ROW**2])),
        lambda x: ((x.swapaxes(1, 3) - ROW) / np.sqrt(ROW**2 + 1) * ROW + ROW).swapaxes(1, 3)),
    "layer norm": (
        lambda x: LayerNorm(3, 1)(x, constant(ROW), constant(ROW)),
        lambda x: (x - x.mean(3)[..., None]) / np.sqrt(x.var(3)[..., None] + 1) * ROW + ROW),
    "choice beside an overflow": (
        lambda x: Where()(apply("Less", x, 0), apply("Exp", mul(x, 200)), constant(7, FLOAT)),
        lambda x: np.where(x < 0, np.exp(x * 200), 7)),
    "floor of an exact quotient": (
        lambda x: apply("Floor", div(mul(apply("Ceil", x), 41), 41)), np.ceil),
    "large integer quotient": (
        lambda x: sub(div(add(whole(x), 2**30), 2), 2**29), lambda x: np.int64(x * 10) // 2),
    "cumulative sum of integers": (
        lambda x: CumSum(2, False, False)(whole(x)), lambda x: np.int64(x * 10).cumsum(2)),
    "product of integers": (
        lambda x: reduce("Prod", whole(x, INT32), [0]), lambda x: np.int32(x * 10).prod(0)),
    "mean": (lambda x: reduce("Mean", x, [0, 2]), lambda x: x.mean((0, 2))),
    "sum of all": (lambda x: reduce("Sum", x, range(4)), np.sum),
    "last of the largest": (
        lambda x: TopK(axis=1, k=1, ties_last=True).apply(apply("Ceil", x))[1],
        lambda x: 5 - np.ceil(x)[:, ::-1].argmax(1)[:, None]),
    "top three": (lambda x: TopK(axis=2, k=3).apply(x)[1], lambda x: (-x).argsort(2)[:, :, :3]),
    "smallest integer": (
        lambda x: TopK(axis=3, k=2, largest=False).apply(
            add(whole(Relu()(x), INT32), -(2**31)))[0],
        lambda x: np.sort(np.int64(x.clip(0) * 10) - 2**31)[..., :2]),
    "product as an index": (
        lambda x: Gather(0)(constant(ROW), mul(cast(x, INT64), 2)), lambda x: ROW[np.int32(x) * 2]),
    "bytes": (lambda x: moved(whole(x, UINT8)), lambda x: moved_formula(np.int32(x * 10) % 256)),
    "signed bytes": (lambda x: moved(whole(x, INT8)), lambda x: moved_formula(x * 10)),
    "flags": (lambda x: moved(cast(Relu()(x), BOOL)), lambda x: moved_formula(x > 0)),
    "matrix": (lambda x: MatMul()(x, constant(W.T)), lambda x: x @ W.T),
    "stacks of matrices": (lambda x: MatMul()(x, cut(x, 0, 0, 1)), lambda x: x @ x[:1]),
    "stacked lstms": (
        lambda x: lstm(lstm(lstm(steps(x))[0], True)[0])[1],
        lambda x: lstm_formula(lstm_formula(lstm_formula(x.reshape(4, 18, 6))[0], True)[0])[1]),
    "last cell of an lstm": (
        lambda x: lstm(steps(x), True)[2], lambda x: lstm_formula(x.reshape(4, 18, 6), True)[2]),
    "constant output": (lambda x: constant(W), lambda x: W),
    "input as an output": (lambda x: x, lambda x: x),
    "input as another output": (lambda x: reshape(x, X.shape), lambda x: x),
}
# fmt: on


def exported(build, *arrays):
    options = ExportOptions(target="litert", optimize=False)
    model = assemble(translated(graph_of(build, *arrays), options, "test")[0]).whole()
    onnx.checker.check_model(model, full_check=True)
    return model


def in_litert(model, folder, inputs):
    """Convert the model as --target-python does, and call it on each input in turn."""
    onnx.save(model, folder / "model.onnx")
    np.savez(folder / "run.npz", inputs, *run_onnx(model, inputs[0]))
    script = [
        "from __future__ import annotations\nimport numpy as np, os, sys",
        "os.environ['PATH'] += os.pathsep + os.path.dirname(sys.executable)",  # for onnxsim
        getsource(run_litert),
        "xs, *like = np.load('run.npz').values()",
        "results = run_litert([({'x': x}, dict(enumerate(like))) for x in xs])[3]",
        "np.savez('results.npz', *map(np.stack, zip(*results)))",
    ]
    subprocess.run([python_of("litert"), "-c", "\n".join(script)], cwd=folder, check=True)
    with np.load(folder / "results.npz") as results:
        return list(results.values())


@pytest.mark.parametrize(("build", "formula"), FORMS.values(), ids=list(FORMS))
def test_form_gives_the_formulas_numbers(build, formula):
    [y] = run_onnx(exported(build, X), X)
    assert_same(y, np.asarray(formula(np.float64(X))).astype(y.dtype), 1e-4)


@needs("litert")
@pytest.mark.slow
def test_litert_computes_every_form_at_each_call(tmp_path):
    model = exported(lambda x: [build(x) for build, _ in FORMS.values()], X)
    results = in_litert(model, tmp_path, [X, OTHER])
    for (name, (_, formula)), ys in zip(FORMS.items(), results, strict=True):
        expected = np.stack([formula(np.float64(x)) for x in (X, OTHER)]).astype(ys.dtype)
        assert ys.shape == expected.shape, name
        tolerance = 1e-4 if ys.dtype.kind == "f" else 0
        np.testing.assert_allclose(ys, expected, tolerance, tolerance, err_msg=name)


@needs("litert")
@pytest.mark.slow
def test_output_that_an_activation_reads_is_not_fused_away(tmp_path):
    def build(x):
        y = Transpose((0, 2, 3, 1))(summed(x))
        return [y, Relu()(y)]

    [before], [after] = in_litert(exported(build, X), tmp_path, [X])
    assert_same(before, summed_formula(X).transpose(0, 2, 3, 1))
    assert_same(after, before.clip(0))


@needs("litert")
@pytest.mark.slow
def test_ports_are_described_where_their_shapes_show_no_layout(tmp_path):
    scale = layer("y:0", "Scale", "data")
    files = write_net(tmp_path, (3, 3, 3, 3), scale, weights={"y:0": [np.float32([1, 2, 3])]})
    python, kept = str(python_of("litert")), tmp_path / "m.tflite"
    result = convert(*files, tmp_path / "m.onnx", target="litert", target_python=python).target
    assert result.files == [str(kept)] and kept.read_bytes()[4:8] == b"TFL3"
    assert [(x.name, x.layout) for x in (result.inputs["data"], result.outputs["y:0"])] == [
        ("data", "axis 1 moved last, as by transpose(0, 2, 3, 1)"),
        ("y__0", ""),
    ]


def test_every_transpose_of_a_plain_network_cancels():
    """Each wraps a convolution or the input, but for the one that gives the output its layout."""

    def network(x):
        return Softmax(1)(concat([Relu()(summed(x)), mul(x, constant(ROW[:, None, None]))], 1))

    model = exported(network, X)
    perms = [list(x.attribute[0].ints) for x in model.graph.node if x.op_type == "Transpose"]
    assert perms == [[0, 2, 3, 1], [0, 3, 1, 2], [0, 2, 3, 1], [0, 2, 1, 3]]


def test_lstm_stays_one_node():
    kinds = node_types(exported(lambda x: lstm(steps(x))[:2], X))
    assert kinds.count("LSTM") == 1 and "Sigmoid" not in kinds


REFUSED = {
    "NonZero": NonZero(),
    "ScatterElements": lambda x: ScatterElements(2)(x, constant(PLACES), x),
    "Cast of float64": lambda x: cast(x, np.dtype("float64")),
    "integers beyond 32 bits": lambda x: add(whole(x), 2**31),
    "product of int64": lambda x: mul(whole(x), whole(x)),
    "Conv with computed weights": lambda x: Conv((6, 6), (1, 1), (0, 0), (0, 0))(x, x),
    "an empty tensor": lambda x: cut(x, 1, 0, 0),
    "of 7 axes": lambda x: Relu()(reshape(x, (2, 2, 3, 2, 3, 2, 3))),
    "a remainder": lambda x: apply("Fmod", x, 3),
}


@pytest.mark.parametrize(("words", "build"), REFUSED.items(), ids=list(REFUSED))
def test_what_litert_lacks_is_refused(words, build):
    with pytest.raises(ModelError, match=words):
        exported(build, X)


def test_wide_input_is_refused_with_a_way_round():
    with pytest.raises(ModelError, match="--dtype x0=int32"):
        exported(lambda x: add(x, 1), np.int64([1, 2]))


@pytest.mark.parametrize(("precision", "hint"), [("int8", "-oiqt"), ("float16", "GPU delegate")])
def test_precision_is_left_to_litert(precision, hint, tmp_path):
    files = write_net(tmp_path, X.shape, layer("y", "TanH", "data"))
    with pytest.raises(ModelError, match=hint):
        convert(
            *files, tmp_path / "m.onnx", target="litert", precision=precision, samples={"data": X}
        )
