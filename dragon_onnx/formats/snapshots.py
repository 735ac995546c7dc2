"""Find a solver's snapshots, `<prefix>_iter_<N>.<suffix>`, in a folder or by their prefix."""

from __future__ import annotations

import os
import re
from pathlib import Path

from dragon_onnx.core.errors import ModelError, UsageError, did_you_mean, quoted
from dragon_onnx.core.problems import Code

_SUFFIXES = r"caffemodel(\.h5)?|(weights\.)?h5|bin|pkl|npz"
_SNAPSHOT = re.compile(rf"(?P<prefix>.*?)_?iter_(?P<iteration>\d+)\.({_SUFFIXES})")


def prefix_and_iteration(path: Path) -> tuple[str, int] | None:
    match = _SNAPSHOT.fullmatch(path.name)
    return (match["prefix"], int(match["iteration"])) if match else None


def snapshots_in(folder: Path) -> dict[str, dict[int, Path]]:
    """Return the snapshots of each prefix, by rising iteration."""
    try:
        paths = [folder / name for name in os.listdir(folder)]  # noqa: PTH208
    except OSError:
        return {}
    found: dict[str, dict[int, Path]] = {}
    for (prefix, iteration), path in sorted(
        (key, p) for p in paths if (key := prefix_and_iteration(p))
    ):
        found.setdefault(prefix, {}).setdefault(iteration, path)
    return found


def _only_weights_in(folder: Path) -> Path | None:
    """Return its one file or, among several, the one that is named like weights."""
    paths = [path for path in folder.iterdir() if path.is_file() and not path.name.startswith(".")]
    named = [path for path in paths if re.search(rf"\.({_SUFFIXES})$", path.name.lower())]
    return next((found[0] for found in (paths, named) if len(found) == 1), None)


def choose_snapshot(weights: Path, iteration: int | None) -> Path:
    """Return the file itself, or one from that folder or prefix: by default, the latest."""
    if weights.is_file():
        if iteration is not None and (prefix_and_iteration(weights) or ("", None))[1] != iteration:
            raise UsageError(
                f"--iter needs a folder or prefix of snapshots, but {weights} is a file"
            )
        return weights
    prefix = weights.name.removesuffix("_").removesuffix("_iter")
    snapshots = snapshots_in(weights.parent).get(prefix)
    if snapshots is None and weights.is_dir():
        runs = snapshots_in(weights)
        if not runs and iteration is None and (only := _only_weights_in(weights)):
            return only
        if len(runs) != 1:
            found = (
                f"snapshots with several prefixes, {quoted(runs)}"
                if runs
                else "neither snapshots named *_iter_N.* nor just one file of weights"
            )
            raise ModelError(
                f"the folder {weights} holds {found}",
                f"Name a file, or a prefix: {weights / next(iter(runs), 'PREFIX')}",
                code=Code.AMBIGUOUS,
            )
        [snapshots] = runs.values()
    if snapshots is None:
        if runs := snapshots_in(weights.parent):
            known = [*runs, *(path.name for run in runs.values() for path in run.values())]
            raise ModelError(
                f"{weights} is neither a file nor the prefix of a snapshot",
                did_you_mean(weights.name, known),
                code=Code.UNREADABLE_FILE,
            )
        return weights  # reading it says what is wrong
    if iteration is not None and iteration not in snapshots:
        nearest = sorted(sorted(snapshots, key=lambda other: abs(other - (iteration or 0)))[:5])
        raise ModelError(
            f"{weights} has no snapshot of iteration {iteration}",
            f"The nearest are {', '.join(map(str, nearest))}.",
            code=Code.UNREADABLE_FILE,
        )
    return snapshots[max(snapshots) if iteration is None else iteration]
