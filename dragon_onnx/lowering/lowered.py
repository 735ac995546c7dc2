"""The result of lowering a source."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from dragon_onnx.core.errors import refusal
from dragon_onnx.core.graph import Graph, Node, Tensor
from dragon_onnx.core.problems import Finding, Origin
from dragon_onnx.lowering.source import Log


@dataclass
class StepRecord:
    origin: Origin
    writes: Sequence[str]
    results: list[Tensor] | None = None  # None if it failed, or a step before it did
    nodes: list[Node] = field(default_factory=list)
    weights: list[Tensor] = field(default_factory=list)
    refusals: list[Finding] = field(default_factory=list)  # why it failed by itself

    @property
    def is_folded(self) -> bool:
        return bool(self.results) and all(tensor.constant for tensor in self.results or ())


@dataclass
class Lowered:
    """A source lowered at one input size. If there are problems, the graph is incomplete."""

    title: str
    graph: Graph
    log: Log
    steps: list[StepRecord] = field(default_factory=list)
    tensors: dict[str, Tensor] = field(default_factory=dict)  # the last value of each name
    fixes_size: bool = False  # a problem is that a dynamic size met a fixed one
    states: dict[str, str] = field(default_factory=dict)  # inputs, and the outputs that feed them
    open_size: int | None = None  # taken for the dynamic axes that have no size of their own

    lacks_factor: int = 1  # a problem is that a size is not a multiple of it

    @property
    def result_names(self) -> list[str]:
        """The names of the tensors that the steps give, in order."""
        return list(dict.fromkeys(x.name for step in self.steps for x in step.results or ()))

    def checked(self) -> Lowered:
        if self.log.problems:
            raise refusal(f"cannot convert {self.title}", self.log.problems)
        return self
