"""Turn the needed steps of a source into a graph, collecting every problem on the way."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from math import lcm

import numpy as np

from dragon_onnx.core.errors import (
    ModelError,
    UsageError,
    counted,
    did_you_mean,
    problems_of,
    quoted,
)
from dragon_onnx.core.graph import FLOAT, Graph, Names, Tensor, ancestors, constant
from dragon_onnx.core.problems import Finding, Origin
from dragon_onnx.core.progress import tracked
from dragon_onnx.core.sizes import FixedSizeError, IndivisibleError
from dragon_onnx.lowering.cuts import with_cut
from dragon_onnx.lowering.empty_windows import EmptyWindows
from dragon_onnx.lowering.example_shapes import at_fitting_size
from dragon_onnx.lowering.inputs import OPEN_SIZES, InputMaker
from dragon_onnx.lowering.lowered import Lowered, StepRecord
from dragon_onnx.lowering.source import STATE_OUTPUT, Input, Log, Request, Source
from dragon_onnx.lowering.ssa import Program, Renamed, Version

__all__ = ["Lowered", "StepRecord", "lower"]

logger = logging.getLogger(__name__)


def lower(
    source: Source,
    request: Request,
    resize: Callable[[int], int] = int,
    open_size: int | None = None,
) -> Lowered:
    """Lower what the request needs. `resize` changes the size of each dynamic input axis.

    An axis without a size takes `open_size` or, by default, one that suits the model.
    """
    request = _with_inner_shapes(source, request)

    def lower_at(size: int) -> Lowered:
        maker = InputMaker(request, source.inputs, size, resize)
        lowered = _Lowering(source, request, maker).run()
        lowered.open_size = size if maker.used_open_size else None
        return lowered

    first = lower_at(open_size or OPEN_SIZES[0])
    return at_fitting_size(first, lower_at) if first.open_size and not open_size else first


def _with_inner_shapes(source: Source, request: Request) -> Request:
    """Find the shapes of inner tensors that are named as inputs without one."""
    written = {name for step in source.steps for name in step.writes}
    unshaped = [
        name
        for name, shape in request.shapes.items()
        if shape is None and name in written and name not in (*source.inputs, *request.samples)
    ]
    if not unshaped:
        return request
    shapes = {name: shape for name, shape in request.shapes.items() if name not in unshaped}
    front = lower(source, Request(shapes, constants=request.constants, outputs=unshaped))
    if any(name not in front.tensors or front.tensors[name].missing for name in unshaped):
        front.checked()  # otherwise its problems lie in the part that is cut off
    found = {name: front.tensors[name] for name in unshaped}
    return replace(
        request,
        shapes={**request.shapes, **{name: tuple(map(int, x.shape)) for name, x in found.items()}},
        dtypes={**{name: x.dtype for name, x in found.items()}, **request.dtypes},
    )


class _Lowering:
    def __init__(self, source: Source, request: Request, maker: InputMaker) -> None:
        self.source, self.request, self.maker = source, request, maker
        self.program, self.log = Program(source.steps), Log()
        self.values: dict[Version, Tensor] = {}
        self.inputs: dict[str, Tensor] = {}
        self.known = [*source.inputs, *self.program.written, *self.program.leaves, *source.outputs]
        self.state_names = {
            name + ending
            for step in source.steps
            for name in step.states
            for ending in ("", STATE_OUTPUT)
        }.difference(self.known)
        self.names = Names([*self.known, *self.state_names])
        self.fixes_size, self.lacks_factor = False, 1
        self.empty_windows = EmptyWindows()

    def run(self) -> Lowered:
        source, request, program = self.source, self.request, self.program
        shaped, wanted, fixed = (
            [name for name in names if name not in self.state_names]
            for names in (request.shapes, request.outputs, request.constants)
        )
        versions = {x.full_name: x for step in program.steps for x in step.writes}
        earlier = {x: versions[x] for x in wanted if x in versions and x not in self.known}
        self._require_known([*shaped, *(name for name in wanted if name not in earlier), *fixed])
        outputs = {x: earlier.get(x) or program.current(x) for x in wanted or source.outputs}
        if not outputs:
            self.log.problems.append(Finding("it has no outputs", "Name some with --output."))
        if source.outputs_warning and not request.outputs:
            self.log.warnings.append(source.outputs_warning)
        given = {self._given(name): name for name in (*shaped, *fixed)}
        steps = program.steps if request.every_step else program.needed(outputs.values(), given)
        reads = {version: step.step.origin for step in steps[::-1] for version in step.reads}
        self._make_leaves(given, {**dict.fromkeys(outputs.values()), **reads})
        results = list(map(self._lower, tracked(steps, "layers")))
        if problems := self.log.problems:
            self.log.problems = with_cut(problems, program, steps, outputs.values(), self.values)
        tensors = {version.name: tensor for version, tensor in self.values.items()}
        named = dict(self._named(outputs))
        states = self._add_states(named)
        graph = Graph(source.name, self.inputs, named)
        if not self.log.problems:
            self._require_inputs(
                [*request.dtypes, *request.samples], request.dynamic_axes, [*outputs, *named]
            )
        lowered = Lowered(source.title, graph, self.log, results, tensors, self.fixes_size, states)
        return replace(lowered, lacks_factor=self.lacks_factor)

    def _add_states(self, outputs: dict[str, Tensor]) -> dict[str, str]:
        pairs = {}
        for state in (state for state in self.log.states if state.last is not None):
            assert state.last is not None
            name = state.first.name
            if name in self.inputs or not {name, name + STATE_OUTPUT} <= self.state_names:
                self.log.problems.append(
                    Finding(
                        f"a recurrent layer's state needs the names {name!r} and "
                        f"{name + STATE_OUTPUT!r}, and one is taken",
                        "Rename that layer or, if every call starts afresh, pass --stateless.",
                    )
                )
                continue
            self.maker.adopt(state.first)
            pairs[name] = name + STATE_OUTPUT
            self.inputs[name], outputs[pairs[name]] = state.first, state.last
        return pairs

    def _require_known(self, names: Iterable[str]) -> None:
        known = set(self.known)
        for name in names:
            if name not in known:
                hint = self._layer_hint(name) or did_you_mean(name, dict.fromkeys(self.known))
                raise UsageError(f"{self.source.title} has no tensor named {name!r}", hint)

    def _layer_hint(self, name: str) -> str | None:
        steps = [step for step in self.source.steps if step.origin.name == name]
        if not (results := list(dict.fromkeys(x for step in steps for x in step.writes))):
            return None
        kind = "a layer" if steps[0].origin.kind == "layer" else "an operator"
        noun = "top" if "caffe" in self.source.format else "result"
        if len(results) > 1:
            noun += "s"
        return f"{name!r} is {kind}, with the {noun} {quoted(results)}. Name a tensor instead."

    def _require_inputs(
        self, names: list[str], dynamic: Iterable[str], outputs: Iterable[str]
    ) -> None:
        inputs = list(dict.fromkeys([*self.inputs, *self.source.inputs, *self.request.constants]))
        for name in (*names, *(name for name in dynamic if name not in outputs)):
            if name not in inputs:
                raise UsageError(f"{name!r} is not an input", did_you_mean(name, inputs))

    def _given(self, name: str) -> Version:
        """Return the version that a given name means: an input's first, any other name's last."""
        if name in self.program.placeholders:
            return self.program.placeholders[name]
        is_leaf = name in self.source.inputs or name in self.program.leaves
        return Version(name, 0) if is_leaf else self.program.written.get(name, Version(name, 0))

    def _make_leaves(self, given: dict[Version, str], read: dict[Version, Origin | None]) -> None:
        source, request = self.source, self.request
        leaves = {version.name: version for version in read if version.number == 0}
        leaves.update((name, version) for version, name in given.items())
        missing = {}
        order = [*source.inputs, *request.shapes, *self.program.leaves, *leaves]
        for name in (name for name in dict.fromkeys(order) if name in leaves):
            version, declared = leaves[name], source.inputs.get(name)
            asked = request.shapes.get(name) is not None or name in request.samples
            if name in request.constants:
                self.values[version] = self.maker.constant(name, declared)
            elif asked or (declared and (declared.shape is not None or not source.explain_missing)):
                self._make_input(version, declared or Input())
            elif name in source.weights and not declared:
                self.values[version] = constant(source.weights[name], name=name)
            else:
                missing[name] = read[version]
                self.values[version] = Tensor(
                    (), FLOAT, name, None, True, np.zeros((), FLOAT), missing=True
                )
        if missing:
            self.log.problems += (source.explain_missing or _explain_missing)(missing)

    def _make_input(self, version: Version, declared: Input) -> None:
        try:
            self.values[version] = self.maker.make(version.name, declared)
        except ModelError as error:
            self.log.problems += problems_of(error)
            return
        self.inputs[version.name] = self.values[version]
        if declared.transform is not None:
            self.log.warnings.append(declared.transform.warning())

    def _lower(self, renamed: Renamed) -> StepRecord:
        step = renamed.step
        record, earlier_states = StepRecord(step.origin, step.writes), len(self.log.states)
        inputs = [self.values[version] for version in renamed.reads if version in self.values]
        is_reached = len(inputs) == len(renamed.reads) and not (inputs and inputs[0].missing)
        try:
            record.refusals = step.check()
            if is_reached and not record.refusals:
                results = list(step.lower(inputs, self.log))[: len(renamed.writes)]
                if len(results) < len(renamed.writes):
                    raise ModelError(
                        f"it has {counted(len(renamed.writes), 'output')}, but makes {len(results)}"
                    )
                record.results = self.empty_windows.checked(results)
        except UsageError:
            raise
        except Exception as error:
            logger.debug("lowering %s failed", step.origin, exc_info=True)
            self.fixes_size |= isinstance(error, FixedSizeError)
            if isinstance(error, IndivisibleError):
                self.lacks_factor = lcm(self.lacks_factor, error.factor)
            if isinstance(error, NameError) or not any(tensor.missing for tensor in inputs):
                record.refusals = problems_of(error, step.origin)
        self.log.problems += record.refusals
        stored = [x for x in inputs if x.name in self.source.weights and x.constant]
        absent = [x for x in inputs if x.missing and x.rank]
        record.weights, self.log.weights = [*stored, *absent, *self.log.weights], []
        for version, tensor in zip(renamed.writes, record.results or ()):
            tensor.name = tensor.name or self._name(version)
            self.values.setdefault(version, tensor)
        self._adopt(record, earlier_states)
        return record

    def _name(self, version: Version) -> str:
        """Name a version. The last version of a name keeps it, unless an input has it."""
        if self.program.written.get(version.name) == version and version.name not in self.inputs:
            return version.name
        return self.names.fresh(version.full_name)

    def _adopt(self, record: StepRecord, earlier_states: int) -> None:
        """Mark the step's new nodes as its own, and name their results after it."""
        states = [x.last for x in self.log.states[earlier_states:] if x.last is not None]
        record.nodes = ancestors(
            [*(record.results or ()), *states],
            stop=lambda x: bool(x.producer and x.producer.origin),
        )
        for node in record.nodes:
            node.origin = record.origin
            for tensor in (*node.inputs, *node.outputs):
                if not tensor.name:
                    role = type(tensor.producer.op).__name__ if tensor.producer else "constant"
                    tensor.name = self.names.fresh(f"{record.origin.name}/{role}")

    def _named(self, outputs: dict[str, Version]) -> Iterable[tuple[str, Tensor]]:
        for name, version in outputs.items():
            if (tensor := self.values.get(version)) is None:
                continue
            if self.inputs.get(name, tensor) is not tensor:
                self.log.warnings.append(
                    f"{name!r} is an input and is then overwritten, so the output is "
                    f"{tensor.name!r}"
                )
                yield tensor.name, tensor
            else:
                yield name, tensor


def _explain_missing(readers: dict[str, Origin | None]) -> list[Finding]:
    hint = "Check the name, and that whatever writes it comes first: a graph cannot have a cycle."
    return [
        Finding(f"it reads {name!r}, which nothing before it makes", hint, origin)
        for name, origin in readers.items()
    ]
