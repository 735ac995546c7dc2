"""Move an ONNX file to another opset."""

from __future__ import annotations

import argparse

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report, rewritten_lines

EXAMPLES = """\
  dragon-onnx upgrade old.onnx --opset 17 -o new.onnx
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_onnx_files(parser)
    parser.add_argument(
        "--opset",
        dest="opset_version",
        type=int,
        metavar="N",
        required=True,
        help="the opset to move to",
    )
    flags.add_flags(parser, flags.only("samples"))


def run(arguments: argparse.Namespace, report: Report) -> None:
    result = dragon_onnx.upgrade_onnx(
        arguments.model, arguments.destination, **flags.options_from(arguments)
    )
    report.result(result.as_dict(), rewritten_lines(result))
