"""Read a settings file, which gives the models of a folder their own options."""

from __future__ import annotations

import os
import posixpath
import re
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments, flag_values
from dragon_onnx.core.errors import UsageError, did_you_mean
from dragon_onnx.export.translate import check_opset
from dragon_onnx.frontends.loading import check_format
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions, all_flags
from dragon_onnx.pipeline.request import labelled_axes
from dragon_onnx.verify.runtimes import runtimes_named

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

WEIGHTS = "weights"
_BACKSLASHES = "Write paths with /, or in single quotes: in double quotes, \\ starts an escape."
_TABLE = 'Start each table with a quoted path or pattern, such as ["a/model.h5"] or ["*"].'


@dataclass(frozen=True)
class Table:
    name: str  # as the file spells it
    pattern: str
    is_exact: bool
    options: Mapping[str, Any]

    def matches(self, name: str) -> bool:
        if self.is_exact:
            return name == self.pattern
        return any(fnmatchcase(name, x) for x in (self.pattern, self.pattern.replace("**/", "")))


@dataclass(frozen=True)
class Settings:
    root: Path  # the folder of models, which every path in the file starts from
    file: Path | None = None
    text: str = ""
    tables: list[Table] = field(default_factory=list)

    def name_of(self, model: Path) -> str:
        return _normal(model.relative_to(self.root).as_posix())

    def tables_for(self, model: Path) -> list[Table]:
        """Return the tables that match, with the one that wins last."""
        name = self.name_of(model)
        return sorted((x for x in self.tables if x.matches(name)), key=lambda x: x.is_exact)

    def options_of(self, model: Path) -> dict[str, Any]:
        return combined(*(x.options for x in self.tables_for(model)))

    def require_matches(self, models: Collection[Path], passed_over: Mapping[Path, str]) -> None:
        """Refuse a table that matches no model, since its options would be lost unnoticed."""
        names = [self.name_of(x) for x in models]
        for table in self.tables:
            if any(map(table.matches, names)):
                continue
            hint = f"Give a path below {self.root}. {did_you_mean(table.pattern, names) or ''}"
            if why := passed_over.get(self.root / table.pattern):
                hint = f"It was passed over: {why}. To convert a net anyway, give its `weights`."
            elif not table.name.isprintable():
                hint = _BACKSLASHES
            raise UsageError(f"{self.file}: the table {table.name!r} matches no model", hint)


def combined(*layers: Mapping[str, Any]) -> dict[str, Any]:
    """Let each later value replace an earlier one. Those that go by name are joined by name."""
    options: dict[str, Any] = {}
    for layer in layers:
        for key, x in layer.items():
            options[key] = {**options.get(key, {}), **x} if isinstance(x, Mapping) else x
    return options


def read_settings(file: Path, root: Path) -> Settings:
    try:
        text = file.read_text("utf-8-sig")
        content = tomllib.loads(text)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}", "Check the path.") from None
    except UnicodeError:
        raise UsageError(f"{file} is not UTF-8 text", "Save it as UTF-8.") from None
    except (ValueError, RecursionError) as error:
        is_escape = re.search("escape|hex|unicode", str(error), re.IGNORECASE)
        hint = _BACKSLASHES if is_escape else f"Correct that line. {_TABLE}"
        raise UsageError(f"{file} is not valid TOML: {error}", hint) from None
    tables = []
    for name, keys in content.items():
        if not isinstance(keys, dict):
            raise UsageError(f"{file}: {name!r} is not in a model's table", _TABLE)
        try:
            options = {key: _option(key, value, root) for key, value in keys.items()}
        except UsageError as error:
            problem = error.problems[0]
            message = f"{file}, table {name!r}: {problem.message}"
            raise UsageError(message, problem.next_step) from None
        pattern = _normal(name)
        is_exact = not re.search(r"[*?[]", pattern) or os.path.lexists(root / pattern)
        tables.append(Table(name, pattern, is_exact, options))
    return Settings(root, file, text, tables)


def with_paths(key: str, value: Any, change: Callable[[str], Any]) -> Any:
    """Return an option's value, with each path in it changed."""
    form = "FILE" if key == WEIGHTS else all_flags()[key].form or ""
    if isinstance(value, Mapping):
        return {name: with_paths(key, x, change) for name, x in value.items()}
    if isinstance(value, list):
        return [with_paths(key, x, change) for x in value]
    if not isinstance(value, str | os.PathLike):
        return value
    is_program_path = form == "PYTHON" and re.search(r"[/\\]", os.fspath(value))
    is_path = is_program_path or re.search("FILE|DIR|PATH", form)
    return change(os.fspath(value)) if is_path else value


def _normal(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def _option(key: str, value: Any, root: Path) -> Any:
    """Check one key's value, and return it as `convert` takes it."""
    if key != WEIGHTS:
        value = _from_toml(key, value)
    value = with_paths(key, value, lambda text: _path(key, text, root))
    if key == WEIGHTS:
        return [arguments.path(x, key) for x in (value if isinstance(value, list) else [value])]
    if key in ExportOptions.flags():
        ExportOptions.checked(key, value)
    else:
        ModelOptions(**{key: value})
    checks: dict[str, Callable[[Any], object]] = {
        "format": check_format,
        "opset_version": check_opset,
        "runtimes": lambda x: runtimes_named(arguments.names(x, key)),
        "dynamic_axes": labelled_axes,
        "plugins": lambda x: [arguments.path(item, key) for item in x],
        "custom_objects": lambda x: [arguments.path(item, key) for item in x],
    }
    if key in checks:
        checks[key](value)
    return value


def _from_toml(key: str, value: Any) -> Any:
    """Make up for what TOML lacks: None, numbers as keys, fractions and sizes."""
    flags = all_flags()
    if key not in flags:
        by_flag = {x.name.lstrip("-").replace("-", "_"): name for name, x in flags.items()}
        hint = did_you_mean(key, [*flags, WEIGHTS])
        if keyword := by_flag.get(key.lstrip("-").replace("-", "_")):
            hint = f"The key for that flag is {keyword!r}."
        elif isinstance(value, dict):  # as [model.h5] gives, without quotes
            hint = f"{hint} {_TABLE}"
        raise UsageError(f"{key!r} is not a setting", hint)
    flag = flags[key]
    is_wrong_table = isinstance(value, dict) and flag.collects is not dict and key != "metric"
    if flag.form and (isinstance(value, bool) or is_wrong_table):
        raise UsageError(f"{key} cannot be {value!r}", f"It takes what {flag.name} does.")
    if isinstance(value, str) and flag.parse in (flag_values.fraction, flag_values.byte_count):
        try:
            return flag.parse(value)
        except (ValueError, ZeroDivisionError):
            raise UsageError(f"{key} must be a number, not {value!r}") from None
    if key == "inputs":
        return {name: _shape(name, x) for name, x in arguments.mapping(value, key).items()}
    if key == "dynamic_axes":
        return {name: _axes(x) for name, x in arguments.mapping(value, key).items()}
    if key == "metric" and isinstance(value, dict):
        return [f"{output}={metric}" for output, metric in value.items()]
    return [value] if flag.collects is list and not isinstance(value, list) else value


def _shape(name: str, shape: Any) -> Any:
    if shape is True:
        return None
    if not isinstance(shape, list) or any(type(size) not in (int, str) for size in shape):
        raise UsageError(
            f"the shape of {name!r} must be a list such as [1, 3, 224, 224], not {shape!r}",
            "An inner tensor takes `true`. Put a name in quotes if it holds a dot.",
        )
    return shape


def _axes(axes: Any) -> Any:
    if isinstance(axes, dict) and all(re.fullmatch(r"-?\d{1,9}", axis) for axis in axes):
        return {int(axis): None if label == "" else label for axis, label in axes.items()}
    return axes


def _path(key: str, text: str, root: Path) -> Path:
    if not text:
        raise UsageError(f"{key} is empty", "Give a path, or leave the key out.")
    path = root / os.path.expanduser(arguments.path(text.replace("\\", "/"), key))  # noqa: PTH111
    # Weights may be named by a prefix, and the folder for a sample is yet to be made.
    may_be_new = key == "save_sample" or (key == WEIGHTS and os.path.lexists(path.parent))
    if os.path.lexists(path) or (may_be_new and text.isprintable()):
        return path.absolute() if key in ("against", "target_python") else path
    hint = f"Paths start from the folder of models, {root}." if text.isprintable() else _BACKSLASHES
    raise UsageError(f"{key} names {path}, which does not exist", hint)
