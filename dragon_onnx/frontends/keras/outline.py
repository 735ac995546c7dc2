"""Recognise and outline Keras's files. Keras loads weights in order, so only their sizes count.

Every conversion imports this module, so it must not import Keras's handlers.
"""

from __future__ import annotations

import re
import zipfile
from contextlib import suppress
from pathlib import Path

from dragon_onnx.core.errors import Error
from dragon_onnx.formats import archives, hdf5
from dragon_onnx.formats.regions import Region
from dragon_onnx.frontends.frontend import ModelFile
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

JSON_START = re.compile(rb'(\xef\xbb\xbf)?\s*"?\{')
_YAML = re.compile(
    rb"^(\xef\xbb\xbf)?(!!python/unicode ')?(class_name'?: |name'?: (Sequential|Graph)\s*$)",
    re.MULTILINE,
)
_JSON_KEYS = re.compile(rb'"class_name|"name\\?":\s*\\?"(Sequential|Graph)\\?"')
_TEXT = re.compile(rb"class_name|keras_version|batch_input_shape")
_MODEL = re.compile(rb"""class_name["']?\s*:\s*["']?(Sequential|Model|Functional|Graph)\b""")
_MARKS = re.compile(rb'"(keras_version|registered_name)"\s*:')
_GROUPS = {"layers", "vars", "model_weights", "_layer_checkpoint_dependencies"}
_NOT_WEIGHTS = re.compile(r"_?(optimizer|metrics)(_weights)?(/|$)")
# Users name checkpoints themselves: model_epoch_12.h5, or weights.12-0.53.hdf5 with a loss.
# A bare number may as well be a net's depth or its input size, so it makes no run.
_EPOCH = re.compile(
    r"(?P<prefix>(.*[\W_])?ep(och)?[-_=.]?|(weights|checkpoint|ckpt)\D*(?=\d\d+-\D*\d+\.\d\d))"
    r"(?P<epoch>\d+)(?P<rest>.*\.(h5|hdf5|keras))",
    re.IGNORECASE,
)
_METRIC = re.compile(r"\d+\.\d+")


def is_keras_container(data: Region) -> bool:
    """Whether it is a zip archive or an HDF5 file, which may still not be Keras's."""
    return data.start.startswith(archives.ZIP_SIGNATURE) or hdf5.is_hdf5(data)


def is_architecture(text: bytes) -> bool:
    """Whether a text is what `to_json` or `to_yaml` gives."""
    return bool((_JSON_KEYS if JSON_START.match(text) else _YAML).search(text))


def sniff(start: bytes) -> bool:
    is_container = start.startswith(archives.ZIP_SIGNATURE) or hdf5.is_hdf5(memoryview(start))
    return is_container or bool(_TEXT.search(start))


def place_in_run(path: Path) -> tuple[str, int] | None:
    if match := _EPOCH.fullmatch(path.name):
        return f"{match['prefix']}/{_METRIC.sub('', match['rest'])}", int(match["epoch"])
    return None


def outline(file: ModelFile, read: Reader) -> Outline | None:
    if hdf5.is_hdf5(file.data):
        return _hdf5(file.path)
    if file.data.start.startswith(archives.ZIP_SIGNATURE):
        return _archive(file.path)
    if not file.is_text:
        return None
    text = bytes(file.data)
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


def _hdf5(path: Path) -> Outline | None:
    with hdf5.opened(path) as file:
        if "model_config" in file.attrs:
            with suppress(Exception):  # converting it will say how it is damaged
                return ModelOutline(path, names_in(file.attrs["model_config"]))
            return ModelOutline(path)
        has_marks = any(key.startswith(("layer_names", "nb_layers")) for key in file.attrs)
        if not (has_marks or any(name.partition("\\")[0] in _GROUPS for name in file)):
            return None
        groups, shapes = hdf5.contents(file)
        names = {name.removeprefix("model_weights/") for name in groups}
        names |= {decoded(group.attrs.get("name", "")) for group in groups.values()}
    holds = nameless(shape for name, shape in shapes.items() if not _NOT_WEIGHTS.match(name))
    return WeightsOutline(path, frozenset(names), holds)
