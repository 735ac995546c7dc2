"""Verify an ONNX file that anyone wrote against a source model, tensor by tensor."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from dragon_onnx.core.closeness import error_of, nan_share
from dragon_onnx.core.errors import UsageError, VerificationError, quoted
from dragon_onnx.core.graph import Array, Graph, Tensor
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.other_sizes import lower_at_smaller_size
from dragon_onnx.lowering.sample_sets import SampleInfo, count_of
from dragon_onnx.lowering.source import STATE_OUTPUT, Request, Source
from dragon_onnx.pipeline.samples import on_samples, sample_warnings, trial_on
from dragon_onnx.tools.onnx_files.reading import OnnxFile, blaming, declared_type
from dragon_onnx.tools.onnx_files.turned import turned_back, turned_results
from dragon_onnx.verify.judge import least_scale_of, replay
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Runtime
from dragon_onnx.verify.trial import Trial, make_trials, random_outputs, random_tensors

# What other converters append to a blob's or a layer's name.
_SUFFIXES = ("", "_input", "_Y", "_output", ":0")

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class LayerError:
    """One compared tensor. `error` is None if the shapes differ, or only one side is finite."""

    layer: str
    type: str
    tensor: str  # its name in the ONNX file
    error: float | None  # a share of the native tensor's largest value, with all errors before it
    agrees: bool  # given the file's own values for the compared tensors before it
    runtime: str = DEFAULT_RUNTIME.name  # in which it was worst


@dataclass(frozen=True)
class Comparison:
    """How an ONNX file agrees with a source model."""

    passed: bool
    first_difference: str | None  # the layer
    layers: list[LayerError]
    unmatched_outputs: list[str]  # of the file
    runtimes: list[str] = field(default_factory=list)
    tolerance: float | None = None  # if the caller set one
    built_in: dict[str, str] = field(default_factory=dict)  # what the source was given too
    samples: dict[str, SampleInfo] = field(default_factory=dict)  # by input
    precision: str | None = None  # "float16" or "int8", if the file says so

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)


def _match(name: str, known: Iterable[str]) -> str | None:
    return next(
        (stem for suffix in _SUFFIXES if (stem := name.removesuffix(suffix)) in known), None
    )


def _known_names(source: Source) -> dict[str, str]:
    """Map the names of tensors, and of layers with one result, to those tensors."""
    names = {name: name for step in source.steps for name in (*step.reads, *step.writes)}
    names = {s.origin.name: s.writes[0] for s in source.steps if len(s.writes) == 1} | names
    states = [name for step in source.steps for name in step.states]
    names |= {name + end: name + end for name in states for end in ("", STATE_OUTPUT)}
    return names


def matched_outputs(file: OnnxFile, source: Source) -> dict[str, str]:
    names = _known_names(source)
    return {o.name: names[name] for o in file.model.graph.output if (name := _match(o.name, names))}


def request_for(
    file: OnnxFile, source: Source, request: Request
) -> tuple[Request, dict[str, str], dict[str, str]]:
    """Ask for the part of the model that the file holds. Also map the file's ends to it."""
    names = _known_names(source)
    inputs, shapes, dtypes = {}, dict(request.shapes), dict(request.dtypes)
    for info in file.inputs:
        name = _match(info.name, names)
        if name is None and len(file.inputs) == len(source.inputs) == 1:
            [name] = source.inputs  # no choice is left, and a wrong pair cannot pass
            logger.warning("taking the file's only input, %r, for %r", info.name, name)
        if name is None:
            raise VerificationError(
                f"cannot match the input {info.name!r} of {file.path} to a tensor of "
                f"{source.title}",
                "Tensors are matched by name. The model's inputs are "
                f"{quoted(source.inputs) or 'not declared'}.",
            )
        name = inputs[info.name] = names.get(name, name)
        if name in request.constants:
            raise UsageError(
                f"{name!r} is an input of {file.path}", "Give its values with --sample."
            )
        shape, dtype = declared_type(info)
        own = source.inputs[name].shape if name in source.inputs else None
        if (
            shape is not None
            and _takes_shape(shape, request.samples.get(name))
            and shapes.get(name) is None
        ):
            fallback = own if own is not None and len(own) == len(shape) else (None,) * len(shape)
            shapes[name] = tuple(size or other for size, other in zip(shape, fallback))
        dtypes.setdefault(name, dtype)
    outputs = matched_outputs(file, source)
    if not outputs:
        raise VerificationError(
            f"nothing can be compared: cannot match any output of {file.path} "
            f"({quoted(o.name for o in file.model.graph.output)}) to a tensor of {source.title}",
            f"Tensors are matched by name. The model's outputs are {quoted(source.outputs)}.",
        )
    wanted = list(dict.fromkeys([*request.outputs, *outputs.values()]))
    absent = [name for name in source.outputs if name not in wanted]
    if absent and not request.outputs:
        logger.warning("the file has no output for %s, so only a part is compared", quoted(absent))
    return replace(request, shapes=shapes, dtypes=dtypes, outputs=wanted), inputs, outputs


def _takes_shape(shape: tuple[int | None, ...], sample: Array | None) -> bool:
    """A sample decides the shape, unless it is a stack of several for the file's batch."""
    if sample is None:
        return True
    return sample.ndim == len(shape) > 0 and len(sample) > (shape[0] or len(sample))


@dataclass(frozen=True)
class Pairing:
    """A file, the part of a source that it holds, and the source's names for the file's ends."""

    file: OnnxFile
    source: Source
    request: Request
    inputs: dict[str, str]
    outputs: dict[str, str]

    def compare(self, runtimes: Sequence[Runtime], tolerance: float | None) -> Comparison:
        """A layer's worst result counts, among all the inputs and runtimes."""
        file, outputs = self.file, self.outputs
        first = lower(self.source, self.request).checked()
        self._require_same_inputs(first)
        for warning in sample_warnings(self.request, first.graph):
            logger.warning("%s", warning)
        if random := random_outputs(first.graph):
            logger.warning("not compared, being random: %s", quoted(random))
        hint = "If it needs other inputs, give them with --input or --sample."
        worst: dict[str, LayerError] = {}
        with ExitStack() as stack:
            probes = list(_matches(file, first, outputs))
            runs = {x.name: stack.enter_context(file.opened(probes, x)) for x in runtimes}
            for lowered, trial in self._trials(first):
                feeds = {k: trial.feeds[trial.graph.inputs[own]] for k, own in self.inputs.items()}
                for runtime, run in runs.items():
                    with blaming(str(file.path), hint):
                        theirs = run(feeds)
                    theirs = _in_own_layout(file, lowered, trial, theirs)
                    names = _paired(file, trial, _matches(file, lowered, outputs), theirs, outputs)
                    for row in _layer_errors(lowered, trial, names, theirs, outputs, tolerance):
                        rows = worst.get(row.tensor), replace(row, runtime=runtime)
                        worst[row.tensor] = max(filter(None, rows), key=_badness)
        if not worst:
            raise VerificationError(
                "nothing can be compared: every matched tensor is empty or NaN"
                + ", or random" * bool(random)
            )
        differing = next((layer.layer for layer in worst.values() if not layer.agrees), None)
        return Comparison(
            differing is None,
            differing,
            list(worst.values()),
            [output.name for output in file.model.graph.output if output.name not in outputs],
            list(runs),
            tolerance,
            self.source.built_in,
            {name: x.info for name, x in self.request.sample_sets.items()},
            file.recorded("precision"),
        )

    def _require_same_inputs(self, lowered: Lowered) -> None:
        path, inputs = self.file.path, self.inputs
        if lacking := [name for name in lowered.states if name not in inputs.values()]:
            raise VerificationError(
                f"{path} has no input for {quoted(lacking)}, which the model keeps between calls",
                "If every call starts afresh, pass --stateless.",
            )
        if extra := [name for name, own in inputs.items() if own not in lowered.graph.inputs]:
            raise VerificationError(f"{path} has the inputs {quoted(extra)}, which the model lacks")

    def _trials(self, first: Lowered) -> Iterator[tuple[Lowered, Trial]]:
        """Run the source at each size, and then on one further sample at a time."""

        def wanted(lowered: Lowered) -> list[Tensor]:
            matched = _matches(self.file, lowered, self.outputs).values()
            return [*lowered.graph.outputs.values(), *chain.from_iterable(matched)]

        smaller = lower_at_smaller_size(self.source, self.request, first)
        sizes = {x.graph: x for x in (first, smaller) if x}
        trials = make_trials(list(sizes), lambda graph: wanted(sizes[graph]))
        yield from ((sizes[trial.graph], trial) for trial in trials)
        places = range(1, count_of(self.request.sample_sets))
        for lowered, feeds in on_samples(self.source, self.request, first, places):
            yield lowered, trial_on(lowered.graph, feeds, wanted(lowered), trials[0])


def _badness(row: LayerError) -> tuple[bool, float]:
    return not row.agrees, np.inf if row.error is None else row.error


def _matches(file: OnnxFile, lowered: Lowered, outputs: dict[str, str]) -> dict[str, list[Tensor]]:
    """Map the file's tensors to those of the source that each may be."""
    candidates = _candidates(lowered)
    stems = {
        name: stem
        for node in file.model.graph.node
        for name in node.output
        if (stem := _match(name, candidates))
    }
    merged = _merged_away(lowered, set(stems.values()))
    matches = {name: _with_merged(candidates[stem], merged) for name, stem in stems.items()}
    matches = {name: [x] for name, x in turned_results(file, lowered).items()} | matches
    return matches | {
        name: [lowered.graph.outputs.get(own) or lowered.tensors[own]]
        for name, own in outputs.items()
    }


def _in_own_layout(
    file: OnnxFile, lowered: Lowered, trial: Trial, theirs: Mapping[str, Array]
) -> dict[str, Array]:
    turned = turned_results(file, lowered)
    found = {
        name: turned_back(trial.expected[turned[name]], x) if name in turned else x
        for name, x in theirs.items()
    }
    return {name: x for name, x in found.items() if x is not None}


def _paired(
    file: OnnxFile,
    trial: Trial,
    matches: Mapping[str, list[Tensor]],
    theirs: Mapping[str, Array],
    outputs: dict[str, str],
) -> dict[Tensor, str]:
    """Return the file's name for each tensor that can be compared."""
    expected, names = trial.expected, dict[Tensor, str]()
    random = random_tensors(trial.graph)
    for name, tensors in matches.items():
        if not isinstance(theirs.get(name), np.ndarray) or theirs[name].dtype.kind not in "biuf":
            if name in outputs:
                raise VerificationError(
                    f"the output {name!r} of {file.path} is not a tensor of numbers"
                )
            continue
        if not random.isdisjoint(tensors):  # in place, the name may stand for the random value
            continue
        values = {x: _like(expected[x], theirs[name], name in outputs) for x in tensors}
        # Converters disagree about which value of a blob that is written in place keeps its name.
        best = min(reversed(values), key=lambda x: error_of(expected[x], values[x]))
        # An inner tensor of another size only happens to have the name.
        is_it = name in outputs or (best not in names and values[best].size == expected[best].size)
        if is_it and expected[best].size and nan_share(expected[best]) < 1:
            names[best] = name
    return names


def _layer_errors(
    lowered: Lowered,
    trial: Trial,
    names: Mapping[Tensor, str],
    theirs: Mapping[str, Array],
    outputs: dict[str, str],
    tolerance: float | None,
) -> Iterator[LayerError]:
    expected = trial.expected
    actual = {x: _like(expected[x], theirs[name], name in outputs) for x, name in names.items()}
    differences = replay(list(actual), trial.feeds, actual)
    selected = _after_a_selection(trial.graph) & differences.keys()
    origins = {x: step.origin for step in lowered.steps[::-1] for x in step.results or ()}
    for tensor in sorted(actual, key=lambda x: x.producer.order if x.producer else -1):
        origin = origins.get(tensor) or (tensor.producer and tensor.producer.origin)
        error = error_of(expected[tensor], actual[tensor], least_scale_of(tensor))
        layer, kind = (origin.name, origin.type) if origin else (tensor.name, "Input")
        agrees = tensor not in differences or differences[tensor].agrees
        if tolerance is not None:
            # After a selection, a near-tie that fell the other way would exceed any tolerance.
            alone = differences[tensor].error if tensor in selected else error
            agrees = min(error, alone) <= tolerance
        yield LayerError(layer, kind, names[tensor], error if np.isfinite(error) else None, agrees)


def _after_a_selection(graph: Graph) -> set[Tensor]:
    found: set[Tensor] = set()
    for node in graph.nodes:
        if node.op.discrete or not found.isdisjoint(node.inputs):
            found.update(node.outputs)
    return found


def _candidates(lowered: Lowered) -> dict[str, list[Tensor]]:
    """Map the names of blobs, of layers and of our own tensors to what each may stand for."""
    candidates: dict[str, list[Tensor]] = {}
    for step in lowered.steps:
        for name, tensor in zip(step.writes, step.results or ()):
            for key in {name, tensor.name, step.origin.name}:
                candidates.setdefault(key, []).append(tensor)
    return candidates


def _merged_away(lowered: Lowered, named: set[str]) -> dict[Tensor, Tensor]:
    """Map a layer's input to its result, if the file names neither the layer nor the result."""
    merged = {}
    blobs = named - {step.origin.name for step in lowered.steps}  # in place, a name is both
    for step in lowered.steps:
        made = {x for node in step.nodes for x in node.outputs}
        read = {x for node in step.nodes for x in node.inputs if not x.constant} - made
        if len(read) == len(step.results or ()) == 1:
            [x], [y] = read, step.results or []
            if (
                y in made
                and not any(node.op.random for node in step.nodes)
                and x.size == y.size
                and not (step.origin.name in named or y.name in blobs)
            ):
                merged[x] = y
    return merged


def _with_merged(tensors: list[Tensor], merged: dict[Tensor, Tensor]) -> list[Tensor]:
    """A node that does two layers' work, as for BatchNorm and Scale, may have the first's name."""
    x, later = tensors[-1], []
    while x in merged:
        x = merged[x]
        later.append(x)
    return later[::-1] + tensors  # the last wins a tie


def _like(expected: Array, actual: Array, is_output: bool) -> Array:
    """An inner tensor may have gained or lost axes of length 1."""
    same_axes = [n for n in expected.shape if n != 1] == [n for n in actual.shape if n != 1]
    return actual.reshape(expected.shape) if same_axes and not is_output else actual
