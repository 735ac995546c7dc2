"""TensorFlow.js's `model.json`, and the shards of raw values that its manifest lists."""

from __future__ import annotations

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import LARGEST_READ_AT_ONCE, Region, whole_file

TOPOLOGY, MANIFEST = "modelTopology", "weightsManifest"
KEYS = re.compile(rb'"(modelTopology|weightsManifest)"\s*:')

_TYPES = {"float32": "<f4", "int32": "<i4", "bool": "?"}
_QUANTIZED = {"uint8": "u1", "uint16": "<u2", "float16": "<f2"}


def is_model(data: Region) -> bool:
    is_json = data.start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")
    return is_json and bool(KEYS.search(bytes(data)))


def topology_of(document: dict[str, Any], path: Path) -> dict[str, Any]:
    """Return the part that describes a layers model. Refuse a graph model."""
    topology = document.get(TOPOLOGY)
    if document.get("format") == "graph-model" or "node" in (topology or ()):
        raise ModelError(
            f"{path} is a TensorFlow.js graph model, which holds TensorFlow's graph and no layers",
            "Convert the Keras model that it was made from. Or let tf2onnx convert the graph: "
            f'python -m tf2onnx.convert --tfjs "{path}" --output model.onnx',
            Code.WRONG_FILE,
        )
    if not topology:
        raise ModelError(
            f"{path} lists weights of TensorFlow.js, but does not say how the layers are joined",
            "Save the whole model, so that its model.json has a modelTopology.",
            Code.WRONG_FILE,
        )
    return dict(topology)


def shards_of(path: Path) -> list[Path]:
    groups = json.loads(bytes(whole_file(path))).get(MANIFEST) or ()
    return [files.named_by(path, name) for group in groups for name in group["paths"]]


def read_weights(document: dict[str, Any], path: Path) -> Iterator[tuple[str, Array | StoredArray]]:
    """Yield the weights in the manifest's order. A large one stays in its shards."""
    for group in document[MANIFEST]:
        shards, start = _Shards([files.named_by(path, name) for name in group["paths"]]), 0
        for entry in group["weights"]:
            weight = _Weight(entry, shards, start)
            start += prod(weight.shape) * weight.stored_type.itemsize
            if start > shards.size:
                raise ValueError(f"its shards end before the weight {entry['name']!r} does")
            array = StoredArray(weight.read_into, weight.shape, weight.dtype)
            is_large = array.size * array.dtype.itemsize > LARGEST_READ_AT_ONCE
            yield str(entry["name"]), array if is_large else np.asarray(array)
        # Git on Windows may have rewritten line ends in them, which shifts every later value.
        if start < shards.size:
            raise ValueError(f"its shards hold {shards.size} bytes, but its weights need {start}")


class _Shards:
    """The files of one group, read as if they were joined. A weight may span several."""

    def __init__(self, paths: list[Path]) -> None:
        self.regions = [whole_file(files.existing_shard(path)) for path in paths]
        self.starts = [0, *accumulate(map(len, self.regions))]
        self.size = self.starts[-1]

    def read_into(self, buffer: memoryview, offset: int) -> None:
        while len(buffer):
            number = bisect_right(self.starts, offset) - 1
            count = min(len(buffer), self.starts[number + 1] - offset)
            self.regions[number].read_into(buffer[:count], offset - self.starts[number])
            buffer, offset = buffer[count:], offset + count


class _Weight:
    """An entry of the manifest. A quantised value stands for `value * scale + min`."""

    def __init__(self, entry: dict[str, Any], shards: _Shards, start: int) -> None:
        self.shards, self.start = shards, start
        self.shape = tuple(entry["shape"])
        if not all(type(size) is int and size >= 0 for size in self.shape):
            raise ValueError(f"a weight has the shape {entry['shape']}")
        self.dtype = self.stored_type = _type_in(entry, _TYPES)
        limits.check_shape(self.shape, self.dtype.itemsize)
        self.scale, self.lowest = 1.0, 0.0
        if quantization := entry.get("quantization"):
            self.stored_type = _type_in(quantization, _QUANTIZED)
            if self.stored_type.kind == "u":
                self.scale, self.lowest = float(quantization["scale"]), float(quantization["min"])

    def read_into(self, buffer: memoryview, offset: int) -> None:
        if self.stored_type == self.dtype:
            self.shards.read_into(buffer, self.start + offset)
            return
        values = np.frombuffer(buffer, self.dtype)
        stored = np.empty(len(values), self.stored_type)
        first = offset // self.dtype.itemsize
        self.shards.read_into(stored.view(np.uint8).data, self.start + first * stored.itemsize)
        with np.errstate(all="ignore"):
            exact = stored.astype(np.float64) * self.scale + self.lowest
            values[:] = exact if self.dtype.kind == "f" else np.floor(exact + 0.5)


def _type_in(record: dict[str, Any], types: dict[str, str]) -> np.dtype[Any]:
    if record["dtype"] not in types:
        raise ValueError(f"a weight has the type {record['dtype']!r}")
    return np.dtype(types[record["dtype"]])
