"""Convert every model in a folder, and write a report."""

from __future__ import annotations

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report, status_of
from dragon_onnx.core.errors import counted
from dragon_onnx.core.limits import show_bytes
from dragon_onnx.pipeline.options import NAMING_TENSORS, all_flags

if TYPE_CHECKING:
    from dragon_onnx import FolderConversion

EXAMPLES = """\
  dragon-onnx convert-all models -o exports
  dragon-onnx convert-all models -o exports --jobs 2 --opset 13 --python-path models/layers
  dragon-onnx convert-all models -o exports --settings settings.toml
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder to search, with those below it")
    parser.add_argument(
        "-o", dest="destination", metavar="OUT", required=True, help="the folder to write to"
    )
    parser.add_argument(
        "-j",
        "--jobs",
        type=int,
        metavar="N",
        help="models to convert at a time (default: one for each processor, up to 4)",
    )
    parser.add_argument(
        "--settings",
        metavar="FILE.toml",
        help="each model's own options and weights; it can name code to run",
    )
    flags.add_flags(parser, flags.without(all_flags(), *NAMING_TENSORS, "sample_order"))


def run(arguments: argparse.Namespace, report: Report) -> None:
    result = dragon_onnx.convert_all(
        arguments.folder,
        arguments.destination,
        jobs=arguments.jobs,
        settings=arguments.settings,
        **flags.options_from(arguments),
    )
    data = result.as_dict()
    for model, listed in zip(result.models, data["models"]):
        listed["exit_status"] = status_of(model.error) if model.error else 0
    report.table(list(_rows(result, Path(arguments.folder))), right=(3, 4))
    report.result(data, _summary(result))
    if errors := [model.error for model in result.models if model.error]:
        report.errors((model.name, model.error) for model in result.models if model.error)
        report.data["problems"] = [x for model in data["models"] for x in model["problems"]]
        worst = type(max(errors, key=status_of))  # its class sets the exit status
        raise worst(f"{len(errors)} of {counted(len(result.models), 'model')} not converted")


def _rows(result: FolderConversion, root: Path) -> Iterator[list[str]]:
    from dragon_onnx.tools.report.entries import accuracy_of

    yield ["model", "weights", "result", "size", "error"]
    for model in result.models:
        weights = ""
        if model.weights:
            is_beside = model.weights.parent == model.model.parent
            is_inside = model.weights.is_relative_to(root)
            path = model.weights.relative_to(root) if is_inside else model.weights
            weights = path.name if is_beside else path.as_posix()
        row = [model.model.relative_to(root).as_posix(), weights]
        if model.result is None:
            codes = ", ".join(dict.fromkeys(problem.code for problem in model.problems))
            yield [*row, f"refused: {codes}", "", ""]
        else:
            error = accuracy_of(model.result)
            export = Path(model.result["output"]).name
            kept = " (unchanged)" if model.status == "unchanged" else ""
            yield [*row, f"{export}{kept}", show_bytes(model.result["size"]), error]


def _summary(result: FolderConversion) -> Iterator[str]:
    yield from (f"passed over {path}: {reason}" for path, reason in result.passed_over.items())
    yield from (f"left over from an earlier run: {path}" for path in result.left_over)
    if result.starter:
        yield f"to mend the refusals, edit {result.starter} and give it to --settings"
    counts = Counter(model.status for model in result.models)
    parts = [f"{counts[x]} {x}" for x in ("converted", "unchanged", "refused") if counts[x]]
    yield f"{counted(len(result.models), 'model')}: {', '.join(parts)}; see {result.report}"
