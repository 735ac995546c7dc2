"""Convert a model for a script. It is imported only if the cache lacks the result."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError, UsageError, VerificationError
from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.formats.caffemodel import Blob
from dragon_onnx.frontends.caffe.blobs import Stored, read_stored
from dragon_onnx.frontends.darknet.forks import OPENCV
from dragon_onnx.frontends.darknet.options import DarknetOptions
from dragon_onnx.frontends.darknet.reader import read_net
from dragon_onnx.frontends.darknet.source import darknet_source
from dragon_onnx.frontends.darknet.weights import read_weights
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.source import Request, Source, Step
from dragon_onnx.opencv.cache import Entry
from dragon_onnx.opencv.layers import Layer, caffe_layers, darknet_layers
from dragon_onnx.opencv.model import CAFFE, Model
from dragon_onnx.pipeline import reading
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions
from dragon_onnx.pipeline.run import run

Shapes = Mapping[str, Sequence[int]]


class _Opened(NamedTuple):
    source: Source
    layers: dict[str, Layer]
    suppresses: bool = False


@contextmanager
def _opened(model: Model) -> Iterator[_Opened]:
    with ExitStack() as stack:
        definition = stack.enter_context(model.definition.on_disk("model"))
        weights = stack.enter_context(model.weights.on_disk("weights")) if model.weights else None
        stack.enter_context(reading.ignoring_inapplicable_options())
        if model.format == CAFFE:
            options = ModelOptions(format=CAFFE, fork=model.fork, detections="padded")
            blobs = _with_blobs(weights, model) if model.blobs else weights
            source, _ = stack.enter_context(reading.opened(definition, blobs, options))
            yield _Opened(source, {x.name: x for x in caffe_layers(source.steps)})
        else:
            options = ModelOptions(format=model.format, fork=model.fork)
            stack.enter_context(reading.opened(definition, weights, options))  # for its checks
            yield _darknet(model, definition, weights)


def _with_blobs(weights: Path | None, model: Model) -> Stored:
    stored = read_stored(weights) if weights else {}
    for name, arrays in model.blobs.items():
        stored[name] = {i: Blob(x, old_shape=True) for i, x in enumerate(arrays)}
    return stored


def _darknet(model: Model, cfg: Path, weights: Path | None) -> _Opened:
    stored = read_weights(weights) if weights else None
    net = read_net(model.definition.content, cfg, stored, DarknetOptions(fork=OPENCV))
    heads = [x for x in net.sections if x.type == "region" or x.number("nms_threshold", 0)]
    if not model.suppresses:
        for head in heads:
            head.values["nms_threshold"] = "0"
    source = darknet_source(net)
    if any(step.check() for step in source.steps):  # such a section may have no name
        lower(source, Request(every_step=True)).checked()
    return _Opened(source, {x.name: x for x in darknet_layers(net, source.steps)}, bool(heads))


def outline(model: Model) -> Entry:
    """List the inputs, each layer's type, and the layers that no other one reads."""
    with _opened(model) as (source, layers, suppresses):
        writers: dict[str, int] = {}
        read: set[int | None] = set()
        for step in source.steps:
            read.update(map(writers.get, step.reads))
            writers.update(dict.fromkeys(step.writes, id(step)))
    return Entry(
        {
            "inputs": list(source.inputs),
            "types": {name: x.type for name, x in layers.items()},
            "outputs": [name for name, x in layers.items() if x.result and id(x.step) not in read],
            "own_names": {name: x.step.origin.name for name, x in layers.items()},
            "suppresses": suppresses,
        }
    )


def blobs_of(model: Model, layer: str) -> list[Array]:
    """Return a layer's weights."""
    with _opened(model) as (source, layers, _):
        steps, origin = lower(source, Request(every_step=True)).steps, layers[layer].step.origin
        weights = [x for step in steps if step.origin is origin for x in step.weights]
        return [reference.value_of(x).astype(FLOAT) for x in weights]


def export(model: Model, layers: Sequence[str], shapes: Shapes | None) -> Entry:
    """Export those layers' results, in order. The entry's facts are the inputs' shapes.

    Without `shapes` it takes any size if the net can. With them, only the batch may change.
    """
    with _opened(model) as opened, tempfile.TemporaryDirectory(prefix="dragon-onnx-") as folder:
        source, path = _with_outputs(opened, layers), Path(folder, "model.onnx")
        options = ExportOptions(runtimes=["opencv"])
        *hopeful, last = _requests(source, shapes)
        for request in hopeful:
            with suppress(ModelError, VerificationError):
                result = run(source, request, options, path)
                break
        else:
            result = run(source, last, options, path)
        return Entry({name: x.shape for name, x in result.inputs.items()}, path.read_bytes())


def _with_outputs(opened: _Opened, wanted: Sequence[str]) -> Source:
    """Give each result a name of its own, before a later layer overwrites it."""
    copies = defaultdict[int, list[Step]](list)
    for name, _, step, result in (opened.layers[x] for x in wanted):
        if result is None:
            last = next(x.name for x in opened.layers.values() if x.step is step and x.result)
            raise UsageError(f"the layer {name!r} is merged into {last!r}", "Ask for that one.")
        copies[id(step)].append(Step(step.origin, [result], [f"{name}:0"], lambda x, _: x))
    steps = [x for step in opened.source.steps for x in (step, *copies[id(step)])]
    outputs = [f"{name}:0" for name in wanted]
    return replace(opened.source, steps=steps, outputs=outputs, outputs_warning=None)


def _requests(source: Source, given: Shapes | None) -> list[Request]:
    """Return what to try, the most general first."""
    declared = {name: x.shape for name, x in source.inputs.items() if x.shape}
    shapes = declared | {name: tuple(shape) for name, shape in (given or {}).items()}
    single = {name: (1, *shape[1:]) for name, shape in shapes.items()}
    batch = {name: {0: None} for name in shapes}
    sizes = {name: dict.fromkeys([0, *range(2, len(shape))]) for name, shape in shapes.items()}
    dynamic = [sizes, batch] if given is None and sizes != batch else [batch]
    return [*(Request(single, dynamic_axes=axes) for axes in dynamic), Request(shapes)]
