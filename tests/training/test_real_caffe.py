"""Real Caffe 1.0, in a process and a Python of its own."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from dragon_onnx import Net, watch
from tests.support.frameworks import CAFFE, CAFFE_PYTHON, needs_caffe
from tests.support.models import DEPLOY, EXAMPLES, WEIGHTS, uniform
from tests.support.operators import assert_same, run_onnx

pytestmark = [pytest.mark.slow, needs_caffe]

X = uniform(1, 1, 16, 16, low=0)
SCORES = """
import sys, caffe, numpy as np
folder, deploy, *snapshots = sys.argv[1:]
nets = [caffe.Net(deploy, caffe.TEST, weights=path) for path in snapshots]
data = np.load(folder + "/x.npy")
np.save(folder + "/y.npy", [net.forward(["score"], data=data)["score"] for net in nets])
"""


def caffes_scores(folder, deploy, *snapshots):
    np.save(folder / "x.npy", X)
    subprocess.run([CAFFE_PYTHON, "-c", SCORES, folder, deploy, *snapshots], check=True)
    return np.load(folder / "y.npy")


@pytest.mark.parametrize(("kind", "suffix"), [("BINARYPROTO", ""), ("HDF5", ".h5")])
def test_the_watcher_follows_caffe_train(kind, suffix, tmp_path):
    run = shutil.copytree(
        EXAMPLES / "shapes", tmp_path / "run", ignore=shutil.ignore_patterns("data")
    )
    subprocess.run([sys.executable, "make_data.py"], cwd=run, check=True)
    with (run / "solver.prototxt").open("a") as solver:
        solver.write(f"snapshot_format: {kind}\n")
    with subprocess.Popen(
        [CAFFE, "train", "-solver", "solver.prototxt"], cwd=run, stderr=subprocess.DEVNULL
    ) as training:
        written = []
        while len(written) < 3:
            assert training.poll() in (None, 0)
            written += watch(
                run / "solver.prototxt",
                tmp_path / "out",
                deploy=DEPLOY,
                outputs=["score"],
                once=True,
            )
    assert [path.name for path in written] == [f"shapes_iter_{n}.onnx" for n in (200, 400, 600)]
    expected = caffes_scores(
        tmp_path, DEPLOY, *(run / "data" / f"{path.stem}.caffemodel{suffix}" for path in written)
    )
    assert np.abs(expected[0] - expected[2]).max() > 0.01  # so the iterations can be told apart
    for path, scores in zip(written, expected):
        assert_same(run_onnx(path, X)[0], scores, 1e-4)


def test_caffe_loads_what_net_saves(tmp_path):
    net = Net(DEPLOY, WEIGHTS)
    net.params["fc3"][0].data[::2] *= -1
    net.save(tmp_path / "changed.caffemodel")
    [expected] = caffes_scores(tmp_path, DEPLOY, tmp_path / "changed.caffemodel")
    assert_same(net.forward(["score"], data=X)["score"], expected, 1e-4)
