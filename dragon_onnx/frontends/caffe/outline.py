"""Outline Caffe's nets, solvers and weights, by the names and shapes of their layers."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import caffemodel, hdf5, wire
from dragon_onnx.formats.textproto import to_plain
from dragon_onnx.frontends.caffe import training
from dragon_onnx.frontends.caffe.solver import is_solver
from dragon_onnx.frontends.caffe.source import CaffeSource
from dragon_onnx.frontends.frontend import ModelFile, opens_message
from dragon_onnx.frontends.outline import (
    Need,
    NetOutline,
    Outline,
    Reader,
    WeightsOutline,
    squeezed,
    unread_net,
)
from dragon_onnx.lowering.lower import Lowered, lower

LAYERS = rb"layers?"
_TOP = {caffemodel.LAYER: 4, caffemodel.V1_LAYER: 3}


def text_net(file: ModelFile, read: Reader) -> NetOutline | None:
    """Outline a prototxt. A solver counts only if it holds its net, or selects its layers."""
    is_named = file.path.name.lower().endswith(".prototxt")
    if not (is_named or opens_message(file.path, file.data.start, LAYERS)):
        return None
    try:
        entries = file.entries
    except Error:
        return unread_net(file.path, bytes(file.data))
    if not is_solver(entries):
        has_layers = file.has_entry("layer", "layers")
        return _net(file.path, read, bytes(file.data)) if has_layers else None
    holds_net = file.has_entry("net_param", "test_net_param", "train_net_param")
    if not (holds_net or file.has_entry("test_state")):
        return None
    net = _net(file.path, read, b"")
    return net if holds_net or not net.is_unread else None


def _net(path: Path, read: Reader, text: bytes) -> NetOutline:
    try:
        with read() as (source, request):
            lowered = lower(source, request)
    except Error:
        return unread_net(path, text)
    assert isinstance(source, CaffeSource)
    return _lowered_net(path, source, lowered)


def _lowered_net(path: Path, source: CaffeSource, lowered: Lowered) -> NetOutline:
    assert source.net is not None
    problems = lowered.log.problems
    required = {x.origin.name for x in problems if x.origin and x.code is Code.NO_WEIGHTS}
    reached = {step.origin.name: step for step in lowered.steps if step.results is not None}
    needs: dict[str, Need] = {}
    names: list[str] = []
    weighted, is_for_training = 0, False
    for layer in source.net.layers:
        name, kind = layer.message.name, layer.message.type
        is_for_training |= training.is_training_only(layer)
        if training.is_data_layer(layer):
            is_for_training |= kind not in ("Input", "MemoryData")
            continue
        names.append(name)
        if name in reached:
            needs |= {name: squeezed(x.shape for x in w)} if (w := reached[name].weights) else {}
        elif kind in ("Convolution", "InnerProduct"):
            needs[name] = _num_output(to_plain(layer.entries))
            required.add(name)
        else:
            needs[name] = None
        weighted = len(names) if name in required else weighted
    # What follows the last weights differs between a deploy file and the net that was saved.
    shared = frozenset(names[:weighted])
    named = frozenset(x.resolve() for x in source.files if x != path)
    return NetOutline(
        path, shared, needs, frozenset(required), is_for_training=is_for_training, stands_for=named
    )


def _num_output(fields: Mapping[str, Any]) -> int | None:
    sizes = (x.get("num_output") for x in fields.values() if isinstance(x, dict))
    return next((size for size in sizes if isinstance(size, int)), None)


def binary_weights(file: ModelFile) -> Outline | None:
    layers = caffemodel.read_layers(file.path)
    holds = {name: squeezed(x.values.shape for x in blobs) for name, blobs in layers if blobs}
    if not holds and caffemodel.LAYER not in file.numbers:  # any protobuf may have a field 2
        return None
    has_tops = any(
        inner.number == _TOP[outer.number]
        for outer in filter(caffemodel.is_layer, wire.fields(file.data))
        for inner in wire.fields(outer.payload)
    )
    names = frozenset(name for name, _ in layers if len(layers) > len(holds))
    return WeightsOutline(file.path, names, holds, has_net=has_tops)


def hdf5_weights(path: Path) -> WeightsOutline | None:
    with hdf5.opened(path) as file:
        if not hdf5.has_group(file, "data"):
            return None
        _, shapes = hdf5.contents(file)
    blobs: dict[str, list[tuple[int, ...]]] = {}
    for name, shape in shapes.items():
        if match := re.fullmatch(r"data/(.+)/\d+", name):
            blobs.setdefault(match[1], []).append(shape)
    return (
        WeightsOutline(path, holds={name: squeezed(x) for name, x in blobs.items()})
        if blobs
        else None
    )
