"""Report damaged input files, and replace output files atomically."""

from __future__ import annotations

import os
import secrets
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from dragon_onnx.core.errors import Error, ModelError, OutputError, UsageError
from dragon_onnx.core.problems import Code

LOCK_SECONDS = 60


@dataclass(frozen=True)
class Kind:
    """A kind of output file. It may replace only a file of the same suffix or content."""

    title: str
    suffixes: tuple[str, ...]
    is_one: Callable[[Path], bool] = lambda _: False

    def may_replace(self, path: Path) -> bool:
        if path.resolve().name.lower().endswith(self.suffixes) or path.stat().st_size == 0:
            return True
        try:
            return self.is_one(path)
        except (ModelError, ValueError):
            return False


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report whatever a library raises on a damaged file as that file's fault."""
    try:
        yield
    except (Error, NameError, ImportError):  # no file can cause the last two
        raise
    except Exception as error:
        raise ModelError(
            f"{path} is damaged, cut short, or not {kind} ({str(error) or type(error).__name__})",
            "Check that it is the right file, and that it was copied whole.",
            code=Code.DAMAGED_FILE,
        ) from error


def named_by(listing: Path, name: str) -> Path:
    """Return the path of a file that `listing` names. It must lie in that file's folder."""
    written = PureWindowsPath(name)  # which knows both separators, drives and servers
    if not (written.anchor or ".." in written.parts or ":" in name):
        path = listing.parent.joinpath(*written.parts)
        # A download cache makes every file a link into one other folder.
        folders = listing.parent.resolve(), listing.resolve().parent
        if any(map(path.resolve().is_relative_to, folders)):
            return path
    raise ModelError(
        f"{listing} names the file {name!r}, which is outside its folder, and so is not read",
        f"Copy that file beside {listing.name}, and list it there by its name alone.",
        Code.CODE_NOT_ALLOWED,
    )


def existing_shard(path: Path) -> Path:
    if not path.exists():
        raise ModelError(
            f"{path} is missing, and holds the weights",
            "Copy the model's whole folder.",
            Code.MISSING_WEIGHTS,
        )
    return path


def is_utf8(name: str) -> bool:
    """Whether a file name is valid UTF-8. Python keeps other bytes as lone surrogates."""
    return name.encode(errors="replace").decode() == name


def check_target(target: Path, sources: Iterable[Path], kind: Kind) -> None:
    """Refuse, before any work, a target that cannot be a file or that holds something else."""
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
        if not kind.may_replace(target):
            raise UsageError(
                f"{target} exists and is not {kind.title}, so it is not replaced",
                f"Choose a name that ends in {kind.suffixes[0]}, or delete that file first.",
            )


@contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror or error}") from error


@contextmanager
def scratch_beside(target: Path, like: Path | None = None) -> Iterator[Path]:
    """Create a temporary file in the target's folder.

    Its permissions are never wider than the target's or, if there is no target, than `like`'s.
    """
    with writing(target):
        scratch = target.resolve().with_name(f".dragon-onnx-{secrets.token_hex(6)}.tmp")
        old = next((path.stat() for path in (target, like) if path and path.exists()), None)
        try:
            scratch.touch(0o666 if old is None else 0o600, exist_ok=False)
            if old is not None:
                _take_access(scratch, old, stat.S_IRUSR | stat.S_IWUSR)
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)


def _take_access(path: Path, old: os.stat_result, more: int = 0) -> None:
    mode = stat.S_IMODE(old.st_mode) | more
    if hasattr(os, "chown"):
        with suppress(OSError):  # only root may give a file away
            os.chown(path, old.st_uid, -1)
        with suppress(OSError):
            os.chown(path, -1, old.st_gid)
        if path.stat().st_gid != old.st_gid:  # its rights were meant for another group
            mode &= ~stat.S_IRWXG
    with suppress(PermissionError):  # some file systems have no modes
        path.chmod(mode)


def put_in_place(scratch: Path, target: Path) -> None:
    """Rename a finished file, keeping the permissions of the one that it replaces."""
    if target.exists() and os.name == "posix":  # Windows replaces no read-only file
        _take_access(scratch, target.stat())
    scratch.replace(target.resolve())


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces the target if the block succeeds."""
    with scratch_beside(target) as scratch:
        yield scratch
        put_in_place(scratch, target)


@contextmanager
def locked(target: Path) -> Iterator[None]:
    """Keep other conversions, in any process, from replacing the target's files meanwhile."""
    import filelock

    lock = target.resolve().with_name(f".{target.resolve().name}.lock")
    try:
        with filelock.SoftFileLock(lock, timeout=LOCK_SECONDS):
            yield
    except filelock.Timeout:
        raise OutputError(
            f"cannot write {target}: another conversion is writing it",
            f"If none is running, delete {lock}.",
        ) from None
