"""The stage after verification: make the float16 or int8 model that is delivered instead."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from dragon_onnx.core.errors import UsageError, quoted
from dragon_onnx.core.samples import draw
from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.lowering.sample_sets import Batch, batches_of, count_of
from dragon_onnx.lowering.source import Request
from dragon_onnx.pipeline.delivery import Target
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.options import MIN_AGREEMENTS, ExportOptions
from dragon_onnx.precision import int8
from dragon_onnx.precision.result import Reduction
from dragon_onnx.precision.search import Evidence, Search
from dragon_onnx.verify.exported import Verification
from dragon_onnx.verify.runtimes import runtimes_named


def check_request(request: Request, options: ExportOptions) -> None:
    """Refuse, before any work, what no model could be reduced with."""
    if options.precision != "int8":
        return
    if options.opset_version < int8.LOWEST_OPSET:
        raise UsageError(f"int8 needs opset {int8.LOWEST_OPSET} or later", "Leave out --opset.")
    if count_of(request.sample_sets) < 2:
        raise UsageError(
            "int8 needs at least two samples: half calibrate it, and half measure its agreement",
            "Give a folder of real inputs, best 100 or more: --sample NAME=FOLDER",
        )


def reduce(
    export: Export, options: ExportOptions, deliver: Callable[[Target], Verification | None]
) -> tuple[Assembly, Verification | None, Reduction]:
    """Have the float32 model delivered out of sight, and return the reduced one."""
    evidence = _evidence(export, options)
    least = options.min_agreement
    with tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
        path = Path(folder, "float32.onnx")
        target = Target(path, writer.needs_external_data(export.assembly))
        verification = deliver(target)
        size = sum(file.stat().st_size for file in (path, target.data_file) if file)
        search = Search(options.precision, export.assembly, export.optimized, path, evidence)
        assembly, reduction = search.run(
            MIN_AGREEMENTS[options.precision] if least is None else least,
            runtimes_named(options.runtimes if options.verify else ()),
            size,
        )
    for warning in search.warnings:
        export.warn(warning)
    own = {"precision": reduction.type, "agreement": json.dumps(asdict(reduction))}
    for key, value in own.items():
        if f"dragon_onnx.{key}" not in options.metadata:
            assembly.model.metadata_props.add(key=f"dragon_onnx.{key}", value=value)
    return assembly, verification, reduction


def _evidence(export: Export, options: ExportOptions) -> Evidence:
    sets, inputs = export.request.sample_sets, export.lowered.graph.inputs
    exported = dict(zip(inputs, (info.name for info in export.assembly.model.graph.input)))
    lacking = [name for name in inputs if name not in sets]
    drawn = {name: draw(inputs[name]) for name in lacking}
    unknown = [name for name in lacking if name not in export.lowered.states]
    if unknown and options.precision == "int8":
        raise UsageError(
            f"int8 needs real values for every input, but there are none for {quoted(unknown)}",
            "Give them with --sample, or fix them with --constant.",
        )

    def from_samples(places: Sequence[int]) -> Iterator[Batch]:
        for batch in batches_of(sets, places):
            given = drawn | batch.feeds
            feeds = {exported[k]: np.asarray(given[k], x.dtype) for k, x in inputs.items()}
            yield replace(batch, feeds=feeds)

    def from_trials(places: Sequence[int]) -> Iterator[Batch]:
        for trial in (export.trials[place] for place in places):
            yield Batch({exported[k]: trial.feeds[x] for k, x in trial.graph.inputs.items()}, None)

    if unknown:
        return Evidence(len(export.trials), from_trials, is_random=True)
    return Evidence(count_of(sets), from_samples, is_random=False)
