"""TensorFlow's checkpoints: an index in LevelDB's table format, and shards of raw values."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import cast

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import bfloat16, files, wire
from dragon_onnx.formats.crc32c import crc32c
from dragon_onnx.formats.regions import Data, Region, array_in, whole_file

_FOOTER_SIZE, _MAGIC = 48, bytes.fromhex("57fb808b247547db")
_CHECKSUM_SIZE = 4
_BFLOAT16 = 14
_TYPES = {1: "<f4", 2: "<f8", 3: "<i4", 4: "u1", 5: "<i2", 6: "i1", 9: "<i8", 10: "?", 19: "<f2"}
_TYPES |= {_BFLOAT16: "<u2", 17: "<u2", 22: "<u4", 23: "<u8"}
_SHARD = re.compile(r"\.data-\d{5}-of-\d{5}")
KIND = "a TensorFlow checkpoint"


class Message:
    """A protobuf message's fields, by number. One that is absent is empty, or 0."""

    def __init__(self, data: Data) -> None:
        self._fields: dict[int, list[wire.Field]] = {}
        for field in wire.fields(data):
            self._fields.setdefault(field.number, []).append(field)

    def integer(self, number: int) -> int:
        return self._fields[number][-1].integer if number in self._fields else 0

    def integers(self, number: int) -> list[int]:
        """Read a packed list."""
        data, found, position = memoryview(self.raw(number)), [], 0
        while position < len(data):
            value, position = wire.read_varint(data, position)
            found.append(value)
        return found

    def raw(self, number: int) -> bytes:
        return bytes(self._fields[number][-1].payload) if number in self._fields else b""

    def text(self, number: int) -> str:
        return wire.text(self.raw(number))

    def messages(self, *numbers: int) -> list[Message]:
        """Follow a path of field numbers, through every repetition."""
        found = [Message(field.payload) for field in self._fields.get(numbers[0], ())]
        return [y for x in found for y in x.messages(*numbers[1:])] if numbers[1:] else found


@dataclass(frozen=True)
class _Entry:
    type: int
    shape: tuple[int, ...]
    data: Data
    checksum: bytes


class Bundle:
    """A checkpoint's tensors, each read only when it is asked for."""

    def __init__(self, index: Path, in_place: bool = False) -> None:
        self.index, self._in_place = index, in_place  # if so, large tensors stay in their files
        self._shards: dict[int, Region] = {}
        self._arrays: dict[str, Array] = {}
        self._total = 0
        data = whole_file(index)
        with files.reading(index, KIND):
            self._records = dict(_table(data))
            header = Message(self._records[b""])
            self._shard_count = header.integer(1)
            if header.integer(2):
                raise ValueError("its values are big-endian")

    def array(self, key: str) -> Array:
        """Return a tensor's values. Repeated calls give the same object."""
        if key not in self._arrays:
            with files.reading(self.index.parent, KIND):
                self._arrays[key] = self._read(key, self._entry(key))
        return self._arrays[key]

    def __contains__(self, key: str) -> bool:
        return key.encode() in self._records

    def shape(self, key: str) -> tuple[int, ...]:
        return self._entry(key).shape

    def holds_floats(self, key: str) -> bool:
        return "f" in _TYPES.get(self._entry(key).type, "")

    def string(self, key: str) -> Data:
        """Return a tensor of one string, which follows its length and a checksum of that."""
        with files.reading(self.index.parent, KIND):
            entry = self._entry(key)
            limits.check_bytes(len(entry.data), f"reading {self.index}")
            data = memoryview(bytes(entry.data))
            length, start = wire.read_varint(data, 0)
            require_intact(struct.pack("<I", length) + data[start:], entry.checksum, repr(key))
            return _part(data, start + _CHECKSUM_SIZE, length)

    def _read(self, key: str, entry: _Entry) -> Array:
        if entry.type not in _TYPES:
            raise ModelError(f"{self.index}: the variable {key!r} does not hold real numbers")
        dtype = np.dtype(_TYPES[entry.type])
        limits.check_shape(entry.shape, dtype.itemsize)
        if prod(entry.shape) * dtype.itemsize != len(entry.data):
            raise ValueError(f"{key!r} has the wrong length for its shape")
        self._total += len(entry.data) * (2 if entry.type == _BFLOAT16 else 1)
        limits.check_bytes(self._total, f"reading {self.index}")
        data = entry.data
        values = np.empty(len(data), np.uint8)
        if isinstance(data, Region):
            data.read_into(values.data, 0)
        else:
            values.data[:] = data
        require_intact(values.data, entry.checksum, repr(key))
        if self._in_place and isinstance(data, Region) and dtype == "<f4":
            return cast(Array, array_in(data, dtype).reshape(entry.shape))
        array = values.view(dtype).reshape(entry.shape)
        return bfloat16.widened(array) if entry.type == _BFLOAT16 else array

    def _entry(self, key: str) -> _Entry:
        if key not in self:
            raise ValueError(f"it lacks {key!r}")
        record = Message(self._records[key.encode()])
        if record.messages(7):
            raise ModelError(
                f"{self.index}: the variable {key!r} is stored in slices, which is not supported",
                "Load the model outside any distribution strategy, and save it again.",
            )
        shape = tuple(size.integer(1) for size in record.messages(2, 2))
        shard = self._shard(record.integer(3))
        data = _part(shard, record.integer(4), record.integer(5))
        return _Entry(record.integer(1), shape, data, record.raw(6))

    def _shard(self, number: int) -> Region:
        if number not in self._shards:
            path = self.index.with_suffix(f".data-{number:05}-of-{self._shard_count:05}")
            self._shards[number] = whole_file(files.existing_shard(path))
        return self._shards[number]


def is_index(path: Path) -> bool:
    return path.suffix == ".index" and path.is_file()


def index_for(path: Path) -> Path | None:
    """Return a checkpoint's index, given one of its shards or the prefix of their names."""
    if _SHARD.fullmatch(path.suffix):
        index = path.with_suffix(".index")
    elif path.exists():
        return None
    else:
        index = path.with_name(f"{path.name}.index")
    return index if index.is_file() else None


def require_index(path: Path) -> None:
    """Refuse a shard for which `index_for` has found none."""
    if _SHARD.fullmatch(path.suffix):
        raise ModelError(
            f"{path} is a shard of {KIND}, whose {path.with_suffix('.index').name} is missing",
            "Copy all the checkpoint's files.",
            Code.MISSING_WEIGHTS,
        )


def shards_of(index: Path) -> list[Path]:
    beside = (x for x in index.parent.iterdir() if x.stem == index.stem)
    return sorted(x for x in beside if _SHARD.fullmatch(x.suffix))


def ends_as_index(path: Path) -> bool:
    return bytes(whole_file(path)[-len(_MAGIC) :]) == _MAGIC


def checksum_of(data: bytes | memoryview) -> bytes:
    """Return LevelDB's masked CRC-32C."""
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % (1 << 32))


def require_intact(data: bytes | memoryview, checksum: bytes, what: str) -> None:
    if checksum_of(data) != checksum:
        raise ValueError(f"the checksum of {what} is wrong")


def _part(data: Data, start: int, length: int) -> Data:
    if start + length > len(data):
        raise ValueError("a value lies beyond the end of its file")
    return data[start : start + length]


def _table(data: Region) -> Iterator[tuple[bytes, Data]]:
    """Read a LevelDB table. The footer points to an index block, which points to the records."""
    footer = data[-_FOOTER_SIZE:]
    if not bytes(footer).endswith(_MAGIC):
        raise ValueError("it does not end as an index does")
    _, _, position = _handle(footer, 0)
    end = total = 0
    for _, pointer in _block(data, *_handle(footer, position)[:2]):
        start, length, _ = _handle(pointer, 0)
        if start < end:
            raise ValueError("its blocks overlap")
        end = start + length
        for key, value in _block(data, start, length):
            total += len(key)  # shared prefixes let a small file spell out huge keys
            limits.check_bytes(total, "a checkpoint's index")
            yield key, value


def _handle(data: Data, position: int) -> tuple[int, int, int]:
    start, position = wire.read_varint(data, position)
    length, position = wire.read_varint(data, position)
    return start, length, position


def _block(data: Region, start: int, length: int) -> Iterator[tuple[bytes, Data]]:
    """Read a block's records. Each key is stored without the prefix shared with the last."""
    limits.check_bytes(length, "a checkpoint's index")
    block = memoryview(bytes(_part(data, start, length + 1)))
    require_intact(block, bytes(_part(data, start + len(block), _CHECKSUM_SIZE)), "a block")
    if block[-1]:
        raise ValueError("a block is compressed")
    [restarts] = struct.unpack("<I", block[-5:-1])
    records, position, key = block[: max(length - 4 * restarts - 4, 0)], 0, b""
    while position < len(records):
        shared, position = wire.read_varint(records, position)
        own, size, position = _handle(records, position)
        key = key[:shared] + bytes(_part(records, position, own))
        yield key, _part(records, position + own, size)
        position += own + size
