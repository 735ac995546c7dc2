"""Trace a call in a real Dragon 0.3.0, which is imported only when one is made."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_onnx.core.errors import UsageError, VerificationError
from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.dragon.options import DragonOptions
from dragon_onnx.frontends.loading import load
from dragon_onnx.interop.dragon.graph_def_tools import surgery_on_graph_def
from dragon_onnx.interop.dragon.recording import Recording
from dragon_onnx.interop.workspaces import WorkspaceWeights
from dragon_onnx.lowering.ssa import Program


@dataclass
class Trace:
    graph_def: Any
    weights: dict[str, Array]
    inputs: dict[str, Array]
    outputs: dict[str, Array]
    reads_sizes: bool  # the module's Python does, so it may have fixed one


class Call:
    def __init__(self, module: Callable[..., Any], examples: Any, owner: Any = None) -> None:
        """`owner` is the `vm.torch` callable that `module` merely passes its inputs on to."""
        try:
            import dragon
            from dragon.vm import torch
        except ImportError as error:
            raise UsageError(
                f"this call needs Dragon 0.3.0, which does not import: {error}"
            ) from error
        self.dragon = dragon
        self.module: Any = module
        self.owner: Any = module if owner is None else owner
        examples = examples if isinstance(examples, list | tuple) else [examples]
        self.is_torch = (
            owner is not None
            or isinstance(module, torch.nn.Module)
            or any(isinstance(x, torch.Tensor) for x in examples)
        )
        self.tensor_of = torch.from_numpy if self.is_torch else dragon.constant
        self.examples = list(map(self.array_of, examples))

    def array_of(self, value: Any) -> Array:
        if isinstance(value, np.ndarray):
            return value.copy()
        if not hasattr(value, "id"):
            raise UsageError(
                f"inputs and outputs must be tensors or arrays, not {type(value).__name__}"
            )
        if value._impl.size == 0:  # reading an empty tensor aborts the process
            return np.zeros(value._impl.dims, value.dtype)
        return np.array(value.numpy())

    def tensors(self, arrays: Sequence[Array]) -> list[Any]:
        return [self.tensor_of(np.array(x)) for x in arrays]  # copies, as it may work in place

    def run(self, arrays: Sequence[Array]) -> list[Array]:
        inputs = self.tensors(arrays)
        try:
            returned = self._call(inputs)
        except Exception as error:
            raise VerificationError(
                f"the module fails on inputs of {', '.join(show(x.shape) for x in arrays)}, where "
                f"its trace does not: {type(error).__name__}: {error}",
                "Leave out of `dynamic_axes` the axes that it cannot change.",
            ) from error
        return list(map(self.array_of, _flat(returned)))

    def _call(self, inputs: list[Any]) -> Any:
        """Call the module in eval mode, so that its running statistics do not change."""
        is_module = self.is_torch and hasattr(self.owner, "modules")
        modes = [(m, m.training) for m in self.owner.modules()] if is_module else []
        try:
            if any(training for _, training in modes):
                self.owner.eval()
            return self.module(*inputs)
        finally:
            for module, training in modes:
                module.training = training

    def _fetch(self, name: str) -> Array | None:
        values = WorkspaceWeights(self.dragon.get_workspace()).get(name)
        return None if values is None else np.array(values)

    def trace(self, input_names: Sequence[str] | None, output_names: Sequence[str] | None) -> Trace:
        inputs = self.tensors(self.examples)
        recording = Recording(self._fetch)
        if hasattr(self.module, "_attribute_cache"):  # a `dragon.function` runs a graph of its own
            returned = self.module(*inputs)
            built = self.module._attribute_cache[self.dragon.get_workspace()]
            for graph in built["graphs"]:
                recording.graph.MergeFromString(graph._def.SerializeToString())
            for argument in recording.graph.arg:
                if argument.name == "optimization":  # the comparison with Dragon shows its faults
                    argument.i = 1
            recording.reads_sizes = True
            ids = [getattr(x, "id", "") for x in built["inputs"]]
        else:
            with recording.running(self.is_torch):
                returned = self._call(inputs)
            ids = [x.id for x in inputs]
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
        graph = recording.graph
        graph.name, graph.type = getattr(self.module, "__name__", type(self.module).__name__), ""
        for name, y in zip(outs, outputs):
            graph.op.add(type="Identity", name=name, input=[y.id], output=[name])
        surgery_on_graph_def(graph, dict(zip(ids, ins)), ins, outs)
        live = WorkspaceWeights(self.dragon.get_workspace())
        _spell_out_arguments(graph, live)
        leaves = Program(load(graph, None, DragonOptions()).steps).leaves
        held = ChainMap(recording.first_values, live)  # type: ignore[arg-type]
        return Trace(
            graph,
            {name: np.array(held[name]) for name in leaves if name not in ins and name in held},
            dict(zip(ins, self.examples)),
            dict(zip(outs, map(self.array_of, outputs))),
            recording.reads_sizes,
        )


def _spell_out_arguments(graph: Any, live: Mapping[str, Array]) -> None:
    """Inline the `$NAME/...` arguments, since Dragon reuses the tensors behind them."""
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
