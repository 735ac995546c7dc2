"""The `dragon-onnx` command: a module per subcommand, each a thin layer over a library call."""

from __future__ import annotations

import argparse
import difflib
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from dragon_onnx import __version__
from dragon_onnx.cli import (
    convert,
    convert_all,
    extract,
    inspect,
    ops,
    record,
    upgrade,
    verify,
    watch,
)
from dragon_onnx.cli.reporting import (
    FAILED,
    INTERNAL,
    INTERRUPTED,
    REFUSED,
    UNVERIFIED,
    USAGE,
    Report,
    showing_the_log,
    status_of,
)
from dragon_onnx.cli.signals import interruptible
from dragon_onnx.core import memory_tuning
from dragon_onnx.core.errors import (
    Error,
    InternalError,
    ModelError,
    OutputError,
    as_internal_errors,
    plain,
)
from dragon_onnx.core.problems import Code

__all__ = ["FAILED", "INTERNAL", "INTERRUPTED", "REFUSED", "UNVERIFIED", "USAGE", "main"]

SUBCOMMANDS = (convert, convert_all, inspect, verify, record, watch, extract, upgrade, ops)

EPILOG = """\
examples:
  dragon-onnx convert deploy.prototxt weights.caffemodel -o model.onnx
  dragon-onnx convert-all models -o exports
  dragon-onnx convert --help

exit status: 0 done, 1 cannot write, 2 wrong usage, 3 model refused, 4 verification failed,
5 internal error
"""


class _Parser(argparse.ArgumentParser):
    words: Sequence[str] = ()

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.words = args or ()
        return super().parse_known_args(args, namespace)

    def error(self, message: str) -> NoReturn:
        if message.endswith("required: -o"):
            message += ", which says where to write (--output names a tensor)"
            if slip := next((x for x in self.words[1:] if x.lower().endswith(".onnx")), None):
                message += f"; did you mean -o {slip}?"
        self.exit(USAGE, f"error: {plain(message)}\nSee '{self.prog} --help'.\n")


def build_parser() -> argparse.ArgumentParser:
    raw = argparse.RawDescriptionHelpFormatter
    parser = _Parser(
        prog="dragon-onnx",
        description="Export Caffe, Darknet, Dragon and Keras models to verified ONNX.",
        epilog=EPILOG,
        formatter_class=raw,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"dragon-onnx {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in SUBCOMMANDS:
        name, summary = module.__name__.rpartition(".")[2], (module.__doc__ or "").strip()
        command = commands.add_parser(
            name.replace("_", "-"),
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
        command.set_defaults(run=module.run, command=command)
    return parser


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    arguments, rest = build_parser().parse_known_args(argv)
    # Before Python 3.12, argparse settles an optional positional at the first flag.
    if len(rest) == 1 and not rest[0].startswith("-") and getattr(arguments, "weights", "") is None:
        arguments.weights = rest.pop()
    if rest:
        word = next((word for word in rest if word.startswith("-")), rest[0]).partition("=")[0]
        flags = [flag for action in arguments.command._actions for flag in action.option_strings]
        near = "".join(f"; did you mean {x}?" for x in difflib.get_close_matches(word, flags, 1))
        arguments.command.error(f"unrecognized arguments: {' '.join(rest)}{near}")
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    memory_tuning.tune_allocator()
    arguments = _parse(argv)
    report = Report(arguments)
    status, failure = _run(arguments, report)
    if status:
        message = str(failure or "interrupted")
        problems = [problem.as_dict() for problem in failure.problems] if failure else []
        report.data |= {"error": message, "exit_status": status}
        report.data.setdefault("problems", problems)
        print(f"error: {message}", file=sys.stderr)
    try:
        report.print_json()
    except OutputError as error:
        print(f"error: {error}", file=sys.stderr)
        return status or FAILED
    return status


def _run(arguments: argparse.Namespace, report: Report) -> tuple[int, Error | None]:
    try:
        with interruptible(), showing_the_log(report), _details_of_faults(), as_internal_errors():
            arguments.run(arguments, report)
    except Error as error:
        return status_of(error), error
    except OSError as error:  # a path that cannot even be looked at
        return FAILED, OutputError(str(error))
    except MemoryError:
        return REFUSED, ModelError(
            "there is not enough memory for this model", None, Code.ABOVE_LIMIT
        )
    except KeyboardInterrupt:
        return INTERRUPTED, None
    return 0, None


@contextmanager
def _details_of_faults() -> Iterator[None]:
    try:
        yield
    except InternalError:
        logging.getLogger(__name__).debug("an internal error", exc_info=True)
        raise
