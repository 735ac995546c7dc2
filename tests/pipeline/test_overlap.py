"""A large model is written and loaded by a second thread, which must change nothing else."""

import threading

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from dragon_onnx import ModelError, OutputError, VerificationError, convert
from dragon_onnx.core import progress
from dragon_onnx.core.background import run_concurrently
from dragon_onnx.export import writer
from dragon_onnx.ops.activation import Relu
from dragon_onnx.pipeline import output
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME
from tests.support.models import DEPLOY, WEIGHTS

pytestmark = pytest.mark.windows


@pytest.fixture
def target(monkeypatch, tmp_path):
    """Every model counts as large, and a test may leave nothing but the target."""
    monkeypatch.setattr(output, "LEAST_BYTES_TO_OVERLAP", 0)
    threads, blas = threading.enumerate(), threadpool_info()
    (path := tmp_path / "model.onnx").write_bytes(b"the old one")
    yield path
    assert list(tmp_path.iterdir()) == [path]
    assert set(threading.enumerate()) <= set(threads)  # an earlier test's may have ended
    assert all(library in threadpool_info() for library in blas)


def test_the_file_is_the_same_and_is_loaded_once_by_the_other_thread(target, monkeypatch):
    loads, load = [], type(DEFAULT_RUNTIME).load

    def spy(self, model):
        loads.append((model.folder, threading.current_thread()))
        return load(self, model)

    monkeypatch.setattr(type(DEFAULT_RUNTIME), "load", spy)
    assert convert(DEPLOY, WEIGHTS, target).verification.inner_tensors == 1
    [loader] = [thread for folder, thread in loads if folder == target.parent]
    assert loader is not threading.current_thread()
    verified = target.read_bytes()
    convert(DEPLOY, WEIGHTS, target, verify=False)
    assert target.read_bytes() == verified


def raising(error):
    def fail(*_):
        raise error

    return fail


FAILURES = {
    "a wrong form": (Relu, "translate", lambda self, g, x: g.Abs(x), VerificationError),
    "a refusal in the source's run": (Relu, "run", raising(ModelError("no")), ModelError),
    "Ctrl-C": (Relu, "run", raising(KeyboardInterrupt()), KeyboardInterrupt),
    "a full disk": (writer, "_write_values", raising(OSError(28, "No space")), OutputError),
}


@pytest.mark.parametrize(("owner", "name", "fault", "error"), FAILURES.values(), ids=list(FAILURES))
def test_a_failure_on_either_side_keeps_the_old_file(
    owner, name, fault, error, target, monkeypatch
):
    monkeypatch.setattr(owner, name, fault)
    with pytest.raises(error):
        convert(DEPLOY, WEIGHTS, target)
    assert target.read_bytes() == b"the old one"


def test_a_file_whose_lengths_are_wrong_does_not_pass(target, monkeypatch):
    """The runtime is given the places of the weights, which are found by parsing the file."""
    values = writer._write_values

    def one_more(file, weight, total):
        values(file, weight, total)
        file.write(np.float32(0).tobytes())

    monkeypatch.setattr(writer, "_write_values", one_more)
    with pytest.raises(VerificationError, match="cannot load"):
        convert(DEPLOY, WEIGHTS, target)


def test_an_endless_background_is_stopped_and_its_progress_is_heard():
    heard = threading.Event()

    def endless():
        while True:
            progress.report(1, 2, progress.BYTES)

    def fail_once_heard():
        assert heard.wait(60)
        raise LookupError

    with progress.listening(lambda *_: heard.set()), pytest.raises(LookupError):
        run_concurrently(fail_once_heard, endless)
