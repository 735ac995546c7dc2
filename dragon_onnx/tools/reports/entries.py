"""What the report knows about one model."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.core.problems import Problem
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions
from dragon_onnx.tools.inspection import inspect_model
from dragon_onnx.tools.onnx_calls import verify_onnx

# "inspection" and "comparison", as `inspect` and `verify` print them. Either may be missing.
Details = dict[str, Any]


@dataclass(frozen=True)
class Entry:
    name: str
    model: Path
    weights: Path | None
    options: Mapping[str, Any]
    result: Mapping[str, Any] | None = None  # a conversion's
    details: Details = field(default_factory=dict)
    problems: Sequence[Problem] = ()
    checked: Path | None = None  # the file that `verify` was given


def accuracy_of(result: Mapping[str, Any]) -> str:
    """One figure for a table. A smaller model's verification is only that of its float32 form."""
    if reduction := result["precision"]:
        return f"{reduction['agreement']:.2%} agree"
    return f"{result['verification']['max_error']:.1e}" if result["verification"] else ""


def details_of(
    model: Path, weights: Path | None, options: Mapping[str, Any], export: Path | None
) -> Details:
    """A conversion compares only some tensors, so the error at each layer takes another run.

    What cannot be had is left out of the report, and is no reason to fail.
    """
    reading = {key: value for key, value in options.items() if key in ModelOptions.flags()}
    details: Details = {}
    with suppress(Error, MemoryError), _without_warnings():
        opset = options.get("opset_version")
        details["inspection"] = inspect_model(
            model, weights, opset_version=opset, **reading
        ).as_dict()
        if export is not None and ExportOptions.among(options).verify:
            details["comparison"] = verify_onnx(model, weights, onnx=export, **reading).as_dict()
    return details


@contextmanager
def _without_warnings() -> Iterator[None]:
    """They have been given once already."""
    thread, handlers = threading.get_ident(), logging.getLogger("dragon_onnx").handlers[:]

    def is_news(record: logging.LogRecord) -> bool:
        return record.thread != thread or record.levelno < logging.WARNING

    for handler in handlers:
        handler.addFilter(is_news)
    try:
        yield
    finally:
        for handler in handlers:
            handler.removeFilter(is_news)
