"""Give every write a name of its own, and keep only the steps that lead to the outputs."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Origin
from dragon_onnx.lowering.source import Log, Step
from dragon_onnx.ops.reshaping import reshape


class Version(NamedTuple):
    """One value of a name. Number 0 is the value from before any step wrote it."""

    name: str
    number: int

    @property
    def full_name(self) -> str:
        """The name that reaches this value even if a later step overwrites it."""
        return f"{self.name}/Version_{self.number}"


@dataclass
class Renamed:
    step: Step
    reads: list[Version]
    writes: list[Version]


@dataclass
class _Memory:
    """Storage that several names are views of, and the last write to it in place."""

    latest: Version | None = None
    writer: Origin | None = None
    seen_by: dict[str, Version | None] = field(default_factory=dict)


class Program:
    """A source's steps in single-assignment form."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.steps: list[Renamed] = []
        self.leaves: dict[str, Origin] = {}  # names read before any write, and who reads first
        self.written: dict[str, Version] = {}  # the last value that a step itself wrote
        self.placeholders: dict[str, Version] = {}
        self._counts: dict[str, int] = {}
        self._memory: dict[str, _Memory] = {}
        for step in steps:
            self._add(step)

    def current(self, name: str) -> Version:
        """Return the value that reading the name would give now."""
        memory = self._memory.get(name)
        if memory and memory.latest and memory.writer and memory.seen_by[name] != memory.latest:
            memory.seen_by[name] = memory.latest
            reads = [memory.latest, Version(name, self._counts.get(name, 0))]
            origin = replace(memory.writer, type=f"{memory.writer.type}, through a view")
            step = Step(origin, [], [name], _see_write_through_view)
            self.steps.append(Renamed(step, reads, [self._next(name)]))
        return Version(name, self._counts.get(name, 0))

    def _next(self, name: str) -> Version:
        self._counts[name] = self._counts.get(name, 0) + 1
        return Version(name, self._counts[name])

    def _add(self, step: Step) -> None:
        reads = [self.current(name) for name in step.reads]
        for version in reads:
            if version.number == 0:
                self.leaves.setdefault(version.name, step.origin)
        writes = [self._next(name) for name in step.writes]
        self.steps.append(Renamed(step, reads, writes))
        for version in writes:
            name = version.name
            self.written[name] = version
            if step.is_placeholder:
                self.placeholders[name] = version
            if step.is_view and reads:
                memory = self._memory.setdefault(
                    reads[0].name, _Memory(seen_by={reads[0].name: None})
                )
                self._memory[name], memory.seen_by[name] = memory, memory.latest
            elif name in step.reads and name in self._memory:
                memory = self._memory[name]
                memory.latest = memory.seen_by[name] = version
                memory.writer = step.origin
            else:
                self._memory.pop(name, None)

    def needed(self, outputs: Iterable[Version], given: Collection[Version]) -> list[Renamed]:
        """Return the steps that the outputs depend on, not looking behind the given values."""
        wanted = set(outputs).difference(given)
        kept = []
        for renamed in reversed(self.steps):
            if not wanted.isdisjoint(renamed.writes):
                kept.append(renamed)
                wanted.update(version for version in renamed.reads if version not in given)
        return kept[::-1]


def _see_write_through_view(inputs: list[Tensor], log: Log) -> Sequence[Tensor]:
    written, view = inputs
    # A write of another size or type cannot have gone to the same memory.
    fits = written.size == view.size and written.dtype == view.dtype
    return [reshape(written, view.shape) if fits else view]
