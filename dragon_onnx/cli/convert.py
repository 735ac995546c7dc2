"""Convert a model to ONNX, and verify the result."""

from __future__ import annotations

import argparse

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report

EXAMPLES = ""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_files(parser)
    parser.add_argument(
        "-o", dest="target", metavar="OUT.onnx", required=True, help="the file to write"
    )
    flags.add_flags(parser, "the model", flags.MODEL_FLAGS)
    flags.add_flags(parser, "the export", flags.EXPORT_FLAGS)


def run(arguments: argparse.Namespace, report: Report) -> None:
    result = dragon_onnx.convert(
        arguments.model, arguments.weights, arguments.target, **flags.options_from(arguments)
    )
    report.result(None, [str(result)])
