"""Tables of a model's layers, and of the layers that can be converted."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

from typing_extensions import Unpack

from dragon_onnx.core.errors import ModelError, describe, problems_of
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding, Problem
from dragon_onnx.core.sizes import SymbolicDim
from dragon_onnx.export.translate import check_opset, translate
from dragon_onnx.frontends.frontend import SupportedLayer
from dragon_onnx.frontends.loading import check_format, formats
from dragon_onnx.interop.live import opened
from dragon_onnx.lowering.flops import multiply_adds
from dragon_onnx.lowering.lower import Lowered, StepRecord, lower
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.fixes import offering_fixes, with_fixes
from dragon_onnx.pipeline.keywords import ModelKeywords
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions
from dragon_onnx.pipeline.result import TensorInfo


@dataclass(frozen=True)
class LayerInfo:
    """One layer of a model. A field that depends on an unknown shape is None.

    Attributes:
        name: Its name in the model.
        type: Its type, such as "Convolution".
        status: "translated" into ONNX nodes, "folded" into a constant, or "unsupported".
        needed: Whether an output depends on it.
        shapes: The shapes of its results.
        parameters: The number of its weights.
        multiply_adds: Its work in convolutions, matrix products and recurrent cells.
        reason: Why it is unsupported, if it is.
    """

    name: str
    type: str
    status: str
    needed: bool
    shapes: list[tuple[int, ...]] | None
    parameters: int | None
    multiply_adds: int | None
    reason: str | None


@dataclass(frozen=True)
class Inspection:
    """A model's layers, and the problems that prevent converting it.

    Attributes:
        format: The model's format, such as "caffe".
        inputs: Its inputs, by name.
        outputs: Its outputs' names.
        layers: Its layers, in order.
        parameters: The number of weights in all layers.
        multiply_adds: The sum over all layers.
        problems: A line of text for each kind of problem.
        problem_details: Every problem, as data. It is empty if the model would convert.
        reading: How the files were understood, such as the `fork`.
    """

    format: str
    inputs: dict[str, TensorInfo]
    outputs: list[str]
    layers: list[LayerInfo]
    parameters: int
    multiply_adds: int
    problems: list[str]
    problem_details: list[Problem] = field(default_factory=list)
    reading: dict[str, str] = field(default_factory=dict)

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self)


def inspect_model(
    model: Any,
    weights: Any = None,
    *,
    opset_version: int | None = None,
    **options: Unpack[ModelKeywords],
) -> Inspection:
    """List a model's layers. It needs no weights, and a layer that is refused does not stop it.

    The options are those of `convert` that describe the model.
    """
    exporting = ExportOptions.among({"opset_version": opset_version})
    check_opset(exporting.opset_version)
    opener, given = partial(opened, model, weights), ModelOptions(**options)
    advise = partial(with_fixes, opener=opener, options=given, exporting=exporting)
    with offering_fixes(opener, given, exporting), opener(given) as (source, request):
        return inspect_source(source, request, exporting.opset_version, advise)


def inspect_source(
    source: Source,
    request: Request,
    opset: int,
    advise: Callable[[list[Finding]], list[Finding]] = list,
) -> Inspection:
    wanted = lower(source, request)
    wanted.log.problems = advise(wanted.log.problems)
    try:
        translate(wanted.graph, opset, source.title)
    except ModelError as error:
        return inspection_of(source, request, wanted, advise(problems_of(error)))
    return inspection_of(source, request, wanted, [])


def inspection_of(
    source: Source, request: Request, wanted: Lowered, untranslated: list[Finding]
) -> Inspection:
    everything = wanted
    if len(wanted.steps) < len(source.steps):
        everything = lower(source, replace(request, every_step=True))
    needed = {step.origin for step in wanted.steps}
    reasons = {problem.origin: problem.message for problem in untranslated}
    # A softmax loss that is exported as its probabilities has a second, refused step.
    sound = needed - {step.origin for step in wanted.steps if step.refusals}
    layers = [
        _layer(step, step.origin in needed, reasons.get(step.origin))
        for step in everything.steps
        if not (step.refusals and step.origin in sound)
    ]
    problems = list(dict.fromkeys(wanted.log.problems + untranslated))
    stored = {x for step in everything.steps for x in step.weights}
    return Inspection(
        source.format,
        {name: _info(x) for name, x in wanted.graph.inputs.items()},
        list(request.outputs or source.outputs),
        layers,
        sum(int(x.size) for x in stored),
        sum(layer.multiply_adds or 0 for layer in layers),
        _sentences(problems),
        [problem.published() for problem in problems],
        source.reading,
    )


def _sentences(problems: list[Finding]) -> list[str]:
    """Give each kind of problem one line, with its next step."""
    # Leaving the weights out is usual here, and one line says it for all the layers.
    problems = [replace(p, origin=None) if p.code is Code.NO_WEIGHTS else p for p in problems]
    joined = [replace(p, message=f"{p.message}. {p.hint}") if p.hint else p for p in problems]
    return list(describe(joined, hints=False))


def _info(x: Tensor) -> TensorInfo:
    return TensorInfo(
        tuple(n.label if isinstance(n, SymbolicDim) else n for n in x.shape), x.dtype.name
    )


def _layer(step: StepRecord, needed: bool, reason: str | None) -> LayerInfo:
    reason = "; ".join(problem.message for problem in step.refusals) or reason
    status = "unsupported" if reason else "folded" if step.is_folded else "translated"
    if step.results is None:
        return LayerInfo(
            step.origin.name, step.origin.type, status, needed, None, None, None, reason
        )
    shapes = [tuple(map(int, x.shape)) for x in step.results]
    counts = sum(int(x.size) for x in step.weights), sum(map(multiply_adds, step.nodes))
    return LayerInfo(step.origin.name, step.origin.type, status, needed, shapes, *counts, reason)


def supported_layers(format: str | None = None) -> list[SupportedLayer]:
    """List the layer and operator types that can be converted, of one format or of all."""
    check_format(format)
    return [
        layer
        for name in ([format] if format else formats())
        for layer in sorted(formats()[name].layers(name), key=lambda layer: layer.type)
    ]


def supported_forks(format: str | None = None) -> list[dict[str, Any]]:
    """List what `fork` takes, each with the layers that it adds or reads differently."""
    return [
        fork
        for name, frontend in formats().items()
        if format in (None, name)
        for fork in frontend.forks(name)
    ]
