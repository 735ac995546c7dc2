"""The snapshot hook and the watcher, with stand-ins for the solvers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import pytest

from dragon_onnx import ModelError, SnapshotHook, UsageError, watch
from dragon_onnx import workspace as ws
from dragon_onnx.training import watcher
from tests.conformance.recorded import caffemodel_bytes
from tests.support.folders import python_net
from tests.support.frameworks import posix_only
from tests.support.models import DEPLOY, WEIGHTS, conv, layer, write_net
from tests.support.operators import f32, run_onnx

ONE = f32([[[[1]]]])


@pytest.fixture
def net(tmp_path):
    """It multiplies by its one weight."""
    return write_net(tmp_path, ONE.shape, conv("c", "data", 1, more="bias_term: false"))[0]


def exported(folder):
    return {path.name: run_onnx(path, ONE)[0].item() for path in sorted(folder.glob("*.onnx"))}


def test_the_hook_takes_a_path_a_workspace_or_arrays(net, tmp_path):
    (tmp_path / "run_iter_1.caffemodel").write_bytes(caffemodel_bytes({"c": [ONE]}))
    workspace = ws.Workspace()
    workspace.FeedTensor("c/param:0", ONE * 2)
    hook = SnapshotHook(net, tmp_path / "out")
    for iteration, weights in enumerate(
        [tmp_path / "run_iter_1.caffemodel", workspace, {"c": [ONE * 3]}], 1
    ):
        assert hook(iteration, weights).exists()
    assert exported(tmp_path / "out") == {
        "run_iter_1.onnx": 1,
        "net_iter_2.onnx": 2,
        "net_iter_3.onnx": 3,
    }


def test_every_and_keep_last_delete_only_the_hooks_own_files(net, tmp_path):
    out = tmp_path / "out"
    SnapshotHook(net, out, prefix="m")(1, {"c": [ONE]})
    hook = SnapshotHook(net, out, prefix="m", every=10, keep_last=2)
    for iteration in range(5, 55, 5):
        hook(iteration, {"c": [ONE * iteration]})
        if iteration == 20:  # someone puts a file of their own in its place
            shutil.copy(out / "m_iter_1.onnx", out / "m_iter_20.onnx")
    assert exported(out) == {
        "m_iter_1.onnx": 1,
        "m_iter_20.onnx": 1,
        "m_iter_40.onnx": 40,
        "m_iter_50.onnx": 50,
    }


def test_a_failed_export_stops_training_only_if_strict(net, tmp_path, caplog):
    assert SnapshotHook(net, tmp_path)(7, {}) is None
    assert "iteration 7 was not exported" in caplog.text
    with pytest.raises(ModelError):
        SnapshotHook(net, tmp_path, strict=True)(7, {})
    with pytest.raises(TypeError, match="opset"):
        SnapshotHook(net, tmp_path, opset=11)


class Handle:
    """Dragon's blobs hold handles, not arrays."""

    def get_value(self):
        return ONE * 4


@pytest.mark.parametrize(
    ("data", "saves", "value"), [(ONE * 3, False, 3), (Handle(), False, 4), (ONE, True, 5)]
)
def test_attach_exports_after_each_snapshot(data, saves, value, net, tmp_path):
    def snapshot():
        if saves:
            (tmp_path / "run_iter_8.caffemodel").write_bytes(caffemodel_bytes({"c": [ONE * 5]}))
        return "its own result"

    solver = SimpleNamespace(
        iter=8,
        snapshot=snapshot,
        param=SimpleNamespace(snapshot_prefix=str(tmp_path / "run")),
        net=SimpleNamespace(params={"c": [SimpleNamespace(data=data)]}),
    )
    SnapshotHook(net, tmp_path / "out", strict=True).attach(solver)
    assert solver.snapshot() == "its own result"
    assert exported(tmp_path / "out") == {"run_iter_8.onnx": value}


@pytest.fixture
def solver(net, tmp_path):
    (tmp_path / "solver.prototxt").write_text(
        f'net: "{net.name}" snapshot_prefix: "runs/a" base_lr: 1'
    )
    (tmp_path / "runs").mkdir()
    return tmp_path / "solver.prototxt"


def save(solver, iteration, value, state=True, length=None):
    path = solver.parent / "runs" / f"a_iter_{iteration}.caffemodel"
    path.write_bytes(caffemodel_bytes({"c": [ONE * value]})[:length])
    if state:
        path.with_suffix(".solverstate").touch()
    return path


def names(paths):
    return [path.name for path in paths]


def test_the_watcher_catches_up_without_redoing_work(solver, tmp_path):
    save(solver, 10, 2), save(solver, 9, 1)
    assert names(watch(solver, tmp_path / "out", once=True)) == ["a_iter_9.onnx", "a_iter_10.onnx"]
    save(solver, 11, 3)
    (tmp_path / "out" / "a_iter_9.onnx").write_bytes(b"no export")
    assert names(watch(solver, tmp_path / "out", once=True)) == ["a_iter_9.onnx", "a_iter_11.onnx"]
    assert exported(tmp_path / "out") == {
        "a_iter_9.onnx": 1,
        "a_iter_10.onnx": 2,
        "a_iter_11.onnx": 3,
    }


def test_a_half_written_snapshot_waits_until_it_is_whole(solver, tmp_path, monkeypatch):
    os.utime(save(solver, 1, 1, state=False, length=20), (0, 0))
    naps = []

    def sleep(seconds):
        naps.append(exported(tmp_path / "out"))
        save(solver, 1, 7, state=len(naps) > 1)

    monkeypatch.setattr(watcher.time, "sleep", sleep)
    monkeypatch.setattr(watcher, "SETTLE_SECONDS", 1000)
    next(watch(solver, tmp_path / "out"))
    assert (naps, exported(tmp_path / "out")) == ([{}, {}], {"a_iter_1.onnx": 7})


def test_a_snapshot_without_a_solver_state_is_exported_once_it_rests(solver, tmp_path):
    os.utime(save(solver, 1, 6, state=False), (0, 0))
    assert names(watch(solver, tmp_path / "out", once=True)) == ["a_iter_1.onnx"]


def test_one_bad_snapshot_does_not_stop_the_others(solver, tmp_path, command):
    save(solver, 1, 1, length=20), save(solver, 2, 2)
    outcome = command("watch", solver, "-o", tmp_path / "out", "--once", "--json")
    assert (outcome.status, exported(tmp_path / "out")) == (3, {"a_iter_2.onnx": 2})
    result = json.loads(outcome.out)
    assert (result["written"], result["exit_status"]) == ([str(tmp_path / "out/a_iter_2.onnx")], 3)


@posix_only
def test_ctrl_c_stops_the_watcher_cleanly(solver, tmp_path):
    shutil.copy(WEIGHTS, save(solver, 1, 1, state=False)).with_suffix(".solverstate").touch()
    words = ["watch", solver, "--deploy", DEPLOY, "-o", tmp_path / "out"]
    with subprocess.Popen(
        [sys.executable, "-m", "dragon_onnx", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        assert process.stdout.readline().startswith("wrote")
        process.send_signal(signal.SIGINT)
        assert (process.wait(60), process.stderr.read()) == (0, "")


def test_ctrl_c_is_no_success_for_once(solver, tmp_path, command, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    save(solver, 1, 1)
    monkeypatch.setattr(SnapshotHook, "_export", interrupt)
    assert command("watch", solver, "-o", tmp_path / "out", "--once").status == 130


def test_keep_last_follows_a_training_that_starts_again(solver, tmp_path, monkeypatch):
    for iteration in (1, 2, 3):
        os.utime(save(solver, iteration, iteration), (0, 0))
    watching = watch(solver, tmp_path / "out", keep_last=1)
    assert next(watching).name == "a_iter_3.onnx"
    naps = iter([lambda: save(solver, 1, 9)])  # a second nap would mean that it was missed
    monkeypatch.setattr(watcher.time, "sleep", lambda _: next(naps)())
    next(watching)
    assert exported(tmp_path / "out") == {"a_iter_1.onnx": 9}


@pytest.mark.parametrize(
    ("words", "status", "said"),
    [
        (["--output", "cc"], 2, "Did you mean 'c'"),
        (["--opset", "3"], 2, "the opset"),
        (["--deploy", DEPLOY.with_name("train_val.prototxt")], 3, "has no shape"),
        (["-o", DEPLOY], 1, "cannot write"),
        ([], 0, "no snapshots with the prefix 'runs/a'"),
    ],
)
def test_the_watcher_complains_before_the_first_snapshot(words, status, said, solver, command):
    outcome = command("watch", solver, "-o", solver.parent / "out", "--once", *words)
    assert outcome.status == status
    assert said in outcome.err


def test_the_watcher_warns_of_an_unsupported_layer_at_once(solver, tmp_path, caplog):
    write_net(tmp_path, (1,), layer("w", "Warp", "data"))
    watch(solver, tmp_path / "out")
    assert "'w' (Warp" in caplog.text


def test_slips_with_the_hook(net, tmp_path, caplog):
    for options in ({"every": "2"}, {"keep_last": 0}, {"opset_version": 3}, {"metadata": 3}):
        with pytest.raises(UsageError):
            SnapshotHook(net, tmp_path, **options)
    with pytest.raises(UsageError, match="Call the hook yourself"):
        SnapshotHook(net, tmp_path).attach(SimpleNamespace(snapshot=list))
    assert SnapshotHook(net, tmp_path)({"c": [ONE]}, 5) is None
    assert "the iteration must be a whole number" in caplog.text


def test_the_watcher_exports_from_an_inner_tensor(solver, tmp_path):
    shutil.copy(WEIGHTS, save(solver, 1, 1, state=False)).with_suffix(".solverstate").touch()
    written = watch(solver, tmp_path / "out", deploy=DEPLOY, inputs={"pool1": None}, once=True)
    assert names(written) == ["a_iter_1.onnx"]


def test_an_export_is_redone_whenever_what_it_was_made_of_changes(solver, net, tmp_path):
    def redone(**options):
        written = names(watch(solver, tmp_path / "out", once=True, **options))
        return written and exported(tmp_path / "out")["a_iter_1.onnx"]

    snapshot = save(solver, 1, 2)
    assert (redone(), redone(), redone(scale=10), redone(scale=10)) == (2, [], 20, [])
    before = snapshot.stat()
    os.utime(save(solver, 1, 3), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert redone(scale=10) == 30
    net.write_text(net.read_text() + layer("y", "Power", "c", settings="power_param { shift: 1 }"))
    assert redone(scale=10) == 31


def test_another_runs_snapshots_in_a_folder_above_are_not_ours(solver, net, tmp_path):
    save(solver, 1, 1)
    (inner := tmp_path / "inner").mkdir()
    shutil.copy(net, inner)
    assert names(watch(shutil.copy(solver, inner), tmp_path / "out", once=True)) == []


def test_once_fails_on_a_snapshot_that_was_cut_short(solver, tmp_path, command):
    os.utime(save(solver, 1, 1, state=False, length=20), (0, 0))
    outcome = command("watch", solver, "-o", tmp_path / "out", "--once")
    assert (outcome.status, "not whole" in outcome.err) == (3, True)


def test_an_export_is_redone_if_a_file_that_its_layer_reads_changes(solver, net, tmp_path):
    python_net(tmp_path / "code", "own", "pathlib.Path(__file__).with_name('n.txt').read_text()")
    settings = 'python_param { module: "own_layer" layer: "Odd" }'
    net.write_text(net.read_text() + layer("odd", "Python", "c", None, settings))
    save(solver, 1, 1)
    for text, exports in (("1", 1), ("1", 0), ("2", 1)):
        (tmp_path / "code" / "n.txt").write_text(text)
        found = watch(solver, tmp_path / "out", once=True, python_path=tmp_path / "code")
        assert len(list(found)) == exports


def test_once_looks_again_at_a_snapshot_after_a_long_export(solver, tmp_path, monkeypatch):
    fresh, clock = save(solver, 1, 1, state=False), SimpleNamespace(sleep=lambda _: None)
    clock.monotonic, clock.time = lambda: 0, lambda: fresh.stat().st_mtime
    monkeypatch.setattr(watcher, "time", clock)
    save(solver, 2, 2)
    watching = watch(solver, tmp_path / "out", once=True)
    assert next(watching).name == "a_iter_2.onnx"
    clock.monotonic, clock.time = lambda: 60, lambda: fresh.stat().st_mtime + 60
    assert names(watching) == ["a_iter_1.onnx"]
