"""The work of `convert`: from its arguments to a file and a result."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragon_onnx import __version__
from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.export import sample, writer
from dragon_onnx.export.translate import DEFAULT_OPSET
from dragon_onnx.formats import files, wire
from dragon_onnx.formats.files import PathLike
from dragon_onnx.formats.onnx_file import ONNX_FILE
from dragon_onnx.interop.keras import is_keras_model, is_whole, require_keras_agrees
from dragon_onnx.lowering.source import Source
from dragon_onnx.pipeline import arguments
from dragon_onnx.pipeline.export import Export, prepare
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.result import Conversion, tensor_infos
from dragon_onnx.verify.exported import Verification


def run_conversion(
    model: Any,
    weights: Any,
    output: PathLike | None,
    cross_check: Callable[[Export], None] | None = None,
    *,
    opset_version: int | None = None,
    verify: bool = True,
    optimize: bool = True,
    external_data: bool = False,
    metadata: Mapping[str, object] | None = None,
    save_sample: PathLike | None = None,
    **model_options: Any,
) -> Conversion:
    """`cross_check` compares the native run with a live framework, before anything is written."""
    options = ModelOptions(**model_options)
    target = None if output is None else arguments.file_path(output, "output")
    sample_folder = None if save_sample is None else arguments.path(save_sample, "save_sample")
    with options.opened(model, weights) as (source, request):
        if target is not None:
            files.check_target(target, source.files, ONNX_FILE)
        if sample_folder is not None:
            sample.check_folder(sample_folder, target)
        opset = DEFAULT_OPSET if opset_version is None else opset_version
        export = prepare(source, request, opset, optimize=optimize)
        for key, value in _metadata(source, model, metadata).items():
            export.assembly.model.metadata_props.add(key=key, value=value)
        external = external_data or writer.needs_external_data(export.assembly)
        if external and target is None:
            raise UsageError("external data, which a model above 2 GiB has, needs an output file")
        if external and target is not None:
            writer.check_data_file(target, source.files)
        if verify and is_keras_model(model):
            _require_keras_agrees(model, export, options)
        if verify and cross_check is not None:
            cross_check(export)
        if sample_folder is not None:
            export.run_natively()
        if target is None:
            verification = export.verify() if verify else None
        else:
            verification = export.write(target, verify=verify, external=external)
        if sample_folder is not None:
            sample.save_sample(sample_folder, *export.sample())
        return _result(source, export, target, external, verification)


def _require_keras_agrees(model: Any, export: Export, options: ModelOptions) -> None:
    """A part of a model, or one with preprocessing, is read rightly if the whole is."""
    if is_whole(export, options):
        require_keras_agrees(model, export, options)
        return
    shapes = {k: v for k, v in (options.inputs or {}).items() if k in export.source.inputs}
    plain = replace(
        options,
        inputs=shapes,
        outputs=None,
        constants=None,
        samples=None,
        dtypes=None,
        dynamic_axes=None,
        mean=None,
        scale=None,
        swap_rb=False,
    )
    try:
        with plain.opened(model, None) as (source, request):
            require_keras_agrees(model, prepare(source, request, DEFAULT_OPSET), plain)
    except ModelError:
        export.warn("the whole model does not convert, so Keras's prediction was not compared")


def _metadata(source: Source, model: Any, given: Mapping[str, object] | None) -> dict[str, str]:
    own: dict[str, object] = {
        "dragon_onnx.version": __version__,
        "dragon_onnx.format": source.format,
    }
    if isinstance(model, str | os.PathLike):
        own["dragon_onnx.model"] = Path(model).name
    if source.weights_file is not None:
        own["dragon_onnx.weights"] = source.weights_file.name
    # A file's name, or a word of the command line, need not be valid UTF-8.
    pairs = (own | dict(arguments.mapping(given, "metadata"))).items()
    return {_text(key): _text(value) for key, value in pairs}


def _text(value: object) -> str:
    return wire.text(str(value).encode(errors="surrogateescape"))


def _result(
    source: Source,
    export: Export,
    target: Path | None,
    external: bool,
    verification: Verification | None,
) -> Conversion:
    graph = export.assembly.model.graph
    whole = export.assembly.whole() if target is None else None
    data = writer.data_file_of(target) if target and external else None
    size = (
        whole.ByteSize() if whole else sum(path.stat().st_size for path in (target, data) if path)
    )
    return Conversion(
        output=target,
        format=source.format,
        opset_version=export.assembly.model.opset_import[0].version,
        inputs=tensor_infos(graph.input),
        outputs=tensor_infos(graph.output),
        nodes=len(graph.node),
        size=size,
        external_data=data,
        weights=source.weights_file,
        folded=[step.origin.name for step in export.lowered.steps if step.is_folded],
        warnings=export.warnings,
        verification=verification,
        model=whole,
        files=list(dict.fromkeys(source.files)),
        states=export.lowered.states,
    )
