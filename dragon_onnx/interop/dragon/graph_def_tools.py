"""The helpers around Dragon's exporter: loading, editing, running and translating GraphDefs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy.typing as npt
import onnx
from onnx import numpy_helper

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import ModelError, refusal
from dragon_onnx.core.problems import Code
from dragon_onnx.core.store import CreateTensor, FetchTensor, Workspace, name_of
from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.translate import check_opset, translate
from dragon_onnx.formats import schemas, wire
from dragon_onnx.frontends.dragon.frontend import Dragon, read_graph
from dragon_onnx.frontends.dragon.generations import TABLES
from dragon_onnx.frontends.dragon.options import DRAGON_030, DragonOptions
from dragon_onnx.frontends.frontend import ModelFile
from dragon_onnx.frontends.loading import frontend_for, load
from dragon_onnx.interop.dragon.workspace_calls import CreateGraph, RunGraph
from dragon_onnx.interop.workspaces import WorkspaceWeights
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.source import Request
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.options import DEFAULT_OPSET


def load_graph_def(path: PathLike, *, format: str | None = None) -> Any:
    """Read a text or binary GraphDef of Dragon 2019 or 0.3.0, and return it as a message.

    `format` is "dragon2019" or "dragon" (0.3.0), for a text that fits both.
    """
    model = ModelFile(arguments.path(path, "path"))
    if not isinstance(frontend := frontend_for(model), Dragon):
        kind = next(iter(frontend.formats.values()))
        raise ModelError(
            f"{path} is a {kind} net, not a GraphDef",
            "dragon_onnx.convert reads it.",
            Code.WRONG_FILE,
        )
    file = read_graph(model, DragonOptions(format=format))
    if problems := [
        unknown.problem()
        for unknown_fields in file.unknown_fields.values()
        for unknown in unknown_fields
    ]:
        raise refusal(f"cannot read {path}", problems)
    return file.graph


def surgery_on_graph_def(
    graph_def: Any,
    renamed_tensors: Mapping[Any, Any] | None = None,
    external_inputs: Iterable[Any] = (),
    external_outputs: Iterable[Any] = (),
) -> Any:
    """Replace a graph's lists of inputs and outputs, then rename tensors. It works in place."""
    new = {name_of(old): name_of(name) for old, name in (renamed_tensors or {}).items()}
    for names, given in ((graph_def.input, external_inputs), (graph_def.output, external_outputs)):
        names[:] = [new.get(name, name) for name in list(map(name_of, given)) or names]
    for op in graph_def.op:
        for names in (op.input, op.output):
            names[:] = [new.get(name, name) for name in names]

        def renamed(text: bytes, own: str = op.name) -> bytes:
            name = wire.text(text).replace("${ANCHOR}", own).replace("$NAME", own, 1)
            return new[name].encode() if name in new else text

        for argument in op.arg:
            if argument.name == "shape_like" or argument.name.endswith("_desc"):
                argument.strings[:] = list(map(renamed, argument.strings))
                if argument.HasField("s"):
                    argument.s = renamed(argument.s)
    return graph_def


def native_run_graph(
    graph_def: Any,
    inputs: Mapping[str, npt.ArrayLike],
    initializer: Iterable[str] | None = (),
    init_func: Callable[[], object] | None = None,
    *,
    python_path: PathLike | Sequence[PathLike] | None = None,
) -> tuple[Workspace, tuple[Any, ...], list[onnx.TensorProto]]:
    """Run a graph once in a new workspace, in which `init_func` feeds or restores the weights.

    Returns that workspace; the outputs, as a tuple that can be indexed by name too; and the
    tensors named in `initializer`.
    """
    from onnx.backend.base import namedtupledict

    source, names = load(graph_def, None, DragonOptions()), list(initializer or ())
    with Workspace().as_default() as workspace:
        for name in (*names, *Program(source.steps).leaves):
            CreateTensor(name)
        if init_func is not None:
            init_func()
        RunGraph(
            CreateGraph(graph_def, python_path=python_path),
            (list(inputs), list(inputs.values())),
        )
        outputs = namedtupledict("Outputs", source.outputs)(*map(FetchTensor, source.outputs))
        return (
            workspace,
            outputs,
            [numpy_helper.from_array(FetchTensor(name), name) for name in names],
        )


def get_nodes_def(
    op_def: Any,
    shape_dict: Mapping[str, Sequence[int]],
    ws: Any,
    *,
    opset_version: int = DEFAULT_OPSET,
    python_path: PathLike | Sequence[PathLike] | None = None,
) -> tuple[list[onnx.NodeProto] | list[None], list[onnx.TensorProto] | None]:
    """Translate one Dragon operator. Return its ONNX nodes, and any constants that they need.

    If the nodes are `[None]`, the operator's outputs are constant, and the caller must store them.
    The workspace `ws` gives types, `*_desc` values, and the shapes that `shape_dict` lacks.
    """
    check_opset(opset_version)
    is_old = "uid" in op_def.DESCRIPTOR.fields_by_name or op_def.type not in TABLES[DRAGON_030]
    graph_def = (schemas.GraphDef if is_old else schemas.GraphDef030)(output=op_def.output)
    op = graph_def.op.add(
        input=op_def.input, output=op_def.output, name=op_def.name, type=op_def.type
    )
    op.name = op.name or "".join(op.output[:1])  # the added constants are named after it
    for argument in op_def.arg:
        op.arg.add().MergeFromString(argument.SerializeToString())
    weights = WorkspaceWeights(ws)
    source = load(graph_def, weights, DragonOptions.among({"python_path": python_path}))
    read = [
        name
        for name in source.steps[0].reads
        if name in op.input or name in op.output or name not in weights
    ]
    shapes = {name: weights[name].shape for name in read if name in weights}
    shapes |= {name: tuple(map(int, shape_dict[name])) for name in read if name in shape_dict}
    request = Request(shapes, {name: weights[name].dtype for name in read if name in weights})
    graph = lower(source, request).checked().graph
    if all(tensor.constant for tensor in graph.outputs.values()):
        return [None], None
    onnx_graph = assemble(translate(graph, opset_version, source.title)).whole().graph
    return list(onnx_graph.node), list(onnx_graph.initializer) or None
