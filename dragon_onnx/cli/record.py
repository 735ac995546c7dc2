"""Write a script that records a model's numbers in its real framework, for --expect."""

from __future__ import annotations

import argparse

from dragon_onnx.cli.reporting import Report
from dragon_onnx.core import arguments as checks
from dragon_onnx.core.errors import UsageError
from dragon_onnx.formats import files

EXAMPLES = """\
  dragon-onnx record -o record.py
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    about = "the script to write; record.py by default"
    parser.add_argument(
        "-o", dest="destination", metavar="FILE.py", default="record.py", help=about
    )


def run(arguments: argparse.Namespace, report: Report) -> None:
    from dragon_onnx.pipeline.witnesses import script  # --help needs no NumPy
    from dragon_onnx.recorder.script import ABOUT

    target = checks.file_path(arguments.destination, "the script")
    with files.writing(target):
        # Any other Python file is someone's work.
        if target.is_file() and target.stat().st_size and ABOUT.encode() not in target.read_bytes():
            raise UsageError(
                f"{target} exists and is not this script, so it is not replaced",
                "Choose another name, or delete that file first.",
            )
    files.check_target(target, (), files.Kind("this script", (".py",), lambda _: True))
    with files.replacing(target) as scratch:
        scratch.write_bytes(script().encode())
    lines = [
        f"wrote {target}. Where the framework is, run:",
        f"  python {target.name} MODEL [WEIGHTS] -o expected.npz",
        "Then give that file to --expect.",
    ]
    report.result({"output": str(target)}, lines)
