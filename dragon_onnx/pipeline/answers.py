"""Where the files can be read in several ways, let real numbers choose the reading."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, TypeVar

from dragon_onnx.core import reference
from dragon_onnx.core.errors import (
    Error,
    ModelError,
    UsageError,
    VerificationError,
    listing,
    problems_of,
)
from dragon_onnx.core.problems import Candidate, Code
from dragon_onnx.core.tolerance import differ
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.shape_sweep import lower_at_larger_size
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.export import Subject
from dragon_onnx.pipeline.options import ModelOptions, as_flags
from dragon_onnx.pipeline.witnesses import Witness
from dragon_onnx.verify.against import require_reference_agrees
from dragon_onnx.verify.test_case import random_outputs

Opener = Callable[[ModelOptions], AbstractContextManager[tuple[Source, Request]]]
Result = TypeVar("Result")

FAILED = "verification failed: "

logger = logging.getLogger(__name__)


def answering(
    work: Callable[[ModelOptions], Result],
    opener: Opener,
    options: ModelOptions,
    witness: Witness | None,
) -> tuple[Result, dict[str, Any]]:
    """Return the work's result, and the options that answered its questions, if it met any."""
    try:
        return work(options), {}
    except ModelError as error:
        if witness is None or not _candidates(error, options):
            raise
        question = error
    outcomes = list(_outcomes(question, {}, opener, options, witness))
    answer = _only_match(question, outcomes)
    return work(replace(options, **answer)), answer


def _candidates(error: Error, options: ModelOptions) -> list[Candidate]:
    """Return the first question's readings. What the caller has chosen stays."""
    given = {key for key in ("format", *options.specific) if options.keywords()[key] is not None}
    offers = ([x for x in y.candidates if given.isdisjoint(x)] for y in problems_of(error))
    return next(filter(None, offers), [])


def _outcomes(
    question: Error, chosen: Candidate, opener: Opener, options: ModelOptions, witness: Witness
) -> Iterator[tuple[dict[str, Any], Subject | Error]]:
    for candidate in _candidates(question, replace(options, **chosen)):
        answer = {**chosen, **candidate}
        logger.info("trying %s", as_flags(answer))
        try:
            with opener(replace(options, **answer)) as (source, request):
                lowered = lower(source, request).checked()
                larger = lower_at_larger_size(source, request, lowered)
                subject = Subject(source, request, lowered, larger, is_silent=True)
                require_reference_agrees(witness(subject))
        except (ModelError, UsageError, VerificationError) as error:
            if error.problems[0].code == Code.FRAMEWORK_FAILED:
                raise
            if _candidates(error, replace(options, **answer)):
                yield from _outcomes(error, answer, opener, options, witness)
            else:
                yield answer, error
        else:
            yield answer, subject


def _only_match(
    question: ModelError, outcomes: list[tuple[dict[str, Any], Subject | Error]]
) -> dict[str, Any]:
    if matches := [(answer, x) for answer, x in outcomes if isinstance(x, Subject)]:
        (answer, first), *others = matches
        if rivals := [other for other, x in others if _differ(first, x)]:
            raise ModelError(
                f"the real numbers fit {' and '.join(map(as_flags, [answer, *rivals]))} alike, "
                "but those differ on other inputs",
                "Pass the one that is meant, or record the model on other inputs.",
                Code.AMBIGUOUS,
            )
        return answer
    errors = [(answer, x) for answer, x in outcomes if isinstance(x, Error)]
    mismatches = [(answer, x) for answer, x in errors if x.problems[0].code == Code.MISMATCH]
    if not mismatches:
        raise next((x for _, x in errors if not isinstance(x, ModelError)), question)
    problems = [
        replace(x, message=f"with {as_flags(answer)}, {x.message.removeprefix(FAILED)}")
        for answer, failure in mismatches
        for x in problems_of(failure)
    ]
    raise listing(VerificationError(f"{FAILED}no reading gives the real numbers"), problems)


def _differ(one: Subject, other: Subject) -> bool:
    """Whether two readings give different outputs in the first one's test cases."""
    graph, own = other.lowered.graph, one.lowered.graph
    if (list(graph.inputs), list(graph.outputs)) != (list(own.inputs), list(own.outputs)):
        return True
    names = set(graph.outputs).difference(random_outputs(graph))
    for case in one.test_cases:
        feeds = {x: case.feeds[case.graph.inputs[name]] for name, x in graph.inputs.items()}
        try:
            results = reference.run(graph.outputs.values(), feeds)
        except ModelError:
            return True
        if any(
            differ(case.expected[case.graph.outputs[x]], results[graph.outputs[x]]) for x in names
        ):
            return True
    return False
