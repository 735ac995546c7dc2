"""The report of one conversion, or of one comparison."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import Error, OutputError, UsageError
from dragon_onnx.formats import files
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.tools.inspection import inspect_model
from dragon_onnx.tools.onnx_files.comparison import Comparison
from dragon_onnx.tools.report import page
from dragon_onnx.tools.report.entries import ReportEntry, convert_with_details

logger = logging.getLogger(__name__)


def convert_and_report(
    model: Path, weights: Path | None, output: Path, options: Mapping[str, Any], report: str
) -> Conversion:
    entry = ReportEntry(output.stem, model, weights, options)
    with _reporting_a_refusal(entry, output, report) as target:
        result = convert_with_details(model, weights, output, options, entry.details)
    page.write(target, [replace(entry, weights=result.weights, result=result.as_dict())])
    return result


def verify_and_report(
    model: Path,
    weights: Path | None,
    onnx: Path,
    options: Mapping[str, Any],
    report: str,
    verify: Callable[[], Comparison],
    failure: Callable[[Comparison], Error | None],
) -> Comparison:
    """Verify a file and write its report. `failure` turns a comparison into its error."""
    entry = ReportEntry(onnx.stem, model, weights, options, checked=onnx)
    with _reporting_a_refusal(entry, onnx, report) as target:
        with suppress(Error, MemoryError):
            reading = {key: x for key, x in options.items() if key in ModelOptions.flags()}
            entry.details["inspection"] = inspect_model(model, weights, **reading).as_dict()
        result = verify()
    entry.details["comparison"], differs = result.as_dict(), failure(result)
    page.write(target, [replace(entry, problems=differs.problems if differs else [])])
    return result


@contextmanager
def _reporting_a_refusal(entry: ReportEntry, onnx: Path, report: str) -> Iterator[Path]:
    """Yield the report's checked path, and write a report there if the block raises."""
    target = arguments.file_path(report, "the report")
    if target.resolve() == onnx.resolve():
        raise UsageError(f"the report {target} is also the ONNX file", "Choose another name.")
    files.check_target(target, [entry.model, *filter(None, [entry.weights]), onnx], page.ANY_REPORT)
    try:
        yield target
    except (UsageError, OutputError):
        raise
    except Error as error:
        with suppress(OutputError):  # the refusal matters more
            page.write(target, [replace(entry, problems=error.problems)])
        raise
    logger.info("writing the report")
