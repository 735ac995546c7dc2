"""A SavedModel's fixed lookup tables, which are constants of its graph and not variables."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import INT64, Array
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.formats.tf_checkpoint import Message

_INT64 = 9  # TensorFlow's number for the type


class Tables:
    """The objects are numbered as the checkpoint's are."""

    def __init__(self, path: Path) -> None:
        self.path, data = path, whole_file(path)
        with files.reading(path, "a SavedModel"):
            graph = Message(data).messages(2)[0]
            self._objects = graph.messages(7, 1)
            self._functions = {x.text(1): x for x in graph.messages(7, 2)}
            self._nodes = {x.text(1): x for x in graph.messages(2, 1)}

    def keys_and_values(self, initializer: int) -> list[Array]:
        """Return what a table's `_initialize` function captured; nothing unless it is integers."""
        with files.reading(self.path, "a SavedModel"):
            found = [
                self._integers(self._nodes[constant.text(1)])
                for function in self._objects[initializer].messages(6)
                for number in self._functions[function.text(1)].messages(2)[0].integers(2)[:3]
                for constant in self._objects[number].messages(9)
            ]
        arrays = [x for x in found if x is not None]
        return arrays if len(arrays) == 2 else []

    def _integers(self, node: Message) -> Array | None:
        [tensor] = (y for x in node.messages(5) if x.text(1) == "value" for y in x.messages(2, 8))
        if tensor.integer(1) != _INT64:
            return None
        count = tensor.messages(2, 2)[0].integer(1)
        limits.check_shape([count], INT64.itemsize)
        listed = np.array(tensor.integers(10), np.uint64).view(INT64)
        return (listed if listed.size else np.frombuffer(tensor.raw(4), "<i8")).reshape(count)
