"""The flag `--report`, which `convert` and `verify` share."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from dragon_onnx.cli import flags

if TYPE_CHECKING:
    from dragon_onnx import Comparison, Conversion, Error

Result = TypeVar("Result", "Conversion", "Comparison")


def add_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write a report, for a browser")


def around(
    arguments: argparse.Namespace,
    call: Callable[[], Result],
    failure: Callable[[Result], Error | None] = lambda _: None,
) -> Result:
    """Make the subcommand's library call, and report on it if that was asked for.

    `failure` gives the error that a result amounts to.
    """
    if arguments.report is None:
        return call()
    from dragon_onnx.tools.reports.single import reported

    is_check = hasattr(arguments, "onnx")
    return reported(
        call,
        failure,
        arguments.report,
        Path(arguments.model),
        None if arguments.weights is None else Path(arguments.weights),
        Path(arguments.onnx if is_check else arguments.target),
        flags.options_from(arguments),
        is_check,
    )
