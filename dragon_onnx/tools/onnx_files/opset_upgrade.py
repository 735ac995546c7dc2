"""Move a model to another opset."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.inliner import inline_local_functions

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.tools.onnx_files.reader import OnnxFile
from dragon_onnx.tools.onnx_files.rewrite import Rewritten, opset_of, run_original, write_checked
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME

LOWEST_RUNNABLE_OPSET = 7  # in onnxruntime
FIRST_OPSET_WITH_GRIDS = 11
_SCALES = 2  # among Resize's inputs, from then on


def upgrade(file: OnnxFile, opset: int, given: Mapping[str, Array], target: Path) -> Rewritten:
    old, newest = opset_of(file.model), onnx.defs.onnx_opset_version()
    if not LOWEST_RUNNABLE_OPSET <= opset <= newest:
        raise UsageError(f"the opset must be from {LOWEST_RUNNABLE_OPSET} to {newest}, not {opset}")
    DEFAULT_RUNTIME.check_opset(opset)
    runs = run_original(file, (), given)
    try:
        # The converter would drop the functions, and leave the calls to them.
        model = inline_local_functions(file.model) if file.model.functions else file.model
        model = onnx.version_converter.convert_version(model, opset)
    except Exception as error:
        reason = " ".join(str(error).split()).rpartition("failed: ")[2]
        raise ModelError(
            f"onnx cannot move {file.path} from opset {old} to {opset}: {reason}",
            "If you have the source model, convert it again with --opset.",
        ) from error
    if old < FIRST_OPSET_WITH_GRIDS <= opset:
        _keep_resize_grids(model.graph, may_shrink=old == FIRST_OPSET_WITH_GRIDS - 1)
    # onnx 1.17's converter forgets the types of sequences and maps, and where external data is.
    for new, declared in zip(model.graph.output, file.model.graph.output):
        if not declared.type.HasField("tensor_type"):
            new.type.CopyFrom(declared.type)
    external = {x.name: x for x in file.model.graph.initializer if x.external_data}
    for tensor in model.graph.initializer:
        if tensor.name in external:
            tensor.CopyFrom(external[tensor.name])
    del model.metadata_props[:]
    model.metadata_props.extend(file.model.metadata_props)
    return write_checked(model, file, runs, target)


def _keep_resize_grids(graph: onnx.GraphProto, *, may_shrink: bool) -> None:
    """Keep Resize's sampling grid. Opset 11 changed the default, which onnx's converter misses."""
    nodes = []
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _keep_resize_grids(attribute.g, may_shrink=may_shrink)
        if node.op_type != "Resize" or node.domain:
            nodes.append(node)
        elif may_shrink and all(x.name != "mode" or x.s == b"nearest" for x in node.attribute):
            nodes += _nearest_resizes(node, _stored_scales(graph, node.input[_SCALES]))
        else:
            nodes.append(_resize_like(node, "floor"))
    kept = onnx.GraphProto(node=nodes)
    del graph.node[:]
    graph.node.extend(kept.node)


def _stored_scales(graph: onnx.GraphProto, name: str) -> Array | None:
    stored = [x for x in graph.initializer if x.name == name]
    stored += [x.attribute[0].t for x in graph.node if (x.op_type, *x.output) == ("Constant", name)]
    return numpy_helper.to_array(stored[0]) if stored and stored[0].dims else None


def _nearest_resizes(node: onnx.NodeProto, scales: Array | None) -> list[onnx.NodeProto]:
    """In opset 10, onnxruntime rounds up on an axis that shrinks, and down on the others."""
    if scales is not None and not scales.min() < 1 < scales.max():
        return [_resize_like(node, "ceil" if scales.min() < 1 else "floor")]
    one, less, more, shrunk = (f"{node.output[0]}/{x}" for x in ("1", "less", "more", "shrunk"))
    first, second = _resize_like(node, "ceil"), _resize_like(node, "floor")
    first.name, first.input[_SCALES], first.output[0] = shrunk, less, shrunk
    second.input[0], second.input[_SCALES] = shrunk, more
    return [
        helper.make_node("Constant", [], [one], value=numpy_helper.from_array(np.ones(1, FLOAT))),
        helper.make_node("Min", [node.input[_SCALES], one], [less]),
        helper.make_node("Max", [node.input[_SCALES], one], [more]),
        first,
        second,
    ]


def _resize_like(node: onnx.NodeProto, rounding: str) -> onnx.NodeProto:
    old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": rounding}
    twin = helper.make_node("Resize", node.input, node.output, node.name, None, None, None, **old)
    twin.attribute.extend(attribute for attribute in node.attribute if attribute.name not in old)
    return twin
