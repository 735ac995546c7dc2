"""The report of one conversion, or of one comparison."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import Error, OutputError, UsageError
from dragon_onnx.formats import files
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.tools.onnx_files.comparing import Comparison
from dragon_onnx.tools.reports import page
from dragon_onnx.tools.reports.entries import Entry, details_of

Result = TypeVar("Result", Conversion, Comparison)

logger = logging.getLogger(__name__)


def reported(
    call: Callable[[], Result],
    failure: Callable[[Result], Error | None],
    report: str,
    model: Path,
    weights: Path | None,
    onnx: Path,
    options: Mapping[str, Any],
    is_check: bool,
) -> Result:
    """Make the call, which writes or checks `onnx`, and report on it even if it is refused."""
    target = arguments.file_path(report, "the report")
    if target.resolve() == onnx.resolve():
        raise UsageError(f"the report {target} is also the ONNX file", "Choose another name.")
    files.check_target(target, [model, *filter(None, [weights]), onnx], page.ANY_REPORT)
    entry = Entry(onnx.stem, model, weights, options, checked=onnx if is_check else None)
    try:
        result = call()
    except (UsageError, OutputError):
        raise
    except Error as error:
        details = details_of(model, weights, options, None)
        with suppress(OutputError):  # the refusal matters more
            page.write(target, [replace(entry, problems=error.problems, details=details)])
        raise
    logger.info("writing the report")
    if isinstance(result, Conversion):
        details = details_of(model, weights, options, onnx)
        entry = replace(entry, weights=result.weights, result=result.as_dict(), details=details)
    else:
        details = details_of(model, weights, options, None) | {"comparison": result.as_dict()}
        differs = failure(result)
        entry = replace(entry, details=details, problems=differs.problems if differs else [])
    page.write(target, [entry])
    return result
