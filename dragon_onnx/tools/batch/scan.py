"""List the files under a folder that could belong to a model, judging by their first bytes."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from dragon_onnx.formats.regions import START
from dragon_onnx.frontends.loading import files_of, main_file
from dragon_onnx.frontends.registry import FRONTENDS

RECORDS = ".dragon-onnx"  # the folder in which a run notes what it has finished

_NOT_ENTERED = {RECORDS, ".git", ".hg", ".svn", ".ipynb_checkpoints", "__MACOSX"}


def candidates(root: Path, passed_over: dict[Path, str]) -> Iterator[Path]:
    """Yield files, and folders that are models. Unreadable ones go into `passed_over`."""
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
        own = set()
        if main_file(folder) != folder:
            yield folder
            own = {x.relative_to(folder).parts[0] for x in files_of(folder) if folder in x.parents}
        for entry in (x for x in entries if x.name not in own):  # other models may lie beside them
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
        return False  # a second name, such as one for the latest snapshot
    is_named = any(
        entry.name.lower().endswith(x.model_suffixes + x.weights_suffixes) for x in FRONTENDS
    )
    if not entry.is_file():  # a broken link is reported, but a pipe would be waited for
        return is_named and not Path(entry.path).exists()
    if is_named:
        return True
    with open(entry.path, "rb") as file:  # noqa: PTH123  (a data set may have a million files)
        start = file.read(START)
    return any(frontend.sniff(Path(entry.path), start) for frontend in FRONTENDS)
