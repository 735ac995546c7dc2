"""Caffe's nets and solvers, in BVLC's dialect and in Dragon's."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import caffemodel, files, hdf5, tensor_files
from dragon_onnx.frontends.caffe import blobs, outline, reader
from dragon_onnx.frontends.caffe.fork_resolution import spell_old_types
from dragon_onnx.frontends.caffe.forks import known_forks
from dragon_onnx.frontends.caffe.input_shapes import without_placeholders
from dragon_onnx.frontends.caffe.options import CaffeOptions
from dragon_onnx.frontends.caffe.reader import CAFFE, DRAGON_CAFFE, NetDef
from dragon_onnx.frontends.caffe.solver import Solver, is_solver
from dragon_onnx.frontends.caffe.source import caffe_source
from dragon_onnx.frontends.caffe.table import dragon_layer
from dragon_onnx.frontends.caffe.unknown_fields import inert_fields
from dragon_onnx.frontends.frontend import (
    Frontend,
    ModelFile,
    SupportedLayer,
    Weights,
    is_binary_protobuf,
    note_of,
    opens_message,
    title_of,
)
from dragon_onnx.frontends.outline import Outline, Reader
from dragon_onnx.lowering.source import Source, only_weights


class Caffe(Frontend[CaffeOptions]):
    formats: ClassVar = {CAFFE: "Caffe", DRAGON_CAFFE: "Dragon's dialect of Caffe"}
    options = CaffeOptions
    model_suffixes = (".prototxt",)
    weights_suffixes = (".caffemodel", ".caffemodel.h5", ".h5", ".hdf5")
    weights_kind = tensor_files.KIND

    def sniff(self, path: Path, start: bytes) -> bool:
        is_binary = is_binary_protobuf(start) or hdf5.is_hdf5(memoryview(start))
        return is_binary or opens_message(path, start, outline.LAYERS)

    def outline(self, file: ModelFile, read: Reader) -> Outline | None:
        if hdf5.is_hdf5(file.data):
            return outline.hdf5_weights(file.path)
        if file.is_text:
            return outline.text_net(file, read)
        return outline.binary_weights(file) if self.recognises(file) else None

    def explain(self, file: ModelFile) -> ModelError | None:
        if file.data.start[0] == 8 and 2 in file.numbers:
            hint = "Use the caffemodel of the same iteration."
            return ModelError(f"{file.path} is a solver's state", hint, Code.WRONG_FILE)
        return None

    def recognises(self, file: ModelFile) -> bool:
        if file.is_text:
            return file.has_entry("layer", "layers") or is_solver(file.entries)
        # A solver's state and an ONNX model start with a number, and have a field 2 as well.
        is_old = caffemodel.V1_LAYER in file.numbers and file.data.start[0] != 8
        return caffemodel.LAYER in file.numbers or is_old

    def read(self, file: ModelFile, weights: Weights, options: CaffeOptions) -> Source:
        if not file.is_text:
            net = _binary_net(file, options)
            return _source(net, str(file.path), file.path if weights is None else weights, options)
        if not is_solver(file.entries):
            return _source(
                _text_net(file.entries, file.path, options), str(file.path), weights, options
            )
        solver = Solver(file.path, file.entries)
        named = solver.net()
        path, entries = (
            (named, ModelFile(named).entries) if isinstance(named, Path) else (file.path, named)
        )
        solver.apply_state(net := _text_net(entries, path, options), options)
        source = _source(net, str(file.path), weights, options)
        source.files = [path] if isinstance(named, Path) else []
        source.runner_arguments += [f"--net={path}" for path in source.files]
        return source

    def read_object(self, model: Any, weights: Weights, options: CaffeOptions) -> Source | None:
        if not isinstance(model, NetDef):
            return None
        return _source(model, f"the net {model.message.name!r}", weights, options)

    def forks(self, format: str) -> list[dict[str, Any]]:
        return [
            {"name": fork.name, "about": fork.about, "layers": sorted(fork.layers)}
            for fork in (known_forks() if format == CAFFE else ())
        ]

    def layers(self, format: str) -> Iterable[SupportedLayer]:
        tables = [fork.layers for fork in known_forks()] if format == CAFFE else [dragon_layer]
        for kind, handler in (item for table in tables for item in table.items()):
            yield SupportedLayer(format, kind, handler.source, note_of(handler.function))


def _text_net(entries: list[Any], path: Path, options: CaffeOptions) -> NetDef:
    ignored = options.ignore_fields | inert_fields()
    net = reader.from_text(
        without_placeholders(entries), str(path), reader.dialect_of(options), ignored
    )
    spell_old_types(net.layers)
    if not net.layers:
        raise ModelError(f"{path} holds no layers, so it is not a net", None, Code.WRONG_FILE)
    return net


def _binary_net(file: ModelFile, options: CaffeOptions) -> NetDef:
    with files.reading(file.path, "a caffemodel"):
        net = reader.from_binary(file.data, reader.dialect_of(options))
    if not any(layer.message.top for layer in net.layers):
        raise only_weights(file.path)
    return net


def _source(net: NetDef, title: str, weights: Weights, options: CaffeOptions) -> Source:
    if isinstance(weights, Path):
        stored = blobs.read_stored(weights)
    else:
        stored = blobs.stored_from_arrays({} if weights is None else weights, net.layers)
    source = caffe_source(net, title, stored, title_of(weights), options)
    stages = dict.fromkeys([*net.message.state.stage, *options.stages])
    level = net.level if options.level is None else options.level
    source.runner_arguments = [f"--level={level}", *(f"--stage={stage}" for stage in stages)]
    return source
