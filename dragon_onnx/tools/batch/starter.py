"""Write a settings file to start from, with the fixes for each refusal as comments."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import MOST_PROBLEMS_SHOWN, plain
from dragon_onnx.core.problems import Problem
from dragon_onnx.formats import files
from dragon_onnx.pipeline.fingerprint import digest_of
from dragon_onnx.pipeline.options import all_flags
from dragon_onnx.tools.batch.settings import WEIGHTS, Settings, with_paths

_MARK = "# Written by dragon-onnx convert-all, which replaces it only if it is unedited: "
_HOW = """\
# Remove the "# " before the lines of a fix, and run convert-all with --settings and this file.
# Paths start from the folder of models.
"""


@dataclass
class Refused:
    options: Mapping[str, Any]  # that the model was tried with
    choices: Sequence[Path]  # of weights, if its pair is undecided
    problems: list[Problem] = field(default_factory=list)


def write_starter(out: Path, settings: Settings, refused: Mapping[Path, Refused]) -> Path:
    """Write the settings in use, then a table for each model. Return the file's path."""
    earlier = re.sub(f"{re.escape(_MARK)}.*\n", "", settings.text).replace(_HOW, "")
    lines = [_HOW + earlier.rstrip()]
    taken = {table.name for table in settings.tables}
    for model, refusal in refused.items():
        name = settings.name_of(model)
        while name in taken:  # TOML allows a name once, but a path has many spellings
            name = f"./{name}"
        if re.search("[\ud800-\udfff]", name):
            lines += ["", f"## {plain(name)} needs a name in UTF-8 to have a table."]
        else:
            lines += ["", f"[{_toml(name)}]", *_comments(refusal, settings.root)]
    body = "\n".join(lines) + "\n"
    names = (out / ("settings.toml" if n == 1 else f"settings-{n}.toml") for n in count(1))
    target = next(x for x in names if _is_free(x, settings.file))
    with files.writing(target), files.replacing(target) as scratch:
        scratch.write_text(f"{_first_line(body)}\n{body}", "utf-8")
    return target


def _first_line(body: str) -> str:
    return _MARK + digest_of([], body)[:16]


def _is_free(path: Path, in_use: Path | None) -> bool:
    if not os.path.lexists(path):
        return True
    with suppress(OSError, UnicodeError):
        if path.is_file() and not path.is_symlink() and not (in_use and path.samefile(in_use)):
            first, _, body = path.read_text("utf-8").partition("\n")
            return first == _first_line(body)
    return False


def _comments(refusal: Refused, root: Path) -> Iterator[str]:
    """Yield the problems after `##`, and the fixes after `#`."""
    for problem in refusal.problems[:MOST_PROBLEMS_SHOWN]:
        layer = "" if problem.layer is None else f"{problem.layer}: "
        yield f"## {plain(layer + problem.message)}"
        yield f"##   {plain(problem.next_step)}"
    # A key can be set once, so each alternative holds a fix for every problem that has one.
    offers = [x.fixes for x in refusal.problems if x.fixes]
    fixes: list[dict[str, Any]] = [{WEIGHTS: x} for x in refusal.choices]
    for nth in range(max(map(len, offers), default=0)):
        words = [word for x in offers for word in x[min(nth, len(x) - 1)]]
        with suppress(ValueError):  # no key can say it
            fixes.append(_keywords(words, refusal.options))
    for nth, fix in enumerate(fixes):
        yield "## Or, instead:" if nth else "## A fix:"
        for key, value in fix.items():
            yield f"# {key} = {_toml(with_paths(key, value, lambda x: _from_root(x, root)))}"


def _keywords(words: Sequence[str], given: Mapping[str, Any]) -> dict[str, Any]:
    """Turn command-line words into keywords. A list keeps the items that were given."""
    flags = {flag.name: (key, flag) for key, flag in all_flags().items()}
    found: dict[str, Any] = {}
    rest = iter(words)
    for word in rest:
        name, equals, text = word.partition("=")
        if name not in flags:
            raise ValueError(word)
        key, flag = flags[name]
        if flag.form is None:
            found[key] = not name.startswith("--no-")
            continue
        value = flag.parse(text if equals else next(rest, ""))
        if flag.collects is dict:
            tensor, own = value
            known = found.setdefault(key, {}).get(tensor)
            found[key][tensor] = known | own if isinstance(known, dict) else own
        elif flag.collects:
            items = found.get(key, arguments.several(given.get(key)))
            found[key] = list(dict.fromkeys([*map(str, items), value]))
        else:
            found[key] = value
    if "dynamic_axes" in found:
        axes = found["dynamic_axes"].items()
        found["dynamic_axes"] = {k: {i: label or "" for i, label in x.items()} for k, x in axes}
    return found


def _from_root(path: str, root: Path) -> str:
    with suppress(ValueError):  # it is on another drive
        relative = os.path.relpath(path, root)
        if (root / relative).resolve() == Path(path).resolve():  # `..` differs behind a link
            return Path(relative).as_posix()
    return Path(path).absolute().as_posix()


def _toml(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{_toml(str(key))} = {_toml(x)}" for key, x in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    if isinstance(value, str):
        escaped = value.replace("\\", "\\\\").replace('"', '\\"')
        return '"{}"'.format("".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in escaped))
    return "true" if value is None else str(value).lower()
