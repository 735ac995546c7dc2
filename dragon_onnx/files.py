"""Reading files by mapping them, and replacing them only with something whole."""

from __future__ import annotations

import mmap
import os
import re
import secrets
import stat
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from dragon_onnx.errors import Error, ModelError, OutputError, UsageError

PathLike = str | os.PathLike[str]

_IMPOSTORS = (
    (b"version https://git-lfs", "a Git LFS pointer", "Fetch the real file with `git lfs pull`."),
    (b"<!doctype html", "a web page", "Download the raw file, not the page that shows it."),
    (b"<html", "a web page", "Download the raw file, not the page that shows it."),
    (b"\x1f\x8b", "a gzip archive", "Unpack it first."),
    (rb"\xff\xfe|\xfe\xff|\0?([\s -~]\0){16}", "UTF-16 text", "Save it as UTF-8."),
)

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()
_mappings_lock = threading.Lock()


def map_file(path: Path) -> mmap.mmap:
    """Map a model's file for reading. Arrays over the mapping keep it open."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise ModelError(f"{path} is not a file")
        if status.st_size == 0:
            raise ModelError(f"{path} is empty")
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except OSError as error:
        raise ModelError(f"cannot read {path}: {error.strerror}") from error
    start = data[:256].lstrip().lower()
    for signature, kind, hint in _IMPOSTORS:
        if re.match(signature, start):
            raise ModelError(f"{path} is {kind}, not a model's file", hint)
    with _mappings_lock:
        _mappings.add(data)
    return data


def release_mapped_pages() -> None:
    """Stop holding what was read through the mappings. Arrays over them stay valid."""
    if hasattr(mmap, "MADV_DONTNEED"):  # not on Windows
        with _mappings_lock:
            for data in _mappings:
                with suppress(ValueError):  # its reader has closed it
                    data.madvise(mmap.MADV_DONTNEED)


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a library raises on a damaged file as that file's fault."""
    try:
        yield
    except Error:
        raise
    except Exception as error:
        raise ModelError(
            f"{path} is damaged, cut short, or not {kind} ({str(error) or type(error).__name__})",
            "Check that it is the right file, and that it was copied whole.",
        ) from error


def check_target(target: Path, sources: Iterable[Path]) -> None:
    """Refuse, before any work, a target that is an input or cannot be a file."""
    with writing(target):
        try:
            target.stat()  # unlike `exists`, it reports a loop of links
        except (FileNotFoundError, NotADirectoryError):
            if not target.resolve().parent.is_dir():
                raise OutputError(f"cannot write {target}: the folder does not exist") from None
            return
        if not target.is_file():
            raise OutputError(f"cannot write {target}: it is not a regular file")
        if any(source.exists() and target.samefile(source) for source in sources):
            raise UsageError(f"the output {target} is one of the inputs", "Choose another name.")


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror or error}") from error


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """Name a file in the target's folder that is gone afterwards."""
    scratch = target.resolve().with_name(f".dragon-onnx-{secrets.token_hex(6)}.tmp")
    with writing(target):
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Name a file to write, which takes the target's place if the block succeeds."""
    with scratch_beside(target) as scratch:
        yield scratch
        scratch.replace(target.resolve())
