"""The `dragon-onnx` command: a module per subcommand, each a thin layer over a library call."""

from __future__ import annotations

import argparse
import os
import signal
import sys
import threading
from collections.abc import Sequence
from typing import NoReturn

from dragon_onnx import __version__
from dragon_onnx.cli import convert, extract, inspect, ops, upgrade, verify, watch
from dragon_onnx.cli.reporting import Report, showing_the_log
from dragon_onnx.errors import Error, ModelError, UsageError, VerificationError, plain

SUBCOMMANDS = (convert, inspect, verify, watch, extract, upgrade, ops)
FAILED, USAGE, REFUSED, UNVERIFIED, INTERRUPTED = 1, 2, 3, 4, 130
_STATUS = ((UsageError, USAGE), (ModelError, REFUSED), (VerificationError, UNVERIFIED))

EPILOG = """\
examples:
  dragon-onnx convert deploy.prototxt weights.caffemodel -o model.onnx
  dragon-onnx convert --help

exit status: 0 done, 1 cannot write, 2 wrong usage, 3 model refused, 4 verification failed
"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(USAGE, f"error: {plain(message)}\nSee '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="dragon-onnx",
        description="Export Caffe, Dragon and Keras models to verified ONNX.",
        epilog=EPILOG,
        formatter_class=raw,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"dragon-onnx {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in SUBCOMMANDS:
        name, summary = module.__name__.rpartition(".")[2], (module.__doc__ or "").strip()
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            epilog=f"examples:\n{module.EXAMPLES}",
            formatter_class=raw,
            allow_abbrev=False,
        )
        module.add_arguments(command)
        group = command.add_argument_group("reporting")
        group.add_argument(
            "--json", action="store_true", help="print the result, or the error, as JSON"
        )
        group.add_argument("-q", "--quiet", action="store_true", help="print only errors")
        group.add_argument(
            "-v", "--verbose", action="store_true", help="print each stage, and details of errors"
        )
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = build_parser().parse_args(argv)
    report = Report(arguments)
    is_main_thread = threading.current_thread() is threading.main_thread()
    # So that a polite kill cleans up as Ctrl-C does.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler) if is_main_thread else None
    try:
        with showing_the_log(report):
            arguments.run(arguments, report)
    except Error as error:
        return _fail(
            report,
            str(error),
            next((n for kind, n in _STATUS if isinstance(error, kind)), FAILED),
        )
    except MemoryError:
        return _fail(report, "there is not enough memory for this model", REFUSED)
    except KeyboardInterrupt:
        return _fail(report, "interrupted", INTERRUPTED)
    except BrokenPipeError:  # the reader has seen enough, as `head` does
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    finally:
        if before is not None:
            signal.signal(signal.SIGTERM, before)
    return 0


def _fail(report: Report, message: str, status: int) -> int:
    report.result({"error": message, "exit_status": status}, [])
    print(f"error: {message}", file=sys.stderr)
    return status
