"""What a target is: the forms that a program gets right, what it cannot run, and how to run it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dragon_onnx.core.graph import Array, Graph
from dragon_onnx.core.operator import Operator
from dragon_onnx.export.optimize.rewriter import Pass
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import OnnxNode, Value

Results = Value | Sequence[Value] | None
# Gets an ONNX node before it is added, with the shapes of its inputs and outputs. It returns other
# values for the outputs, or None to keep the node, which it may have changed. What a form emits
# goes through the forms too.
Form = Callable[[Builder, OnnxNode], Results]
# As `Operator.translate`, with the operator first. None leaves it to the operator.
Translator = Callable[..., Results]

# A port of a toolchain's file: its "name", "shape" and "dtype", and its "layout" in words, which is
# empty if the axes are the ONNX file's.
PortFacts = dict[str, Any]
# The values of the inputs, and the expected outputs, each by its name in the ONNX file.
RunData = tuple[dict[str, Array], dict[str, Array]]
Outcome = tuple[str, list[PortFacts], list[PortFacts], list[list[Array]]]


@dataclass(frozen=True)
class Toolchain:
    """A converter with its own file format, which is run in another process."""

    # Converts model.onnx in the current folder to `model` plus each suffix, and runs that. It
    # returns the toolchain's name and version, its inputs, its outputs, and each run's results in
    # the ONNX file's order, shapes and layout. Only its source reaches the other interpreter, so
    # it imports all that it uses. It raises ImportError if the version does not suit.
    run: Callable[[list[RunData]], Outcome]
    modules: tuple[str, ...]  # which show that it is installed
    install: str  # how to install it, as a sentence
    suffixes: tuple[str, ...]
    precision: str = "float32"  # that it computes in
    tolerance: float = 1e-3  # as a fraction of the output's largest value


@dataclass(frozen=True)
class Target:
    name: str
    title: str
    passes: Sequence[Pass] = ()  # run after the optimiser's own
    translators: Mapping[type[Operator], Translator] = field(default_factory=dict)
    forms: Mapping[str, Form] = field(default_factory=dict)  # by the type of ONNX node
    # Names what it cannot run in a node of the finished file, as in "a Slice with steps".
    objection: Callable[[OnnxNode], str | None] = lambda node: None
    check_graph: Callable[[Graph], None] = lambda graph: None  # raises ModelError
    # Emits the accepted nodes again, into a new builder, for a change that needs the whole graph.
    rebuild: Callable[[Graph, Builder], Builder] | None = None
    needs_fixed_sizes: bool = False
    input_types: tuple[str, ...] = ()  # if not all
    opsets: tuple[int, ...] = ()  # if not all
    refused_precisions: Mapping[str, str] = field(default_factory=dict)  # with what to do instead
    symmetric_int8: bool = False
    toolchain: Toolchain | None = None
    not_run: str = ""  # why, if it has neither a toolchain nor a runtime of the same name
