"""Recognise and outline Keras's files. Keras loads weights in order, so only their sizes count.

Every conversion imports this module, so it must not import Keras's handlers.
"""

from __future__ import annotations

import re
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.formats import archives, files, hdf5, tf_checkpoint
from dragon_onnx.formats.regions import Region
from dragon_onnx.frontends.frontend import ModelFile
from dragon_onnx.frontends.keras.io import containers, pickled
from dragon_onnx.frontends.outline import (
    ModelOutline,
    NetOutline,
    Outline,
    Reader,
    WeightsOutline,
    decoded,
    nameless,
    names_in,
    unread_net,
)
from dragon_onnx.lowering.lower import lower

KERAS = "keras"
BUILDER = re.compile(r"(.*\.py):(\w+)")  # a file, and its function that returns a model
SAVE_WHOLE_HINT = (
    "If Python code builds a Keras model, save it whole there: `model.load_weights('weights.h5')`, "
    "then `model.save('whole.h5')`. Or let Keras do that: give `net.py:build` as the model, where "
    "`build()` returns it, then the weights, and --against PYTHON."
)

JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*"?\{')
_YAML = re.compile(
    rb"^(\xef\xbb\xbf)?(!!python/unicode ')?(class_name'?: |name'?: (Sequential|Graph)\s*$)",
    re.MULTILINE,
)
_JSON_KEYS = re.compile(rb'"class_name|"name\\?":\s*\\?"(Sequential|Graph)\\?"')
_TEXT = re.compile(rb"class_name|keras_version|batch_input_shape|modelTopology|weightsManifest")
_MODEL = re.compile(rb"""class_name["']?\s*:\s*["']?(Sequential|Model|Functional|Graph)\b""")
_MARKS = re.compile(rb'"(keras_version|registered_name)"\s*:')
_TOPOLOGY = re.compile(rb'"modelTopology"\s*:\s*\{')
_GROUPS = {"layers", "vars", "model_weights", "_layer_checkpoint_dependencies"}
_NOT_WEIGHTS = re.compile(r"_?(optimizer|metrics)(_weights)?([/\\]|$)")
# Users name checkpoints themselves: model_epoch_12.h5, or name.12-0.53.hdf5 with a loss.
# A bare number may as well be a net's depth or its input size, so it makes no run.
_EPOCH = re.compile(
    r"(?P<prefix>(.*[\W_])?ep(och)?[-_=.]?"
    r"|((weights|checkpoint|ckpt)\D*|(.*?[\W_])??)(?=\d\d+-\D*\d+\.\d\d))"
    r"(?P<epoch>\d+)(?P<rest>.*\.(h5|hdf5|keras|index|weights\.json))",
    re.IGNORECASE,
)
_METRIC = re.compile(r"-*\d+\.\d+")


def is_keras_container(data: Region) -> bool:
    """Whether it is a pickled model, or a zip archive or HDF5 file that may be Keras's."""
    is_zip = data.start.startswith(archives.ZIP_SIGNATURE)
    return is_zip or hdf5.is_hdf5(data) or pickled.mentions_model(data.start)


def is_architecture(text: bytes) -> bool:
    """Whether a text is what `to_json` or `to_yaml` gives."""
    return bool((_JSON_KEYS if JSON_START.match(text) else _YAML).search(text))


def sniff(path: Path, start: bytes) -> bool:
    is_container = start.startswith(archives.ZIP_SIGNATURE) or hdf5.is_hdf5(memoryview(start))
    is_weights = path.suffix == ".index" or containers.is_shard_map(start)
    return is_container or is_weights or pickled.begins_as_model(start) or bool(_TEXT.search(start))


def place_in_run(path: Path) -> tuple[str, int] | None:
    if match := _EPOCH.fullmatch(path.name):
        return f"{match['prefix']}/{_METRIC.sub('', match['rest'])}", int(match["epoch"])
    return None


def outline(file: ModelFile, read: Reader) -> Outline | None:
    if pickled.begins_as_model(file.data.start):
        return ModelOutline(file.path)
    if hdf5.is_hdf5(file.data):
        return None if containers.is_shard(file.path) else _hdf5(file.path)
    if tf_checkpoint.is_index(file.path):
        return _checkpoint(file.path)
    if containers.is_shard_map(file.data.start):
        return _sharded(file.path)
    if file.data.start.startswith(archives.ZIP_SIGNATURE):
        return _archive(file.path)
    if not file.is_text:
        return None
    text = bytes(file.data)
    if containers.is_unzipped(file.path) or (file.is_json and _TOPOLOGY.search(text)):
        return ModelOutline(file.path, names_in(text))
    is_marked = _MODEL.search(text) or (file.is_json and _MARKS.search(text))
    return _architecture(file.path, text, read) if is_marked and is_architecture(text) else None


def _architecture(path: Path, text: bytes, read: Reader) -> NetOutline:
    try:
        with read() as (source, request):
            steps = lower(source, request).steps
    except Error:
        return unread_net(path, text, is_ordered=True)
    needs = nameless(x.shape for step in steps for x in step.weights)
    is_unread = any(step.results is None for step in steps)
    names = names_in(text) if is_unread else frozenset(x.origin.name for x in steps if x.weights)
    return NetOutline(path, names, needs, frozenset(needs), is_ordered=True, is_unread=is_unread)


def _archive(path: Path) -> ModelOutline | None:
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
        if "config.json" in members and any(x.startswith("model.weights") for x in members):
            with archive.open("config.json") as file:
                return ModelOutline(path, names_in(file.read(1 << 24)))
    return None


def _checkpoint(path: Path) -> WeightsOutline | None:
    from dragon_onnx.frontends.keras.io.checkpoint import shapes_in

    if not tf_checkpoint.ends_as_index(path):
        return None  # other programs have such names too
    try:
        with files.reading(path, tf_checkpoint.KIND):
            shapes = shapes_in(path)
    except Error:
        return WeightsOutline(path, is_damaged=True)
    return None if shapes is None else WeightsOutline(path, holds=nameless(shapes))


def _sharded(path: Path) -> WeightsOutline:
    names: set[str] = set()
    shapes: list[tuple[int, ...]] = []
    try:
        with files.reading(path, "a list of shards"):
            for shard in containers.shards_of(path):
                with hdf5.opened(shard) as file:
                    own_names, own_shapes = _contents(file)
                names, shapes = names | own_names, shapes + own_shapes
    except Error:
        return WeightsOutline(path, is_damaged=True)
    return WeightsOutline(path, frozenset(names), nameless(shapes))


def _hdf5(path: Path) -> Outline | None:
    with hdf5.opened(path) as file:
        if "model_config" in file.attrs:
            with suppress(Exception):  # converting it will say how it is damaged
                return ModelOutline(path, names_in(file.attrs["model_config"]))
            return ModelOutline(path)
        has_marks = any(key.startswith(("layer_names", "nb_layers")) for key in file.attrs)
        if not (has_marks or any(name.partition("\\")[0] in _GROUPS for name in file)):
            return None
        names, shapes = _contents(file)
    return WeightsOutline(path, frozenset(names), nameless(shapes))


def _contents(file: Any) -> tuple[set[str], list[tuple[int, ...]]]:
    """Return the names of the layers in a file of weights, and the shapes of their weights."""
    groups, shapes = hdf5.contents(file)
    names = {name.removeprefix("model_weights/") for name in groups}
    names |= {decoded(group.attrs.get("name", "")) for group in groups.values()}
    return names, [shape for name, shape in shapes.items() if not _NOT_WEIGHTS.match(name)]
