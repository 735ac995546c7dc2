"""List the files under a folder that could belong to a model, going by their first bytes alone."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from dragon_onnx.formats.regions import START
from dragon_onnx.formats.saved_model import saved_model_in

RECORDS = ".dragon-onnx"  # the folder in which a run notes what it has finished

# A file with such a name is reported if it cannot be read. Any other is then no model at all.
NET_SUFFIXES = (".prototxt", ".metatxt", ".keras")
WEIGHTS_SUFFIXES = (".caffemodel", ".h5", ".hdf5")

_NOT_ENTERED = {RECORDS, ".git", ".hg", ".svn", ".ipynb_checkpoints", "__MACOSX"}
_OF_SAVED_MODEL = re.compile(r"variables|assets|.*\.pb(txt)?")
_LONGEST_PREAMBLE = 1 << 16  # bytes of comments and inputs before a text's first layer

_CONTAINER = re.compile(rb"PK\x03\x04|\x80[\x02-\x05]|\(d|\}|ccollections")
_HDF5_OFFSETS = (0, 512, 1024, 2048)
_PROTOBUF = re.compile(rb"[\n\x12\x1a\x22\x28\x32\x38\x42]|\xa2\x06")  # a net's or a graph's tags
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_COMMENT = re.compile(rb"#[^\n]*")
_TEXT_PROTOBUF = re.compile(rb"\s*[a-z_]+\s*[:{<]")
_LAYER = re.compile(rb"\b(layers?|op)\s*(:\s*(\[\s*)?)?[{<]")
_KERAS_TEXT = re.compile(rb"class_name|keras_version|batch_input_shape")


def candidates(root: Path, passed_over: dict[Path, str]) -> Iterator[Path]:
    """Yield files, and SavedModel folders. What cannot be looked at goes into `passed_over`."""
    pending, entered = [root], set()
    while pending:
        folder = pending.pop()
        if (real := folder.resolve()) in entered:  # Windows' junctions are not links to Python
            continue
        entered.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            passed_over[folder] = f"it cannot be listed: {error.strerror}"
            continue
        if folder != root and any(entry.name == "pyvenv.cfg" for entry in entries):
            continue
        if is_saved_model := saved_model_in(folder) is not None:
            yield folder
        for entry in entries:
            if is_saved_model and _OF_SAVED_MODEL.fullmatch(entry.name):
                continue  # other models are often saved beside these
            try:
                if not entry.is_dir():
                    yield from [Path(entry.path)] if _could_be_one(entry, real) else []
                elif not entry.is_symlink():
                    pending += [] if entry.name in _NOT_ENTERED else [Path(entry.path)]
                elif not Path(entry.path).resolve().is_relative_to(root.resolve()):
                    passed_over[Path(entry.path)] = "it is a link to a folder elsewhere"
            except OSError as error:
                passed_over[Path(entry.path)] = f"it cannot be read: {error.strerror}"


def _could_be_one(entry: os.DirEntry[str], real_folder: Path) -> bool:
    # macOS keeps a file's attributes under such a name, and an editor its former text.
    if entry.name.startswith("._") or entry.name.endswith("~"):
        return False
    if entry.is_symlink() and entry.is_file() and Path(entry.path).resolve().parent == real_folder:
        return False  # a second name, such as latest.caffemodel
    is_named = entry.name.lower().endswith(NET_SUFFIXES + WEIGHTS_SUFFIXES)
    if not entry.is_file():  # a broken link is reported, but a pipe would be waited for
        return is_named and not Path(entry.path).exists()
    if is_named:
        return True
    with open(entry.path, "rb") as file:  # noqa: PTH123  (a data set may have a million files)
        start = file.read(START)
        if _CONTAINER.match(start) or any(start.startswith(b"\x89HDF", n) for n in _HDF5_OFFSETS):
            return True
        if _PROTOBUF.match(start) and _CONTROL.search(start):
            return True
        if _KERAS_TEXT.search(start):
            return True
        if (bare := _bare(start).strip()) and not _TEXT_PROTOBUF.match(bare):
            return False
        return has_layers(start + file.read(_LONGEST_PREAMBLE))


def has_layers(text: bytes) -> bool:
    """Whether a text begins as a text protobuf and opens a layer, even if it does not parse."""
    bare = _bare(text[: START + _LONGEST_PREAMBLE])
    return bool(_TEXT_PROTOBUF.match(bare) and _LAYER.search(bare))


def _bare(text: bytes) -> bytes:
    return _COMMENT.sub(b"", text.removeprefix(b"\xef\xbb\xbf"))
