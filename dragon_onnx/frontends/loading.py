"""Recognise a model's format from its content, and read it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import constant
from dragon_onnx.formats import archives, caffemodel, files, hdf5, snapshots, textproto, wire
from dragon_onnx.formats.onnx_file import is_onnx
from dragon_onnx.formats.regions import Region, whole_file
from dragon_onnx.formats.textproto import Entry
from dragon_onnx.frontends.caffe import blobs
from dragon_onnx.frontends.caffe import reader as caffe_reader
from dragon_onnx.frontends.caffe.reader import CAFFE, DRAGON_CAFFE, NetDef
from dragon_onnx.frontends.caffe.solver import Solver, is_solver
from dragon_onnx.frontends.caffe.source import caffe_source
from dragon_onnx.frontends.dragon import reader as dragon_reader
from dragon_onnx.frontends.dragon.generations import DRAGON_030, DRAGON_2019
from dragon_onnx.frontends.dragon.reader import GraphFile
from dragon_onnx.frontends.dragon.source import dragon_source
from dragon_onnx.frontends.keras.reader import is_keras
from dragon_onnx.frontends.keras.source import KERAS, keras_source
from dragon_onnx.lowering.source import SWAPPED_HINT, ReadOptions, Source

FORMATS = (CAFFE, DRAGON_CAFFE, DRAGON_2019, DRAGON_030, KERAS)

Weights = Path | Mapping[str, Any] | None
_COMMENT = re.compile(rb"(?<!\S)#[^\n]*")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def load(model: Path | NetDef | Any, weights: Weights, options: ReadOptions) -> Source:
    """`model` is a file, a Caffe net that was read before, or a GraphDef message."""
    if options.format not in (None, *FORMATS):
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {options.format!r}")
    paths = [path for path in (model, weights) if isinstance(path, Path)]
    if isinstance(weights, Path):
        data = whole_file(weights)
        if _is_text(data) and snapshots.snapshot_format(data.start) != "pickle":
            raise ModelError(f"{weights} is a text file, not weights", SWAPPED_HINT)
    if isinstance(model, Path):
        source = _from_file(model, weights, options, paths)
    elif isinstance(model, NetDef):
        source = _caffe(model, f"the net {model.message.name!r}", weights, options)
    else:
        file = dragon_reader.from_message(model)
        source = _dragon(
            file, f"the graph {model.name!r}" if model.name else "the graph", weights, options
        )
    source.files, source.weights_file = paths, weights if isinstance(weights, Path) else None
    return source


def _from_file(path: Path, weights: Weights, options: ReadOptions, paths: list[Path]) -> Source:
    data = whole_file(path)
    if is_keras(data):
        if options.format not in (None, KERAS):
            raise ModelError(f"{path} is not a model in the format {options.format}", SWAPPED_HINT)
        return keras_source(path, weights, options)
    definition = read_definition(path, options, paths)
    if isinstance(definition, GraphFile):
        return _dragon(definition, str(path), weights, options)
    return _caffe(
        definition, str(path), path if weights is None and not _is_text(data) else weights, options
    )


def _title(weights: Weights) -> str | None:
    if weights is None:
        return None
    return str(weights) if isinstance(weights, Path) else "the given weights"


def _dragon(file: GraphFile, title: str, weights: Weights, options: ReadOptions) -> Source:
    if options.format not in (None, file.generation):
        raise ModelError(f"{title} is in the format {file.generation}, not {options.format}")
    arrays = snapshots.read_snapshot(weights) if isinstance(weights, Path) else weights
    source = dragon_source(file, title, {} if arrays is None else arrays, _title(weights), options)
    for name in source.inputs:  # an input that was saved with the weights shows its shape and type
        if (example := source.weights.get(name)) is not None:
            shape, dtype = constant(example).spec
            source.inputs[name] = replace(source.inputs[name], shape=shape, dtype=dtype)
    return source


def _caffe(net: NetDef, title: str, weights: Weights, options: ReadOptions) -> Source:
    if options.format not in (None, CAFFE, DRAGON_CAFFE):
        raise ModelError(f"{title} is a Caffe net, not in the format {options.format}")
    if isinstance(weights, Path):
        stored = blobs.read_stored(weights)
    else:
        stored = blobs.stored_from_arrays({} if weights is None else weights, net.layers)
    return caffe_source(net, title, stored, _title(weights), options)


def _is_text(data: Region) -> bool:
    start = data.start
    has_controls = _CONTROL.search(_COMMENT.sub(b"", start))  # a comment may hold any bytes
    return not (has_controls or start.startswith((b"\x80", b"\xa2\x06")) or hdf5.is_hdf5(data))


def read_definition(
    path: Path, options: ReadOptions, paths: list[Path] | None = None
) -> GraphFile | NetDef:
    """Read a GraphDef or a Caffe net. A net's file that a solver leads to is added to `paths`."""
    data = whole_file(path)
    if data.start.startswith((b"\x80", archives.ZIP_SIGNATURE)) or hdf5.is_hdf5(data):
        raise ModelError(f"{path} holds weights, but no model", SWAPPED_HINT)
    dialect = DRAGON_CAFFE if options.format == DRAGON_CAFFE else CAFFE
    if not _is_text(data):
        with files.reading(path, "a Caffe or Dragon model"):
            return _from_binary(data, path, dialect)
    entries = textproto.parse(bytes(data), str(path))
    if not is_solver(entries):
        return _from_text(entries, str(path), dialect, options)
    solver = Solver(path, entries)
    if isinstance(net := solver.net(), Path):
        path, net = net, textproto.parse(bytes(whole_file(net)), str(net))
        (paths if paths is not None else []).append(path)
    definition = _from_text(net, str(path), dialect, options)
    if isinstance(definition, NetDef):
        solver.apply_state(definition, options)
    return definition


def _from_text(
    entries: list[Entry], title: str, dialect: str, options: ReadOptions
) -> GraphFile | NetDef:
    names = {entry.name for entry in entries}
    if "op" in names:
        generation = options.format if options.format in (DRAGON_2019, DRAGON_030) else None
        return dragon_reader.from_text(entries, title, generation, options.ignored_fields)
    if names.isdisjoint(("layer", "layers")):
        raise ModelError(f"{title} holds no layers and no operators, so it is not a model")
    return caffe_reader.from_text(entries, title, dialect, options.ignored_fields)


def _from_binary(data: Region, path: Path, dialect: str) -> GraphFile | NetDef:
    numbers = {field.number for field in wire.fields(data) if field.kind == wire.BYTES}
    if (
        caffemodel.LAYER not in numbers
        and (schema := dragon_reader.binary_schema(data)) is not None
    ):
        return dragon_reader.from_bytes(bytes(data), schema)
    if is_onnx(data):
        raise ModelError(f"{path} is already an ONNX model")
    if data.start[0] == 8 and 2 in numbers:
        raise ModelError(f"{path} is a solver's state", "Use the caffemodel of the same iteration.")
    net = caffe_reader.from_binary(data, dialect)
    if not net.layers:
        raise ValueError("it holds no layers")
    if not any(layer.message.top for layer in net.layers):
        raise ModelError(f"{path} holds weights, but no model", SWAPPED_HINT)
    return net
