"""Trace a module or function in a real Dragon 0.3.0, which is imported only inside these calls."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx import files, schemas
from dragon_onnx.api.conversion import run_conversion
from dragon_onnx.api.graph_def_tools import surgery_on_graph_def
from dragon_onnx.api.graph_export import require_weights_unchanged
from dragon_onnx.api.live_weights import WorkspaceWeights
from dragon_onnx.api.pipeline import Export
from dragon_onnx.api.result import Conversion
from dragon_onnx.errors import UsageError
from dragon_onnx.files import PathLike
from dragon_onnx.formats import snapshots
from dragon_onnx.frontends.loading import load
from dragon_onnx.frontends.source import ReadOptions
from dragon_onnx.frontends.ssa import Program
from dragon_onnx.graph import FLOAT, Array
from dragon_onnx.verify.framework import require_framework_agrees

_HINT = (
    "A trace fixes whatever Python computed, such as a size or a branch, and exports dropout and "
    "batch normalisation as at test time: call module.eval() first."
)


def export_module(
    module: Callable[..., Any],
    example_inputs: Any,
    path: PathLike | None = None,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    **options: Any,
) -> Conversion:
    """Trace a `dragon.vm.torch` module or an eager function, and export it.

    The export is verified against Dragon's own outputs: on the examples, on random inputs, and at
    a second size if there are `dynamic_axes`. It takes the options of `convert`.

    Args:
        module: Called with the inputs as its positional arguments.
        example_inputs: A tensor or array, or a sequence of them.
        path: The file to write. Without it, the result holds the `model`.
        input_names: By default "input", or "input_0", "input_1" and so on.
        output_names: By default "output", "output_0" and so on, or the keys of a returned dict.
    """
    call = _Call(module, example_inputs)
    trace = call.trace(input_names, output_names)

    def cross_check(export: Export) -> None:
        graph = export.lowered.graph
        if list(graph.outputs) != list(trace.outputs) or list(graph.inputs) != list(trace.inputs):
            export.warn("the export is not the whole module, so Dragon's outputs were not compared")
            return
        examples = dict(zip(graph.inputs.values(), trace.inputs.values()))
        require_framework_agrees(
            graph, examples, list(trace.outputs.values()), "Dragon's own", _HINT
        )
        for trial in export.run_natively():
            results = call.run([trial.feeds[tensor] for tensor in graph.inputs.values()])
            require_framework_agrees(graph, trial.feeds, results, "Dragon's own", _HINT)

    # Random floats show a frozen input; random integers would seldom suit their use.
    samples = {name: x for name, x in trace.inputs.items() if x.dtype.kind != "f"}
    options["samples"] = samples | dict(options.get("samples") or {})
    changes_inputs = (
        any(options.get(key) for key in ("scale", "swap_rb")) or options.get("mean") is not None
    )
    return run_conversion(
        trace.graph_def,
        trace.weights | trace.inputs,
        path,
        None if changes_inputs else cross_check,
        **options,
    )


def save_traced(
    module: Callable[..., Any],
    example_inputs: Any,
    graph_path: PathLike,
    weights_path: PathLike,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Trace as `export_module` does, and save what `dragon-onnx convert` needs without Dragon.

    The graph is written as text. The weights are an .npz under the graph's own names, with the
    example inputs, which give the shapes.
    """
    for path in (graph_path, weights_path):
        files.check_target(Path(path), ())
    if Path(graph_path).resolve() == Path(weights_path).resolve():
        raise UsageError("the graph and the weights need a file each")
    trace = _Call(module, example_inputs).trace(input_names, output_names)
    with files.replacing(Path(graph_path)) as scratch:
        scratch.write_text(str(trace.graph_def), encoding="utf-8")
        snapshots.write_snapshot(Path(weights_path), trace.weights | trace.inputs, "npz")


@dataclass
class _Trace:
    graph_def: Any
    weights: dict[str, Array]
    inputs: dict[str, Array]
    outputs: dict[str, Array]


class _Call:
    def __init__(self, module: Callable[..., Any], examples: Any) -> None:
        try:
            import dragon
            from dragon.vm import torch
        except ImportError as error:
            raise UsageError(
                f"this call needs Dragon 0.3.0, which does not import: {error}"
            ) from error
        self.dragon, self.module = dragon, module
        examples = examples if isinstance(examples, list | tuple) else [examples]
        is_torch = isinstance(module, torch.nn.Module) or any(
            isinstance(x, torch.Tensor) for x in examples
        )
        self.tensor_of = torch.from_numpy if is_torch else dragon.constant
        self.examples = list(map(self.array_of, examples))

    def array_of(self, value: Any) -> Array:
        if isinstance(value, np.ndarray):
            return value.copy()
        if not hasattr(value, "id"):
            raise UsageError(
                f"inputs and outputs must be tensors or arrays, not {type(value).__name__}"
            )
        # Reading an empty tensor aborts the process.
        return np.zeros(value.shape, value.dtype) if 0 in value.shape else np.array(value.numpy())

    def tensors(self, arrays: Sequence[Array]) -> list[Any]:
        return [self.tensor_of(np.array(x)) for x in arrays]  # copies, as it may work in place

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        return list(map(self.array_of, _flat(self.module(*self.tensors(arrays)))))

    def trace(
        self, input_names: Sequence[str] | None, output_names: Sequence[str] | None
    ) -> _Trace:
        inputs = self.tensors(self.examples)
        with self.dragon.onnx.record() as tape:
            tape._tracing = True  # or vm.torch records nothing
            returned = self.module(*inputs)
        outputs = _flat(returned)
        keys = (
            list(map(str, returned))
            if isinstance(returned, Mapping) and len(returned) == len(outputs)
            else None
        )
        ins, outs = (
            _names("input", input_names, len(inputs)),
            _names("output", output_names or keys, len(outputs)),
        )
        if len({*ins, *outs}) < len(ins) + len(outs):
            raise UsageError("the names of the inputs and outputs must differ from each other")
        if not all(hasattr(y, "id") for y in outputs):
            raise UsageError("the module must return Dragon's tensors")
        graph = schemas.GraphDef030(
            name=getattr(self.module, "__name__", type(self.module).__name__), type=""
        )
        for element in tape.get_elements():
            graph.op.add().MergeFromString(element.SerializeAs())
        for name, y in zip(outs, outputs):
            graph.op.add(type="Identity", name=name, input=[y.id], output=[name])
        surgery_on_graph_def(graph, {x.id: name for x, name in zip(inputs, ins)}, ins, outs)
        live = WorkspaceWeights(self.dragon.get_workspace())
        _spell_out_arguments(graph, live)
        steps = load(graph, None, ReadOptions()).steps
        leaves = [name for name in Program(steps).leaves if name not in ins and name in live]
        require_weights_unchanged(steps, leaves)
        weights = {name: np.array(live[name]) for name in leaves}
        return _Trace(
            graph,
            weights,
            dict(zip(ins, self.examples)),
            dict(zip(outs, map(self.array_of, outputs))),
        )


def _spell_out_arguments(graph: Any, live: Mapping[str, Array]) -> None:
    """Dragon reuses the tensors behind `$NAME/...`, so a graph that is kept must not need them."""
    for op in graph.op:
        for argument in op.arg:
            if not argument.name.endswith("_desc") or not argument.s.startswith(b"$NAME"):
                continue
            name = argument.name.removesuffix("_desc")
            values = live.get(argument.s.decode().replace("$NAME", op.name, 1))
            if values is None or any(other.name == name for other in op.arg):
                continue
            is_scalar = (op.type, name) == ("Repeat", "repeats") or name in (
                "ratio",
                "momentum",
                "limit",
            )
            if values.dtype.kind == "f" and (values.astype(FLOAT) != values).any():
                continue
            argument.Clear()
            argument.name = name
            if is_scalar:
                setattr(argument, "f" if values.dtype.kind == "f" else "i", values.item())
            else:
                (argument.floats if values.dtype.kind == "f" else argument.ints).extend(
                    values.ravel().tolist()
                )


def _flat(value: Any) -> list[Any]:
    value = list(value.values()) if isinstance(value, Mapping) else value
    return (
        [x for item in value for x in _flat(item)] if isinstance(value, list | tuple) else [value]
    )


def _names(role: str, given: Sequence[str] | None, count: int) -> list[str]:
    if given is None:
        return [role] if count == 1 else [f"{role}_{position}" for position in range(count)]
    if isinstance(given, str) or len(given) != count:
        raise UsageError(f"{role}_names must be a list of {count} names")
    return list(given)
