"""Make a step of each section."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from dragon_onnx.core.errors import ModelError, did_you_mean, problems_of, quoted
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.core.sizes import same_size
from dragon_onnx.frontends.darknet import detections, heads, layers
from dragon_onnx.frontends.darknet.activations import ACTIVATIONS, activation_of
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.forks import FORKS, OPENCV
from dragon_onnx.frontends.darknet.layout import input_shape, sources_of, window_of
from dragon_onnx.frontends.darknet.options import FORMAT
from dragon_onnx.frontends.darknet.pictures import picture_fit
from dragon_onnx.frontends.darknet.reader import changes_result
from dragon_onnx.frontends.darknet.side_files import read_names, tree_file
from dragon_onnx.frontends.darknet.table import DarknetLayer, Net, darknet_layer
from dragon_onnx.lowering.source import Input, Log, Source, Step, call_handler
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.by_class import BoxRows
from dragon_onnx.ops.elementwise import Labelled

INPUT, OUTPUT = "data", "output"

_CUT_HINT = "Convert the part before it with --output."
_UNSUPPORTED_KEYS = (
    "xnor binary coordconv maxpool_zero_nonmax flatten extra spatial background dontload numload"
)
# Darknet reads them for training, or for where a layer runs.
_INERT_KEYS = (
    "stopbackward onlyforward dont_update burnin_update train_only_bn learning_rate clip smooth "
    "dontsave truth dontload dontloadscales stream wait_stream assisted_excitation bin_output sway "
    "rotate stretch stretch_sway dot angle grad_centr reverse noloss flip saturation exposure "
    "shift pad"
)
_MOSTLY_FOR_TRAINING = (*heads.HEADS, "dropout", "cost")


@dataclass
class DarknetSource(Source):
    floats: int | None = None  # that its weights must hold, if every section is known


def darknet_source(net: Net) -> DarknetSource:
    names = _names(net)
    last = next((x for x in net.sections[::-1] if x.type != "cost"), net.sections[-1])
    results = [names[x.index] for x in net.sections if x.type in heads.ROW_HEADS]
    steps = [_step(net, x, names, is_output=x is last and not results) for x in net.sections]
    found = [x for x in net.sections if x.type in heads.HEADS]
    selects = bool(found and net.options.detections)
    if selects:
        steps.append(detections.step(net, found, [names[x.index] for x in found]))
        results = list(steps[-1].writes)
    trees = (tree_file(net.path, x.values["tree"]) for x in net.sections if "tree" in x.values)
    return DarknetSource(
        str(net.path),
        net.path.stem,
        FORMAT,
        steps,
        {INPUT: Input((1, *input_shape(net.settings)), known_range=(0, 1))},
        results or [OUTPUT],
        files=list(filter(None, trees)),
        channel_order="RGB",
        picture_fit=picture_fit(net, is_detector=bool(found)),
        metadata=_metadata(net, found),
        built_in=detections.record(net) if selects else {},
        inapplicable_options=detections.inapplicable(net, bool(found)),
        reading={"fork": net.fork.name},
        warnings=list(_unread_keys(net)),
        runner_arguments=[f"--fork={net.fork.name}"],
        floats=None if net.layout.error else net.layout.floats,
    )


def _metadata(net: Net, found: list[Section]) -> dict[str, str]:
    if net.options.names is None:
        return {}
    result = net.layout.maps[len(net.layout.blobs) - 1]
    classes = heads.classes_of(found[-1]) if found else result.channels
    return {"labels": json.dumps(read_names(net.options.names, classes), ensure_ascii=False)}


def _names(net: Net) -> dict[int, str]:
    """A section is named after its type and index, and a head as in OpenCV 4."""
    stems = {"convolutional": "conv", "Gaussian_yolo": "yolo"}
    names = {x.index: f"{stems.get(x.type, x.type)}_{x.index}" for x in net.sections}
    regions = [x.index for x in net.sections if x.type == "region"]
    if len(regions) == 1 and not net.options.detections:
        names[regions[0]] = detections.OUTPUT
    return names | {-1: INPUT}


def _step(net: Net, section: Section, names: dict[int, str], is_output: bool) -> Step:
    origin = Origin("layer", names[section.index], section.type, section.line)
    try:
        sources = sources_of(section)
    except ModelError:  # which its check reports
        sources = [section.index - 1]
    measured = len(net.layout.blobs)
    reads = [*sources, -1] if section.type in heads.READS_INPUT else sources
    if section.index > measured:  # that section hides where this one's weights are
        reads = [*reads, measured]
    writes = [origin.name, OUTPUT] if is_output else [origin.name]

    def lower(inputs: list[Tensor], log: Log) -> list[Tensor]:
        require(section.index < measured, f"the size of {names.get(measured)!r} is not known")
        if sources[0] in net.layout.maps:
            channels = net.layout.maps[sources[0]].channels
            complaint = f"the cfg gives it {channels} channels, but its input has another number"
            same_size(inputs[0].shape[1] if inputs[0].rank in (2, 4) else 0, channels, complaint)
        [y] = call_handler(
            darknet_layer[section.type], DarknetLayer(net, section, origin, log), inputs
        )
        y = ACTIVATIONS[activation_of(section, net.fork)](y)
        if section.integer("antialiasing"):
            y = layers.antialiased(y, window_of(section))
        if section.type in heads.ROW_HEADS and not net.options.detections:
            return [BoxRows(origin.name)(y)]
        return [y, Labelled(OUTPUT)(y)] if is_output else [y]

    check = partial(_refusals, net, section, origin)
    return Step(origin, [names[index] for index in reads], writes, lower, check)


def _refusals(net: Net, section: Section, origin: Origin) -> list[Finding]:
    try:
        _require_known(net, section)
        if net.layout.error and section.index == len(net.layout.blobs):
            raise net.layout.error
        activation_of(section, net.fork)
        _require_sources(net, section)
    except ModelError as error:
        return problems_of(error, origin)
    return []


def _require_known(net: Net, section: Section) -> None:
    kind, fork = section.type, net.fork
    if kind == "net" or kind not in darknet_layer:
        hint = f"{near} " if (near := did_you_mean(kind, darknet_layer) or "").endswith("?") else ""
        complaint = f"the section [{kind}] is not supported"
        raise ModelError(complaint, hint + _CUT_HINT, Code.UNSUPPORTED_LAYER)
    if kind not in fork.sections:
        owner = next(x.name for x in FORKS if kind in x.sections)
        hint = f"Pass --fork {owner}." if net.options.fork else _CUT_HINT
        complaint = f"[{kind}] is a section of {owner}, and the net is read as {fork.name} does"
        raise ModelError(complaint, hint, Code.UNSUPPORTED_LAYER)
    keys = [*_UNSUPPORTED_KEYS.split(), *(["reverse"] if kind == "reorg3d" else [])]
    found = [key for key in keys if section.number(key, 0)]
    found += ["tree"] if kind == "region" and "tree" in section.values else []
    if found:
        raise ModelError(
            f"its key {found[0]!r} is not supported", _CUT_HINT, Code.UNSUPPORTED_LAYER
        )


def _require_sources(net: Net, section: Section) -> None:
    """Darknet leaves nothing of use in a cost's result, and a head's own is not its rows."""
    barred = heads.ROW_HEADS if net.fork is OPENCV else (*heads.ROW_HEADS, "cost")
    for source in (net.sections[index] for index in sources_of(section) if index >= 0):
        require(
            source.type not in barred or section.type == "cost",
            f"it reads the result of the [{source.type}] in line {source.line}",
            "Put a [route] before it that names the section to read.",
            Code.UNSUPPORTED_LAYER,
        )


def _unread_keys(net: Net) -> Iterator[str]:
    """Tell of entries that the fork passes over, though they look as if they mattered."""
    inert = {*_INERT_KEYS.split(), *net.options.ignore_fields}
    unread = {
        f"{key} in [{section.type}]": None
        for section in net.sections
        for key, value in section.entries
        if section.type in net.fork.sections
        and key not in section.values
        and key not in inert
        and changes_result(key, value)
        and (
            section.type not in _MOSTLY_FOR_TRAINING
            or any(fork.reads(section.type, key) for fork in FORKS if fork is not OPENCV)
        )
    }
    if unread:
        yield f"{net.fork.name} ignores these keys, and so does the export: {quoted(unread)}"
