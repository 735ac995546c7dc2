"""Verify an ONNX file that anyone wrote against a source model, tensor by tensor."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

from dragon_onnx.core.errors import ModelError, UsageError, VerificationError, quoted
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.export.tensor_map import MappedValue
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.shape_sweep import lower_at_larger_size
from dragon_onnx.lowering.source import STATE_OUTPUT, Request, Source
from dragon_onnx.pipeline.export import Subject, reference_runs
from dragon_onnx.pipeline.feeds import sample_warnings
from dragon_onnx.pipeline.witnesses import Witness
from dragon_onnx.samples.sets import SampleInfo
from dragon_onnx.tools.onnx_files.name_matching import match, matching_of
from dragon_onnx.tools.onnx_files.reader import OnnxFile, blaming, declared_type
from dragon_onnx.tools.onnx_files.real_errors import real_errors
from dragon_onnx.verify.against import Against
from dragon_onnx.verify.layer_errors import LayerError, layer_errors
from dragon_onnx.verify.runtimes import Runtime
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import TestCase, named_tensors, random_outputs

logger = logging.getLogger(__name__)


class Ends(NamedTuple):
    """The model's names for the file's inputs and outputs."""

    inputs: dict[str, str]
    outputs: dict[str, str]


@dataclass(frozen=True)
class Comparison:
    """How well an ONNX file agrees with a source model.

    Attributes:
        passed: Whether the file gives the model's numbers.
        first_difference: The first layer that does not agree, if any.
        layers: The error of each compared tensor.
        unmatched_outputs: The file's outputs that match no tensor of the model.
        runtimes: The runtimes that ran the file.
        tolerance: The largest error that was accepted, if the caller set one.
        built_in: The steps in the file, such as a mean, that the source model was given too.
        samples: For each input that had samples, how they were fed.
        precision: "float16" or "int8", if the file says so.
        against: The comparison with real numbers, if those took the source model's place.
    """

    passed: bool
    first_difference: str | None
    layers: list[LayerError]
    unmatched_outputs: list[str]
    runtimes: list[str] = field(default_factory=list)
    tolerance: float | None = None
    built_in: dict[str, str] = field(default_factory=dict)
    samples: dict[str, SampleInfo] = field(default_factory=dict)
    precision: str | None = None
    against: Against | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        data = asdict(self)
        return data | {"verification": {"against": data["against"]}} if self.against else data


def _known_names(source: Source) -> dict[str, str]:
    """Map the names of tensors, and of layers with one result, to those tensors."""
    names = {name: name for step in source.steps for name in (*step.reads, *step.writes)}
    names = {s.origin.name: s.writes[0] for s in source.steps if len(s.writes) == 1} | names
    states = [name for step in source.steps for name in step.states]
    names |= {name + end: name + end for name in states for end in ("", STATE_OUTPUT)}
    return names


def matched_outputs(file: OnnxFile, source: Source) -> dict[str, str]:
    names = _known_names(source)
    return {o.name: names[name] for o in file.model.graph.output if (name := match(o.name, names))}


def request_for(file: OnnxFile, source: Source, request: Request) -> tuple[Request, Ends]:
    """Request the part of the model that the file holds, and map its inputs and outputs to it."""
    names = _known_names(source)
    inputs, shapes, dtypes = {}, dict(request.shapes), dict(request.dtypes)
    for info in file.inputs:
        name = match(info.name, names)
        if name is None and len(file.inputs) == len(source.inputs) == 1:
            [name] = source.inputs  # there is only one choice, and a wrong pair would fail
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
    return replace(request, shapes=shapes, dtypes=dtypes, outputs=wanted), Ends(inputs, outputs)


def _takes_shape(shape: tuple[int | None, ...], sample: Array | None) -> bool:
    """Whether to take the file's shape: there is no sample, or it is a stack of several."""
    if sample is None:
        return True
    return sample.ndim == len(shape) > 0 and len(sample) > (shape[0] or len(sample))


def compare(
    file: OnnxFile,
    source: Source,
    request: Request,
    ends: Ends,
    runtimes: Sequence[Runtime],
    tolerance: float | None,
    witness: Witness | None = None,
) -> Comparison:
    lowered = lower(source, request).checked()
    _require_same_inputs(file, lowered, ends.inputs)
    for warning in sample_warnings(request, lowered.graph):
        logger.warning("%s", warning)
    if random := random_outputs(lowered.graph):
        logger.warning("random outputs are not compared: %s", quoted(random))
    tensors = matching_of(file, lowered, *ends)
    compared = tensors.compared
    wanted = partial(named_tensors, names=compared)
    test_cases = reference_runs(source, request, lowered, None, wanted)
    sessions = [_NamedSession(file.path, tensors, runtime) for runtime in runtimes]
    measure = partial(layer_errors, sessions, probed=compared, tolerance=tolerance)
    if witness is None:
        layers, against = measure(test_cases), None
    else:
        evidence = witness(Subject(source, request, lowered, _larger(source, request, lowered)))
        layers, against = real_errors(evidence, measure, test_cases, tolerance, tensors.outputs)
    if not layers:
        kinds = "empty, NaN or random" if random else "empty or NaN"
        raise VerificationError(f"nothing can be compared: every matched tensor is {kinds}")
    differing = next((layer.layer for layer in layers if not layer.agrees), None)
    return Comparison(
        differing is None,
        differing,
        layers,
        [output.name for output in file.model.graph.output if output.name not in ends.outputs],
        [runtime.name for runtime in runtimes],
        tolerance,
        source.built_in,
        {name: x.info for name, x in request.sample_sets.items()},
        file.recorded("precision"),
        against,
    )


def _larger(source: Source, request: Request, lowered: Lowered) -> Lowered | None:
    """Another's file may leave an axis open that the model cannot change."""
    with suppress(ModelError):
        return lower_at_larger_size(source, request, lowered)
    return None


class _NamedSession(Session):
    """A session whose errors name the file, and give hints that suit `verify`."""

    def run(self, test_case: TestCase, probed: Iterable[str]) -> Mapping[Tensor, MappedValue]:
        title = str(self.path)
        with blaming(title, f"Only a file that runs in {self.runtime.name} can be checked."):
            self.load(probed)
        with blaming(title, "If it needs other inputs, give them with --input or --sample."):
            return super().run(test_case, probed)


def _require_same_inputs(file: OnnxFile, lowered: Lowered, inputs: Mapping[str, str]) -> None:
    if lacking := [name for name in lowered.states if name not in inputs.values()]:
        raise VerificationError(
            f"{file.path} has no input for {quoted(lacking)}, which the model keeps between calls",
            "If every call starts afresh, pass --stateless.",
        )
    if extra := [name for name, own in inputs.items() if own not in lowered.graph.inputs]:
        raise VerificationError(
            f"{file.path} has the inputs {quoted(extra)}, which the model lacks"
        )
