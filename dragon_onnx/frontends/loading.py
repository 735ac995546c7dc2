"""Recognise a model's format from its content, and read it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dragon_onnx import files
from dragon_onnx.errors import ModelError, UsageError
from dragon_onnx.formats import archives, caffemodel, hdf5, snapshots, textproto, wire
from dragon_onnx.formats.textproto import Entry
from dragon_onnx.frontends.caffe import blobs, solver
from dragon_onnx.frontends.caffe import reader as caffe_reader
from dragon_onnx.frontends.caffe.reader import CAFFE, DRAGON_CAFFE, NetDef
from dragon_onnx.frontends.caffe.source import caffe_source
from dragon_onnx.frontends.dragon import python as _dragon_python  # noqa: F401
from dragon_onnx.frontends.dragon import reader as dragon_reader
from dragon_onnx.frontends.dragon.generations import DRAGON_030, DRAGON_2019
from dragon_onnx.frontends.dragon.reader import GraphFile
from dragon_onnx.frontends.dragon.source import dragon_source
from dragon_onnx.frontends.keras.reader import is_keras
from dragon_onnx.frontends.keras.source import KERAS, keras_source
from dragon_onnx.frontends.source import SWAPPED_HINT, ReadOptions, Source
from dragon_onnx.graph import Array

FORMATS = (CAFFE, DRAGON_CAFFE, DRAGON_2019, DRAGON_030, KERAS)

Weights = Path | Mapping[str, Any] | None
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def load(model: Path | Any, weights: Weights, options: ReadOptions) -> Source:
    """`model` is a file, or a GraphDef message."""
    if options.format not in (None, *FORMATS):
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {options.format!r}")
    paths = [path for path in (model, weights) if isinstance(path, Path)]
    if isinstance(weights, Path):
        start = files.map_file(weights)[:4096]
        if _is_text(start) and snapshots.snapshot_format(start) != "pickle":
            raise ModelError(f"{weights} is a text file, not weights", SWAPPED_HINT)
    source = _load(model, weights, options, paths)
    source.files, source.weights_file = paths, weights if isinstance(weights, Path) else None
    source.name = source.name or (model.stem if isinstance(model, Path) else "")
    return source


def _load(model: Path | Any, weights: Weights, options: ReadOptions, paths: list[Path]) -> Source:
    weights_title = (
        None
        if weights is None
        else str(weights)
        if isinstance(weights, Path)
        else "the given weights"
    )
    if isinstance(model, Path) and is_keras(files.map_file(model)[:4096]):
        if options.format not in (None, KERAS):
            raise ModelError(f"{model} is not a model in the format {options.format}", SWAPPED_HINT)
        return keras_source(model, weights, options)
    if not isinstance(model, Path):
        definition: GraphFile | NetDef = dragon_reader.from_message(model)
        title = f"the graph {model.name!r}" if model.name else "the graph"
    else:
        title = str(model)
        definition = read_definition(model, options, paths)
    if isinstance(definition, GraphFile):
        if options.format not in (None, definition.generation):
            raise ModelError(
                f"{title} is in the format {definition.generation}, not {options.format}"
            )
        weights = {} if weights is None else weights
        arrays: Mapping[str, Array] = (
            snapshots.read_snapshot(weights) if isinstance(weights, Path) else weights
        )
        return dragon_source(definition, title, arrays, weights_title, options)
    if options.format not in (None, CAFFE, DRAGON_CAFFE):
        raise ModelError(f"{title} is a Caffe net, not in the format {options.format}")
    if weights is None and not _is_text(files.map_file(model)[:4096]):
        weights, weights_title = model, title
    stored = (
        blobs.read_stored(weights)
        if isinstance(weights, Path)
        else blobs.stored_from_arrays(weights or {})
    )
    return caffe_source(definition, title, stored, weights_title, options)


def _is_text(start: bytes) -> bool:
    return not _CONTROL.search(start) and not start.startswith((b"\x80", b"\xa2\x06"))


def read_definition(
    path: Path, options: ReadOptions, paths: list[Path] | None = None
) -> GraphFile | NetDef:
    """Read a GraphDef or a Caffe net. A net's file that a solver leads to is added to `paths`."""
    data = files.map_file(path)
    start = data[:4096]
    if start.startswith((b"\x80", archives.ZIP_SIGNATURE, hdf5.HDF5_SIGNATURE)):
        raise ModelError(f"{path} holds weights, but no model", SWAPPED_HINT)
    dialect = DRAGON_CAFFE if options.format == DRAGON_CAFFE else CAFFE
    if not _is_text(start):
        with files.reading(path, "a Caffe or Dragon model"):
            return _from_binary(memoryview(data), path, dialect)
    entries = textproto.parse(data[:], str(path))
    if solver.is_solver(entries):
        net = solver.net_of(entries, path)
        if isinstance(net, Path):
            path, net = net, textproto.parse(files.map_file(net)[:], str(net))
            (paths if paths is not None else []).append(path)
        entries = net
    return _from_text(entries, str(path), dialect, options)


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


def _from_binary(data: memoryview, path: Path, dialect: str) -> GraphFile | NetDef:
    numbers = {field.number for field in wire.fields(data) if field.kind == wire.BYTES}
    if (
        caffemodel.LAYER not in numbers
        and (schema := dragon_reader.binary_schema(data)) is not None
    ):
        return dragon_reader.from_bytes(bytes(data), schema)
    if data[0] == 8 and 7 in numbers:
        raise ModelError(f"{path} is already an ONNX model")
    if data[0] == 8 and 2 in numbers:
        raise ModelError(f"{path} is a solver's state", "Use the caffemodel of the same iteration.")
    net = caffe_reader.from_binary(data, dialect)
    if not net.layers:
        raise ValueError("it holds no layers")
    if not any(layer.message.top for layer in net.layers):
        raise ModelError(f"{path} holds weights, but no model", SWAPPED_HINT)
    return net
