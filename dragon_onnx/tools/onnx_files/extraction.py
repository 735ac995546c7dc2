"""Extract a subgraph from an ONNX model."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx.utils import Extractor

from dragon_onnx.core.errors import UsageError, did_you_mean, quoted
from dragon_onnx.core.graph import Array, Names
from dragon_onnx.formats import files
from dragon_onnx.ops.schema import element_type
from dragon_onnx.tools.onnx_files.reader import OnnxFile
from dragon_onnx.tools.onnx_files.rewrite import Rewritten, run_original, write_checked


def extract(
    file: OnnxFile,
    inputs: Sequence[str],
    outputs: Sequence[str],
    given: Mapping[str, Array],
    target: Path,
) -> Rewritten:
    graph = file.model.graph
    own = [info.name for info in file.inputs]
    known = [*own, *(name for node in graph.node for name in node.output if name)]
    for name in (*inputs, *outputs):
        if any(name == weight.name for weight in graph.initializer):
            raise UsageError(f"{name!r} is a weight of {file.path}, so it cannot be cut there")
        if name not in known:
            raise UsageError(f"{file.path} has no tensor named {name!r}", did_you_mean(name, known))
    outputs = outputs or [info.name for info in graph.output]
    reached = _reached(graph, inputs, outputs)
    if unused := [name for name in inputs if name not in reached]:
        raise UsageError(f"the outputs {quoted(outputs)} do not depend on {quoted(unused)}")
    inputs = [*inputs, *(name for name in own if name in reached and name not in inputs)]
    runs = run_original(file, [*inputs, *outputs], given)
    with files.reading(file.path, "a valid ONNX model"):
        model = onnx.shape_inference.infer_shapes(file.model)
        _add_missing_types(model.graph, {name: runs[0][name] for name in (*inputs, *outputs)})
        part = _extracted(model, inputs, list(outputs))
    # A node may be needed for one of its results, while another has become an input.
    names = Names(known)
    for node in part.graph.node:
        node.output[:] = [names.fresh(name) if name in inputs else name for name in node.output]
    part.graph.name = graph.name
    part.metadata_props.extend(file.model.metadata_props)
    return write_checked(part, file, runs, target)


def _extracted(model: onnx.ModelProto, inputs: list[str], outputs: list[str]) -> onnx.ModelProto:
    """Extract the subgraph. onnx misses what If and Loop bodies read, so list that as inputs."""
    counts = {tuple(node.output): len(node.input) for node in model.graph.node}
    outside = {name for written in counts for name in written}
    outside |= {x.name for x in model.graph.input} | {x.name for x in model.graph.initializer}
    for node in model.graph.node:
        node.input.extend(sorted(set(_reads(node)).difference(node.input) & outside))
    part = Extractor(model).extract_model(inputs, outputs)
    for node in part.graph.node:
        del node.input[counts[tuple(node.output)] :]
    return part


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in (node for graph in (attribute.g, *attribute.graphs) for node in graph.node):
            yield from _reads(inner)


def _reached(graph: onnx.GraphProto, inputs: Sequence[str], outputs: Sequence[str]) -> set[str]:
    reached = set(outputs)
    for node in reversed(graph.node):
        if any(name in reached and name not in inputs for name in node.output):
            reached.update(_reads(node))
    return reached


def _add_missing_types(graph: onnx.GraphProto, values: Mapping[str, Array]) -> None:
    """Fill in types that inference missed from a run, which shows type and rank but no sizes."""
    infos = {info.name: info for info in (*graph.value_info, *graph.input, *graph.output)}
    for name, value in values.items():
        if not isinstance(value, np.ndarray):  # a sequence or map keeps its inferred type
            continue
        info = infos.get(name) or graph.value_info.add(name=name)
        if not info.type.tensor_type.elem_type or not info.type.tensor_type.HasField("shape"):
            info.CopyFrom(
                onnx.helper.make_tensor_value_info(
                    name, element_type(value.dtype), [None] * value.ndim
                )
            )
