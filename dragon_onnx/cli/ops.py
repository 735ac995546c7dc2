"""List the layers and operators that can be converted, and the forks of their frameworks."""

from __future__ import annotations

import argparse
from dataclasses import asdict, astuple

import dragon_onnx
from dragon_onnx.cli.reporting import Report

EXAMPLES = """\
  dragon-onnx ops
  dragon-onnx ops --format caffe
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--format", metavar="NAME", help="only this format's")


def run(arguments: argparse.Namespace, report: Report) -> None:
    from dragon_onnx.tools.inspection import supported_forks  # --help needs no frontend

    layers = dragon_onnx.supported_layers(arguments.format)
    rows = [("format", "type", "source", "note"), *map(astuple, layers)]
    report.table(rows)
    if forks := supported_forks(arguments.format):
        report.table([("--fork", "for"), *((fork["name"], fork["about"]) for fork in forks)])
    report.result({"layers": list(map(asdict, layers)), "forks": forks}, [])
