"""Match recorded numbers to a graph, which may have steps around the model, or be a part of it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import UsageError, VerificationError, quoted
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.problems import Origin
from dragon_onnx.core.sizes import is_dynamic, show
from dragon_onnx.core.tolerance import nan_share
from dragon_onnx.lowering.lower import Lowered
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.recorder.script import layer_key
from dragon_onnx.verify.against import RealRun
from dragon_onnx.verify.test_case import TestCase, random_outputs

_ADDED = ("preprocessing of", "layout of", "type of")  # the kinds of step that flags add


class ModelTensors:
    """The tensors that the source framework has too, by the names that it knows."""

    def __init__(self, source: Source, request: Request, lowered: Lowered) -> None:
        self.source, self.lowered, self.graph = source, lowered, lowered.graph
        self.inputs = {k: x for k, x in self.graph.inputs.items() if k not in lowered.states}
        self.constants = {k: lowered.tensors[k] for k in request.constants if k in lowered.tensors}
        self.results: dict[str, Tensor] = {}
        self.origins: dict[Tensor, Origin] = {}
        own = [step for step in source.steps if step.origin.kind not in _ADDED]
        writers = {name: step.origin for step in own for name in step.writes}
        uses, outputs = Counter(step.origin.name for step in own), self.graph.outputs
        origins = {step.origin for step in own}  # without those for a write through a view
        turned: dict[str, Tensor] = {}
        for step in lowered.steps:
            for position, (name, x) in enumerate(zip(step.writes, step.results or ())):
                if step.origin.kind not in _ADDED:
                    self.origins.setdefault(x, step.origin)
                    if uses[step.origin.name] == 1 and step.origin in origins:
                        self.results[layer_key(step.origin.name, position)] = x
                    if writers.get(name) == step.origin or name in outputs:
                        self.results[name] = x
                elif self.origins and name in self.results:
                    turned[name] = x
                elif name in self.inputs and not self.origins:
                    self.inputs[name] = x
        for name in (*self.inputs, *self.constants):
            self.results.pop(name, None)
        self._turned = {name: x for name, x in turned.items() if name in self.results}

    def feeds_of(self, test_case: TestCase) -> dict[str, Array]:
        """Return what the model itself gets in a test case, after the steps that we added."""
        feeds = self.from_zero_states(test_case.feeds)
        values = reference.run([*self.inputs.values(), *self.constants.values()], feeds)
        return {name: values[x] for name, x in (self.inputs | self.constants).items()}

    def from_zero_states(self, feeds: Mapping[Tensor, Array]) -> dict[Tensor, Array]:
        return {
            x: np.zeros_like(y) if x.name in self.lowered.states else y for x, y in feeds.items()
        }

    def require_own_form(self, title: str) -> None:
        if form := self.source.built_in.get("detections"):
            raise UsageError(
                f"{title} has no result in the form of --detections {form}",
                "Check the model without --detections. Then convert it with that flag alone.",
            )

    def fits_export(self, values: Mapping[str, Array]) -> bool:
        inputs = self.graph.inputs.items()
        return all(_fits(x, _like(x, values[name])) for name, x in inputs if name in values)

    def run_of(
        self,
        values: Mapping[str, Array],
        title: str,
        *,
        of_export: bool = False,
        sent: TestCase | None = None,
    ) -> RealRun:
        """`of_export`: the inputs and outputs are the export's. `sent`: the inputs came from it."""
        graph, results = self.graph, self.results
        if of_export:
            results = results | {k: x for k, x in graph.outputs.items() if k not in graph.inputs}
        else:
            self.require_own_form(title)
        found = {x: _like(x, values[name]) for name, x in results.items() if name in values}
        for name, x in () if of_export else self._turned.items():
            if results[name] in found and _fits(results[name], found[results[name]]):
                found |= reference.run([x], {results[name]: found[results[name]]})
        for name, x in self.constants.items():
            if name in values and not _are_same(reference.value_of(x), values[name]):
                raise UsageError(
                    f"{title} has other values for {name!r} than --constant gives",
                    "Check the model without that flag, or record it with those values.",
                )
        if sent is not None and all(
            _are_same(x, values.get(name)) for name, x in self.feeds_of(sent).items()
        ):
            return RealRun(graph, self.from_zero_states(sent.feeds), found, self.origins)
        inputs = {k: graph.inputs[k] for k in self.inputs} if of_export else self.inputs
        feeds = {x: _fed(name, x, values, title) for name, x in inputs.items()}
        return RealRun(graph, feeds | self._states(feeds, values, title), found, self.origins)

    def _states(
        self, feeds: Mapping[Tensor, Array], values: Mapping[str, Array], title: str
    ) -> dict[Tensor, Array]:
        """A state that was not recorded starts at zero, for the recorded batch."""
        pairs = (pair for x, y in feeds.items() for pair in zip(x.shape, y.shape))
        sizes = {id(n): size for n, size in pairs if is_dynamic(n)}
        states = {name: self.graph.inputs[name] for name in self.lowered.states}
        return {
            x: _fed(name, x, values, title)
            if name in values
            else np.zeros([sizes.get(id(n), n) for n in x.shape], x.dtype)
            for name, x in states.items()
        }

    def lacking(self, run: RealRun) -> list[str]:
        """Return the outputs that a framework could have given, but that the run lacks."""
        known = {*self.lowered.states.values(), *random_outputs(self.graph), *self.graph.inputs}
        own = {name: self.results.get(name, x) for name, x in self.graph.outputs.items()}
        return [name for name, x in own.items() if x not in run.results and name not in known]

    def require_an_output(self, run: RealRun, names: Iterable[str], title: str) -> None:
        real = run.comparable()
        if not any(x in real and nan_share(real[x]) < 1 for x in self._ends()):
            raise VerificationError(
                f"nothing can be compared: {title} has no numbers for an output that is not random",
                f"The outputs are {quoted(self.graph.outputs)}; it has {quoted(names) or 'none'}.",
            )

    def _ends(self) -> list[Tensor]:
        outputs = self.graph.outputs
        return [*outputs.values(), *(self.results[x] for x in outputs if x in self.results)]


def _fits(x: Tensor, values: Array) -> bool:
    sizes = zip(x.shape, values.shape)
    return x.rank == values.ndim and all(is_dynamic(n) or n == size for n, size in sizes)


def _are_same(ours: Array, theirs: Array | None) -> bool:
    if theirs is None or ours.size != theirs.size:
        return False
    return np.array_equal(ours.ravel(), theirs.ravel().astype(ours.dtype), equal_nan=True)


def _like(x: Tensor, values: Array) -> Array:
    """Some frameworks give every tensor two or four axes, and drop or add those of length 1."""
    values = np.asarray(values, x.dtype) if x.dtype.kind == "f" else values
    while values.ndim > x.rank and 1 in (values.shape[0], values.shape[-1]):
        values = values[..., 0] if values.shape[-1] == 1 else values[0]
    if values.ndim < x.rank and np.squeeze(values).shape == tuple(n for n in x.shape if n != 1):
        return values.reshape(tuple(map(int, x.shape)))
    return values


def _fed(name: str, x: Tensor, values: Mapping[str, Array], title: str) -> Array:
    if name not in values:
        raise UsageError(
            f"{title} has no values for the input {name!r}",
            f"It has {quoted(values)}. Record every input under its name, or cut elsewhere.",
        )
    fed = _like(x, values[name])
    if not _fits(x, fed):
        raise UsageError(
            f"in {title}, {name!r} is {show(fed.shape)}, but the export takes {show(x.shape)}",
            "Give that shape with --input, or let those axes change with --dynamic.",
        )
    if x.dtype.kind != "f" and not np.array_equal(fed, fed.astype(x.dtype)):
        raise UsageError(
            f"in {title}, {name!r} has values that are not {x.dtype}, which the export takes",
            "Record whole numbers, or leave out --dtype.",
        )
    return np.asarray(fed, x.dtype)
