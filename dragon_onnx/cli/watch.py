"""Follow a running `caffe train`, and export each snapshot once it is complete."""

from __future__ import annotations

import argparse
from contextlib import nullcontext, suppress

import dragon_onnx
from dragon_onnx.cli import flags
from dragon_onnx.cli.reporting import Report
from dragon_onnx.pipeline.options import all_flags

EXAMPLES = """\
  dragon-onnx watch solver.prototxt --deploy deploy.prototxt -o exports
  dragon-onnx watch solver.prototxt --input data=1,1,28,28 -o exports --once --keep-last 3
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "solver", metavar="SOLVER.prototxt", help="the file that `caffe train` was given"
    )
    parser.add_argument(
        "-o", dest="destination", metavar="DIR", required=True, help="the folder to write to"
    )
    parser.add_argument(
        "--deploy", metavar="NET", help="the net to export (default: the solver's own)"
    )
    parser.add_argument("--once", action="store_true", help="export what is there, and stop")
    parser.add_argument(
        "--every", type=int, default=1, metavar="N", help="only iterations that are multiples of N"
    )
    parser.add_argument(
        "--keep-last", type=int, metavar="N", help="delete all but the last N exports of this run"
    )
    flags.add_flags(parser, flags.without(all_flags(), "iteration", "save_sample"))


def run(arguments: argparse.Namespace, report: Report) -> None:
    written: list[str] = []
    report.result({"written": written}, [])
    own = {name: getattr(arguments, name) for name in ("deploy", "once", "every", "keep_last")}
    # Ctrl-C is the usual way to stop it, but leaves `--once` unfinished.
    with nullcontext() if arguments.once else suppress(KeyboardInterrupt):
        for path in dragon_onnx.watch(
            arguments.solver, arguments.destination, **own, **flags.options_from(arguments)
        ):
            written.append(str(path))
            report.say([f"wrote {path}"])
    report.say([] if written else ["no new snapshot was exported"])
