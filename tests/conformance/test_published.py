"""Other people's models, if DRAGON_ONNX_PUBLISHED lists folders of such cases.

Each is converted once, and then run in every runtime that is installed.
"""

import os
from pathlib import Path

import pytest

from tests.conformance import recorded
from tests.conformance.checking import (
    assert_matches_record,
    convert,
    convert_for_first_run,
    name_of,
)
from tests.support.frameworks import needs, python_of
from tests.support.runtimes import installed_runtimes
from tests.support.tensorrt import beyond_tensorrt

FOLDERS = list(filter(None, os.environ.get("DRAGON_ONNX_PUBLISHED", "").split(os.pathsep)))
CASES = sorted(path.parent for folder in FOLDERS for path in Path(folder).glob("*/case.json"))


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_the_export_gives_the_recorded_outputs_in_every_runtime(case, tmp_path):
    assert convert(case, tmp_path) == 0
    for runtime in installed_runtimes():
        assert_matches_record(case, tmp_path / "out.onnx", runtime)
    assert not beyond_tensorrt(tmp_path / "out.onnx")
    for path in tmp_path.iterdir():  # together they are many gigabytes
        path.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("target", [pytest.param(x, marks=needs(x)) for x in ("ncnn", "mnn")])
@pytest.mark.parametrize("case", [x for x in CASES if "trained" in x.parent.name], ids=name_of)
def test_a_trained_model_is_right_in_a_toolchain(case, target, tmp_path):
    """The conversion fails unless the toolchain gives the numbers of our reference run."""
    raw = ["--detections", "raw"] if recorded.read_spec(case).get("detections") else []
    flags = ["--target", target, "--target-python", python_of(target), *raw]
    assert convert_for_first_run(case, tmp_path, *flags) == 0
    if not raw:
        assert_matches_record(case, tmp_path / "out.onnx", runs=1)
