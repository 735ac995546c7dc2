"""The exceptions that the library raises, and the problems that they list."""

from __future__ import annotations

import difflib
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

MOST_PROBLEMS_SHOWN = 20
MOST_NAMES_SHOWN = 8


@dataclass(frozen=True)
class Origin:
    """A layer or operator of the source model, in the user's own names."""

    kind: str
    name: str
    type: str
    line: int | None = None

    def __str__(self) -> str:
        line = f", line {self.line}" if self.line else ""
        return f"{self.kind} {self.name!r} ({self.type}{line})"


@dataclass(frozen=True)
class Problem:
    """What was found, where, and what to do about it."""

    message: str
    hint: str | None = None
    origin: Origin | None = None


class Error(Exception):
    """Base class of every error that dragon-onnx raises on purpose."""

    def __init__(self, message: str, hint: str | None = None) -> None:
        super().__init__(message)
        self._problems = [Problem(message, hint)]
        self._headline = ""

    def __str__(self) -> str:
        lines = list(describe(self._problems))
        if self._headline:
            count = f" ({len(self._problems)} problems)" if len(self._problems) > 1 else ""
            lines = [self._headline + count, *(f"  {line}" for line in lines)]
        return "\n".join(map(plain, lines))


class UsageError(Error, ValueError):
    """The arguments are wrong, whatever the model."""


class ModelError(Error, RuntimeError):
    """The model is refused: it is missing, damaged, or cannot be converted exactly."""


class VerificationError(Error, RuntimeError):
    """The ONNX model does not give the native run's numbers, or nothing could be compared."""


class OutputError(Error, OSError):
    """A result cannot be written."""


class InternalError(Error, RuntimeError):
    """dragon-onnx itself failed. The model may well be sound."""


def internal(error: Exception, origin: Origin | None = None) -> InternalError:
    """Own up to an exception that nothing of ours raised on purpose."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return InternalError(
        f"internal error{f' at {origin}' if origin else ''}: {type(error).__name__}: {error} "
        f"({place})",
        "The fault is dragon-onnx's, not your model's. Please report it, with the output of -v.",
    )


@contextmanager
def owning_faults() -> Iterator[None]:
    try:
        yield
    except (Error, OSError, MemoryError):
        raise
    except Exception as error:
        raise internal(error) from error


def refusal(headline: str, problems: Sequence[Problem]) -> ModelError:
    """Return one error that lists all the problems."""
    error = ModelError(headline)
    error._headline, error._problems = headline, list(dict.fromkeys(problems))
    return error


def problems_of(error: Exception, origin: Origin | None = None) -> list[Problem]:
    """Return an exception's problems, blaming `origin` for those that name no place.

    One that is no problem of the model's is raised again, as an InternalError.
    """
    if isinstance(error, InternalError):
        raise error
    if isinstance(error, Error):
        return [replace(problem, origin=problem.origin or origin) for problem in error._problems]
    if isinstance(error, MemoryError):
        return [Problem("there is not enough memory for it", "Use smaller inputs.", origin)]
    raise internal(error, origin) from error


def plain(text: str) -> str:
    """Spell out control characters, so that a name from a model cannot drive a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def quoted(names: Iterable[str]) -> str:
    """List names for a message, cutting a long list short."""
    listed = list(names)
    rest = len(listed) - MOST_NAMES_SHOWN
    more = f" and {rest} more" if rest > 0 else ""
    return ", ".join(map(repr, listed[:MOST_NAMES_SHOWN])) + more


def did_you_mean(name: str, known: Iterable[str]) -> str | None:
    """Suggest the known names that are nearest to a wrong one."""
    listed = list(known)
    if near := difflib.get_close_matches(name, listed):
        return f"Did you mean {' or '.join(map(repr, near))}?"
    return f"The names are {quoted(listed)}." if listed else None


def describe(problems: Sequence[Problem], hints: bool = True) -> Iterable[str]:
    """Yield lines, on which layers with the same problem stand together."""
    groups: dict[tuple[str, str | None, str | None], list[Origin]] = {}
    for problem in problems:
        origin = problem.origin
        places = groups.setdefault(
            (problem.message, problem.hint, origin.type if origin else None), []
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
