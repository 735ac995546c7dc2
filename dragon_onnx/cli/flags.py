"""Build command-line flags from the library's options, and parse them back into options."""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from dragon_onnx.core import flag_values
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Flag, Group
from dragon_onnx.pipeline.options import all_flags


def add_model_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a prototxt, caffemodel, solver, cfg, GraphDef or Keras file"
    )
    parser.add_argument(
        "weights",
        metavar="WEIGHTS",
        nargs="?",
        help="the weights, or a folder or prefix of snapshots",
    )


def add_onnx_files(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="IN.onnx", help="the model to start from")
    add_destination(parser)


def add_destination(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        dest="destination",
        type=_explaining(flag_values.file_name, "a file's name, such as model.onnx"),
        metavar="OUT.onnx",
        required=True,
        help="the file to write",
    )


def add_report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="FILE.html", help="write a report, for a browser")


def model_files(arguments: argparse.Namespace) -> tuple[Path, Path | None]:
    return Path(arguments.model), None if arguments.weights is None else Path(arguments.weights)


def only(*keywords: str) -> dict[str, Flag]:
    flags = all_flags()
    return {keyword: flags[keyword] for keyword in keywords}


def without(flags: Mapping[str, Flag], *keywords: str) -> dict[str, Flag]:
    return {keyword: flag for keyword, flag in flags.items() if keyword not in keywords}


def add_flags(parser: argparse.ArgumentParser, flags: Mapping[str, Flag]) -> None:
    used = {flag.group for flag in flags.values()}
    groups = {x: parser.add_argument_group(x.value) for x in Group if x in used}
    for keyword, flag in flags.items():
        settings: dict[str, Any] = {"action": "store_const", "const": True}
        if flag.form is not None:
            action = "append" if flag.collects else "store"
            parse = _explaining(flag.parse, _FORMS.get(flag.parse, flag.form))
            settings = {"action": action, "metavar": flag.form, "type": parse}
        elif flag.name.startswith("--no-"):
            settings["const"] = False
        text = flag.plain_help.replace("%", "%%")
        groups[flag.group].add_argument(flag.name, dest=keyword, help=text, **settings)


_FORMS: dict[Callable[[str], Any], str] = {
    int: "a whole number",
    flag_values.fraction: "a number such as 0.017 or 1/255",
    flag_values.byte_count: "a size such as 64G",
}


def _explaining(parse: Callable[[str], Any], form: str) -> Callable[[str], Any]:
    def read(text: str) -> Any:
        try:
            return parse(text)
        except (ValueError, ZeroDivisionError):
            raise argparse.ArgumentTypeError(f"expected {form}, not {text!r}") from None

    return read


def options_from(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the library's keywords for the shared flags that were given."""
    return {
        keyword: _merged(flag, value) if flag.collects is dict else value
        for keyword, flag in all_flags().items()
        if (value := getattr(arguments, keyword, None)) is not None
    }


def _merged(flag: Flag, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for name, value in pairs:
        if isinstance(value, dict):  # the axes of one input, given a few at a time
            merged[name] = merged.get(name, {}) | value
        elif merged.setdefault(name, value) != value:
            raise UsageError(f"{flag.name} is given twice for {name!r}, with different values")
    return merged
