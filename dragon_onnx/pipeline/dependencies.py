"""Record the files that a model's own code opens, since its export depends on them too."""

from __future__ import annotations

import os
import re
import sys
import sysconfig
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from importlib.util import source_from_cache
from pathlib import Path
from typing import Any

import dragon_onnx
from dragon_onnx.core.errors import ModelError
from dragon_onnx.pipeline.fingerprint import digest_of
from dragon_onnx.usercode.importer import PACKAGE_FOLDERS

# Ways to read the outside world that Python does not report as opening a file.
_UNSEEN_READS = re.compile(
    rb"\b(h5py|tables|netCDF4|lmdb|leveldb|plyvel|sqlite3|imread|FileStorage|ctypes|subprocess"
    rb"|popen|urllib|requests|environ|getenv|listdir|scandir|i?glob|rglob|iterdir|walk|exists"
    rb"|is_?file|is_?dir)\b"
)
_SYSTEM_FOLDERS = ("/proc", "/sys")
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC

_active: list[Reads] = []


class Reads:
    """The files that this process reads in a `with` block, each with the state that it had then.

    The `known` files are left out, and so are those of installed packages.
    """

    def __init__(self, known: Iterable[Path]) -> None:
        self.states: dict[str, str] = {}
        self._seen = {x.absolute() for x in known}
        own = str(Path(dragon_onnx.__file__).parent)
        self._libraries = [own, sysconfig.get_path("stdlib"), *_SYSTEM_FOLDERS]

    def __enter__(self) -> Reads:
        _install_hook()
        _active.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        _active.remove(self)

    def _note(self, path: Path, flags: int) -> None:
        if "__pycache__" in path.parts:
            path, flags = Path(source_from_cache(path)), os.O_RDONLY
        if path in self._seen:
            return
        self._seen.add(path)  # first, since taking its state opens it again
        is_installed = any(name in path.parts for name in PACKAGE_FOLDERS) or any(
            map(path.is_relative_to, self._libraries)
        )
        if not (is_installed or flags & _WRITING):
            self.states[str(path)] = _state_of(path)

    def are_complete(self) -> bool:
        """Whether the record is complete: the code used no unaudited way to read data."""
        sources = (Path(name) for name in self.states if name.endswith(".py"))
        return not any(_UNSEEN_READS.search(x.read_bytes()) for x in sources if x.is_file())

    def include_code(self) -> bool:
        return any(name.endswith(".py") for name in self.states)


def states_of(names: Iterable[str]) -> dict[str, str]:
    return {name: _state_of(Path(name)) for name in names}


def _state_of(path: Path) -> str:
    """Return a file's state. A missing file has one too, since code may fall back on a default."""
    with suppress(ModelError, OSError):
        if path.is_file():
            return digest_of([path])
    return ""


@cache
def _install_hook() -> None:
    """Install the audit hook, once: Python cannot remove one."""

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if _active and event == "open" and not isinstance(arguments[0], int):
            with suppress(Exception):  # raising would fail the code's own call
                _active[-1]._note(Path(os.fsdecode(arguments[0])).absolute(), arguments[2])

    sys.addaudithook(hook)
