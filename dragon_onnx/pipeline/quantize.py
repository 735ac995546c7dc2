"""The stage after verification: make the float16 or int8 model that is delivered instead."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from dragon_onnx.core.errors import UsageError, quoted
from dragon_onnx.core.random_inputs import Indices, draw
from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.lowering.source import Request
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.options import MIN_AGREEMENTS, ExportOptions
from dragon_onnx.pipeline.output import Destination
from dragon_onnx.precision import int8
from dragon_onnx.precision.evaluate import CalibrationData, Samples, split_samples
from dragon_onnx.precision.network import Network
from dragon_onnx.precision.result import Reduction
from dragon_onnx.precision.search import Search
from dragon_onnx.precision.task import Task
from dragon_onnx.samples.sets import Batch, batches_of, count_of
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Runtime
from dragon_onnx.verify.verification import Verification


def check_request(request: Request, options: ExportOptions) -> None:
    """Check the precision options before any work is done."""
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
    export: Export,
    options: ExportOptions,
    deliver: Callable[[Destination], Verification | None],
    runtimes: Sequence[Runtime],
    symmetric: bool,
) -> tuple[Assembly, Verification | None, Reduction]:
    """Export and verify the float32 model in a temporary folder, and return the reduced one.

    `symmetric` makes int8 signed, with zero points of 0 and float32 biases, as TensorRT needs.
    """
    evidence = _evidence(export, options)
    least, source = options.min_agreement, export.source
    runtimes = runtimes or [DEFAULT_RUNTIME]
    network = Network(export.assembly, export.optimized)
    task = Task(
        export.optimized,
        export.assembly,
        network.weighted_layers(network.nodes),
        options.metrics,
        channels_last=source.channels_last and "channels_last" not in source.built_in,
    )
    with tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
        path = Path(folder, "float32.onnx")
        destination = Destination(path, writer.needs_external_data(export.assembly))
        verification = deliver(destination)
        size = sum(file.stat().st_size for file in (path, destination.data_file) if file)
        search = Search(options.precision, network, task, path, evidence, runtimes, symmetric)
        assembly, reduction = search.run(
            MIN_AGREEMENTS[options.precision] if least is None else least, size
        )
    for warning in search.warnings:
        export.warn(warning)
    # Times differ from run to run, and the file must not.
    record = {key: value for key, value in asdict(reduction).items() if key != "latency"}
    own = {"precision": reduction.type, "agreement": json.dumps(record)}
    for key, value in own.items():
        if f"dragon_onnx.{key}" not in options.metadata:
            assembly.model.metadata_props.add(key=f"dragon_onnx.{key}", value=value)
    return assembly, verification, reduction


def _evidence(export: Export, options: ExportOptions) -> CalibrationData:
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

    if unknown and set(options.metrics.values()) - {"psnr"}:
        raise UsageError(
            f"--metric needs samples for {quoted(unknown)}, since random inputs have no class",
            "Give them with --sample, or leave out --metric.",
        )

    def from_samples(places: Sequence[int]) -> Iterator[Batch]:
        for batch in batches_of(sets, places):
            given = drawn | batch.feeds
            feeds = {exported[k]: np.asarray(given[k], x.dtype) for k, x in inputs.items()}
            yield replace(batch, feeds=feeds)

    def from_test_cases(places: Sequence[int]) -> Iterator[Batch]:
        for test_case in (export.test_cases[place] for place in places):
            yield Batch(
                {exported[k]: test_case.feeds[x] for k, x in test_case.graph.inputs.items()}, None
            )

    def shuffled(batch: Batch) -> Batch:
        rng, feeds = np.random.default_rng(0), dict(batch.feeds)
        for name, x in inputs.items():
            values = feeds[exported[name]]
            if x.sampler is None or isinstance(x.sampler, Indices):  # others, as boxes, have a form
                feeds[exported[name]] = rng.permutation(values.ravel()).reshape(values.shape)
        return replace(batch, feeds=feeds)

    if unknown:
        return split_samples(
            Samples(range(len(export.test_cases)), from_test_cases, True), shuffled
        )
    return split_samples(Samples(range(count_of(sets)), from_samples, False), shuffled)
