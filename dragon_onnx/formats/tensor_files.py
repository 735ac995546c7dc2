"""Files that map tensor names to arrays: a pickle, an .npz, or a caffemodel as Dragon uses it."""

from __future__ import annotations

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import Array
from dragon_onnx.formats import archives, caffemodel, files, pickles, wire
from dragon_onnx.formats.regions import whole_file

KIND = "tensors by name"  # of the weights that Caffe and Dragon share
FORMATS = ("pickle", "npz", "caffe")
_PICKLE_PROTOCOL = 4  # fixed, so that the bytes do not depend on the interpreter


def snapshot_format(start: bytes) -> str:
    if start.startswith(archives.ZIP_SIGNATURE):
        return "npz"
    return "pickle" if start.startswith((b"\x80", b"(d", b"}", b"ccollections")) else "caffe"


def read_snapshot(path: Path) -> dict[str, Any]:
    """Read a file of tensors in any format. An array may be read-only, or a StoredArray."""
    kind = snapshot_format(whole_file(path).start)
    if kind == "caffe":
        arrays: dict[str, Any] = {
            f"{layer}/param:{index}": blob.values
            for layer, blobs in caffemodel.read_layers(path)
            for index, blob in enumerate(blobs)
        }
    else:
        arrays = archives.read_npz(path) if kind == "npz" else pickles.read_pickle(path)
    return {
        name: a if a.dtype.isnative else np.asarray(a, a.dtype.newbyteorder("="))
        for name, a in arrays.items()
    }


def write_snapshot(path: Path, arrays: dict[str, Array], kind: str) -> None:
    with files.replacing(path) as scratch:
        if kind == "npz":
            archives.write_npz(scratch, arrays)
            return
        with scratch.open("wb") as file:
            if kind == "pickle":
                pickle.dump(arrays, file, _PICKLE_PROTOCOL)
            else:
                caffemodel.write_layers(file, _layers(arrays))


def _layers(arrays: dict[str, Array]) -> list[tuple[bytes, list[Array]]]:
    """Group tensors into layers: `L/param:j` is blob j of layer L, and any other name is blob 0."""
    layers: dict[str, dict[int, Array]] = {}
    for name, array in arrays.items():
        layer, _, index = name.rpartition("/param:")
        layer, position = (layer, int(index)) if layer and index.isdecimal() else (name, 0)
        layers.setdefault(layer, {})[position] = array
    result = []
    for layer, blobs in layers.items():
        if sorted(blobs) != list(range(len(blobs))):
            raise UsageError(f"a caffemodel needs all of {layer!r}'s blobs, from param:0 on")
        header = wire.prefix(1, len(layer.encode())) + layer.encode()
        result.append((header, [blobs[position] for position in sorted(blobs)]))
    return result
