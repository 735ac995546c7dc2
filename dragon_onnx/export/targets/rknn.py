"""Rockchip's NPUs, through rknn-toolkit2 2.5. They compute in float16.

The toolkit's simulator runs any operator, but its compiler builds only those that are listed here.
"""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import numpy as np

from dragon_onnx.core.errors import refusal
from dragon_onnx.core.graph import Graph, Node, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets.base import Outcome, RunData, Target, Toolchain
from dragon_onnx.export.targets.forms import operands
from dragon_onnx.export.targets.rknn_forms import (
    BROADCASTING,
    FORMS,
    LARGEST_STRIDE,
    TRANSLATORS,
    is_beyond_float16,
)
from dragon_onnx.export.targets.rknn_fusions import MOVES, rebuild
from dragon_onnx.ops.activation import Relu
from dragon_onnx.ops.elementwise import Cast
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.pooling import MaxPool, MaxPoolWithPositions
from dragon_onnx.ops.value import OnnxNode, Value

Readers = dict[Tensor, list[Operator | None]]  # None for an output of the model
_LARGEST_WHOLE = 2048  # float16 skips whole numbers beyond it
_MOST_AXES = 6
_FOR_FLOATS = """
    AveragePool BatchNormalization Clip Conv ConvTranspose Cos CumSum DepthToSpace Elu Erf Exp Floor
    GRU Gemm GlobalAveragePool GlobalMaxPool HardSigmoid LRN LSTM LayerNormalization LeakyRelu Log
    LogSoftmax MatMul MaxPool PRelu Pad Pow Reciprocal ReduceMean Relu Resize RoiAlign Round
    ScatterND Sigmoid Sin Softmax Softplus SpaceToDepth Sqrt Tanh ThresholdedRelu TopK
"""
_FOR_NUMBERS = """
    Abs Add ArgMax ArgMin Div GatherElements GatherND Greater Less LessOrEqual Max Min Mod Mul Neg
    ReduceMax ReduceMin ReduceSum Sub
"""
_FLOATS = {"float32", "float16"}
_NUMBERS = _FLOATS | {"int32", "int64"}
_TYPES = {  # of an operator's first input
    **dict.fromkeys(_FOR_FLOATS.split(), _FLOATS),
    **dict.fromkeys(_FOR_NUMBERS.split(), _NUMBERS),
    **dict.fromkeys([*MOVES, "Cast", "Equal"], _NUMBERS | {"bool"}),
    **dict.fromkeys(["And", "Not", "Where"], frozenset(["bool"])),
}
_WEIGHTED = {"Conv", "ConvTranspose", "Div", "GRU", "Gemm", "LSTM", "MatMul", "Mul", "PRelu", "Sub"}


def run_rknn(runs: list[RunData]) -> Outcome:
    from importlib.metadata import version

    from rknn.api import RKNN

    release, net = version("rknn-toolkit2"), RKNN()
    if int(release.split(".")[0]) < 2:
        raise ImportError(f"rknn-toolkit2 {release} is too old")
    net.config(target_platform="rk3588")
    # Only a device runs the .rknn file. Without one, the simulator runs the graph it was built of.
    if (
        net.load_onnx("model.onnx")
        or net.build(do_quantization=False)
        or net.export_rknn("model.rknn")
        or net.init_runtime()
    ):
        raise RuntimeError("the toolkit could not build the model")
    results = []
    for feeds, expected in runs:
        given = net.inference([*feeds.values()], data_format=["nchw"] * len(feeds))
        # A single value may come back with another number of axes.
        pairs = zip(expected.values(), given)
        results.append([y.reshape(x.shape) if x.size == y.size == 1 else y for x, y in pairs])
    inputs, outputs = (
        [{"name": k, "shape": x.shape, "dtype": x.dtype.name, "layout": ""} for k, x in ports]
        for ports in (runs[0][0].items(), zip(runs[0][1], given))
    )
    for port in inputs:
        if len(port["shape"]) == 4:
            port["shape"] = [port["shape"][axis] for axis in (0, 2, 3, 1)]
            port["layout"] = 'axis 1 moved last, unless the simulator is given data_format="nchw"'
    return f"the simulator of rknn-toolkit2 {release}, built for rk3588", inputs, outputs, results


def objection(node: OnnxNode) -> str | None:
    kind, inputs = node.type, operands(node)
    if kind not in _TYPES:
        return kind
    if inputs[0].dtype.name not in _TYPES[kind]:
        return f"{kind} of {inputs[0].dtype}"
    for x in (*inputs, *node.outputs):
        if x.dtype.name not in _NUMBERS | {"bool"}:
            return f"{x.dtype} values"
        if is_dynamic(*x.shape):
            return f"{kind} with a size that depends on values"
        if x.rank > _MOST_AXES:
            return f"{kind} of {x.rank} axes"
        if 0 in x.shape and (x.load is None or kind != "Reshape"):
            return f"{kind} of an empty tensor"
    return _objection_to_arguments(node) or _objection_to_numbers(node)


def _objection_to_arguments(node: OnnxNode) -> str | None:
    kind, (x, *others) = node.type, operands(node)
    has_fixed_others = all(other.load for other in others)
    if kind == "MaxPool" and len(node.outputs) > 1:
        return "MaxPool with indices"
    if kind == "ConvTranspose" and x.rank > 4:
        return f"ConvTranspose over {x.rank - 2} axes"
    if kind in BROADCASTING and node.outputs[0].rank > 4:
        return f"{kind} that broadcasts over more than 4 axes"
    if kind == "ConvTranspose" and max(node.attributes["strides"]) > LARGEST_STRIDE + 1:
        return "ConvTranspose with these strides"
    if kind in ("Div", "Mod") and x.dtype.kind != "f" and not has_fixed_others:
        return "division by computed integers"
    if kind == "Pow" and x.load:
        return "powers of a constant that is not positive"
    needs_constants = ("BatchNormalization", "Conv", "ConvTranspose", "LayerNormalization", "PRelu")
    if kind in (*needs_constants, "Pad", "Slice") and not has_fixed_others:
        return f"{kind} with computed parameters"
    return None


def _objection_to_numbers(node: OnnxNode) -> str | None:
    """Name what float16 cannot hold. A huge negative number only ever marks a value as masked."""
    kind, inputs = node.type, operands(node)
    # The toolkit makes a product of a choice between two constants.
    is_factor = kind in _WEIGHTED or (kind == "Where" and all(x.load for x in inputs[1:]))
    if kind in _WEIGHTED | {"Add", "Less", "LessOrEqual", "Greater", "Where"}:
        for values in (x.load() for x in inputs if x.load and x.dtype.kind == "f"):
            counted = values if is_factor else values[np.isfinite(values) & (values > 0)]
            if is_beyond_float16(counted):
                return f"{kind} with a constant of {np.abs(counted).max():.2g} in float16"
    if kind.startswith("Gather") or kind == "ScatterND":
        x, indices, *_ = inputs
        size = max(x.shape) if kind.endswith("ND") else x.shape[node.attributes.get("axis", 0)]
        if size > _LARGEST_WHOLE and any(_casts_floats(y) for y in _integer_steps(indices)):
            return f"indices above {_LARGEST_WHOLE} in float16"
    if kind in ("Div", "Mod") and any(map(_casts_floats, _integer_steps(inputs[0]))):
        return "exact division of what was float16"
    if kind == "Cast" and node.outputs[0].dtype.kind == "f":
        for step in _integer_steps(inputs[0]):
            is_ranking = step.type in ("ArgMax", "ArgMin", "TopK")
            if is_ranking and operands(step)[0].shape[step.attributes["axis"]] > _LARGEST_WHOLE + 1:
                return f"indices above {_LARGEST_WHOLE} in float16"
    return None


def _casts_floats(node: OnnxNode) -> bool:
    return node.type == "Cast" and operands(node)[0].dtype.kind == "f"


def _integer_steps(x: Value) -> set[OnnxNode]:
    """Return the nodes that compute integers, back to the floats or inputs that they come from."""
    found, pending = set[OnnxNode](), [x]
    while pending:
        y = pending.pop()
        if y.dtype.kind == "i" and (node := y.builder.producers.get(y)) and node not in found:
            found.add(node)
            pending += operands(node)
    return found


def check_graph(graph: Graph) -> None:
    readers: Readers = {y: [None] for y in graph.outputs.values()}
    for node in graph.nodes:
        for x in node.inputs:
            readers.setdefault(x, []).append(node.op)
    problems = [
        Finding(message, hint, origin, Code.UNSUPPORTED_BY_TARGET)
        for origin, message, hint in (
            *((None, *found) for found in _port_problems(graph)),
            *((node.origin, *found) for node in graph.nodes for found in _problems(node, readers)),
        )
    ]
    if problems:
        raise refusal("RKNN cannot run the model", problems)


def _port_problems(graph: Graph) -> Iterator[tuple[str, str]]:
    for name, x in graph.inputs.items():
        if not x.rank:
            yield f"RKNN takes no scalar, such as the input {name!r}", f"Pass --input {name}=1."
    for name, y in graph.outputs.items():
        if y.constant or graph.inputs.get(name) is y:
            what = "depends on no input" if y.constant else "is an input"
            yield f"RKNN drops the output {name!r}, which {what}", "Name the others with --output."


def _problems(node: Node, readers: Readers) -> Iterator[tuple[str, str]]:
    op, cut = node.op, "Cut the model before this layer with --output."
    too_many = f"float16, which holds no odd number above {_LARGEST_WHOLE}"
    if isinstance(op, Gather) and node.inputs[0].shape[op.axis] > _LARGEST_WHOLE:
        x = node.inputs[1]
        while x.producer and (x.producer.op.moves_values or isinstance(x.producer.op, Cast)):
            x = x.producer.inputs[0]
        if x.dtype.kind == "f" and not (x.producer or x.constant):
            hint = f"Feed them as integers, with --dtype {x.name}=int32."
            yield f"RKNN would read its indices as {too_many}", hint
    is_mask = isinstance(op, MaxPoolWithPositions) and node.outputs[1] in readers
    if is_mask and prod(node.inputs[0].shape[2:]) > _LARGEST_WHOLE:
        yield f"RKNN would keep the positions of its maxima as {too_many}", cut
    if isinstance(op, MaxPool | MaxPoolWithPositions):
        shape = node.inputs[0].shape
        geometry = zip(shape[2:], op.positions(shape), op.kernel, op.strides, op.before)
        is_empty = any(pad >= k or (n - 1) * s - pad >= size for size, n, k, s, pad in geometry)
        if is_empty and any(reader != Relu() for reader in readers.get(node.outputs[0], ())):
            yield "a window of only padding gives -3.4e38, which is beyond RKNN's float16", cut


_OWN_QUANTISER = (
    "Leave out --precision. To quantise, build the ONNX file with rknn-toolkit2's "
    "`build(do_quantization=True, dataset='samples.txt')`, where each line of samples.txt names "
    "an .npy file of one input."
)

TARGET = Target(
    "rknn",
    "RKNN",
    translators=TRANSLATORS,
    forms=FORMS,
    objection=objection,
    check_graph=check_graph,
    rebuild=rebuild,
    needs_fixed_sizes=True,
    input_types=("float32", "float16", "int32", "int64", "bool"),
    opsets=(17,),
    refused_precisions={
        "int8": _OWN_QUANTISER,
        "float16": "Leave out --precision: rknn-toolkit2 turns a float32 file into float16 itself.",
    },
    toolchain=Toolchain(
        run_rknn,
        ("rknn",),
        "Run `pip install rknn-toolkit2 'setuptools<80'` in an environment of its own, on Linux "
        "(or WSL) with Python 3.10 to 3.12.",
        (".rknn",),
        precision="float16",
        tolerance=2e-2,
    ),
)
