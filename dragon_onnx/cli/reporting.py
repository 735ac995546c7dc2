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
        self.has_result = False
        self.stage = ""  # a watcher would repeat its stages and warnings
        self.said: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            message = f"{record.levelname.lower()}: {record.getMessage()}"
            if (not self.quiet or record.levelno >= logging.ERROR) and message not in self.said:
                self._say(message)
            self.said.add(message)
        elif self.verbose:
            if (stage := self.format(record)) != self.stage:
                self._say(f"[{time.monotonic() - self.started:6.2f} s] {stage}")
            self.stage = stage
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

    def say(self, lines: Iterable[str]) -> None:
        """Print text for a person."""
        self.end_progress()
        if not (self.as_json or self.quiet):
            encoding = sys.stdout.encoding or "utf-8"
            text = "".join(f"{plain(line)}\n" for line in lines).encode(
                encoding, "backslashreplace"
            )
            print(text.decode(encoding), end="", flush=True)

    def result(self, data: dict[str, Any], lines: Iterable[str]) -> None:
        """Print the outcome, as JSON or as text. There is one, even if an error follows it."""
        self.say(lines)
        if self.as_json and not self.has_result:
            print(json.dumps(data, indent=2), flush=True)
        self.has_result = True


@contextmanager
def showing_the_log(report: Report) -> Iterator[None]:
    logger = logging.getLogger("dragon_onnx")
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        undo.callback(logger.removeHandler, report)
        undo.callback(report.end_progress)
        logger.setLevel(logging.DEBUG if report.verbose else logging.INFO)
        logger.addHandler(report)
        yield


def shape_text(shape: Sequence[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def rewritten_lines(result: Any) -> list[str]:
    return [
        f"wrote {result.output}: opset {result.opset_version}, {result.nodes} nodes",
        f"  inputs   {', '.join(result.inputs)}",
        f"  outputs  {', '.join(result.outputs)}",
        f"  verified largest error {result.max_error:.1e} against the original",
    ]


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
