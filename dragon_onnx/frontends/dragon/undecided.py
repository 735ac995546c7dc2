"""Lower a graph that fits both generations, as long as they agree on what it computes."""

from __future__ import annotations

from dataclasses import replace

from dragon_onnx.core.errors import ModelError, question
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.frontends.dragon.common.arrays import SizeDependentError
from dragon_onnx.frontends.dragon.options import DRAGON_030, DRAGON_2019
from dragon_onnx.frontends.dragon.steps import OperatorStep
from dragon_onnx.lowering.readings import lower_each
from dragon_onnx.lowering.source import Log, Step

FORMAT_HINT = f"Say which wrote it: --format {DRAGON_2019}, or --format {DRAGON_030} for 0.3.0."
_FORMATS = ({"format": DRAGON_2019}, {"format": DRAGON_030})
_FITS_BOTH = "the graph fits both generations of Dragon"


def either_step(old: OperatorStep, new: OperatorStep) -> Step:
    """Return a step that lowers an operator in whichever generations could run it."""
    first, second = old.step(), new.step()
    if old.is_plugged:
        return first
    if (first.reads, first.writes) != (second.reads, second.writes) or (
        first.is_view and old.is_overwritten_later
    ):
        problem = Finding(
            f"{_FITS_BOTH}, where it touches different tensors",
            FORMAT_HINT,
            old.origin,
            code=Code.AMBIGUOUS,
            candidates=_FORMATS,
        )
        return replace(first, check=lambda: [problem])

    def check() -> list[Finding]:
        return old.check() and new.check()

    def lower(inputs: list[Tensor], log: Log) -> list[Tensor]:
        def results_of(operator: OperatorStep, log: Log) -> list[Tensor]:
            return operator.lower(inputs, log)[: len(first.writes)]

        able = [operator for operator in (old, new) if not operator.check()]
        return lower_each(able, results_of, _question, log, _rules_out, fullest=True)[0][1]

    return replace(first, lower=lower, check=check)


def _rules_out(error: ModelError) -> bool:
    if isinstance(error, SizeDependentError):
        raise error
    return True


def _question(_: object) -> ModelError:
    return question(f"{_FITS_BOTH}, which compute it differently", FORMAT_HINT, _FORMATS)
