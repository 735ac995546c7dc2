"""Caffe's binary weights. Only names and blobs are read: forks agree on just those fields."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import BinaryIO

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import Array
from dragon_onnx.core.sizes import Shape
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.formats import files, wire
from dragon_onnx.formats.regions import Data, array_in, whole_file
from dragon_onnx.formats.wire import BYTES, WireError

TRAIN, TEST = 0, 1  # the phases
LAYER, V1_LAYER, V0_INSIDE_V1 = 100, 2, 1
# The numbers of `name` and `blobs` in each generation of layer.
NAME_AND_BLOBS = {LAYER: (1, 7), V1_LAYER: (4, 6), V0_INSIDE_V1: (1, 50)}
_DATA, _SHAPE, _DOUBLE_DATA, _RAW_TYPE, _RAW_DATA = 5, 7, 8, 10, 12
_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}


@dataclass(frozen=True)
class Blob:
    """A stored blob. Its values may be float16 or float64, and need not be aligned."""

    values: Array | StoredArray
    old_shape: bool = False  # it has four axes (five in C3D), however many the layer wants
    layer_fields: frozenset[int] = frozenset()  # the fields in its layer, which can identify a fork

    def shape_for(self, rank: int) -> Shape:
        shape = self.values.shape
        extra = len(shape) - rank if self.old_shape else 0
        return shape[extra:] if extra > 0 and set(shape[:extra]) == {1} else shape


def read_layers(path: Path) -> list[tuple[str, list[Blob]]]:
    """Return each stored layer's name and blobs, in the file's order."""
    data = whole_file(path)
    with files.reading(path, "a caffemodel"):
        layers = [_layer(f.payload, f.number) for f in wire.fields(data) if is_layer(f)]
        if not layers:
            raise WireError("it holds no layers")
        return layers


CAFFEMODEL_FILE = files.Kind("a caffemodel", (".caffemodel",), lambda path: bool(read_layers(path)))


def is_layer(field: wire.Field) -> bool:
    return field.number in (LAYER, V1_LAYER) and field.kind == BYTES


def _layer(data: Data, generation: int) -> tuple[str, list[Blob]]:
    name_number, blobs_number = NAME_AND_BLOBS[generation]
    name, blobs, numbers = "", [], set()
    for field in wire.fields(data):
        if field.kind != BYTES:
            continue
        numbers.add(field.number)
        if generation == V1_LAYER and field.number == V0_INSIDE_V1:
            return _layer(field.payload, V0_INSIDE_V1)
        if field.number == name_number:
            name = wire.text(field.payload)
        elif field.number == blobs_number:
            try:
                blobs.append(read_blob(field.payload))
            except WireError as error:
                raise WireError(f"layer {name!r}: {error}") from None
    return name, [replace(blob, layer_fields=frozenset(numbers)) for blob in blobs]


def read_blob(data: Data) -> Blob:
    parts: dict[int, list[Data]] = {_DATA: [], _DOUBLE_DATA: [], _RAW_DATA: []}
    old: dict[int, int] = {}
    shape, raw_type = None, None
    for field in wire.fields(data):
        if field.number == _DATA and field.kind == wire.VARINT:
            return _video_blob(data)
        if field.number in parts:
            parts[field.number].append(field.payload)
        elif field.number <= 4:  # num, channels, height, width
            old[field.number] = field.integer
        elif field.number == _SHAPE:
            shape = tuple(_dims(field.payload))
        elif field.number == _RAW_TYPE:
            raw_type = field.integer
    if old:
        shape = tuple(old.get(number, 0) for number in (1, 2, 3, 4))
    number = next((n for n in (_RAW_DATA, _DOUBLE_DATA) if any(parts[n])), _DATA)
    content = _joined(parts[number])
    dtype = "<f8" if number == _DOUBLE_DATA else "<f4"
    if number == _RAW_DATA:
        if raw_type is not None and raw_type not in _RAW_TYPES:
            raise WireError(f"a blob has the raw type {raw_type}, which is not a float")
        dtype = f"<f{len(content) // max(prod(shape or ()), 1)}"
    values = array_in(content, dtype)
    if shape is None:  # Dragon writes such blobs, and reads them back flat
        return Blob(values.reshape(()) if values.size == 1 else values)
    return _shaped(values, shape, is_old=bool(old))


def _video_blob(data: Data) -> Blob:
    """Read a C3D 1.0 blob, which has a fifth size and its values one field later."""
    sizes = {x.number: x.integer for x in wire.fields(data) if x.kind == wire.VARINT}
    shape = tuple(sizes.get(number, 0) for number in range(1, _DATA + 1))
    parts = [x.payload for x in wire.fields(data) if x.number == _DATA + 1]
    return _shaped(array_in(_joined(parts), "<f4"), shape, is_old=True)


def _joined(parts: Sequence[Data]) -> Data:
    return parts[0] if len(parts) == 1 else memoryview(b"".join(map(bytes, parts)))


def _shaped(values: Array | StoredArray, shape: Shape, is_old: bool) -> Blob:
    if len(shape) > limits.MOST_AXES or values.size != prod(shape):
        raise WireError(f"a blob of shape {list(shape[:8])} holds {values.size} values")
    return Blob(values.reshape(shape), old_shape=is_old)


def _dims(shape: Data) -> Iterator[int]:
    for field in wire.fields(shape):
        position = 0
        while field.number == 1 and position < len(field.payload):
            size, position = wire.read_varint(field.payload, position)
            yield size


def write_layers(file: BinaryIO, layers: Iterable[tuple[bytes, Sequence[Array]]]) -> None:
    """Write layers, each given as a serialised LayerParameter without blobs, and its blobs."""
    for header, arrays in layers:
        heads = [_blob_head(array) for array in arrays]
        size = len(header) + sum(len(head) + 4 * array.size for head, array in zip(heads, arrays))
        file.write(wire.prefix(LAYER, size) + header)
        for head, array in zip(heads, arrays):
            file.write(head)
            file.write(np.ascontiguousarray(array, "<f4").reshape(-1).data)


def _blob_head(array: Array) -> bytes:
    dims = b"".join(map(wire.varint, array.shape))
    shape = wire.prefix(1, len(dims)) + dims
    head = wire.prefix(_SHAPE, len(shape)) + shape + wire.prefix(_DATA, 4 * array.size)
    return wire.prefix(NAME_AND_BLOBS[LAYER][1], len(head) + 4 * array.size) + head
