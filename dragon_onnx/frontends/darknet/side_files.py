"""The text files that go with a cfg: a tree of classes, and their names."""

from __future__ import annotations

import os
import re
from itertools import groupby
from pathlib import Path

from dragon_onnx.core.errors import ModelError, counted
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.ops.checks import require

_TREE_LINE = re.compile(rb"\s*\S+\s+(-?[0-9]{1,9})\b")


def tree_file(cfg: Path, name: str) -> Path | None:
    """Darknet looks from the folder that it runs in, which is mostly the cfg's or the one above."""
    path = Path(name.replace("\\", "/"))
    places = [cfg.parent / path, cfg.absolute().parent.parent / path, cfg.parent / path.name, path]
    return next(filter(os.path.isfile, places), None)


def sibling_runs(cfg: Path, name: str) -> tuple[int, ...]:
    """Return the lengths of a tree's runs of lines that have one parent."""
    if (path := tree_file(cfg, name)) is None:
        hint = "Put it beside the cfg."
        raise ModelError(f"its tree {name!r} cannot be found", hint, Code.UNREADABLE_FILE)
    parents = []
    for number, line in enumerate(bytes(whole_file(path)).rstrip().splitlines(), start=1):
        found = _TREE_LINE.match(line)
        complaint = f"line {number} of {path} is not a name and its parent's number"
        require(found is not None, complaint, code=Code.SYNTAX)
        parents += [int(found[1])] if found else []
    return tuple(len(list(run)) for _, run in groupby(parents))


def read_names(path: Path, classes: int) -> list[str]:
    """Return a label for each line. As in Darknet, a blank line among them counts."""
    try:
        text = bytes(whole_file(path)).decode("utf-8-sig")
    except UnicodeDecodeError:
        hint = "Save it as UTF-8."
        raise ModelError(f"{path} is not UTF-8 text", hint, Code.WRONG_FILE) from None
    names = [line.strip() for line in re.split(r"\r*\n|\r", text.rstrip())]
    require(
        len(names) == classes,
        f"{path} has {counted(len(names), 'name')}, but the net has {classes} classes",
        "Give the .names file that it was trained with: one label on each line.",
        Code.SHAPE_MISMATCH,
    )
    return names
