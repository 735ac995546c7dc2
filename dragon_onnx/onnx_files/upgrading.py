"""Move a model to another opset."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import onnx
from onnx.inliner import inline_local_functions

from dragon_onnx.errors import ModelError, UsageError
from dragon_onnx.graph import Array
from dragon_onnx.onnx_files.reading import OnnxFile
from dragon_onnx.onnx_files.rewriting import Rewritten, opset_of, run_original, write_checked

LOWEST_RUNNABLE_OPSET = 7  # in onnxruntime
FIRST_OPSET_WITH_GRIDS = 11


def upgrade(file: OnnxFile, opset: int, given: Mapping[str, Array], target: Path) -> Rewritten:
    old, newest = opset_of(file.model), onnx.defs.onnx_opset_version()
    if not LOWEST_RUNNABLE_OPSET <= opset <= newest:
        raise UsageError(f"the opset must be from {LOWEST_RUNNABLE_OPSET} to {newest}, not {opset}")
    values = run_original(file, (), given)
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
        _keep_resize_grids(model.graph)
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
    return write_checked(model, file, values, target)


def _keep_resize_grids(graph: onnx.GraphProto) -> None:
    """Opset 11 changed where Resize samples by default, which onnx's converter overlooks."""
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _keep_resize_grids(attribute.g)
        if node.op_type == "Resize" and not node.domain:
            old = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            kept = [attribute for attribute in node.attribute if attribute.name not in old]
            kept += [onnx.helper.make_attribute(name, value) for name, value in old.items()]
            del node.attribute[:]
            node.attribute.extend(kept)
