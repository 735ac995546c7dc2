"""Fill in the template. Jinja escapes every value, and the page forbids scripts and requests."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from dragon_onnx import __version__
from dragon_onnx.core.errors import OutputError, plain
from dragon_onnx.core.limits import show_bytes
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import START
from dragon_onnx.tools.report.causes import causes_of, lines_of
from dragon_onnx.tools.report.chart import chart_of
from dragon_onnx.tools.report.entries import Entry, accuracy_of
from dragon_onnx.tools.report.paths import without_folders
from dragon_onnx.tools.report.snippet import snippet

NAME = "report.html"
_GENERATOR = b'<meta name="generator" content="dragon-onnx'


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR in file.read(START)


ANY_REPORT = files.Kind("a report", (".html", ".htm"), _is_ours)


def require_own(path: Path) -> None:
    """The user did not choose this file's name, so its name is no leave to replace it."""
    files.check_target(path, (), ANY_REPORT)
    if path.is_symlink() or (path.exists() and path.stat().st_size and not _is_ours(path)):
        raise OutputError(
            f"{path} is not from convert-all, so it is kept",
            "Move or delete that file, or choose another output folder.",
        )


def write(
    target: Path,
    entries: Sequence[Entry],
    root: Path | None = None,
    passed_over: Mapping[Path, str] | None = None,
    left_over: Sequence[Path] = (),
) -> None:
    """`root` is the folder that was converted; without it, the page is about one model."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_printable,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "bytes": show_bytes,
        "size_on_disk": _size_on_disk,
        "shape": _shape,
        "error": _error,
        "layer_error": _layer_error,
        "accuracy": accuracy_of,
        "number": "{:,}".format,
        "percent": "{:.2%}".format,
        "chart": chart_of,
        "lines": lines_of,
        "by_layer": lambda rows: {
            x["layer"]: x for x in sorted(rows, key=lambda x: not x["agrees"])
        },
        "message": lambda text: without_folders(text, root),
        "source": lambda path: without_folders(_below(path, root), root),
        "export": lambda path: _below(Path(path), target.parent if root else None),
    }
    stream = environment.get_template(NAME).stream(
        title=root.resolve().name or str(root) if root else entries[0].name,
        is_folder=root is not None,
        entries=entries,
        causes=causes_of(entries),
        passed_over=passed_over or {},
        left_over=left_over,
        snippet=snippet,
        version=__version__,
    )
    with files.replacing(target) as scratch, scratch.open("wb") as file:
        stream.dump(file, "utf-8", "backslashreplace")


def _printable(value: Any) -> Any:
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _below(path: Path, folder: Path | None) -> str:
    return (path.relative_to(folder) if folder and path.is_relative_to(folder) else path).as_posix()


def _size_on_disk(entry: Entry) -> int:
    paths = filter(None, (entry.model, entry.weights))
    found = (x for path in paths for x in (path.rglob("*") if path.is_dir() else [path]))
    return sum(path.stat().st_size for path in found if path.is_file())


def _shape(shape: Sequence[int | str | None]) -> str:
    return " × ".join("?" if size is None else str(size) for size in shape) or "scalar"


def _error(error: float) -> str:
    return f"{error:.1e}" if error else "0"


def _layer_error(row: Mapping[str, Any]) -> str:
    if row["error"] is None:
        return "other rows" if row["agrees"] else "shape or NaN"
    return _error(row["error"])
