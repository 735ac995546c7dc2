"""HDF5 files, read whole into plain dicts, and never beyond the file itself."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import bfloat16, files
from dragon_onnx.formats.archives import ZIP_SIGNATURE
from dragon_onnx.formats.regions import LARGEST_READ_AT_ONCE, Data, DataFile, array_in

_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HEAP = b"GCOL\x01\0\0\0"  # begins a global heap, which holds the attributes' strings


@dataclass
class Group:
    attributes: dict[str, Any] = field(default_factory=dict)
    groups: dict[str, Group] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def group_at(self, path: str) -> Group | None:
        group: Group | None = self
        for name in filter(None, path.split("/")):
            group = group.groups.get(name) if group else None
        return group

    def merge(self, names: Sequence[str], other: Group) -> None:
        """Add another group's contents to the group at a path, which is made if it is absent."""
        if len(names) > limits.MOST_NESTING:
            raise ValueError(f"its groups nest deeper than {limits.MOST_NESTING}")
        group = self
        for name in names:
            group = group.groups.setdefault(name, Group())
        if group.arrays.keys() & other.arrays.keys():
            raise ValueError("a weight is stored twice")
        group.attributes |= other.attributes
        group.arrays |= other.arrays
        for name, inner in other.groups.items():
            group.merge([name], inner)


def is_hdf5(data: Data) -> bool:
    """Whether it is an HDF5 file. A user block of 512 * 2 ** n bytes may precede the signature."""
    later = (512 << doublings for doublings in range((len(data) >> 9).bit_length()))
    if bytes(data[:2]) == ZIP_SIGNATURE:  # a .keras archive holds an HDF5 file, at any offset
        return False
    return any(bytes(data[start : start + 8]) == _SIGNATURE for start in (0, *later))


class _CheckedFile(io.BufferedReader):
    """A file that validates each heap as it is read: HDF5 hangs on some damaged ones."""

    def readinto(self, buffer: Any) -> int:
        start, count = self.tell(), super().readinto(buffer)
        if bytes(memoryview(buffer)[: len(_HEAP)]) == _HEAP:
            self._check_heap(start)
            self.seek(start + count)
        return count

    def _check_heap(self, start: int) -> None:
        self.seek(start)
        [size] = struct.unpack("<8xQ", self.read(16))
        position = 16
        while position + 16 <= size:
            self.seek(start + position)
            index, length = struct.unpack("<H6xQ", self.read(16))
            step = 16 + (length + 7) // 8 * 8 if index else length  # 0 is the free space
            if not 0 < step <= size - position:
                raise ValueError("a heap of strings is broken")
            position += step


def read_hdf5(
    path: Path, content: Data | None = None, skip: tuple[str, ...] = (), in_place: bool = False
) -> Group:
    """Read a file, or `content` taken from it, without the top-level groups named in `skip`.

    With `in_place`, large arrays stay in `content`.
    """
    h5py = _h5py(path)
    seen: set[Any] = set()
    total = 0

    def visit(stored: Any, depth: int) -> Group:
        nonlocal total
        if depth > limits.MOST_NESTING or stored.id in seen:
            raise ValueError(f"its groups loop, or nest deeper than {limits.MOST_NESTING}")
        seen.add(stored.id)
        group = Group(dict(stored.attrs))
        for name in stored:
            if depth == 0 and name in skip:
                continue
            linked = not isinstance(stored.get(name, getlink=True), h5py.HardLink)
            item = None if linked else stored[name]
            if isinstance(item, h5py.Group):
                group.groups[name] = visit(item, depth + 1)
            elif item is None or item.external or item.is_virtual:
                raise ModelError(
                    f"{path}: {name!r} is a link to data elsewhere, which is not read",
                    code=Code.CODE_NOT_ALLOWED,
                )
            elif in_place and content and (left := _in_place(item, content)) is not None:
                group.arrays[name] = left
            elif item.dtype.kind in "biuf":
                total += item.nbytes
                limits.check_bytes(total, f"reading {path}")
                group.arrays[name] = np.asarray(item[()])
            elif item.dtype == "V2":  # how Keras writes bfloat16
                total += 2 * item.nbytes
                limits.check_bytes(total, f"reading {path}")
                group.arrays[name] = bfloat16.widened(item[...])
        return group

    with files.reading(path, "an HDF5 file"), opened(path, content) as file:
        return visit(file, 0)


def _in_place(item: Any, content: Data) -> Any:
    """Return a large dataset of plain floats as an array that stays in its file."""
    is_plain = item.dtype == "<f4" and item.shape and item.nbytes > LARGEST_READ_AT_ONCE
    start = item.id.get_offset() if is_plain else None  # None if it is chunked or compressed
    if start is None:
        return None
    return array_in(content[start : start + item.nbytes], item.dtype).reshape(item.shape)


def _h5py(path: Path) -> Any:
    try:
        import h5py
    except ImportError:
        raise ModelError(
            f"{path} is an HDF5 file, and reading it needs h5py",
            "Install the extra `hdf5`, or run: pip install h5py",
            code=Code.MISSING_PACKAGE,
        ) from None
    return h5py


def has_group(file: Any, name: str) -> bool:
    """Whether an opened file holds that group itself, and not a link to one."""
    import h5py

    is_own = isinstance(file.get(name, getlink=True), h5py.HardLink)
    return is_own and isinstance(file[name], h5py.Group)


def contents(file: Any) -> tuple[dict[str, Any], dict[str, tuple[int, ...]]]:
    """Return an opened file's groups and the shapes of its floats by path, reading no array."""
    import h5py

    groups, shapes = {}, {}

    def note(name: str, item: Any) -> None:
        if isinstance(item, h5py.Group):
            groups[name] = item
        elif item.dtype.kind == "f":
            shapes[name] = item.shape or ()

    file.visititems(note)  # which follows no link out of the file
    return groups, shapes


@contextmanager
def opened(path: Path, content: Data | None = None) -> Iterator[Any]:
    """Yield an `h5py.File` that cannot hang on a damaged heap. Nothing else may open one."""
    h5py = _h5py(path)
    with ExitStack() as stack:
        try:
            if content is None:  # opened by its name, it is locked against writers
                stack.enter_context(h5py.File(path, "r"))
        except OSError as error:
            if re.search("unable to lock|already open", str(error)):
                raise ModelError(
                    f"{path} is locked: a program has it open for writing",
                    "Close it there, or wait until that program has finished.",
                    code=Code.UNREADABLE_FILE,
                ) from error
            raise
        raw: Any = io.FileIO(path) if content is None else DataFile(content)
        yield stack.enter_context(h5py.File(stack.enter_context(_CheckedFile(raw)), "r"))
