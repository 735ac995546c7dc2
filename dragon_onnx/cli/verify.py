"""Compare an existing ONNX file with our reference run of its source model, layer by layer."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.convert import against_lines, input_lines
from dragon_onnx.cli.reporting import Report, listed
from dragon_onnx.core.errors import VerificationError, counted, located
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.pipeline.options import EVIDENCE, ModelOptions

if TYPE_CHECKING:
    from dragon_onnx import Comparison

EXAMPLES = """\
  dragon-onnx verify deploy.prototxt weights.caffemodel --onnx model.onnx
  dragon-onnx verify deploy.prototxt weights.caffemodel --onnx theirs.onnx --plot errors.png
  dragon-onnx verify model.keras --onnx small.onnx --sample image=pictures/ --tolerance 0.05
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_files(parser)
    parser.add_argument("--onnx", metavar="FILE", required=True, help="the file to check")
    parser.add_argument("--plot", metavar="FILE.png", help="plot the error by layer")
    flags.add_report(parser)
    parser.add_argument(
        "--tolerance",
        type=float,
        metavar="X",
        help="the largest error to accept, as a fraction of a tensor's largest value "
        "(default: only rounding)",
    )
    flags.add_flags(parser, ModelOptions.flags() | flags.only("runtimes", *EVIDENCE))


def run(arguments: argparse.Namespace, report: Report) -> None:
    options = flags.options_from(arguments)
    own = {"onnx": arguments.onnx, "plot": arguments.plot, "tolerance": arguments.tolerance}
    verify = partial(dragon_onnx.verify_onnx, arguments.model, arguments.weights, **own, **options)
    if arguments.report is None:
        result = verify()
    else:
        from dragon_onnx.tools.report.single import verify_and_report

        paths = *flags.model_files(arguments), Path(arguments.onnx)
        result = verify_and_report(*paths, options, arguments.report, verify, _failure)
    several = len(result.runtimes) > 1
    rows = [["layer", "type", "tensor", "error", ""]]
    for layer in result.layers:
        unmeasured = "other rows" if layer.agrees else "shape or NaN"
        shown = unmeasured if layer.error is None else f"{layer.error:.1e}"
        mark = f"DIFFERS in {layer.runtime}" if several else "DIFFERS"
        rows.append([layer.layer, layer.type, layer.tensor, shown, "" if layer.agrees else mark])
    compared = counted(len(result.layers), "compared tensor")
    if result.tolerance is not None:
        compared += f", within {result.tolerance:g}"
    if several:
        compared += f", in {listed(result.runtimes)}"
    verdict = list(input_lines(result))
    verdict += against_lines(result.against) if result.against else []
    if result.passed:
        verdict.append(f"{arguments.onnx} agrees in {compared}")
    report.table(rows, right=(3,))
    report.result(result.as_dict(), verdict)
    if error := _failure(result):
        raise error


def _failure(result: Comparison) -> VerificationError | None:
    first = next((layer for layer in result.layers if not layer.agrees), None)
    if first is None:
        return None
    where = f", in {first.runtime}" if len(result.runtimes) > 1 else ""
    error = VerificationError(
        f"verification failed: the first layer to differ is {first.layer!r}{where}",
        f"The file is {result.precision}, so errors are expected: bound them with "
        + ("--tolerance." if result.tolerance is None else "a larger --tolerance.")
        if result.precision
        else "Give the flags that the file was exported with, or convert the model again.",
        Code.MISMATCH if result.against else None,
    )
    return located(error, origin=Origin("layer", first.layer, first.type))
