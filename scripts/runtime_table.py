"""Print a table of which published models run in which runtime.

    python -m scripts.runtime_table FOLDER...

A folder is a recorded case, or holds some. Besides the extras `opencv` and `openvino`, it needs
tract and MNN from PyPI, and Node with onnxruntime-web on NODE_PATH.
"""

import argparse
import multiprocessing
import sys
import tempfile
from contextlib import redirect_stdout
from importlib.metadata import version
from pathlib import Path

from scripts import other_runtimes
from tests.conformance.checking import assert_matches_record, convert
from tests.support import runtimes
from tests.support.tensorrt import beyond_tensorrt

RUNTIMES = {  # by title: the package on PyPI, and how to run a file
    "onnxruntime": ("onnxruntime", runtimes.in_onnxruntime),
    "OpenCV": ("opencv-python-headless", runtimes.in_opencv),
    "OpenVINO": ("openvino", runtimes.in_openvino),
    "onnxruntime-web": (None, other_runtimes.in_web),
    "MNN": ("MNN", other_runtimes.in_mnn),
    "tract": ("tract", other_runtimes.in_tract),
}
DIFFERS = 10  # an exit status
TIME_LIMIT = 600  # seconds


def run_here(title, case, path):
    """It has a process to itself, since some runtimes crash on what they lack."""
    try:
        assert_matches_record(case, path, RUNTIMES[title][1])
    except AssertionError as error:
        print(error, file=sys.stderr)
        sys.exit(DIFFERS)


def verdict(title, case, path):
    child = multiprocessing.get_context("fork").Process(target=run_here, args=(title, case, path))
    child.start()
    child.join(TIME_LIMIT)
    child.kill()
    child.join()
    said = {0: "yes", DIFFERS: "differs"}.get(child.exitcode, "fails")
    print(f"{case.name} in {title}: {said}", file=sys.stderr)
    return said


def row(case):
    with tempfile.TemporaryDirectory() as folder, redirect_stdout(sys.stderr):
        if convert(case, Path(folder), "--no-verify"):
            sys.exit(f"{case} does not convert")
        path = Path(folder, "out.onnx")
        listed = "no" if beyond_tensorrt(path) else "yes"
        return [f"`{case.name}`", *(verdict(title, case, path) for title in RUNTIMES), listed]


def heading(title, package):
    number = version(package) if package else other_runtimes.web_version()
    return f"{title} {'.'.join(number.split('.')[:2])}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", type=Path)
    folders = parser.parse_args().folders
    cases = [path.parent.resolve() for x in folders for path in sorted(x.glob("**/case.json"))]
    if not cases:
        parser.error("the folders hold no case.json")
    titles = [heading(title, package) for title, (package, _) in RUNTIMES.items()]
    head = ["Model", *titles, "In TensorRT's table"]
    rows = [head, ["---"] * len(head), *map(row, cases)]
    print("\n".join(f"| {' | '.join(cells)} |" for cells in rows))


if __name__ == "__main__":
    main()
