"""Tell what a file is, and outline it. This parses strange files, so it runs in a worker."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import archives, caffemodel, files, hdf5, snapshots, wire
from dragon_onnx.formats.textproto import to_plain
from dragon_onnx.frontends.caffe import training
from dragon_onnx.frontends.caffe.solver import is_solver
from dragon_onnx.frontends.caffe.source import CaffeSource
from dragon_onnx.frontends.frontend import ModelFile
from dragon_onnx.frontends.loading import options_for
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.lowering.source import Source
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.reading import opened
from dragon_onnx.tools.folders.outlines import (
    CAFFE,
    DRAGON,
    KERAS,
    Found,
    Need,
    Net,
    Weights,
    Whole,
    nameless,
    squeezed,
)
from dragon_onnx.tools.folders.walking import NET_SUFFIXES, WEIGHTS_SUFFIXES, has_layers

# The options that change which layers a net has. None of them runs any code.
_READING = ("format", "fork", "keras_version", "backend", "ignore_fields", "stages", "level")
_BLOB = "/param:"
_NAME = re.compile(r"""\bname["']?\s*:\s*["']?([^"'\s,}]+)""")
_KERAS_MODEL = re.compile(rb"""class_name["']?\s*:\s*["']?(Sequential|Model|Functional|Graph)\b""")
_KERAS_MARKS = re.compile(rb'"(keras_version|registered_name)"\s*:')
_KERAS_GROUPS = {"layers", "vars", "model_weights", "_layer_checkpoint_dependencies"}
_NOT_WEIGHTS = re.compile(r"_?(optimizer|metrics)(_weights)?(/|$)")
_TOP = {caffemodel.LAYER: 4, caffemodel.V1_LAYER: 3}


def survey(paths: Sequence[Path], options: Mapping[str, Any], pickles: bool) -> list[Found]:
    """A pickle must be read whole, and is mostly a data set: without `pickles`, it is put off."""
    found = []
    for path in paths:
        try:
            with files.reading(path, "a model"):
                found.append(_outline(path, options, pickles))
        except Error:
            found.append(unreadable(path))
    return [x for x in found if x is not None]


def unreadable(path: Path) -> Found | None:
    """Only its name can say that it was a model's. Converting it will say what is wrong."""
    name = path.name.lower()
    if name.endswith(WEIGHTS_SUFFIXES):
        return Weights(path, CAFFE if ".caffemodel" in name else None, is_damaged=True)
    return Whole(path, None) if name.endswith(NET_SUFFIXES) else None


def _outline(path: Path, options: Mapping[str, Any], pickles: bool) -> Found | None:
    if path.is_dir():
        return Whole(path, KERAS)
    file = ModelFile(path)
    start = file.data.start
    if hdf5.is_hdf5(file.data):
        return _hdf5(path)
    if start.startswith(archives.ZIP_SIGNATURE):
        return _zip(path)
    if snapshots.snapshot_format(start) == "pickle":
        return _arrays(path, snapshots.read_snapshot(path)) if pickles else Found(path, None)
    if file.is_text:
        return _text(file, options)
    family = _family_of(file)
    if family == DRAGON:
        return _net(path, family, options, "")
    return _caffemodel(file) if family == CAFFE else unreadable(path)


def _family_of(file: ModelFile) -> str | None:
    return next((type(x).__name__ for x in FRONTENDS if x.recognises(file)), None)


def _text(file: ModelFile, options: Mapping[str, Any]) -> Found | None:
    path, content = file.path, bytes(file.data)
    is_keras = _KERAS_MODEL.search(content) or (file.is_json and _KERAS_MARKS.search(content))
    is_named = path.name.lower().endswith(NET_SUFFIXES)
    if not (is_keras or is_named or has_layers(content)):
        return unreadable(path)
    try:
        family = _family_of(file)
    except Error:
        family = CAFFE if is_named or has_layers(content) else None
    else:
        if family == CAFFE and is_solver(file.entries):
            return _solver(file, options)
    if family is None or (family == KERAS and not is_keras):
        return None
    return _net(path, family, options, content.decode(errors="replace"))


def _solver(file: ModelFile, options: Mapping[str, Any]) -> Net | None:
    """It counts only if it holds its net, or chooses among that net's layers."""
    holds_net = file.has_entry("net_param", "test_net_param", "train_net_param")
    if not (holds_net or file.has_entry("test_state")):
        return None
    net = _net(file.path, CAFFE, options, "")
    return net if holds_net or not net.is_unread else None


def _net(path: Path, family: str, options: Mapping[str, Any], text: str) -> Net:
    reading = {
        key: x
        for key, x in options_for(FRONTENDS.named(family), options).items()
        if key in _READING
    }
    try:
        with opened(path, None, ModelOptions(**reading)) as (source, request):
            if family == DRAGON:
                return _dragon_graph(path, source)
            lowered = lower(source, request)
    except Error:
        names = frozenset(_NAME.findall(text))
        return Net(path, family, names, dict.fromkeys(names), is_unread=True)
    if isinstance(source, CaffeSource):
        return _caffe_net(path, source, lowered)
    needs = nameless(x.shape for step in lowered.steps for x in step.weights)
    names = frozenset(step.origin.name for step in lowered.steps if step.weights)
    is_unread = any(step.results is None for step in lowered.steps)
    names = frozenset(_NAME.findall(text)) if is_unread else names
    return Net(path, KERAS, names, needs, frozenset(needs), is_unread=is_unread)


def _dragon_graph(path: Path, source: Source) -> Net:
    leaves = Program(source.steps).leaves
    required = frozenset(_holder(name) for name in leaves if name not in source.inputs)
    return Net(path, DRAGON, needs=dict.fromkeys(map(_holder, leaves)), required=required)


def _caffe_net(path: Path, source: CaffeSource, lowered: Lowered) -> Net:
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
    return Net(path, CAFFE, shared, needs, frozenset(required), is_for_training, stands_for=named)


def _num_output(fields: Mapping[str, Any]) -> int | None:
    sizes = (x.get("num_output") for x in fields.values() if isinstance(x, dict))
    return next((size for size in sizes if isinstance(size, int)), None)


def _holder(tensor: str) -> str:
    """Dragon calls the blobs of the layer L `L/param:0` and so on."""
    return tensor.rpartition(_BLOB)[0] or tensor


def _caffemodel(file: ModelFile) -> Found | None:
    layers = caffemodel.read_layers(file.path)
    holds = {name: squeezed(x.values.shape for x in blobs) for name, blobs in layers if blobs}
    if not holds and caffemodel.LAYER not in file.numbers:  # any protobuf may have a field 2
        return unreadable(file.path)
    has_tops = any(
        inner.number == _TOP[outer.number]
        for outer in filter(caffemodel.is_layer, wire.fields(file.data))
        for inner in wire.fields(outer.payload)
    )
    names = frozenset(name for name, _ in layers if len(layers) > len(holds))
    return Weights(file.path, CAFFE, names, holds, has_net=has_tops)


def _arrays(path: Path, arrays: Mapping[str, Any]) -> Weights:
    shapes: dict[str, list[Iterable[int]]] = {}
    for name in sorted(arrays):
        shapes.setdefault(_holder(name), []).append(arrays[name].shape)
    return Weights(path, DRAGON, holds={name: squeezed(x) for name, x in shapes.items()})


def _zip(path: Path) -> Found | None:
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        if "config.json" in members and any(x.startswith("model.weights") for x in members):
            with archive.open("config.json") as file:
                return _whole(path, file.read(1 << 24))
    if not members or not all(name.endswith(".npy") for name in members):
        return unreadable(path)
    if any(_BLOB in name for name in members):
        return _arrays(path, archives.read_npz(path))
    return Weights(path, DRAGON, holds={name.removesuffix(".npy"): None for name in members})


def _whole(path: Path, config: bytes | str) -> Whole:
    return Whole(path, KERAS, frozenset(_NAME.findall(_decoded(config))))


def _decoded(text: bytes | str) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def _hdf5(path: Path) -> Found | None:
    """Look at its outline alone, since it may be a data set of any size."""
    try:
        import h5py
    except ImportError:
        return Weights(path, None, is_damaged=True)  # converting it names the extra
    shapes: dict[str, tuple[int, ...]] = {}
    names: set[str] = set()

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            names.update(
                (name.removeprefix("model_weights/"), _decoded(item.attrs.get("name", "")))
            )
        elif item.dtype.kind == "f" and not _NOT_WEIGHTS.match(name):
            shapes[name] = item.shape or ()

    with hdf5.opened(path) as file:
        if "model_config" in file.attrs:
            with suppress(Exception):  # converting it will say how it is damaged
                return _whole(path, file.attrs["model_config"])
            return Whole(path, KERAS)
        is_keras = any(key.startswith(("layer_names", "nb_layers")) for key in file.attrs) or any(
            name.partition("\\")[0] in _KERAS_GROUPS for name in file
        )
        is_own = isinstance(file.get("data", getlink=True), h5py.HardLink)
        if not (is_keras or (is_own and isinstance(file["data"], h5py.Group))):
            return None
        file.visititems(note)  # which follows no link out of the file
    if is_keras:
        return Weights(path, KERAS, frozenset(names), nameless(shapes.values()))
    blobs: dict[str, list[tuple[int, ...]]] = {}
    for name, shape in shapes.items():
        if match := re.fullmatch(r"data/(.+)/\d+", name):
            blobs.setdefault(match[1], []).append(shape)
    held = Weights(path, CAFFE, holds={name: squeezed(x) for name, x in blobs.items()})
    return held if blobs else None
