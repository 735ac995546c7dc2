"""Write a model, streaming each weight from wherever it is into the file.

Protobuf's serialiser would hold three more copies of the weights, so the length prefixes around
them are written here.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx

from dragon_onnx import files
from dragon_onnx.export.assemble import Assembly, Weight
from dragon_onnx.formats import wire

LARGEST_SINGLE_FILE = (1 << 31) - (1 << 24)  # protobuf's limit, less room for verification's probes
SMALLEST_EXTERNAL_WEIGHT = 1024  # bytes; shape inference must see the small ones
DATA_ALIGNMENT = 1 << 12  # a runtime can map a weight that starts on a page
BYTES_PER_RELEASE = 1 << 25  # after writing so many, the source's pages are let go

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER


def data_file_of(target: Path) -> Path:
    return target.resolve().with_name(f"{target.resolve().name}.data")


def needs_external_data(assembly: Assembly) -> bool:
    weights = sum(weight.nbytes + len(weight.name) + 128 for weight in assembly.weights)
    return weights + assembly.model.ByteSize() > LARGEST_SINGLE_FILE


@contextmanager
def staged(assembly: Assembly, target: Path, external: bool) -> Iterator[Path]:
    """Write the model beside its target and yield that file. It is moved if the block succeeds."""
    if not external:
        with files.replacing(target) as scratch:
            _write_model(assembly, scratch, {}, "")
            yield scratch
        return
    final = data_file_of(target)
    with files.scratch_beside(target) as data, files.scratch_beside(target) as scratch:
        offsets = _write_data(assembly, data)
        _write_model(assembly, scratch, offsets, data.name)
        yield scratch
        # Two files cannot be replaced at once. So that the target never meets the wrong data,
        # it first points at the new data under a name of its own, which goes only at the end.
        bridge = data.with_suffix(".data")
        with files.replacing(target) as last, files.replacing(final) as twin:
            _write_model(assembly, last, offsets, final.name)
            _write_model(assembly, scratch, offsets, bridge.name)
            _link(data, twin)
            data.replace(bridge)
            scratch.replace(target.resolve())
        bridge.unlink()


def _link(source: Path, twin: Path) -> None:
    try:
        os.link(source, twin)
    except OSError:  # the file system has no hard links
        shutil.copyfile(source, twin)


def _write_data(assembly: Assembly, path: Path) -> dict[str, int]:
    offsets = {}
    with path.open("xb") as file:
        for weight in assembly.weights:
            if weight.nbytes >= SMALLEST_EXTERNAL_WEIGHT:
                file.write(bytes(-file.tell() % DATA_ALIGNMENT))
                offsets[weight.name] = file.tell()
                _write_values(file, weight)
    return offsets


def _write_model(assembly: Assembly, path: Path, offsets: dict[str, int], location: str) -> None:
    heads = [_head(weight, offsets.get(weight.name), location) for weight in assembly.weights]
    inline = sum(weight.nbytes for weight in assembly.weights if weight.name not in offsets)
    graph = assembly.model.graph.SerializeToString()
    shell = onnx.ModelProto()
    shell.CopyFrom(assembly.model)
    shell.ClearField("graph")
    with path.open("wb") as file:
        file.write(shell.SerializeToString())
        file.write(wire.prefix(_GRAPH, len(graph) + sum(map(len, heads)) + inline) + graph)
        for head, weight in zip(heads, assembly.weights):
            file.write(head)
            if weight.name not in offsets:
                _write_values(file, weight)


def _head(weight: Weight, offset: int | None, location: str) -> bytes:
    """Return an initializer's bytes up to its values."""
    tensor = weight.header()
    if offset is None:
        head = tensor.SerializeToString() + wire.prefix(_RAW_DATA, weight.nbytes)
        return wire.prefix(_INITIALIZER, len(head) + weight.nbytes) + head
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", weight.nbytes)):
        tensor.external_data.add(key=key, value=str(value))
    return wire.prefix(_INITIALIZER, tensor.ByteSize()) + tensor.SerializeToString()


def _write_values(file: BinaryIO, weight: Weight) -> None:
    values = np.ascontiguousarray(weight.load(), weight.dtype.newbyteorder("<"))
    data = values.reshape(-1).view(np.uint8).data
    for start in range(0, len(data), BYTES_PER_RELEASE):
        before = file.tell()
        file.write(data[start : start + BYTES_PER_RELEASE])
        if file.tell() // BYTES_PER_RELEASE > before // BYTES_PER_RELEASE:
            files.release_mapped_pages()
