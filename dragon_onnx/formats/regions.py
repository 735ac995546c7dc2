"""Read parts of a file when they are needed.

The file is open only during each read, and is never mapped. So other programs may write it at any
time, also on Windows, and if they do, the next read says so instead of crashing or mixing versions.
"""

from __future__ import annotations

import io
import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.core.stored import StoredArray

START = 4096  # bytes by which a format is recognised
LARGEST_READ_AT_ONCE = 1 << 16  # a part up to this size is simply held in memory

Signature = tuple[int, int, int]

_UNPACK = "Unpack it first."
_IMPOSTORS = (
    (rb"(?i)\s*version https://git-lfs", "a Git LFS pointer", "Fetch it with `git lfs pull`."),
    (
        rb"(?i)\s*<(!doctype )?html",
        "a web page",
        "Download the raw file, not the page that shows it.",
    ),
    (rb"\x1f\x8b", "a gzip archive", _UNPACK),
    (rb"BZh[1-9]1AY&SY", "a bzip2 archive", _UNPACK),
    (rb"\xfd7zXZ\0", "an xz archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "a Zstandard archive", _UNPACK),
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a\x07", "a RAR archive", _UNPACK),
    (rb"(?s).{257}ustar(\x0000|  \0)", "a tar archive", _UNPACK),
    (rb"\s*(\xff\xfe|\xfe\xff|\0?([\s -~]\0){16})", "UTF-16 text", "Save it as UTF-8."),
)


def signature_of(path: Path) -> Signature | None:
    """Return a value that changes when the file is written or replaced; None if it is gone."""
    try:
        return _signature(path.stat())
    except OSError:
        return None


def _signature(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_mtime_ns


class _File:
    def __init__(self, path: Path) -> None:
        self.path, self._absolute = path, path.absolute()
        with path.open("rb") as file:  # on Windows, a path and its handle may report differently
            self.signature = _signature(os.fstat(file.fileno()))
        self._block_start, self._block = 0, memoryview(b"")

    def read_into(self, buffer: memoryview, offset: int) -> None:
        try:
            with self._absolute.open("rb") as file:
                file.seek(offset)
                is_whole = file.readinto(buffer) == len(buffer)
                is_same = _signature(os.fstat(file.fileno())) == self.signature
        except FileNotFoundError:
            is_whole = is_same = False
        except OSError as error:
            raise ModelError(
                f"cannot read {self.path}: {error.strerror}", code=Code.UNREADABLE_FILE
            ) from error
        if not (is_whole and is_same):
            raise ModelError(
                f"{self.path} changed while it was being read",
                "Try again once the other program has finished with it.",
                code=Code.UNREADABLE_FILE,
            )

    def read(self, offset: int, length: int) -> memoryview:
        """Read ahead, since a parser asks for a few bytes at a time."""
        start = offset - self._block_start
        if start < 0 or start + length > len(self._block):
            size = min(max(length, LARGEST_READ_AT_ONCE), self.signature[1] - offset)
            block = memoryview(bytearray(size))
            self.read_into(block, offset)
            if size > LARGEST_READ_AT_ONCE:
                return block
            self._block_start, self._block, start = offset, block.toreadonly(), 0
        return self._block[start : start + length]


@dataclass(frozen=True, eq=False)
class Region:
    """A range of a file's bytes. It slices like a memoryview, and a short slice is one."""

    _file: _File
    offset: int
    _length: int

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, part: slice) -> Region | memoryview:
        start, stop, _ = part.indices(self._length)
        length = max(stop - start, 0)
        if length > LARGEST_READ_AT_ONCE:
            return Region(self._file, self.offset + start, length)
        return self._file.read(self.offset + start, length)

    def __bytes__(self) -> bytes:
        return bytes(self._file.read(self.offset, self._length))

    @property
    def start(self) -> bytes:
        return bytes(self[:START])

    def read_into(self, buffer: memoryview, offset: int) -> None:
        self._file.read_into(buffer, self.offset + offset)


Data = Region | memoryview


class DataFile(io.RawIOBase):
    """A part of a file, for a library that wants a file of its own."""

    def __init__(self, data: Data) -> None:
        self._data, self._position = data, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, len(self._data))[whence]
        if position < 0:
            raise OSError("a position lies before the start")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        part = self._data[self._position : self._position + len(target)]
        if isinstance(part, Region):
            part.read_into(target[: len(part)], 0)
        else:
            target[: len(part)] = part
        self._position += len(part)
        return len(part)


def whole_file(path: Path) -> Region:
    """Return a region of the whole file. Refuse a folder, a Git LFS pointer or a web page."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            hint = "Name a file in it. `dragon-onnx convert-all` converts every model in a folder."
            raise ModelError(
                f"{path} is not a file", hint if path.is_dir() else None, Code.UNREADABLE_FILE
            )
        file = _File(path)
    except OSError as error:
        raise ModelError(
            f"cannot read {path}: {error.strerror}", code=Code.UNREADABLE_FILE
        ) from error
    region = Region(file, 0, file.signature[1])
    if not region:
        raise ModelError(f"{path} is empty", code=Code.DAMAGED_FILE)
    for signature, kind, hint in _IMPOSTORS:
        if re.match(signature, region.start):
            raise ModelError(f"{path} is {kind}, not a model's file", hint, code=Code.WRONG_FILE)
    return region


def array_in(data: Data, dtype: Any) -> Array | StoredArray:
    """Return the bytes as a vector. A large one stays in its file."""
    dtype = np.dtype(dtype)
    if isinstance(data, memoryview):
        return np.frombuffer(data, dtype)
    if len(data) % dtype.itemsize:
        raise ValueError(f"{len(data)} bytes are no whole number of {dtype} values")
    return StoredArray(data.read_into, (len(data) // dtype.itemsize,), dtype)
