"""Group refusals by their cause, each with the command that mends it or shows more."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from dragon_onnx.core.errors import quoted
from dragon_onnx.core.problems import Code, Problem, as_words
from dragon_onnx.frontends.loading import formats
from dragon_onnx.pipeline.options import as_proposal
from dragon_onnx.tools.report.entries import ReportEntry

_TITLES = {
    Code.USAGE: "A flag does not suit the model",
    Code.UNREADABLE_FILE: "A file cannot be read",
    Code.WRONG_FILE: "A file is something else",
    Code.DAMAGED_FILE: "A file is damaged",
    Code.SYNTAX: "A text file does not parse",
    Code.MISSING_PACKAGE: "A package must be installed",
    Code.UNSUPPORTED_LAYER: "A type of layer is not supported",
    Code.UNKNOWN_FIELD: "A field is not known",
    Code.AMBIGUOUS: "The files can be read in two ways",
    Code.MISSING_SHAPE: "An input has no shape",
    Code.NO_WEIGHTS: "No weights were found",
    Code.MISSING_WEIGHTS: "The weights lack a layer",
    Code.SHAPE_MISMATCH: "Shapes do not fit together",
    Code.FIXED_SIZE: "An axis cannot be dynamic",
    Code.PARTIAL_PREPROCESSING: "A part of the preprocessing is missing",
    Code.KEEPS_STATE: "A layer remembers its earlier calls",
    Code.LOW_AGREEMENT: "The lower precision changes the results too much",
    Code.CODE_NOT_ALLOWED: "The model needs its own code",
    Code.UNTRACEABLE: "A layer's code does what ONNX cannot",
    Code.CODE_FAILED: "A layer's code failed",
    Code.OPSET_TOO_LOW: "The opset is too low",
    Code.UNSUPPORTED_BY_TARGET: "The target cannot run the model",
    Code.ABOVE_LIMIT: "The model passes a limit",
    Code.INVALID_MODEL: "The model is not valid, or not supported",
    Code.VERIFICATION_FAILED: "The export gives other numbers",
    Code.MISMATCH: "The real framework gives other numbers",
    Code.FRAMEWORK_FAILED: "The real framework cannot run the model",
    Code.RUNTIME_FAILED: "A runtime cannot run the export",
    Code.CANNOT_WRITE: "The export cannot be written",
    Code.INTERNAL: "The conversion itself failed",
}
# For what no fix can supply. Words in capitals are for the reader to fill in.
_MENDING_FLAGS = {
    Code.MISSING_SHAPE: ["--input", "NAME=SIZES"],
    Code.UNSUPPORTED_LAYER: ["--plugin", "FILE.py"],
    Code.INTERNAL: ["-v"],
}
_NEEDING_CODE = (Code.UNSUPPORTED_LAYER, Code.CODE_NOT_ALLOWED)
_MOST_COMMANDS = 6


@dataclass
class Case:
    """One model's problems of one kind."""

    position: int
    name: str
    lines: list[tuple[str, str]]  # what was found, and the next step
    commands: list[str]  # alternatives


@dataclass
class Cause:
    code: str
    title: str
    cases: list[Case] = field(default_factory=list)


def causes_of(entries: Sequence[ReportEntry]) -> list[Cause]:
    """Group the refusals by cause, the commonest first."""
    titles = {code.value: title for code, title in _TITLES.items()}
    causes: dict[str, Cause] = {}
    for position, entry in enumerate(entries, start=1):
        for code in dict.fromkeys(problem.code for problem in entry.problems):
            title = titles.get(code, code.replace("-", " ").capitalize())
            lines = list(lines_of([x for x in entry.problems if x.code == code]))
            case = Case(position, entry.name, lines, _commands(entry))
            causes.setdefault(code, Cause(code, title)).cases.append(case)
    return sorted(causes.values(), key=lambda cause: -len(cause.cases))


def lines_of(problems: Sequence[Problem]) -> Iterator[tuple[str, str]]:
    """Yield each problem and its next step. Layers with the same problem share a line."""
    groups: dict[tuple[str, str], list[Problem]] = {}
    for problem in problems:
        groups.setdefault((problem.message, problem.next_step), []).append(problem)
    for (message, step), group in groups.items():
        layers = [x.layer for x in group if x.layer is not None]
        types = ", ".join(dict.fromkeys(x.type for x in group if x.type))
        line = f", line {group[0].line}" if len(group) == 1 and group[0].line else ""
        noun = "Layers" if len(layers) > 1 else "Layer"
        place = f"{noun} {quoted(layers)} ({types}{line}): "
        yield (place if layers else "") + message, step


def _commands(entry: ReportEntry) -> list[str]:
    """Return a command for each choice among the fixes, and one that supplies a layer's code."""
    lacks_weights = any(x.code == Code.NO_WEIGHTS for x in entry.problems)
    weights = entry.weights or ("WEIGHTS" if lacks_weights else None)
    start = ["dragon-onnx", "convert", *map(_operand, filter(None, (entry.model, weights)))]
    start += ["-o", _operand(f"{entry.name.replace('/', '-')}.onnx")]
    start += as_words(as_proposal(entry.options))
    unmended = _placeholders(entry, [x for x in entry.problems if not x.fixes])
    endings = [[*chain(*fixes), *unmended] for fixes in _choices(entry.problems)]
    if any(x.fixes and x.code in _NEEDING_CODE for x in entry.problems):
        others = _choices([x for x in entry.problems if x.code not in _NEEDING_CODE])[0]
        rest = [x for x in entry.problems if x.code in _NEEDING_CODE or not x.fixes]
        endings.insert(0, [*chain(*others), *_placeholders(entry, rest)])
    quote = _quoted_for_cmd if os.name == "nt" else shlex.quote
    return [" ".join(map(quote, start + ending)) for ending in endings]


def _choices(problems: Sequence[Problem]) -> list[list[list[str]]]:
    """Return the ways to take one fix for each problem that has any."""
    choices: list[list[list[str]]] = [[]]
    for fixes in (problem.fixes for problem in problems if problem.fixes):
        extended = []
        for chosen in choices:
            is_mended = any(fix in chosen for fix in fixes)
            extended += [chosen] if is_mended else [[*chosen, fix] for fix in fixes]
        choices = extended[:_MOST_COMMANDS]
    return choices


def _placeholders(entry: ReportEntry, problems: Sequence[Problem]) -> list[str]:
    frontend = formats().get(entry.details.get("inspection", {}).get("format"))
    mending = {**_MENDING_FLAGS, **(frontend.mending_flags if frontend else {})}
    words = list(dict.fromkeys(word for x in problems for word in mending.get(Code(x.code), ())))
    if any(x.code == Code.CODE_NOT_ALLOWED and x.type == "Python" for x in problems):
        words += ["--python-path", _operand(entry.model.parent)]
    return words


def _quoted_for_cmd(word: str) -> str:
    """Quote a word for cmd.exe. `subprocess.list2cmdline` leaves `&` unescaped."""
    return word if re.fullmatch(r"[\w.:\\/=-]+", word) else '"{}"'.format(word.replace('"', '""'))


def _operand(path: Path | str) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)
