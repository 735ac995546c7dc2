"""The stages of an export, in order. Every call that exports comes through `run`."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from dragon_onnx import __version__
from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import Graph
from dragon_onnx.export import tensor_map, writer
from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.optimize import optimize
from dragon_onnx.export.targets import refusals
from dragon_onnx.export.tensor_map import Aliases
from dragon_onnx.export.translate import Translation, check_opset, translate
from dragon_onnx.formats import wire
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.shape_sweep import lower_at_larger_size
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.feeds import sample_warnings, with_rows_as_samples
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.output import Destination, deliver, write_verified
from dragon_onnx.pipeline.result import Conversion, conversion_of
from dragon_onnx.pipeline.target import Checks, forms_for
from dragon_onnx.pipeline.witnesses import Witness, witness_for
from dragon_onnx.samples import recordings, test_data
from dragon_onnx.verify.against import Evidence, require_reference_agrees
from dragon_onnx.verify.runtimes import Runtime
from dragon_onnx.verify.verification import Verification

# The numbers of a framework in this process, if there are any to compare.
LiveWitness = Callable[[Export], Evidence | None]

logger = logging.getLogger(__name__)


def run(
    source: Source,
    request: Request,
    options: ExportOptions,
    output: PathLike | None,
    live: LiveWitness | None = None,
    report: Callable[[Export], None] | None = None,
    witness: Witness | None = None,
) -> Conversion:
    """Run every stage. `report` gets the finished export, with every layer's reference result.

    `witness` is the one that the options name, if the caller has it already.
    """
    path = None if output is None else arguments.file_path(output, "output")
    if options.expect is not None:
        source = replace(source, files=source.files + recordings.files_of(options.expect))
    destination = _checked_before_work(source, options, path)
    checks = Checks.of(options)
    checks.check_files(path, source.files)
    if options.reduces:
        from dragon_onnx.pipeline import quantize  # slow, and most conversions do without

        request = with_rows_as_samples(source, request)
        quantize.check_request(request, options)
    export = prepare(source, request, options)
    export.keeps_layers = report is not None and options.verify
    if writer.needs_external_data(export.assembly):
        destination = Destination.checked(path, True, source.files)
    with nullcontext(witness) if witness else witness_for(options) as named:
        export.is_only_verified = not (live or named or report or options.reduces or checks.python)
        for evidence in filter(None, (x(export) for x in (live, named) if x)):
            export.agreements.append(require_reference_agrees(evidence))
    if export.agreements and options.verify:
        _note_evidence(export, options)
    saved = None if options.save_sample is None else export.sample()
    reduction, verified = None, partial(_deliver, export, checks.runtimes)
    if options.reduces:
        symmetric = any(x.symmetric_int8 for x in export.targets)
        export.assembly, verification, reduction = quantize.reduce(
            export, options, verified, checks.runtimes, symmetric
        )
    elif checks.python is not None:
        verification = verified(Destination(None, destination.external))
    with checks.in_toolchain(export, path) as target:
        if options.reduces or checks.python is not None:
            deliver(export.assembly, destination, None)
        else:
            verification = verified(destination)
    if options.save_sample is not None and saved is not None:
        test_data.save_sample(options.save_sample, *saved)
    if report is not None:
        report(export)
    return conversion_of(export, destination, verification, reduction, target)


def _note_evidence(export: Export, options: ExportOptions) -> None:
    evidence, key = export.agreements[-1].evidence, "dragon_onnx.against"
    names = evidence.framework, evidence.file and Path(evidence.file).name
    value = ", in ".join(filter(None, names)) + (" (as float32)" if options.reduces else "")
    if key not in options.metadata:
        export.assembly.model.metadata_props.add(key=key, value=_text(value))


def _checked_before_work(source: Source, options: ExportOptions, path: Path | None) -> Destination:
    if options.external_data and path is None:
        raise UsageError("external data needs an output file")
    check_opset(options.opset_version)
    destination = Destination.checked(path, options.external_data, source.files)
    if options.save_sample is not None:
        test_data.check_folder(options.save_sample, path)
        written = (options.save_sample / test_data.DATA_SET).resolve()
        if options.expect and written in map(Path.resolve, recordings.runs_in(options.expect)):
            raise UsageError("--save-sample would replace what --expect names", "Name another.")
    return destination


def prepare(source: Source, request: Request, options: ExportOptions) -> Export:
    """Lower, optimise, translate and assemble."""
    logger.info("checking the layers")
    lowered = lower(source, request).checked()
    larger = lower_at_larger_size(source, request, lowered)
    logger.info("translating")
    translation, aliases = translated(lowered.graph, options, source.title)
    assembly = assemble(
        translation,
        request.renamed_inputs,
        request.dynamic_axes,
        request.spare_constants,
        _metadata(source, options),
    )
    tensors = tensor_map.map_of(lowered.graph, aliases, assembly.model.graph, assembly.computed)
    key = f"dragon_onnx.{tensor_map.METADATA_KEY}"
    moved = tensor_map.to_metadata(tensors, lowered.result_names)
    if moved and key not in options.metadata:
        assembly.model.metadata_props.add(key=key, value=moved)
    export = Export(
        source, request, lowered, larger, translation.graph, assembly, tensors, forms_for(options)
    )
    for warning in (
        *lowered.log.warnings,
        *source.warnings,
        *sample_warnings(request, lowered.graph),
    ):
        export.warn(warning)
    return export


def translated(graph: Graph, options: ExportOptions, title: str) -> tuple[Translation, Aliases]:
    """Optimise and translate, and refuse what the target cannot run."""
    forms = forms_for(options)
    target = forms[0] if options.target else None
    passes = [step for x in forms for step in x.passes]
    graph, aliases = optimize(graph, passes) if options.optimize else (graph, {})
    if target is not None:
        refusals.check_inputs(target, graph, title)
    translation = translate(graph, options.opset_version, title, forms, options.optimize)
    if target is not None:
        refusals.check_nodes(target, translation, title)
        if target.rebuild:
            translation = Translation(graph, target.rebuild(graph, translation.builder), {})
    return translation, aliases


def _deliver(
    export: Export, runtimes: Sequence[Runtime], destination: Destination
) -> Verification | None:
    if runtimes:
        return write_verified(export, destination, runtimes)
    return deliver(export.assembly, destination, None)


def _metadata(source: Source, options: ExportOptions) -> dict[str, str]:
    files = {"model": source.model_file, "weights": source.weights_file}
    own = {"version": __version__, "format": source.format, **source.reading, **source.built_in}
    own |= source.metadata | ({"target": options.target} if options.target else {})
    own |= {role: path.name for role, path in files.items() if path}
    pairs = (
        {f"dragon_onnx.{key}": value for key, value in own.items()} | dict(options.metadata)
    ).items()
    return {_text(key): _text(value) for key, value in pairs}


def _text(value: object) -> str:
    """Return text that is safe to store: file names and arguments need not be valid UTF-8."""
    return wire.text(str(value).encode(errors="surrogateescape"))
