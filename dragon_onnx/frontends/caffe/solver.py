"""A solver's file: where its net and its snapshots are."""

from __future__ import annotations

from pathlib import Path

from dragon_onnx.errors import ModelError
from dragon_onnx.formats.textproto import Entry, to_plain

# In the order of preference: a test net is the nearest to a deployed one.
_NET_FIELDS = ("net", "net_param", "test_net", "test_net_param", "train_net", "train_net_param")


def is_solver(entries: list[Entry]) -> bool:
    return any(entry.name in (*_NET_FIELDS, "base_lr", "snapshot_prefix") for entry in entries)


def net_of(entries: list[Entry], solver: Path) -> Path | list[Entry]:
    """Return the file that the solver names as its net, or the net that it holds."""
    for name in _NET_FIELDS:
        for entry in (entry for entry in entries if entry.name == name):
            if isinstance(entry.value, list):
                return entry.value
            written = Path(str(to_plain(entry.value)))
            if found := next((path for path in places(written, solver) if path.is_file()), None):
                return found
            raise ModelError(
                f"the solver {solver} names the net {written}, which does not exist",
                "Give the net's file itself.",
            )
    raise ModelError(f"the solver {solver} names no net")


def places(written: Path, solver: Path) -> list[Path]:
    """Caffe reads a path from wherever it was started: here, or a folder above the solver."""
    return [
        solver.parent / written,
        written,
        *(folder / written for folder in solver.resolve().parents),
        solver.parent / written.name,
    ]
