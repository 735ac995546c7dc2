"""Make a source of a GraphDef and its weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.frontends.dragon.float16 import IN_030, IN_2019
from dragon_onnx.frontends.dragon.generations import TABLES
from dragon_onnx.frontends.dragon.options import DRAGON_030, DragonOptions
from dragon_onnx.frontends.dragon.reader import GraphFile
from dragon_onnx.frontends.dragon.steps import UNUSED_SLOT, OperatorStep, tensor_name
from dragon_onnx.frontends.dragon.undecided import either_step
from dragon_onnx.frontends.dragon.v030.memory_plan import note_memory_plan
from dragon_onnx.lowering.layouts import takes_channels_last
from dragon_onnx.lowering.source import Input, Source, Step
from dragon_onnx.lowering.ssa import Program

_TRACED_AXES = "traced_axes"  # a graph argument, which Dragon itself ignores


def mark_traced_axes(graph: Any, axes: Mapping[str, Sequence[int]]) -> None:
    """Record, for each input, the axes that a trace holds for only at the example's size."""
    for name in filter(axes.get, axes):
        graph.arg.add(name=_TRACED_AXES, s=name.encode(), ints=axes[name])


def dragon_source(
    file: GraphFile,
    title: str,
    weights: Mapping[str, Array],
    weights_title: str | None,
    options: DragonOptions,
) -> Source:
    graph = file.graph
    operators = _operators(file, file.generation, options)
    if file.fits_both and options.format is None:
        readings = zip(*(_operators(file, generation, options) for generation in TABLES))
        steps = [either_step(old, new) for old, new in readings]
    else:
        steps = [operator.step() for operator in operators]
    traced = {tensor_name(x.s): tuple(x.ints) for x in graph.arg if x.name == _TRACED_AXES}
    inputs = {
        name: Input(traced_axes=traced.get(name, ())) for name in map(tensor_name, graph.input)
    }
    outputs = list(dict.fromkeys(map(tensor_name, graph.output))) or _unread(operators)

    def explain(readers: dict[str, Origin | None]) -> list[Finding]:
        return _explain_missing(readers, steps, inputs, weights, weights_title)

    # A graph need not list its inputs, and a workspace may get its weights later.
    ends = dict.fromkeys(Program(steps).leaves, Input())
    return Source(
        title,
        tensor_name(graph.name),
        file.generation,
        steps,
        inputs,
        outputs,
        weights,
        explain,
        channels_last=takes_channels_last(steps, ends, usual=False),
    )


def _operators(file: GraphFile, generation: str, options: DragonOptions) -> list[OperatorStep]:
    graph, table = file.graph, TABLES[generation]
    training = any(argument.name == "phase" and argument.s == b"TRAIN" for argument in graph.arg)
    operators = []
    for position, op in enumerate(graph.op):
        kind = tensor_name(op.type)
        name = tensor_name(op.name) or f"{kind}_{position + 1}"
        origin = Origin("operator", name, kind, file.lines.get(position))
        unknown_fields = file.unknown_fields.get(position, ())
        operator = OperatorStep(op, origin, table.get(kind), unknown_fields, training, options)
        device = (op if op.HasField("device_option") else graph).device_option
        operator.on_cpu = device.device_type == device.PROTO_CPU
        operator.takes_float16 = kind in (IN_030 if generation == DRAGON_030 else IN_2019)
        operators.append(operator)
    _note_later_uses(operators, set(map(tensor_name, graph.output)))
    level = next((argument.i for argument in graph.arg if argument.name == "optimization"), 1)
    if "optimization" not in options.ignore_fields:
        note_memory_plan(operators, list(map(tensor_name, graph.output)), level)
    return operators


def _note_later_uses(operators: list[OperatorStep], outputs: set[str]) -> None:
    """Record which values are used later, for operators that share or update memory."""
    overwritten: set[str] = set()
    last_read = dict.fromkeys(outputs, len(operators))  # of the value that a name holds here
    next_write: dict[str, int] = {}
    for position, operator in reversed(list(enumerate(operators))):
        ends = [
            last_read.pop(name, position if outputs else len(operators))
            for name in operator.outputs
        ]
        end = max(ends, default=position)
        operator.read_again = frozenset(last_read.keys() & operator.inputs)
        operator.rewritten_early = frozenset(
            name for name in operator.inputs if name in next_write and next_write[name] <= end
        )
        next_write.update(dict.fromkeys(operator.outputs, position))
        reads = operator.inputs[:1] if operator.ignores_statistics else operator.inputs
        for name in reads if operator.handler else ():  # a gradient is cut off, or refused
            last_read.setdefault(name, position)
        names = operator.inputs + operator.outputs
        operator.is_overwritten_later = not overwritten.isdisjoint(names)
        if not (operator.handler and operator.handler.is_view):
            overwritten.update(name for name in operator.outputs if name in operator.inputs)


def _unread(operators: list[OperatorStep]) -> list[str]:
    unread: dict[str, None] = {}
    for operator in operators:
        for name in operator.step().reads:
            unread.pop(name, None)
        unread.update(dict.fromkeys(operator.outputs))
    return [name for name in unread if name != UNUSED_SLOT]


def _explain_missing(
    readers: dict[str, Origin | None],
    steps: list[Step],
    inputs: Mapping[str, Input],
    weights: Mapping[str, Array],
    weights_title: str | None,
) -> list[Finding]:
    hint = "Give an input's shape with --input NAME=1,3,224,224 (in Python: value_info)."
    if not readers.keys() <= inputs.keys():
        hint += (
            f" A weight must be in {weights_title}."
            if weights_title
            else " Weights come from a snapshot."
        )
    shown = ", ".join(readers)
    problems = [
        Finding(f"Could not find value info of inputs: {shown}", hint, code=Code.MISSING_SHAPE)
    ]
    read = {name for step in steps for name in step.reads}
    if weights and read.isdisjoint(weights):
        problems.append(
            Finding(
                f"{weights_title} holds names such as {next(iter(weights))!r}, none of which the "
                "graph reads",
                "A checkpoint is keyed by attribute path and a graph by tensor id, so they do not "
                "fit together. Save both with dragon_onnx.save_traced, or export with "
                "export_module.",
                code=Code.MISSING_WEIGHTS,
            )
        )
    writers = {name: step for step in steps[::-1] for name in step.writes if name not in step.reads}
    problems += [
        Finding(
            f"it reads {name!r} before {writers[name].origin} writes it",
            "Operators run in order, so the graph has a cycle or is out of order.",
            reader,
        )
        for name, reader in readers.items()
        if name in writers and name not in inputs
    ]
    return problems
