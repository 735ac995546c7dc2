"""Name each export after its model, adding only what is needed to make the names unique."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from dragon_onnx.formats.snapshots import prefix_and_iteration
from dragon_onnx.tools.batch.pairing import ModelFiles


def names_of(models: Sequence[ModelFiles], root: Path) -> list[Path]:
    """Return paths below the output folder that differ even on Windows and macOS."""
    names: dict[int, Path] = {}
    clashing: Sequence[int] = range(len(models))
    for choices in zip(*(_choices(model, root) for model in models)):
        names |= {position: choices[position] for position in clashing}
        counts = Counter(map(_folded, names.values()))
        clashing = [position for position, name in names.items() if counts[_folded(name)] > 1]
    return _numbered(list(names.values()))


def _choices(model: ModelFiles, root: Path) -> list[Path]:
    """Return ever longer names: with the weights' name, with their folder, and with suffixes."""
    file, weights = model.file, model.weights
    is_root = file.path == root  # the folder is itself a model
    folder = Path() if is_root else file.folder.relative_to(root)
    whole = root.resolve().name if is_root else file.path.name
    own = whole if is_root else _run_of(file.path) or file.stem
    names = [own, own, own, whole, whole]
    if weights is not None:
        run = _run_of(weights.path) or weights.stem
        start = file.folder if weights.folder.is_relative_to(file.folder) else root
        is_inside = weights.folder.is_relative_to(start)
        between = weights.folder.relative_to(start).parts if is_inside else [weights.folder.name]
        parts = dict.fromkeys((own, *between, run))
        both = "-".join(dict.fromkeys((own, run)))
        names = [own, both, "-".join(parts), whole, f"{whole}-{weights.path.name}"]
    return [folder / f"{name}.onnx" for name in names]


def _run_of(path: Path) -> str | None:
    """Drop the iteration from a name, so that a later snapshot replaces the earlier export."""
    key = prefix_and_iteration(path)
    return key[0] if key else None


def _folded(name: Path) -> str:
    return unicodedata.normalize("NFC", name.as_posix()).casefold()


def _numbered(names: list[Path]) -> list[Path]:
    known, given, result = set(map(_folded, names)), set(), []
    for name in names:
        if _folded(name) in given:
            numbered = (name.with_stem(f"{name.stem}-{number}") for number in count(2))
            name = next(x for x in numbered if _folded(x) not in known)
            known.add(_folded(name))
        given.add(_folded(name))
        result.append(name)
    return result
