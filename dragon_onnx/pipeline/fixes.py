"""Try the flags that may mend a refusal, and keep those that get the model past a problem."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from dragon_onnx.core.errors import Error, ModelError, problems_of, restate
from dragon_onnx.core.options import Group
from dragon_onnx.core.problems import Code, Finding, Proposal, as_text, as_words
from dragon_onnx.core.progress import listening
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.shape_search import OF_SHAPES, with_shapes_that_fit
from dragon_onnx.lowering.shape_sweep import lower_at_larger_size
from dragon_onnx.pipeline.answers import Opener
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions, all_flags, as_proposal
from dragon_onnx.pipeline.run import translated

MOST_TRIALS = 16  # each reads the model again
MOST_SECONDS = 30  # no trial starts later

_ADVISED = re.compile(r"\b[Pp]ass (--[a-z-]+)(?: ([\w./-]*\w)(?![\w./-]*[\w=]))?")
_BETWEEN_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z])")

logger = logging.getLogger(__name__)


@contextmanager
def offering_fixes(
    opener: Opener, options: ModelOptions, exporting: ExportOptions
) -> Iterator[None]:
    """Give the problems of a refusal inside the block their fixes."""
    try:
        yield
    except ModelError as error:
        restate(error, with_fixes(problems_of(error), opener, options, exporting))
        raise


def with_fixes(
    problems: Sequence[Finding], opener: Opener, options: ModelOptions, exporting: ExportOptions
) -> list[Finding]:
    """Add the fixes that work to the problems, and take those that fail out of their hints."""
    trials = _Trials(problems, opener, options, exporting)
    with listening(None):
        if any(problem.code in OF_SHAPES for problem in problems):
            with suppress(Error, OSError, MemoryError), opener(options) as (source, request):
                problems = with_shapes_that_fit(problems, source, request, trials.has_time)
        return [trials.judged(problem) for problem in problems]


class _Trials:
    def __init__(
        self,
        problems: Sequence[Finding],
        opener: Opener,
        options: ModelOptions,
        exporting: ExportOptions,
    ) -> None:
        self.opener, self.options, self.exporting = opener, options, exporting
        self.before = {problem.identity for problem in problems}
        self.deadline = time.monotonic() + MOST_SECONDS
        self.outcomes: dict[Proposal, list[Finding] | None] = {}  # None if it cannot be used

    def has_time(self) -> bool:
        return time.monotonic() < self.deadline

    def judged(self, problem: Finding) -> Finding:
        tried = [x for x in _proposals(problem) if self._try(x)]
        working = [x for x in tried if self._gets_past(problem, self.outcomes[x])]
        failed = [x for x in tried if x not in working]
        return replace(
            problem,
            hint=_without(problem.hint, failed, working),
            candidates=tuple(x for x in problem.candidates if as_proposal(x) not in failed),
            fixes=tuple(as_words(x) for x in working if not self._replaces_a_flag(x)),
        )

    def _try(self, proposal: Proposal) -> bool:
        """Make the trial if the limits allow, and return whether its outcome is known."""
        if proposal not in self.outcomes and len(self.outcomes) < MOST_TRIALS and self.has_time():
            logger.debug("trying %s", as_text(proposal))
            try:
                self.outcomes[proposal] = self._problems_with(proposal)
            except (Error, OSError, MemoryError, ValueError):
                self.outcomes[proposal] = None
        return proposal in self.outcomes

    def _problems_with(self, proposal: Proposal) -> list[Finding]:
        keywords = self._keywords(proposal)
        own = {key: keywords.pop(key) for key in ExportOptions.flags() if key in keywords}
        exporting = replace(self.exporting, **own)
        try:
            with self.opener(replace(self.options, **keywords)) as (source, request):
                lowered = lower(source, request).checked()
                lower_at_larger_size(source, request, lowered)
                translated(lowered.graph, exporting, source.title)
        except ModelError as error:
            return problems_of(error)
        return []

    def _keywords(self, proposal: Proposal) -> dict[str, Any]:
        """Return the options that these flags change. Outputs replace the caller's."""
        flags = {flag.name: (key, flag) for key, flag in all_flags().items()}
        given = self.options.keywords() | {"outputs": ()}
        changed: dict[str, Any] = {}
        for name, text in proposal:
            key, flag = flags[name]
            value: Any = True if text is None else flag.parse(text)
            earlier = changed.get(key, given.get(key)) if flag.collects else None
            if flag.collects is dict:
                value = dict([*(earlier or {}).items(), value])
            elif flag.collects:
                value = [*(earlier or ()), value]
            changed[key] = value
        return changed

    def _replaces_a_flag(self, proposal: Proposal) -> bool:
        """Whether it works only in place of the caller's flags. A fix is added to them."""
        changed = self._keywords(proposal)
        if "outputs" in changed and not set(self.options.outputs) <= set(changed["outputs"]):
            return True
        shapes = changed.get("inputs", {})
        return any(shapes.get(name, x) is not x for name, x in self.options.inputs.items())

    def _gets_past(self, problem: Finding, after: list[Finding] | None) -> bool:
        """Whether the problem is gone, and has not just become another.

        A problem that it only hid, further on, does not count against a fix.
        """
        if after is None or any(x.identity == problem.identity for x in after):
            return False
        for new in (x for x in after if x.identity not in self.before):
            if new.code in (Code.AMBIGUOUS, Code.NO_WEIGHTS, Code.MISSING_WEIGHTS):
                continue
            if new.code is Code.OPSET_TOO_LOW and problem.code is not Code.OPSET_TOO_LOW:
                continue
            is_misfit = problem.code in OF_SHAPES and new.code in OF_SHAPES
            if is_misfit or new.origin is None or new.origin == problem.origin:
                return False
        return True


def _proposals(problem: Finding) -> list[Proposal]:
    """Return the problem's own proposals and readings, and each flag that its hint says to pass."""
    forms = {
        flag.name: flag.form
        for flag in all_flags().values()
        if not (flag.group is Group.CODE and flag.form)  # these name code to run
    }
    advised = [
        ((name, value if forms[name] else None),)
        for name, value in _ADVISED.findall(problem.hint or "")
        if name in forms and (value or not forms[name])
    ]
    found = [*map(as_proposal, problem.candidates), *problem.proposals]
    found += [x for x in advised if not any(x[0] in other for other in found)]
    return [x for x in dict.fromkeys(found) if x and all(name in forms for name, _ in x)]


def _without(hint: str | None, failed: list[Proposal], working: list[Proposal]) -> str | None:
    """Drop the sentences that name a failed proposal, but not the working ones beside it."""
    if not (hint and failed):
        return hint
    kept, follows_a_gap = [], False
    for sentence in _BETWEEN_SENTENCES.split(hint):
        is_dropped = any(_names(sentence, x) for x in failed)
        if not is_dropped and follows_a_gap:
            rest = re.sub(r"^(Otherwise|Or|If not)[,:]? ", "", sentence)
            kept.append(rest[:1].upper() + rest[1:])
        elif not is_dropped:
            kept.append(sentence)
        elif others := [as_text(x) for x in working if _names(sentence, x)]:
            kept.append(f"Pass {', or '.join(others)}.")
        follows_a_gap = is_dropped
    return " ".join(kept) or None


def _names(sentence: str, proposal: Proposal) -> bool:
    return re.search(re.escape(as_text(proposal)) + r"(?![\w/-])", sentence) is not None
