"""The exceptions that the library raises, and the problems that they list."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from dragon_onnx.core.problems import Candidate, Code, Finding, Origin, Problem, Proposal

MOST_PROBLEMS_SHOWN = 20
MOST_NAMES_SHOWN = 8
LONGEST_SHOWN = 2000  # characters of one message


class Error(Exception):
    """The base class of dragon-onnx's errors. Its text is for people; programs read `problems`."""

    _usual_code = Code.INVALID_MODEL

    def __init__(self, message: str, hint: str | None = None, code: Code | None = None) -> None:
        super().__init__(message)
        self._problems = [Finding(message, hint, code=code or self._usual_code)]
        self._headline = ""

    @property
    def problems(self) -> list[Problem]:
        """Every problem found, including those that the message leaves out."""
        return [finding.published() for finding in self._problems]

    def __str__(self) -> str:
        lines = list(describe(self._problems))
        if self._headline:
            count = f" ({len(self._problems)} problems)" if len(self._problems) > 1 else ""
            lines = [self._headline + count, *(f"  {line}" for line in lines)]
        return "\n".join(map(plain, lines))


class UsageError(Error, ValueError):
    """The arguments are wrong, whatever the model."""

    _usual_code = Code.USAGE


class ModelError(Error, RuntimeError):
    """The model is refused: it is missing, damaged, or cannot be converted exactly."""


class VerificationError(Error, RuntimeError):
    """The ONNX model does not give the reference run's numbers, or nothing could be compared."""

    _usual_code = Code.VERIFICATION_FAILED


class OutputError(Error, OSError):
    """A result cannot be written."""

    _usual_code = Code.CANNOT_WRITE


class InternalError(Error, RuntimeError):
    """dragon-onnx itself failed. The model may well be sound."""

    _usual_code = Code.INTERNAL


def internal(error: Exception, origin: Origin | None = None) -> InternalError:
    """Wrap an unexpected exception in an InternalError."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    owned = InternalError(
        f"internal error{f' at {origin}' if origin else ''}: {type(error).__name__}: {error} "
        f"({place})",
        "The fault is dragon-onnx's, not your model's. Please report it, with the output of -v.",
    )
    return located(owned, origin=origin)


@contextmanager
def as_internal_errors() -> Iterator[None]:
    try:
        yield
    except (Error, OSError, MemoryError):
        raise
    except Exception as error:
        raise internal(error) from error


AnyError = TypeVar("AnyError", bound=Error)


def listing(error: AnyError, problems: Sequence[Finding]) -> AnyError:
    """Make the error's message the headline of these problems."""
    error._headline, error._problems = error.args[0], list(dict.fromkeys(problems))
    return error


def refusal(headline: str, problems: Sequence[Finding]) -> ModelError:
    """Return one error that lists all the problems."""
    return listing(ModelError(headline), problems)


def located(error: AnyError, *, origin: Origin | None = None, line: int | None = None) -> AnyError:
    """Record the layer or line that an error's message names, for `problems`."""
    error._problems = [
        replace(x, origin=origin, line=line, says_origin=True) for x in error._problems
    ]
    return error


def offering(error: AnyError, candidates: Iterable[Candidate]) -> AnyError:
    """Record the candidate readings that an error's hint offers, for `problems`."""
    error._problems[0] = replace(error._problems[0], candidates=tuple(candidates))
    return error


def proposing(error: AnyError, *proposals: Proposal) -> AnyError:
    """Record flags that may mend an error. They are tried before `problems` offers them."""
    error._problems[0] = replace(error._problems[0], proposals=proposals)
    return error


def restate(error: Error, problems: Sequence[Finding]) -> None:
    """Replace an error's problems, keeping its class, cause and headline."""
    error._problems = list(problems)


def question(message: str, hint: str, candidates: Iterable[Candidate]) -> ModelError:
    """Return the error for ambiguous files, which asks the user to choose a reading."""
    return offering(ModelError(message, hint, Code.AMBIGUOUS), candidates)


def reword(error: Error, message: str, hint: str | None) -> None:
    """Replace an error's message and hint, keeping its class, cause, code and candidates."""
    first = error._problems[0]
    Error.__init__(error, message, hint, first.code)
    offering(error, first.candidates)


def problems_of(error: Exception, origin: Origin | None = None) -> list[Finding]:
    """Return an exception's problems, blaming `origin` for those that name no place.

    An exception that is not about the model is raised again, as an InternalError.
    """
    if isinstance(error, InternalError):
        raise error
    if isinstance(error, Error):
        return [replace(problem, origin=problem.origin or origin) for problem in error._problems]
    if isinstance(error, MemoryError):
        return [
            Finding(
                "there is not enough memory for it", "Use smaller inputs.", origin, Code.ABOVE_LIMIT
            )
        ]
    raise internal(error, origin) from error


def plain(text: str) -> str:
    """Escape control characters, so that a name from a model cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(names: Iterable[str]) -> str:
    """List names for a message, cutting a long list short."""
    listed = list(names)
    rest = len(listed) - MOST_NAMES_SHOWN
    more = f" and {rest} more" if rest > 0 else ""
    return ", ".join(map(repr, listed[:MOST_NAMES_SHOWN])) + more


def counted(number: int, noun: str) -> str:
    """Return "1 layer" or "2 layers"."""
    return f"1 {noun}" if number == 1 else f"{number} {noun}s"


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """Suggest the known names that are nearest to a wrong one."""
    listed = list(known)
    if near := difflib.get_close_matches(name, listed):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"The names are {quoted(listed)}." if listed else None


def unknown_field_hint(name: str, known: Iterable[str]) -> str:
    """Advise on an unknown field: first its near spelling, if there is one."""
    near = difflib.get_close_matches(name, list(known), 1, 0.8)
    spelling = f"Did you mean {near[0]!r}? " if near else ""
    return f"{spelling}If it makes no difference, pass --ignore-field {name}."


def _cut_short(message: str) -> str:
    return message if len(message) <= LONGEST_SHOWN else f"{message[:LONGEST_SHOWN]}..."


def describe(problems: Sequence[Finding], hints: bool = True) -> Iterable[str]:
    """Yield the lines of an error message, grouping layers that have the same problem."""
    groups: dict[tuple[str, str | None, str | None], list[Origin]] = {}
    for problem in problems:
        origin = None if problem.says_origin else problem.origin
        places = groups.setdefault(
            (_cut_short(problem.message), problem.advice, origin.type if origin else None), []
        )
        places += [origin] if origin else []
    for (message, hint, _), places in list(groups.items())[:MOST_PROBLEMS_SHOWN]:
        if len(places) > 1:
            names = quoted(place.name for place in places)
            yield f"{places[0].kind}s {names} ({places[0].type}): {message}"
        else:
            yield f"{places[0]}: {message}" if places else message
        if hint and hints:
            yield f"  {hint}"
    if len(groups) > MOST_PROBLEMS_SHOWN:
        yield f"and {len(groups) - MOST_PROBLEMS_SHOWN} more kinds of problem"
