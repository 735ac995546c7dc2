"""Load the samples that `--sample` names into a request, and run the model on them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import UsageError, did_you_mean, quoted
from dragon_onnx.core.graph import Array, Graph, Tensor
from dragon_onnx.core.random_inputs import PIXELS, draw
from dragon_onnx.core.sizes import IMAGE_RANK, OpenShape
from dragon_onnx.lowering.images import input_shapes
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.source import Input, Request, Source
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.request import pictures_and_folders
from dragon_onnx.samples.files import Slot, rows_of, sample_set
from dragon_onnx.samples.sets import SampleInfo, SampleSet, batches_of, count_of
from dragon_onnx.verify.test_case import TestCase


def with_images_fitted(source: Source, request: Request) -> Request:
    """Fit single images to their inputs: they may lack a batch axis, or use either layout."""
    shapes, samples = input_shapes(source, replace(request, samples={})), dict(request.samples)
    for name, values in request.samples.items():
        if len(shape := shapes.get(name) or ()) == IMAGE_RANK:
            fitted = Slot(name, shape, values.dtype, source.channels_last).fitted(values)
            samples[name] = values if fitted is None else fitted
    return replace(request, samples=samples)


def with_samples(source: Source, request: Request, options: ModelOptions) -> Request:
    """Attach a sample set to each input, and use its first sample as the example."""
    for name, values in request.samples.items():
        _slot(name, source, request, options).require_values(values, "the sample")
    sets = {name: _single_array(x, request.shapes.get(name)) for name, x in request.samples.items()}
    normalises = options.mean is not None or options.scale is not None
    for name, path in pictures_and_folders(options).items():
        _require_input(name, source, request)
        found = sample_set(path, _slot(name, source, request, options))
        is_raw = found.info.pictures > 0 and found.info.white == PIXELS[1] and not normalises
        sets[name] = replace(found, is_raw=is_raw)
    counts = {name: len(x.loaders) for name, x in sets.items() if len(x.loaders) > 1}
    if len(set(counts.values())) > 1:
        raise UsageError(
            "the inputs have different numbers of samples: "
            + ", ".join(f"{count} for {name!r}" for name, count in counts.items()),
            "They are paired in the order of their names. Give each input as many, or just one.",
        )
    return _with_sets(request, sets)


def with_rows_as_samples(source: Source, request: Request) -> Request:
    """Treat the rows of a single array as samples, so that the model keeps its batch size."""
    if len(request.sample_sets) != 1 or count_of(request.sample_sets) != 1:
        return request
    [(name, given)] = request.sample_sets.items()
    values = given.loaders[0]()
    if values.ndim < 2 or len(values) < 2:
        return request
    shape = request.shapes.get(name) or source.inputs.get(name, Input()).shape
    batch = shape[0] if shape and isinstance(shape[0], int) else 1
    return _with_sets(request, {name: _in_rows(values, batch)})


def _with_sets(request: Request, sets: Mapping[str, SampleSet]) -> Request:
    first = next(batches_of(sets, range(count_of(sets)))).feeds if sets else {}
    return replace(request, samples=first, sample_sets=sets)


def _single_array(values: Array, asked: OpenShape | None) -> SampleSet:
    """Read a single array as the whole input, or as samples if it has more rows than the batch."""
    batch = asked[0] if asked and len(asked) == values.ndim else None
    if isinstance(batch, int) and len(values) > batch:
        return _in_rows(values, batch)
    return SampleSet([lambda: values], SampleInfo(0, 1))


def _in_rows(values: Array, batch: int) -> SampleSet:
    loaders = rows_of(lambda: values, len(values))
    return SampleSet(loaders, SampleInfo(0, len(values)), batch, stacks=True)


def _require_input(name: str, source: Source, request: Request) -> None:
    known = [*source.inputs, *request.shapes, *Program(source.steps).leaves]
    if name not in known:
        raise UsageError(f"{name!r} is not an input", did_you_mean(name, source.inputs or known))


def _slot(name: str, source: Source, request: Request, options: ModelOptions) -> Slot:
    shape = input_shapes(source, request).get(name)
    dtype = request.dtypes.get(name, source.inputs.get(name, Input()).dtype)
    # The model must see its framework's channel order, even after a swap.
    is_rgb = (source.channel_order == "RGB") != options.swap_rb
    order = options.sample_order or ("RGB" if is_rgb else "BGR")
    dynamic = frozenset(axis % len(shape) for axis in request.dynamic_axes.get(name, ()) if shape)
    fit = source.picture_fit
    if options.mean is not None or options.scale is not None or dtype.kind != "f":
        fit = replace(fit, white=int(PIXELS[1]))  # such an export takes pixels
    return Slot(name, shape, dtype, source.channels_last, order, dynamic, fit)


def sample_warnings(request: Request, graph: Graph) -> Iterator[str]:
    for name, samples in request.sample_sets.items():
        if skipped := samples.info.skipped:
            yield (
                "skipped samples that are unreadable or of another shape: "
                f"{quoted(skipped)}; pass one by itself to see why"
            )
        if samples.is_raw and name in graph.inputs and graph.inputs[name].known_range != PIXELS:
            yield (
                f"the pictures reach {name!r} as raw pixels from 0 to 255, since the graph has no "
                "preprocessing; if the model was trained on other values, give --mean and --scale"
            )


def on_samples(
    source: Source, request: Request, first: Lowered, places: Sequence[int]
) -> Iterator[tuple[Lowered, dict[str, Array]]]:
    """Yield the model at the size of each batch of those samples, and the batch."""
    inputs = first.graph.inputs
    for batch in batches_of(request.sample_sets, places):
        feeds = {name: x for name, x in batch.feeds.items() if name in inputs}
        fits = all(x.shape == inputs[name].shape for name, x in feeds.items())
        yield first if fits else lower(source, replace(request, samples=feeds)).checked(), feeds


def reference_run_on(
    graph: Graph, feeds: Mapping[str, Array], wanted: list[Tensor], first: TestCase
) -> TestCase:
    """Run the reference on a batch. Inputs without samples keep the first test case's values."""
    given = {name: first.feeds[x] for name, x in first.graph.inputs.items()} | dict(feeds)
    values = {
        x: np.asarray(given[name], x.dtype) if given[name].shape == x.shape else draw(x)
        for name, x in graph.inputs.items()
    }
    return TestCase(graph, values, reference.run(wanted, values))
