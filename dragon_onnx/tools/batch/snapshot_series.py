"""Of the snapshots that one training run has left in a folder, take one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from dragon_onnx.formats.solver_snapshots import prefix_and_iteration
from dragon_onnx.frontends.registry import FRONTENDS


def one_of_each_run(
    paths: Iterable[Path], iteration: int | None, passed_over: dict[Path, str]
) -> list[Path]:
    """Keep the snapshot of that iteration, or else the latest, and every other kind of file."""
    kept: list[Path] = []
    runs: dict[tuple[Path, str], dict[Path, int]] = {}
    for path in paths:
        if place := _place_in_run(path):
            runs.setdefault((path.parent, place[0]), {})[path] = place[1]
        else:
            kept.append(path)
    for run in runs.values():
        wanted = iteration if iteration in run.values() else max(run.values())
        taken = [path for path in run if run[path] == wanted]
        kept += taken
        if others := sorted(run.keys() - set(taken), key=lambda path: (run[path], path)):
            more = f"this snapshot and {len(others) - 1} more" if others[1:] else "this snapshot"
            passed_over[others[0]] = f"{taken[0].name} was taken instead of {more}"
    return kept


def _place_in_run(path: Path) -> tuple[str, int] | None:
    """Return what the names of a run have in common, and the iteration or epoch."""
    if key := prefix_and_iteration(path):
        return f"{key[0]}/{path.suffix}", key[1]
    return next(filter(None, (frontend.place_in_run(path) for frontend in FRONTENDS)), None)
