"""A new frontend needs no change outside its own package."""

import json
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest

import dragon_onnx
from dragon_onnx.cli import main
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.pipeline import run
from tests.support.folders import model
from tests.support.toy.frontend import Toy


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    """The names mislead, so only the lengths can pair the files."""
    monkeypatch.setattr(FRONTENDS, "packages", ["tests.support.toy", *FRONTENDS.packages])
    (root := tmp_path / "models").mkdir()
    for name, other, factors in [("a", "b", [2, 3]), ("b", "a", [4, 5, 6])]:
        (root / f"{name}.cfg").write_text(f"[toy] {len(factors)}")
        np.array(factors, "<f4").tofile(root / f"{other}.factors")
    return root


def factors_in(export):
    session = onnxruntime.InferenceSession(export)
    ones = np.ones(session.get_inputs()[0].shape, np.float32)
    return session.run(None, {"x": ones})[0].ravel().tolist()


def test_convert_and_inspect(models, tmp_path, capsys):
    files = [str(models / "a.cfg"), str(models / "b.factors")]
    assert main(["inspect", *files, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["format"] == "toy"
    assert main(["convert", *files, "-o", str(tmp_path / "a.onnx"), "--gain", "10"]) == 0
    assert factors_in(tmp_path / "a.onnx") == [20, 30]


@pytest.mark.slow
def test_convert_all_beside_a_model_that_lacks_the_option(models, tmp_path):
    model(models / "other")
    result = dragon_onnx.convert_all(models, tmp_path / "out", jobs=1, gain=10)
    assert [x.status for x in result.models] == ["converted"] * 3
    assert factors_in(tmp_path / "out" / "a.onnx") == [20, 30]
    assert factors_in(tmp_path / "out" / "b.onnx") == [40, 50, 60]


def test_convert_all_reads_and_verifies_each_model_once(models, tmp_path, monkeypatch):
    reads, verified = [], []
    read, verify = Toy.read, run.write_verified

    def counted_read(self, file, weights, options):
        reads.extend([file.path.name] if weights else [])
        return read(self, file, weights, options)

    def counted_verify(*arguments):
        verified.append(arguments)
        return verify(*arguments)

    @contextmanager
    def in_this_process(jobs):
        yield SimpleNamespace(run=lambda calls: enumerate(call() for call in calls))

    monkeypatch.setattr(Toy, "read", counted_read)
    monkeypatch.setattr(run, "write_verified", counted_verify)
    monkeypatch.setattr("dragon_onnx.tools.batch.process_pool.started", in_this_process)
    assert not dragon_onnx.convert_all(models, tmp_path / "out", channels_last=True).refused
    assert (reads, len(verified)) == (["a.cfg", "b.cfg"], 2)
