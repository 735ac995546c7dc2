"""TensorFlow's SavedModel folders: the objects that Keras recorded, their variables and tables."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import INT64, Array
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.formats.tf_checkpoint import Bundle, Message

_INT64 = 9  # TensorFlow's number for the type

_GRAPH, _METADATA = "saved_model.pb", "keras_metadata.pb"
_NAMES = (_GRAPH, _METADATA, "saved_model.pbtxt")
_INDEX = "variables/variables.index"
_OBJECTS = "_CHECKPOINTABLE_OBJECT_GRAPH"


class Tables:
    """A SavedModel's lookup tables. Objects are numbered as in the checkpoint."""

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


@dataclass(eq=False)
class SavedObject:
    """A model, a layer, a list or a variable. Objects may refer to each other in circles."""

    number: int = 0
    children: dict[str, SavedObject] = field(default_factory=dict)  # by attribute, oldest first
    key: str | None = None  # a variable's, in the checkpoint
    record: dict[str, Any] = field(default_factory=dict)  # what Keras says of a model or a layer


def is_saved_model(path: Path) -> bool:
    """Whether it is one of the files by which TensorFlow knows such a folder."""
    return path.name in _NAMES


def saved_model_in(folder: Path) -> Path | None:
    """Return the file that stands for the folder, if that is a SavedModel."""
    with suppress(OSError):  # whoever reads the path next says what is wrong with it
        return next((folder / name for name in _NAMES if (folder / name).is_file()), None)
    return None


def files_of(folder: Path) -> list[Path]:
    found = [*(folder / name for name in _NAMES), *sorted(folder.glob("variables/variables.*"))]
    found += sorted(folder.glob("assets/*"))
    return [path for path in found if path.is_file()]


def tables_in(folder: Path) -> Tables | None:
    return Tables(folder / _GRAPH) if (folder / _GRAPH).exists() else None


def needs_tf2onnx(folder: Path, found: str) -> ModelError:
    is_whole = (folder / _INDEX).exists()
    return ModelError(
        f"{folder} is a TensorFlow SavedModel {found}",
        ("" if is_whole else f"If Keras saved it, copy its {_METADATA} and variables too. ")
        + "tf2onnx converts TensorFlow's own graphs: "
        f'python -m tf2onnx.convert --saved-model "{folder}" --output model.onnx',
        Code.WRONG_FILE,
    )


def read_saved_model(folder: Path) -> tuple[SavedObject, Bundle]:
    """Return the root object, and the checkpoint that holds the variables' values."""
    by_path = _records_by_path(folder / _METADATA)
    by_number = {} if by_path else _records_by_number(folder / _GRAPH)
    if not (by_path or by_number):
        raise needs_tf2onnx(folder, "that does not describe Keras layers")
    if not (folder / _INDEX).exists():
        raise ModelError(
            f"{folder / _INDEX} is missing, and the weights with it",
            "Copy the model's whole folder.",
            Code.MISSING_WEIGHTS,
        )
    bundle = Bundle(folder / _INDEX)
    with files.reading(folder, "a SavedModel"):
        objects = objects_in(bundle)
        for number, record in by_number.items():
            objects[number].record = record
        for path, record in by_path.items():
            if found := _follow(objects[0], path):
                found.record = record
        return objects[0], bundle


def _records_by_path(path: Path) -> dict[str, Any]:
    if not path.exists() or not path.stat().st_size:
        return {}
    data = whole_file(path)
    with files.reading(path, "Keras's metadata"):
        return {node.text(3): dict(json.loads(node.text(5))) for node in Message(data).messages(1)}


def _records_by_number(path: Path) -> dict[int, Any]:
    """Read Keras's metadata from the graph's file, where it is up to TensorFlow 2.4."""
    if not path.exists():
        return {}
    data = whole_file(path)
    with files.reading(path, "a SavedModel"):
        return {
            number: dict(json.loads(own.text(3)))
            for number, node in enumerate(Message(data).messages(2, 7, 1))
            for own in node.messages(4)
            if own.text(1).startswith("_tf_keras") and own.text(3)
        }


def objects_in(bundle: Bundle) -> list[SavedObject]:
    """Return a checkpoint's objects, the root first. One of TensorFlow 1 has none."""
    nodes = Message(bundle.string(_OBJECTS)).messages(1) if _OBJECTS in bundle else []
    objects = [SavedObject(number) for number in range(len(nodes))]
    for saved, node in zip(objects, nodes):
        saved.children = {child.text(2): objects[child.integer(1)] for child in node.messages(1)}
        keys = (value.text(3) for value in node.messages(2) if value.text(1) == "VARIABLE_VALUE")
        saved.key = next(keys, None)
    return objects


def _follow(root: SavedObject, path: str) -> SavedObject | None:
    found: SavedObject | None = root
    for name in path.split(".")[1:]:
        found = found.children.get(name) if found else None
    return found
