"""Pickled arrays, read without running anything that the file names.

Not even NumPy's constructors see the file's arguments, as they can be made to crash: stubs collect
them, and the arrays are built from the bytes afterwards.
"""

from __future__ import annotations

import io
import pickle
import pickletools
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import whole_file


class _Type:
    order = "<"

    def __init__(self, code: str, *_: Any) -> None:
        self.code = code

    def __setstate__(self, state: Any) -> None:
        self.order = state[1]

    def build(self) -> np.dtype[Any]:
        if self.code[:1] not in "biuf" or not self.code[1:].isdigit():
            raise ValueError(f"an array has the type {self.code!r}, which is not a number")
        return np.dtype(self.code).newbyteorder(">" if self.order == ">" else "<")


class _Array:
    def __init__(self, *_: Any) -> None:
        self.state: Any = None

    def __setstate__(self, state: Any) -> None:
        self.state = state[-4:]

    def build(self) -> Array:
        shape, dtype, fortran, data = self.state
        data = data.encode("latin1") if isinstance(data, str) else data  # Python 2's str
        return np.frombuffer(data, dtype.build()).reshape(shape, order="F" if fortran else "C")


def _from_buffer(data: Any, dtype: Any, shape: Any = (), order: str = "C") -> _Array:
    if order not in ("C", "F"):
        raise ValueError("an array is stored with its axes reordered")
    array = _Array()
    array.state = shape, dtype, order == "F", data
    return array


def _ordered(items: Any = ()) -> OrderedDict[Any, Any]:
    return OrderedDict(items)


_ALLOWED = {
    "numpy.ndarray": lambda: None,
    "numpy.dtype": _Type,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.multiarray.scalar": lambda dtype, data: _from_buffer(data, dtype),
    "numpy.core.numeric._frombuffer": _from_buffer,
    "_codecs.encode": lambda text, _: text.encode("latin1"),
    "__builtin__.bytes": lambda: b"",
    "collections.OrderedDict": _ordered,
}


class _Unpickler(pickle.Unpickler):
    path: Path

    def find_class(self, module: str, name: str) -> Any:
        allowed = _ALLOWED.get(f"{module.replace('numpy._core', 'numpy.core')}.{name}")
        if allowed is None:
            raise ModelError(
                f"{self.path} names {module}.{name}, which is not allowed: it could run code",
                "Save the weights as a dict of NumPy arrays, with pickle or numpy.savez.",
                code=Code.CODE_NOT_ALLOWED,
            )
        # A new function each time: the file can set attributes on whatever it is handed.
        return lambda *arguments: allowed(*arguments)  # type: ignore[operator]


class BoundedReader(io.BufferedReader):
    """A reader that never asks for more than the file holds, since a read allocates it all."""

    def __init__(self, file: io.FileIO, size: int) -> None:
        super().__init__(file)
        self._size = size

    def read(self, size: int | None = -1) -> bytes:
        return super().read(size and min(size, self._size))


def read_pickle(path: Path) -> dict[str, Array]:
    """Return the arrays of a pickled dict. Keys of nested dicts are joined with dots."""
    size = len(whole_file(path))
    with files.reading(path, "a pickle of arrays"), BoundedReader(io.FileIO(path), size) as data:
        # The unpickler trusts lengths and memo positions, and allocates for them.
        for count, (opcode, argument, _) in enumerate(pickletools.genops(data)):
            if opcode.name.endswith("PUT") and int(argument or 0) > count + 1:
                raise ValueError("a memo position is out of range")
        data.seek(0)
        unpickler = _Unpickler(data, encoding="latin1")
        unpickler.path = path
        stored = unpickler.load()
        if not isinstance(stored, dict):
            raise ValueError("it does not hold a dict")
        return dict(_arrays(stored, "", set(), 0))


def _arrays(
    stored: dict[Any, Any], prefix: str, seen: set[int], depth: int
) -> Iterator[tuple[str, Array]]:
    if depth > limits.MOST_NESTING:
        raise ValueError(f"it is nested deeper than the limit of {limits.MOST_NESTING}")
    seen.add(id(stored))
    for key, value in stored.items():
        name = prefix + (key.decode("latin1") if isinstance(key, bytes) else str(key))
        if isinstance(value, _Array):
            yield name, value.build()
        elif isinstance(value, dict) and id(value) not in seen:
            yield from _arrays(value, f"{name}.", seen, depth + 1)
