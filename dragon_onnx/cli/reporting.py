"""The command's exit status and output: results on stdout, progress and warnings on stderr."""

from __future__ import annotations

import argparse
import json
import logging
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from dragon_onnx.cli import display
from dragon_onnx.core import progress
from dragon_onnx.core.errors import (
    Error,
    InternalError,
    ModelError,
    OutputError,
    UsageError,
    VerificationError,
    counted,
    plain,
)

FAILED, USAGE, REFUSED, UNVERIFIED, INTERNAL, INTERRUPTED = 1, 2, 3, 4, 5, 130
_STATUS = (
    (UsageError, USAGE),
    (ModelError, REFUSED),
    (VerificationError, UNVERIFIED),
    (InternalError, INTERNAL),
)


class Report(logging.Handler):
    """Prints results as the flags ask, and shows the library's log."""

    def __init__(self, arguments: argparse.Namespace) -> None:
        super().__init__()
        self.as_json, self.quiet, self.verbose = arguments.json, arguments.quiet, arguments.verbose
        self.started = time.monotonic()
        self.bar = display.ProgressBar()
        self.is_terminal = sys.stderr.isatty()  # the bar replaces the stream with one that is not
        self.data: dict[str, Any] = {}  # what `--json` prints in the end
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
        elif not self.quiet and self.is_terminal:
            self.bar.start_stage(record.getMessage())

    def _say(self, text: str) -> None:
        self.bar.stop()
        print("\n".join(map(plain, text.split("\n"))), file=sys.stderr)

    def errors(self, named: Iterable[tuple[str, Error]]) -> None:
        """Print errors that did not stop the command."""
        for name, error in named:
            self._say(f"error: {plain(name)}: {error}")

    def table(self, rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> None:
        """Print a header and its rows for a person."""
        self.bar.stop()
        if not (self.as_json or self.quiet):
            _print(display.table(rows, right))

    def say(self, lines: Iterable[str]) -> None:
        """Print text for a person."""
        self.bar.stop()
        if not (self.as_json or self.quiet):
            _print("".join(f"{plain(line)}\n" for line in lines))

    def result(self, data: dict[str, Any], lines: Iterable[str]) -> None:
        """Report the result. JSON is printed later, since an error may still be added to it."""
        self.data |= data
        self.say(lines)

    def print_json(self) -> None:
        if self.as_json:
            _print(json.dumps(self.data, indent=2) + "\n")


def _print(text: str) -> None:
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), end="", flush=True)
    except OSError as error:
        # Python would try the same bytes again when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):  # a reader such as `head` has closed the pipe
            raise OutputError(f"cannot write standard output: {error.strerror}") from error


@contextmanager
def showing_the_log(report: Report) -> Iterator[None]:
    logger = logging.getLogger("dragon_onnx")
    with ExitStack() as undo:
        undo.callback(logger.setLevel, logger.level)
        undo.callback(logger.removeHandler, report)
        undo.callback(report.bar.stop)
        logger.setLevel(logging.DEBUG if report.verbose else logging.INFO)
        logger.addHandler(report)
        undo.enter_context(progress.listening(report.bar.show))
        yield


def shape_text(shape: Sequence[int | str | None]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in shape)}]"


def rewritten_lines(result: Any) -> list[str]:
    return [
        f"wrote {result.output}: opset {result.opset_version}, {counted(result.nodes, 'node')}",
        f"  inputs   {', '.join(result.inputs)}",
        f"  outputs  {', '.join(result.outputs)}",
        f"  verified against the original: max relative error {result.max_error:.1e}",
    ]


def listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def status_of(error: Error) -> int:
    return next((n for kind, n in _STATUS if isinstance(error, kind)), FAILED)
