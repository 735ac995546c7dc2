"""What the command prints: results on standard output, progress and warnings on standard error."""

from __future__ import annotations

import argparse
import json
import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from dragon_onnx.errors import plain


class Report(logging.Handler):
    """Prints results as the flags ask, and shows the library's log."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__()
        self.as_json, self.quiet, self.verbose = arguments.json, arguments.quiet, arguments.verbose
        self.started = time.monotonic()
        self.spinner: Any = None

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            if not self.quiet or record.levelno >= logging.ERROR:
                self._say(record.levelname.lower() + ": " + record.getMessage())
        elif self.verbose:
            self._say(f"[{time.monotonic() - self.started:6.2f} s] {self.format(record)}")
        elif not self.quiet and sys.stderr.isatty():
            self._show_progress(plain(record.getMessage()))

    def _say(self, text: str) -> None:
        self.end_progress()
        print("\n".join(map(plain, text.split("\n"))), file=sys.stderr)

    def _show_progress(self, stage: str) -> None:
        from rich.console import Console
        from rich.text import Text

        if self.spinner is None:
            self.spinner = Console(stderr=True).status("")
            self.spinner.start()
        self.spinner.update(Text(stage))

    def end_progress(self) -> None:
        if self.spinner is not None:
            self.spinner.stop()
            self.spinner = None

    def result(self, data: Any, lines: Iterable[str]) -> None:
        self.end_progress()
        if self.as_json:
            print(json.dumps(data, indent=2, default=str), flush=True)
        elif not self.quiet:
            encoding = sys.stdout.encoding or "utf-8"
            text = "\n".join(map(plain, lines)).encode(encoding, "backslashreplace")
            print(text.decode(encoding), flush=True)


@contextmanager
def reporting(arguments: argparse.Namespace) -> Iterator[Report]:
    report, logger = Report(arguments), logging.getLogger("dragon_onnx")
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        undo.callback(logger.removeHandler, report)
        undo.callback(report.end_progress)
        logger.setLevel(logging.DEBUG if arguments.verbose else logging.INFO)
        logger.addHandler(report)
        yield report


def shape_text(shape: Sequence[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def table(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> list[str]:
    """Lay out plain text in columns; those in `right` are aligned as numbers."""
    cells = [list(map(plain, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells)]
    return [
        "  ".join(
            c.rjust(w) if i in right else c.ljust(w) for i, (c, w) in enumerate(zip(row, widths))
        ).rstrip()
        for row in cells
    ]
