"""Tell which files make up a model, or its weights, that Keras spread over several."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path

from dragon_onnx.core.errors import Error
from dragon_onnx.formats import files, saved_model, tf_checkpoint, tfjs
from dragon_onnx.formats.regions import START, whole_file

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"

_SHARD_MAP = re.compile(rb'\s*\{.*"weight_map"\s*:\s*\{\s*("/|\})', re.DOTALL)
_SHARD = re.compile(r"(.*)_\d{5}\.weights\.h5")


def is_unzipped(path: Path) -> bool:
    """Whether it is the configuration in a folder that holds the members of a `.keras` file."""
    names = CONFIG, METADATA, WEIGHTS
    if path.name != CONFIG or not all(path.with_name(name).is_file() for name in names):
        return False
    with path.open("rb") as file:  # a project's own settings often have that name too
        return b'"class_name"' in file.read(START)


def members_beside(config: Path) -> list[Path]:
    assets = sorted(x for x in config.parent.glob("assets/**/vocabulary.txt") if x.is_file())
    return [config, config.with_name(METADATA), config.with_name(WEIGHTS), *assets]


def is_shard_map(start: bytes) -> bool:
    """Whether a file begins as the `.weights.json` that lists the shards of Keras 3's weights."""
    return bool(_SHARD_MAP.match(start))


def shards_of(shard_map: Path) -> list[Path]:
    listed = json.loads(bytes(whole_file(shard_map)))["weight_map"].values()
    names = {name for x in listed for name in (x if isinstance(x, list) else [x])}
    return [files.named_by(shard_map, name) for name in sorted(names)]


def is_shard(path: Path) -> bool:
    match = _SHARD.fullmatch(path.name)
    return match is not None and path in parts_of(path.with_name(f"{match[1]}.weights.json"))


def main_file(path: Path) -> Path | None:
    """Return the file that stands for a model's folder, or for a checkpoint."""
    with suppress(OSError, ValueError):  # whoever reads the path next says what is wrong with it
        if is_unzipped(path / CONFIG):
            return path / CONFIG
        return saved_model.saved_model_in(path) or tf_checkpoint.index_for(path)
    return None


def parts_of(path: Path) -> list[Path]:
    """Return the existing files that belong with this one; none if it cannot be read."""
    if saved_model.is_saved_model(path):
        return saved_model.files_of(path.parent)
    with suppress(Error), files.reading(path, "a model"):
        if is_unzipped(path):
            return members_beside(path)
        if tf_checkpoint.is_index(path):
            return tf_checkpoint.shards_of(path)
        data = whole_file(path)
        if is_shard_map(data.start):
            return [x for x in shards_of(path) if x.is_file()]
        if tfjs.is_model(data):
            return [x for x in tfjs.shards_of(path) if x.is_file()]
    return []
