"""Lock the output folder for one run at a time, and clean up unfinished files in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock

from dragon_onnx.core.errors import OutputError
from dragon_onnx.formats import files
from dragon_onnx.tools.batch.scan import RECORDS

_SCRATCH = ".dragon-onnx-*.tmp"


@contextmanager
def held(out: Path) -> Iterator[None]:
    """Lock the folder. The system releases the lock however the process ends."""
    lock = filelock.FileLock(out / RECORDS / "lock", timeout=0)
    with files.writing(out):
        (out / RECORDS).mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise OutputError(
                f"another convert-all is writing to {out}", "Wait until it has finished."
            ) from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def tidied(folders: Iterable[Path]) -> Iterator[None]:
    """Make the folders. Afterwards, remove the empty ones and what killed workers left behind."""
    own = set(folders)
    earlier = {path for folder in own for path in folder.glob(_SCRATCH)}
    made = sorted({x for folder in own for x in (folder, *folder.parents) if not x.exists()})
    for folder in made:
        with suppress(OSError):  # the conversion reports it
            folder.mkdir()
    try:
        yield
    finally:
        for path in {path for folder in own for path in folder.glob(_SCRATCH)} - earlier:
            with suppress(OSError):
                path.unlink()
        for folder in made[::-1]:
            with suppress(OSError):
                folder.rmdir()
