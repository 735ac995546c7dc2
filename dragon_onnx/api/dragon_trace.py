"""Trace a call in a real Dragon 0.3.0, which is imported only when one is made."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from dragon_onnx import schemas
from dragon_onnx.api.graph_def_tools import surgery_on_graph_def
from dragon_onnx.api.live_weights import WorkspaceWeights
from dragon_onnx.errors import UsageError
from dragon_onnx.frontends.loading import load
from dragon_onnx.frontends.source import ReadOptions
from dragon_onnx.frontends.ssa import Program
from dragon_onnx.graph import FLOAT, Array


@dataclass
class Trace:
    graph_def: Any
    weights: dict[str, Array]
    inputs: dict[str, Array]
    outputs: dict[str, Array]


class Call:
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

    def trace(self, input_names: Sequence[str] | None, output_names: Sequence[str] | None) -> Trace:
        inputs = self.tensors(self.examples)
        with self.dragon.onnx.record() as tape:
            tape._tracing = True  # or vm.torch records nothing
            with _first_values(tape, self.dragon.get_workspace()) as overwritten:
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
        weights = {name: np.array(overwritten.get(name, live[name])) for name in leaves}
        return Trace(
            graph,
            weights,
            dict(zip(ins, self.examples)),
            dict(zip(outs, map(self.array_of, outputs))),
        )


@contextmanager
def _first_values(tape: Any, workspace: Any) -> Iterator[dict[str, Array]]:
    """Yield a dict that gains each tensor that is overwritten before any operator has made it.

    The tape sees an operator just before it runs, which is the last chance to copy such a tensor.
    """
    first_values: dict[str, Array] = {}
    written: set[str] = set()
    add_element = tape.add_element

    def copy_and_add(element: Any) -> None:
        op = schemas.GraphDef030().op.add()
        op.MergeFromString(element.SerializeAs())
        for name in set(op.output).intersection(op.input) - written:
            if (values := WorkspaceWeights(workspace).get(name)) is not None:
                first_values[name] = np.array(values)
        written.update(op.output)
        add_element(element)

    tape.add_element = copy_and_add
    try:
        yield first_values
    finally:
        del tape.add_element  # a cycle could keep tensors beyond their workspace, which crashes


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
