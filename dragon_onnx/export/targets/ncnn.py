"""ncnn, by way of its converter pnnx."""

from __future__ import annotations

from math import prod

import numpy as np

from dragon_onnx.core.errors import refusal
from dragon_onnx.core.graph import FLOAT, Graph, Tensor
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets.base import Outcome, PortFacts, RunData, Target, Toolchain
from dragon_onnx.export.targets.forms import operands
from dragon_onnx.export.targets.ncnn_forms import (
    FORMS,
    TYPES,
    translate_cell,
    translate_pair,
)
from dragon_onnx.export.targets.ncnn_layout import (
    ELEMENTWISE,
    ON_IMAGES,
    PLACERS,
    RESHAPES,
    lay_out,
)
from dragon_onnx.ops.recurrent import Bidirectional, Recurrent
from dragon_onnx.ops.value import OnnxNode, Value

_MOST_PORT_AXES = 5
_LARGEST_EXACT = 1 << 24  # integer, in float32
_WITH_SETTINGS = (*ON_IMAGES, "Clip", "Expand", "Pad", "ReduceSum", "Slice")


def objection(node: OnnxNode) -> str | None:
    kind, inputs = node.type, operands(node)
    if kind not in PLACERS or len(node.outputs) > 1:
        return f"{kind} with positions" if kind == "MaxPool" else kind
    [y] = node.outputs
    for x in (*inputs, y):
        if x.dtype.name not in TYPES:
            return f"{kind} of {x.dtype}"
        if not x.load and is_dynamic(*x.shape):
            return f"{kind} of a size that depends on the data"
        if not prod(x.shape) and (x is y or kind == "Concat" or not x.load):
            return f"{kind} of an empty tensor"
    if kind in _WITH_SETTINGS and not all(x.load for x in inputs[1:]):
        return f"{kind} with computed weights or settings"
    if kind in ON_IMAGES and inputs[0].rank not in (4, 5):
        return f"{kind} over {inputs[0].rank - 2} axes"
    if y.dtype != FLOAT and kind in ("Div", "ReduceMean", "Gemm", "MatMul", "ReduceProd"):
        return f"{kind} of {y.dtype}"
    if kind in ELEMENTWISE | {"Concat"} and not all(map(_suits_float32, inputs)):
        return f"{kind} with NaN, or an integer above {_LARGEST_EXACT}"
    if kind == "Where" and any(map(_may_be_nan, inputs[1:])):
        return "a choice between values of which one may be NaN"
    return None


def _suits_float32(x: Value) -> bool:
    if x.load is None:
        return True
    return bool(np.all(abs(x.load()) <= (np.inf if x.dtype == FLOAT else _LARGEST_EXACT)))


def _may_be_nan(x: Value) -> bool:
    """Whether x comes, value by value, from a function that is not defined everywhere."""
    pending, seen = [x], set()
    while pending:
        node = x.builder.producers.get(pending.pop())
        if node is None or node in seen or node.type not in (*ELEMENTWISE, *RESHAPES, "Transpose"):
            continue
        seen.add(node)
        last = operands(node)[-1]
        is_partial = node.type in ("Log", "Sqrt", "Div") and not _is_positive(last)
        if node.type in ("Acos", "Asin") or (is_partial and not (last.load and last.load().all())):
            return True
        pending += [] if node.type == "Where" else operands(node)
    return False


def _is_positive(x: Value, or_zero: bool = False) -> bool:
    if x.load:
        return bool(np.all(x.load() >= 0 if or_zero else x.load() > 0))
    if (node := x.builder.producers.get(x)) is None:
        return False
    first, *rest = inputs = operands(node)
    if node.type in ("Abs", "Exp", "Relu", "Sigmoid") or (node.type == "Mul" and rest == [first]):
        return or_zero
    if node.type in (*RESHAPES, "ReduceMean", "ReduceSum", "Sqrt"):
        return _is_positive(first, or_zero)
    if node.type == "Max" or (node.type == "Clip" and node.inputs[1:2] != [None]):
        return any(_is_positive(z, or_zero) for z in inputs[1:2] if z.load)
    if node.type == "Add" and any(z.load and _is_positive(z) for z in inputs):
        return all(_is_positive(z, or_zero=True) for z in inputs)
    return False


def check_ports(graph: Graph) -> None:
    problems = []

    def refuse(what: str, hint: str, x: Tensor) -> None:
        origin = x.producer.origin if x.producer else None
        problems.append(Finding(f"ncnn cannot {what}", hint, origin, Code.UNSUPPORTED_BY_TARGET))

    cut = "Cut the model before it with --output, and do the rest in your own code."
    if not graph.inputs:
        problems.append(
            Finding("ncnn needs an input", "Leave out --target.", code=Code.UNSUPPORTED_BY_TARGET)
        )
    # pnnx finds no batch axis in an input that nothing reads.
    read = {x for node in graph.nodes for x in node.inputs} | set(graph.outputs.values())
    for name, x in graph.inputs.items():
        if graph.outputs.get(name) is x:
            refuse(f"give the input {name!r} as an output", "Name the others with --output.", x)
        if not x.rank:
            refuse(f"take the scalar input {name!r}", f"Give it an axis: --input {name}=1.", x)
        elif x.rank > _MOST_PORT_AXES - (x not in read) or not x.size:
            refuse(f"take the input {name!r}, of shape {x.shape}", "Start later with --input.", x)
    for name, y in graph.outputs.items():
        if y.dtype != FLOAT:
            refuse(f"give the output {name!r} as {y.dtype}", cut, y)
        elif y.rank > _MOST_PORT_AXES or (not is_dynamic(*y.shape) and not y.size):
            refuse(f"give the output {name!r}, of shape {y.shape}", cut, y)
    if problems:
        raise refusal("cannot convert the model for ncnn", problems)


def run_ncnn(runs: list[RunData]) -> Outcome:
    import os
    import re
    import subprocess
    from importlib.util import find_spec
    from pathlib import Path

    import ncnn

    package = find_spec("pnnx")  # importing it would need PyTorch, which its program does not
    if package is None or package.origin is None:
        raise ImportError("No module named 'pnnx'")
    if "batch_index" not in (ncnn.Mat.numpy.__doc__ or ""):
        raise ImportError(f"ncnn {ncnn.__version__} is too old: it has no batch axis")
    program = Path(package.origin).with_name("pnnx.exe" if os.name == "nt" else "pnnx")
    files = ["ncnnparam=model.param", "ncnnbin=model.bin"]
    subprocess.run([program, "model.onnx", "fp16=0", *files], check=True)
    # The example that pnnx writes says which axis of each port it took for the batch.
    example = Path("model_ncnn.py").read_text("utf-8", "replace")
    found = re.findall(r"\b((?:in|out)\d+)\.numpy.*batch_index=(\d+)", example)
    if not (batch_axes := {name: int(axis) for name, axis in found}):
        raise ImportError("pnnx is too old: it has no batch axis")
    net = ncnn.Net()
    for kind in ("fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"):
        setattr(net.opt, f"use_{kind}", False)
    if net.load_param("model.param") or net.load_model("model.bin"):
        raise RuntimeError("ncnn cannot load what pnnx wrote")
    results = []
    for feeds, expected in runs:
        with net.create_extractor() as extractor:
            for number, x in enumerate(feeds.values()):
                name, values = f"in{number}", x.reshape(x.shape or 1).copy()
                extractor.input(name, ncnn.Mat(values, batch_index=batch_axes[name]).clone())
            result = []
            for number, y in enumerate(expected.values()):
                status, values = extractor.extract(name := f"out{number}")
                if status:
                    raise RuntimeError(f"ncnn cannot compute {name}")
                result.append(values.numpy(batch_index=batch_axes[name]).reshape(y.shape).copy())
            results.append(result)

    def facts(name: str, shape: tuple[int, ...], dtype: str) -> PortFacts:
        if batch_axes[name] >= len(shape):
            return {"name": name, "shape": shape or (1,), "dtype": dtype, "layout": ""}
        layout = "no batch axis" if shape[0] == 1 else f"a batch of {shape[0]}, by batch_index=0"
        return {"name": name, "shape": shape[1:], "dtype": dtype, "layout": layout}

    inputs, outputs = (
        [facts(f"{side}{n}", x.shape, x.dtype.name) for n, x in enumerate(ports.values())]
        for side, ports in zip(("in", "out"), runs[0])
    )
    return f"ncnn {ncnn.__version__}", inputs, outputs, results


TARGET = Target(
    "ncnn",
    "ncnn",
    translators={Recurrent: translate_cell, Bidirectional: translate_pair},
    forms=FORMS,
    objection=objection,
    check_graph=check_ports,
    rebuild=lay_out,
    needs_fixed_sizes=True,
    input_types=("float32",),
    opsets=(17,),
    refused_precisions={
        "int8": "Convert in float32, and quantise the .param and .bin files with ncnn's own "
        "ncnn2table and ncnn2int8.",
        "float16": "Convert in float32, and run `pnnx FILE.onnx fp16=1` on the result, which "
        "stores the weights as float16.",
    },
    toolchain=Toolchain(
        run_ncnn,
        ("ncnn", "pnnx"),
        "Run `pip install ncnn` and `pip install --no-deps pnnx`.",
        (".param", ".bin"),
    ),
)
