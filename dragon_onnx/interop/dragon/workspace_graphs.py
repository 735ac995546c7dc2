"""Run GraphDefs in the default workspace."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from dragon_onnx.core import arguments, reference
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import ModelError, UsageError, quoted
from dragon_onnx.core.graph import Array
from dragon_onnx.core.store import (
    FeedTensor,
    FetchTensor,
    HasTensor,
    get_default_workspace,
    name_of,
)
from dragon_onnx.frontends.dragon.options import DragonOptions
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.lowering.ssa import Program

_graph_numbers = count(1)


class _UnequalInputsError(UsageError, RuntimeError):
    """Dragon raises RuntimeError for this."""


def CreateGraph(graph_def: Any, *, python_path: PathLike | Sequence[PathLike] | None = None) -> str:
    """Keep a GraphDef of either generation in the default workspace, and return its new name.

    Whatever it reads must exist already. `python_path` allows its Python operators.
    """
    source = load(graph_def, None, DragonOptions.among({"python_path": python_path}))
    if missing := [name for name in _leaves(source, source.outputs) if not HasTensor(name)]:
        raise ModelError(
            f"{source.title} reads {quoted(missing)}, which the workspace lacks",
            "Feed or create those first.",
        )
    name = f"Graph_{next(_graph_numbers)}"
    get_default_workspace()._graphs[name] = source
    return name


def _leaves(source: Source, outputs: Iterable[str]) -> list[str]:
    program = Program(source.steps)
    ends = [program.current(name) for name in outputs]
    reads = (version for step in program.needed(ends, ()) for version in step.reads)
    return list(dict.fromkeys(version.name for version in (*reads, *ends) if version.number == 0))


def RunGraph(
    graph_name: str,
    inputs: tuple[Sequence[Any], Sequence[Any]] | tuple[()] = (),
    outputs: Sequence[Any] = (),
    stage: str | None = None,
    return_outputs: bool = True,
) -> Array | list[Array] | None:
    """Feed `inputs`, a pair (tensors, values), and run what leads to the graph's outputs.

    Every result stays in the workspace. Returns None for no `outputs`, an array for one, and a
    list for more. Gradients are never computed, so `stage` may only be "forward".
    """
    workspace = get_default_workspace()
    if graph_name not in workspace._graphs:
        raise UsageError(
            f"the workspace has no graph {graph_name!r}", "Pass what CreateGraph returned."
        )
    return_outputs = arguments.switch(return_outputs, "return_outputs", True)
    if stage not in (None, "forward"):
        raise UsageError(f"only the forward stage can be run, not {stage!r}")
    tensors, values = inputs or ((), ())
    if len(tensors) != len(values):
        raise _UnequalInputsError(f"there are {len(tensors)} inputs, but {len(values)} values")
    for tensor, value in zip(tensors, values):
        FeedTensor(tensor, value)
    source: Source = workspace._graphs[graph_name]
    written = {name for step in source.steps for name in step.writes}
    wanted = list(
        dict.fromkeys([*source.outputs, *(n for n in map(name_of, outputs) if n in written)])
    )
    held = {name: workspace._get(name) for name in _leaves(source, wanted)}
    stored = {name: array for name, array in held.items() if array is not None}
    if empty := [name for name in held if name not in stored]:
        raise ModelError(
            f"{source.title} reads {quoted(empty)} before they have values",
            "Feed or restore those first.",
        )
    lowered = lower(replace(source, inputs={}, weights=stored), Request(outputs=wanted)).checked()
    results = {name: tensor for name, tensor in lowered.tensors.items() if name in written}
    for name, array in zip(results, reference.values_of(list(results.values()))):
        workspace._set(name, array)
    arrays = [FetchTensor(tensor) for tensor in outputs] if return_outputs else []
    return arrays[0] if len(arrays) == 1 else arrays or None
