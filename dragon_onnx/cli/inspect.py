"""List a model's layers with their shapes, sizes and support."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report, shape_text
from dragon_onnx.pipeline.options import ModelOptions

if TYPE_CHECKING:
    from dragon_onnx import Inspection

EXAMPLES = """\
  dragon-onnx inspect deploy.prototxt
  dragon-onnx inspect graph.metatxt weights.bin --input x=1,3,224,224 --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_files(parser)
    flags.add_flags(parser, ModelOptions.flags() | flags.only("opset_version"))


def run(arguments: argparse.Namespace, report: Report) -> None:
    result = dragon_onnx.inspect_model(
        arguments.model, arguments.weights, **flags.options_from(arguments)
    )
    report.table(_rows(result), right=(3, 4))
    report.result(result.as_dict(), _lines(result))


def _rows(result: Inspection) -> list[list[str]]:
    def count(number: int | None) -> str:
        return "?" if number is None else f"{number:,}" if number else ""

    rows = [["layer", "type", "shape", "parameters", "multiply-adds", "status"]]
    rows += [[name, "input", shape_text(x.shape), "", "", ""] for name, x in result.inputs.items()]
    for layer in result.layers:
        shapes = "?" if layer.shapes is None else " ".join(map(shape_text, layer.shapes))
        status = layer.status + ("" if layer.needed else " (not needed)")
        rows.append(
            [
                layer.name,
                layer.type,
                shapes,
                count(layer.parameters),
                count(layer.multiply_adds),
                status,
            ]
        )
    totals = [f"{result.parameters:,}", f"{result.multiply_adds:,}"]
    if any(layer.needed and layer.shapes is None for layer in result.layers):
        totals = ["?" if total == "0" else f"{total} + ?" for total in totals]
    rows.append(["total", "", "", *totals, ""])
    return rows


def _lines(result: Inspection) -> Iterator[str]:
    format = ", ".join([result.format, *result.reading.values()])
    yield f"format: {format}; outputs: {', '.join(result.outputs) or 'none'}"
    if result.problems:
        yield "converting it as it is would fail:"
        yield from (f"  {problem}" for problem in result.problems)
