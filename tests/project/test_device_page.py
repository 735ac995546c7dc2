"""Follow each recipe of device.md in its real toolchain."""

import re
import shlex
import subprocess

import numpy as np
import pytest

from tests.project.test_docs import text_of
from tests.support import detector
from tests.support.frameworks import needs, python_of
from tests.support.operators import assert_same, run_onnx

TOLERANCES = {"ncnn": 1e-3, "litert": 1e-3, "rknn": 2e-2, "mnn": 1e-3}


@pytest.mark.slow
@pytest.mark.parametrize("target", [pytest.param(x, marks=needs(x)) for x in TOLERANCES])
def test_the_recipe_gives_the_exports_boxes_and_scores(target, tmp_path, monkeypatch, command):
    detector.write_detector(tmp_path)
    monkeypatch.chdir(tmp_path)
    section = re.search(rf"(?is)\n## {target}\n(.*?)\n## ", text_of("device.md"))[1]
    line = re.search(r"dragon-onnx (convert .*)", section.replace("\\\n", ""))[1]
    *words, _ = shlex.split(line)
    outcome = command(*words, python_of(target))
    assert (outcome.status, f"{target}: verified in" in outcome.out) == (0, True), outcome.err

    x = np.float32(detector.frame(11)[0]).transpose(2, 0, 1)[None].copy()
    np.save("x.npy", x)
    code = re.search(r"(?s)```py\n(.*?)```", section)[1]
    script = f"import numpy\nx = numpy.load('x.npy')\n{code}numpy.savez('y.npz', boxes, scores)"
    subprocess.run([python_of(target), "-c", script], check=True)
    with np.load("y.npz") as results:
        for actual, expected in zip(results.values(), run_onnx("face.onnx", x), strict=True):
            assert_same(actual.squeeze(), expected.squeeze(), TOLERANCES[target])
