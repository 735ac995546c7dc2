"""What the report knows about one model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.core.problems import Problem
from dragon_onnx.interop import live
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.options import ExportOptions, split_options
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.tools.inspection import inspect_source, inspection_of
from dragon_onnx.tools.onnx_files.comparison import Comparison
from dragon_onnx.verify.layer_errors import layer_errors
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME
from dragon_onnx.verify.session import Session

# "inspection" and "comparison", as `inspect` and `verify` print them. Either may be missing.
Details = dict[str, Any]


@dataclass(frozen=True)
class ReportEntry:
    name: str
    model: Path
    weights: Path | None
    options: Mapping[str, Any]
    result: Mapping[str, Any] | None = None  # a conversion's
    details: Details = field(default_factory=dict)
    problems: Sequence[Problem] = ()
    checked: Path | None = None  # the file that `verify` was given


def accuracy_of(result: Mapping[str, Any]) -> str:
    """Return one figure for a table: the agreement of a reduced model, or else the error."""
    if reduction := result["precision"]:
        return f"{reduction['agreement']:.2%} agree"
    return f"{result['verification']['max_error']:.1e}" if result["verification"] else ""


def convert_with_details(
    model: Path, weights: Path | None, output: Path, options: Mapping[str, Any], details: Details
) -> Conversion:
    """Convert, and fill in `details` from the same reading, even if the model is then refused.

    Details that cannot be computed are left out of the report, and cause no failure.
    """
    reading, exporting = split_options(options)

    def describe(export: Export) -> None:
        model = export.source, export.request, export.lowered
        with suppress(Error, MemoryError):
            details["inspection"] = inspection_of(*model, []).as_dict()
            if exporting.verify:
                details["comparison"] = _comparison(export, output, exporting).as_dict()

    def refused(source: Source, request: Request) -> None:
        with suppress(Error, MemoryError):
            opset = exporting.opset_version
            details["inspection"] = inspect_source(source, request, opset).as_dict()

    return live.export(model, weights, output, reading, exporting, describe, refused)


def _comparison(export: Export, path: Path, options: ExportOptions) -> Comparison:
    """Run the file again on the same test cases, with each layer's result as an output."""
    written = {name for node in export.assembly.model.graph.node for name in node.output}
    tensors = export.tensors.restricted(set(export.lowered.result_names), written)
    layers = layer_errors(
        [Session(path, tensors, DEFAULT_RUNTIME)], export.test_cases, tensors.inner
    )
    differing = next((layer.layer for layer in layers if not layer.agrees), None)
    precision = options.precision if options.reduces else None
    runtimes = [DEFAULT_RUNTIME.name]
    return Comparison(differing is None, differing, layers, [], runtimes, precision=precision)
