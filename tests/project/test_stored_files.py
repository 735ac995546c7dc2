"""The files in `stored` were written by release 0.1.0, and must open in every later one.

Those that release 0.2.0 wrote differently are in `stored/0.2`.
"""

from pathlib import Path

import numpy as np
import onnx
import pytest

from dragon_onnx import Net, convert, verify_onnx
from dragon_onnx import workspace as ws
from tests.support.models import ROOT
from tests.support.operators import assert_same, f32, run_onnx

STORED = Path(__file__).with_name("stored")
WEIGHTS = {"fc/param:0": f32([[1, 2], [3, -4]]), "fc/param:1": f32([0.5, 0])}
OTHER_TYPES = {
    "count": np.array(2**40),
    "flags": np.array([True, False]),
    "half": np.float16([1.5]),
}
X, Y = f32([[1, 1]]), f32([[3.5, -1]])


@pytest.mark.parametrize(
    "name",
    ["snapshot.bin", "snapshot.npz", "snapshot.caffemodel", "0.2/snapshot.bin", "0.2/snapshot.npz"],
)
def test_snapshots(name):
    expected = WEIGHTS if name.endswith(".caffemodel") else WEIGHTS | OTHER_TYPES
    with ws.Workspace().as_default():
        ws.Restore(STORED / name)
        for tensor, values in expected.items():
            assert_same(ws.FetchTensor(tensor), values, 0)


def test_weights_that_a_net_saved():
    assert_same(Net(STORED / "net.prototxt", STORED / "saved.caffemodel").forward(data=X)["fc"], Y)
    assert_same(run_onnx(convert(STORED / "saved.caffemodel").model, X)[0], Y)


@pytest.mark.parametrize("folder", [STORED, STORED / "0.2"])
def test_a_saved_trace(folder):
    model = convert(folder / "traced.pbtxt", folder / "traced.npz").model
    assert_same(run_onnx(model, X)[0], Y)


def test_an_exports_metadata_gives_what_was_built_in():
    shapes = ROOT / "examples/shapes"
    files = shapes / "deploy.prototxt", shapes / "shapes.caffemodel"
    comparison = verify_onnx(*files, onnx=STORED / "0.2/export.bin")
    assert comparison.passed
    assert comparison.built_in.keys() == {"mean", "scale", "channels_last", "cast"}


def test_samples_keep_their_layout(tmp_path):
    files = STORED / "net.prototxt", STORED / "saved.caffemodel"
    convert(*files, samples={"data": X}, save_sample=tmp_path)
    for name, expected in (("input_0.pb", X), ("output_0.pb", Y)):
        for folder in (STORED, tmp_path):
            tensor = onnx.load_tensor(folder / "test_data_set_0" / name)
            assert_same(onnx.numpy_helper.to_array(tensor), expected)
