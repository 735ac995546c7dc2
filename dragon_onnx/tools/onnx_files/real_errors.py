"""Measure a file's error at every layer against real numbers, instead of the reference run."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from dragon_onnx.core.errors import VerificationError
from dragon_onnx.core.tolerance import TOLERANCE
from dragon_onnx.verify.against import Against, Agreement, Evidence, reference_errors
from dragon_onnx.verify.layer_errors import LayerError, badness
from dragon_onnx.verify.test_case import TestCase


def real_errors(
    evidence: Evidence,
    measure: Callable[[Iterable[TestCase]], list[LayerError]],
    own_cases: Iterable[TestCase],
    tolerance: float | None,
    outputs: Mapping[str, str],
) -> tuple[list[LayerError], Against]:
    """A larger error passes only as rounding or a tie: if both sides follow the reference run.

    Where the file cannot be fed a run's inputs, it is compared with that run on `own_cases`.
    """
    rows, agreement = list[LayerError](), Agreement(evidence)
    most = TOLERANCE if tolerance is None else tolerance
    for run in evidence.runs():
        real, errors = run.comparable(), None
        try:
            errors = reference_errors(run, agreement)
        except VerificationError:
            if not run.feeds_the_export:
                raise
        agreement.add(run, dict.fromkeys(real, 0.0) if errors is None else errors)
        if not run.feeds_the_export:
            rows += measure(own_cases)
            continue
        for row in measure([TestCase(run.graph, dict(run.feeds), real)]):
            is_close = row.error is not None and row.error <= most
            rows.append(replace(row, agrees=is_close or (row.agrees and errors is not None)))
    worst: dict[str, LayerError] = {}
    for row in rows:
        worst[row.tensor] = max(worst.get(row.tensor, row), row, key=badness)
    summary = agreement.summary()
    ends = [x.error for x in worst.values() if x.tensor in outputs and x.error is not None]
    return list(worst.values()), replace(summary, max_error=max([summary.max_error, *ends]))
