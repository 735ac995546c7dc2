"""Let an input have another type than the model computes in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from dragon_onnx.core.graph import DType, Graph, Tensor
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.core.random_inputs import PIXELS
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.source import Input, Log, Request, Source, Step
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.indexing import Gather


def with_casts(source: Source, request: Request) -> Source:
    """Cast the inputs that are asked for in another type than the model's floats.

    An input that the model declares as floats is cast, unless it holds only indices, which are best
    left as integers. A graph that declares no type may already use the requested one, so it gets a
    cast only if it is invalid without.
    """
    own = {name: Input() for name in Program(source.steps).leaves} | source.inputs
    changed = {
        name: own[name]
        for name, dtype in request.dtypes.items()
        if name in own and name not in request.constants
        if own[name].dtype.kind == "f" and dtype != own[name].dtype
    }
    declared_names = [name for name, declared in changed.items() if declared.shape is not None]
    as_declared = None
    for name in declared_names:
        dtype = request.dtypes[name]
        if dtype.kind in "iu" and dtype.itemsize > 2:
            kept = {key: x for key, x in request.dtypes.items() if key not in changed}
            as_declared = as_declared or lower(source, replace(request, dtypes=kept)).graph
            if _holds_only_indices(as_declared, name):
                continue
        source = _with_cast(source, name, changed.pop(name), dtype)
    problems = _faults(source, request) if changed else 0
    if not problems:
        return source
    plain = source
    for name, declared in changed.items():
        source = _with_cast(source, name, declared, request.dtypes[name])
    return source if _faults(source, request) < problems else plain


def _holds_only_indices(graph: Graph, name: str) -> bool:
    """Whether the graph only moves an input's floats, compares them, and makes them integers."""
    floats = {graph.inputs[name]} if name in graph.inputs else set()
    for node in graph.nodes:
        if floats.isdisjoint(node.inputs):
            continue
        if node.op.moves_values and node.inputs[0] in floats:
            floats.update(node.outputs)
        elif not isinstance(node.op, Gather) and any(y.dtype.kind == "f" for y in node.outputs):
            return False
    return floats.isdisjoint(graph.outputs.values())


def _faults(source: Source, request: Request) -> int:
    """Count the problems that a cast might mend. An unsupported layer is not one of them."""
    problems = lower(source, request).log.problems
    return sum(problem.code != Code.UNSUPPORTED_LAYER for problem in problems)


def _with_cast(source: Source, name: str, declared: Input, dtype: DType) -> Source:
    def convert(inputs: list[Tensor], log: Log) -> Sequence[Tensor]:
        return [cast(inputs[0], declared.dtype)]

    step = Step(Origin("type of", name, "input"), [name], [name], convert)
    inputs = dict(source.inputs)
    if name in inputs and dtype.kind != "f" and declared.known_range != PIXELS:
        inputs[name] = replace(declared, known_range=None)
    casts = ", ".join(filter(None, [source.built_in.get("cast"), f"{name} from {dtype}"]))
    built_in = source.built_in | {"cast": casts}
    return replace(source, steps=[step, *source.steps], inputs=inputs, built_in=built_in)
