"""A digest of everything that an export depends on, to tell whether it is up to date."""

from __future__ import annotations

import hashlib
import inspect
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx import __version__
from dragon_onnx.core import arguments
from dragon_onnx.core.errors import ModelError
from dragon_onnx.formats.onnx_file import metadata_of
from dragon_onnx.usercode.plugin_api import Plugin

KEY = "dragon_onnx.fingerprint"
_BYTES_PER_READ = 1 << 20


def fingerprint(files: Sequence[Path], options: Mapping[str, Any]) -> str:
    settings = ascii(sorted((key, _plain(value)) for key, value in options.items()))
    return digest_of(files, __version__ + settings)


def digest_of(files: Sequence[Path], text: str = "") -> str:
    """Hash the files' contents. Their times are ignored, as copying makes them unreliable."""
    digest = hashlib.sha256(text.encode())
    for path in (x for given in files for x in _files_in(given)):
        try:
            with path.open("rb") as file:
                while part := file.read(_BYTES_PER_READ):
                    digest.update(part)
                digest.update(f"\0{file.tell()}".encode())
        except OSError as error:
            raise ModelError(f"cannot read {path}: {error.strerror}") from error
    return digest.hexdigest()


def _files_in(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]


def is_current(export: Path, expected: str) -> bool:
    try:
        return metadata_of(export).get(KEY) == expected
    except ModelError:
        return False


def code_files(options: Mapping[str, Any]) -> Iterator[Path]:
    """Yield the Python files that the options let a conversion run."""
    for folder in arguments.paths(options.get("python_path")):
        yield from sorted(folder.rglob("*.py"))
    for plugin in arguments.several(options.get("plugins")):
        code = plugin._function if isinstance(plugin, Plugin) else plugin
        name = code if isinstance(code, str | os.PathLike) else inspect.getfile(code)
        yield from _with_neighbours(Path(name))
    for code in arguments.several(options.get("custom_objects")):
        if isinstance(code, str | os.PathLike):
            yield from _with_neighbours(Path(code))


def _with_neighbours(path: Path) -> list[Path]:
    """Add the sibling modules and packages that a file imports, directly or indirectly."""
    if not path.is_file():
        return []
    found = [path.resolve()]
    beside = sorted(found[0].parent.glob("*"))
    for file in found:
        with suppress(OSError):  # `digest_of` reports it
            lines = re.findall(rb"\b(?:from|import)\s.*", file.read_bytes())
            words = set(re.findall(r"\w+", b" ".join(lines).decode(errors="replace")))
            for other in (x for x in beside if x.name.removesuffix(".py") in words):
                modules = sorted(other.rglob("*.py")) if other.is_dir() else [other]
                found += [x for x in modules if x.suffix == ".py" and x not in found]
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return [(key, _plain(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value._serves if isinstance(value, Plugin) else str(value)
