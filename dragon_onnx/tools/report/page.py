"""Write the report's page. Jinja escapes every value; the page forbids scripts and requests."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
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
from dragon_onnx.tools.report.entries import ReportEntry, accuracy_of

_SEPARATOR = re.compile(r"[/\\]+" if os.name == "nt" else "/+")
NAME = "report.html"
_GENERATOR = b'<meta name="generator" content="dragon-onnx'


def snippet(file: str, result: Mapping[str, Any]) -> list[str]:
    """Return example code for an export. Names go through `repr`, so none can become code."""
    tried = ((result.get("verification") or {}).get("input_shapes") or [{}])[0]
    lines = [
        "import numpy as np",
        "import onnxruntime",
        "",
        f"session = onnxruntime.InferenceSession({file!r})",
        "inputs = {  # put your own data here",
    ]
    for name, tensor in result["inputs"].items():
        shape = tensor["shape"]
        known = tried.get(name) or ()
        # Where a dynamic axis has no size that is known to work, a batch has one item.
        others = known if len(known) == len(shape) else [1, *[64] * len(shape)]
        sizes = tuple(x if isinstance(x, int) else other for x, other in zip(shape, others))
        lines.append(f"    {name!r}: np.zeros({sizes}, {tensor['dtype']!r}),")
    return [*lines, "}", f"outputs = session.run({list(result['outputs'])!r}, inputs)"]


def without_folders(text: str, root: Path | None) -> str:
    """Make each absolute path relative to the current folder or to `root`, or else a bare name."""
    bases = [x for base in (Path(), root) if base for x in (base.absolute(), base.resolve())]
    bases = [x for x in bases if x != x.parent]
    anchors = "".join(f"|{re.escape(x.anchor)}" for x in bases if x.drive)  # of network shares
    starts = re.compile(rf"(?<![\w./\\~-])(?:/(?![/\\])|[A-Za-z]:[/\\]+{anchors})")
    position = 0
    while start := starts.search(text, position):
        # A name may hold spaces, so only the disk can tell how far a path goes.
        end = start.start()
        for separator in _SEPARATOR.finditer(text, start.end()):
            if not _is_folder(text[start.start() : separator.end()]):
                break
            end = separator.end()
        short = _shortened(Path(text[start.start() : end]), bases) if end > start.start() else ""
        text = text[: start.start()] + short + text[end:]
        position = start.start() + len(short) + 1
    return text


def _is_folder(name: str) -> bool:
    with suppress(OSError):
        return Path(name).is_dir()
    return False


def _shortened(folder: Path, bases: list[Path]) -> str:
    for base in bases:
        with suppress(ValueError):
            return "".join(f"{part}/" for part in folder.relative_to(base).parts)
    return ""


def _is_ours(path: Path) -> bool:
    with path.open("rb") as file:
        return _GENERATOR in file.read(START)


ANY_REPORT = files.Kind("a report", (".html", ".htm"), _is_ours)


def require_own(path: Path) -> None:
    """Refuse to replace a file that convert-all did not write: the user did not choose its name."""
    files.check_target(path, (), ANY_REPORT)
    if path.is_symlink() or (path.exists() and path.stat().st_size and not _is_ours(path)):
        raise OutputError(
            f"{path} is not from convert-all, so it is kept",
            "Move or delete that file, or choose another output folder.",
        )


def write(
    target: Path,
    entries: Sequence[ReportEntry],
    root: Path | None = None,
    passed_over: Mapping[Path, str] | None = None,
    left_over: Sequence[Path] = (),
) -> None:
    """Write the page. `root` is the converted folder; without it, the page is about one model."""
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


def _size_on_disk(entry: ReportEntry) -> int:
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
