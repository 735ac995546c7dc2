"""The examples do what they say. The one that needs Dragon is among the integration tests."""

import subprocess
import sys

import numpy as np
import onnx
import pytest

from dragon_onnx import Net
from tests.support.models import DEPLOY, EXAMPLES, WEIGHTS, uniform
from tests.support.operators import assert_same, run_onnx

pytestmark = pytest.mark.slow

X = uniform(1, 1, 16, 16, low=0)


def run(script, target):
    subprocess.run([sys.executable, EXAMPLES / script, target], check=True)
    return target


def test_the_scanner_classifies_each_window(tmp_path):
    model, picture = (
        run("surgery/fully_convolutional.py", tmp_path / "m.onnx"),
        uniform(1, 1, 16, 40),
    )
    [scanned] = run_onnx(model, picture)
    assert scanned.shape == (1, 3, 1, 7)
    assert_same(
        scanned[:, :, 0, 2], Net(DEPLOY, WEIGHTS).forward(data=picture[..., 8:24])["prob"], 1e-4
    )


def test_the_filters_are_bilinear(tmp_path):
    graph = onnx.load(run("surgery/bilinear_filters.py", tmp_path / "m.onnx")).graph
    [stored] = [x for x in graph.initializer if x.name == "up/param:0"]
    filters, ramp = onnx.numpy_helper.to_array(stored), np.float32([0.25, 0.75, 0.75, 0.25])
    assert_same(filters[1, 1], np.outer(ramp, ramp))
    assert not filters[0, 1].any()


def test_the_missing_blob_is_set(tmp_path):
    [colour] = run_onnx(run("surgery/missing_blob.py", tmp_path / "m.onnx"), X)
    shares = Net(DEPLOY, WEIGHTS).forward(data=X)["prob"]
    assert_same(colour, shares @ np.float32([[255, 128, 0], [0, 160, 80], [40, 40, 220]]), 1e-4)


def test_each_stage_comes_with_its_latest_weights_and_a_sample(tmp_path):
    run("pipeline/export_stages.py", tmp_path)
    for stage in ("scan", "classify"):
        model = onnx.load(tmp_path / stage / "model.onnx")
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        assert metadata["dragon_onnx.weights"] == f"{stage}_iter_1000.caffemodel"
        x, y = (
            onnx.numpy_helper.to_array(
                onnx.load_tensor(tmp_path / stage / "test_data_set_0" / name)
            )
            for name in ("input_0.pb", "output_0.pb")
        )
        assert_same(run_onnx(model, x[:1])[0], y[:1], 1e-4)


def test_the_benchmark_prints_its_table():
    words = [sys.executable, "-m", "benchmarks", "--model", DEPLOY, WEIGHTS, "--repeats", "1"]
    done = subprocess.run(words, cwd=EXAMPLES.parent, capture_output=True, text=True, check=True)
    names = [row.split("|")[1].strip() for row in done.stdout.splitlines()[3:5]]
    assert names == ["dragon-onnx --no-verify", "dragon-onnx"]
