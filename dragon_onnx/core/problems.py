"""The problems that prevent a conversion, as data that programs can read."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

Candidate = Mapping[str, Any]  # the options that choose a reading, such as {"backend": "theano"}
Proposal = tuple[tuple[str, str | None], ...]  # flags to try together, each with its value


def as_words(proposal: Proposal) -> tuple[str, ...]:
    """Return the flags as the words of a command line."""
    words: list[str] = []
    for flag, value in proposal:
        if value is None:
            words.append(flag)
        else:
            words += [f"{flag}={value}"] if value.startswith("-") else [flag, value]
    return tuple(words)


def as_text(proposal: Proposal) -> str:
    """Return the flags as a hint shows them."""
    return " ".join(x if re.fullmatch(r"[\w./:=,-]+", x) else f'"{x}"' for x in as_words(proposal))


class Code(str, Enum):
    """The kinds of problem. The values are public, and never change."""

    USAGE = "usage"
    UNREADABLE_FILE = "unreadable-file"
    WRONG_FILE = "wrong-file"
    DAMAGED_FILE = "damaged-file"
    SYNTAX = "syntax"
    MISSING_PACKAGE = "missing-package"
    UNSUPPORTED_LAYER = "unsupported-layer"
    UNKNOWN_FIELD = "unknown-field"
    AMBIGUOUS = "ambiguous"
    MISSING_SHAPE = "missing-shape"
    NO_WEIGHTS = "no-weights"
    MISSING_WEIGHTS = "missing-weights"
    SHAPE_MISMATCH = "shape-mismatch"
    FIXED_SIZE = "fixed-size"
    PARTIAL_PREPROCESSING = "partial-preprocessing"
    CODE_NOT_ALLOWED = "code-not-allowed"
    UNTRACEABLE = "untraceable"
    CODE_FAILED = "code-failed"
    KEEPS_STATE = "keeps-state"
    OPSET_TOO_LOW = "opset-too-low"
    UNSUPPORTED_BY_TARGET = "unsupported-by-target"
    ABOVE_LIMIT = "above-limit"
    INVALID_MODEL = "invalid-model"
    VERIFICATION_FAILED = "verification-failed"
    MISMATCH = "mismatch"
    FRAMEWORK_FAILED = "framework-failed"
    RUNTIME_FAILED = "runtime-failed"
    LOW_AGREEMENT = "low-agreement"
    CANNOT_WRITE = "cannot-write"
    INTERNAL = "internal"


# For a problem that brings no next step of its own.
_USUAL_STEPS = {
    Code.USAGE: "See --help, or help() on the call.",
    Code.UNREADABLE_FILE: "Check the path, and that you may read the file.",
    Code.WRONG_FILE: "Give the file that defines the model first, and its weights second.",
    Code.DAMAGED_FILE: "Copy or download the file again.",
    Code.SYNTAX: "Correct that line.",
    Code.SHAPE_MISMATCH: "Check --input, and that the model and the weights belong together.",
    Code.CODE_FAILED: "Correct that code, or cut the model before the layer with --output.",
    Code.ABOVE_LIMIT: "Check that the file is sound: real models stay far below this limit.",
    Code.VERIFICATION_FAILED: "`dragon-onnx verify` shows the error layer by layer.",
    Code.CANNOT_WRITE: "Check the folder, its permissions and the free space.",
}
_BY_EVIDENCE = (
    "Or let the real framework decide: name its interpreter with --against PYTHON, or its recorded "
    "numbers with --expect FILE.npz (see `dragon-onnx record --help`)."
)
_GENERAL_STEP = "Correct the model, or convert the part before the problem with --output."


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
class Finding:
    """A problem as the stages collect it. They may learn its origin only later."""

    message: str
    hint: str | None = None
    origin: Origin | None = None
    code: Code = Code.INVALID_MODEL
    line: int | None = None  # where that is more exact than the origin's
    says_origin: bool = False  # the message names it itself
    candidates: tuple[Candidate, ...] = field(default=(), compare=False)  # if it is a question
    proposals: tuple[Proposal, ...] = field(default=(), compare=False)  # not tried yet
    fixes: tuple[tuple[str, ...], ...] = field(default=(), compare=False)  # tried, as words

    @property
    def identity(self) -> tuple[Origin | None, Code, str]:
        """What stays the same while the problem lasts, whatever is advised."""
        return self.origin, self.code, self.message

    @property
    def advice(self) -> str | None:
        """The hint, and for a question, the other way to answer it."""
        asks = self.code is Code.AMBIGUOUS or any("fork" in x for x in self.candidates)
        if not (asks and self.candidates and self.hint) or _BY_EVIDENCE in self.hint:
            return self.hint
        return f"{self.hint} {_BY_EVIDENCE}"

    def published(self) -> Problem:
        origin = self.origin
        return Problem(
            self.code.value,
            self.message,
            self.advice or _USUAL_STEPS.get(self.code, _GENERAL_STEP),
            origin.name if origin else None,
            origin.type if origin else None,
            self.line or (origin.line if origin else None),
            [list(fix) for fix in self.fixes],
        )


@dataclass(frozen=True)
class Problem:
    """One reason for an error: what was found, where, and what to do about it.

    Attributes:
        code: The kind of problem, such as "missing-shape". Match this: the texts may change.
        message: What was found.
        next_step: What to do about it.
        layer: The layer's name, if the problem is in one.
        type: That layer's type.
        line: The line, if the model is a text file.
        fixes: Alternatives that got the model past this problem. Each is a list of words to add to
            the command.
    """

    code: str
    message: str
    next_step: str
    layer: str | None
    type: str | None
    line: int | None
    fixes: list[list[str]] = field(default_factory=list, hash=False)

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return dict(vars(self))
