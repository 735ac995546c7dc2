"""Cut a subgraph out of an ONNX file."""

from __future__ import annotations

import argparse

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report, rewritten_lines

EXAMPLES = """\
  dragon-onnx extract model.onnx --output pool5 -o features.onnx
  dragon-onnx extract model.onnx --input pool5 --output prob -o head.onnx
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_onnx_files(parser)
    parser.add_argument(
        "--input",
        dest="first",
        action="append",
        metavar="NAME",
        help="a tensor to start from (default: the model's inputs)",
    )
    flags.add_flags(parser, flags.only("outputs", "samples"))


def run(arguments: argparse.Namespace, report: Report) -> None:
    result = dragon_onnx.extract_onnx(
        arguments.model,
        arguments.destination,
        inputs=arguments.first,
        **flags.options_from(arguments),
    )
    report.result(result.as_dict(), rewritten_lines(result))
