"""Run GraphDefs in the default workspace, and save and restore its tensors."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import arguments, reference
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import ModelError, UsageError, quoted
from dragon_onnx.core.graph import Array
from dragon_onnx.core.store import (
    FeedTensor,
    FetchTensor,
    HasTensor,
    WrongTypeError,
    get_default_workspace,
    name_of,
)
from dragon_onnx.formats import files, tensor_files
from dragon_onnx.frontends.dragon.options import DragonOptions
from dragon_onnx.frontends.loading import load
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.lowering.ssa import Program

_graph_numbers = count(1)


class _UnequalInputsError(UsageError, RuntimeError):
    """Inputs and values differ in number. It is also a RuntimeError, as in Dragon."""


def CreateGraph(graph_def: Any, *, python_path: PathLike | Sequence[PathLike] | None = None) -> str:
    """Add a GraphDef to the default workspace, and return its name for `RunGraph`.

    The tensors that it reads must exist already. `python_path` allows its Python operators.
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


class _MissingFileError(ModelError, AssertionError):
    """A snapshot file is missing. It is also an AssertionError, as in Dragon."""


def Snapshot(
    tensors: Iterable[Any],
    filename: PathLike,
    prefix: PathLike = "",
    suffix: str = ".bin",
    format: str = "pickle",
) -> None:
    """Write tensors to `prefix + filename + suffix`, as "pickle", "npz" or "caffe".

    A caffemodel holds only float32, and calls blob j of layer L `L/param:j`.
    """
    _check_format(format)
    arrays = {name_of(tensor): FetchTensor(tensor) for tensor in tensors}
    for name, array in arrays.items() if format == "caffe" else ():
        if array.dtype.kind != "f" and not np.array_equal(array, array.astype(np.float32)):
            raise UsageError(f"{name!r} would lose digits as float32", 'Use format="npz".')
    path = arguments.path(os.fspath(prefix) + os.fspath(filename) + suffix, "the file's name")
    with files.writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    tensor_files.write_snapshot(path, arrays, format)


def Restore(binary_file: PathLike, format: str = "pickle") -> None:
    """Load a snapshot's tensors into the default workspace.

    As in Dragon, only names that exist already are set; in an empty workspace, all are. The format
    is recognised from the content. A pickle can hold only arrays and dicts.
    """
    _check_format(format)
    if not Path(binary_file).exists():
        raise _MissingFileError(f"cannot read {binary_file}: No such file or directory")
    workspace = get_default_workspace()
    everything = not workspace._arrays and not workspace._merged
    for name, array in tensor_files.read_snapshot(Path(binary_file)).items():
        if everything or HasTensor(name):
            workspace._set(name, np.array(array, order="C"))


def _check_format(format: str) -> None:
    if format not in tensor_files.FORMATS:
        raise WrongTypeError(
            f"the format must be one of {quoted(tensor_files.FORMATS)}, not {format!r}"
        )
