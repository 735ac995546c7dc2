"""Inputs are let go of and never lost, on Windows too."""

import bz2
import lzma
import os
import stat
import subprocess
import sys
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from dragon_onnx import ModelError, Net, UsageError, convert, upgrade_onnx, verify_onnx
from dragon_onnx.export import writer
from tests.support.frameworks import posix_only
from tests.support.models import CASES, DEPLOY, WEIGHTS, conv, uniform, write_net
from tests.support.operators import assert_same, run_onnx

X = uniform(1, 200, 1, 1)


def large_net(folder, seed=0):
    """Its weights are too large to be read with the rest of their file."""
    folder.mkdir(exist_ok=True)
    weights = {"c": [uniform(200, 200, 1, 1, seed=seed)]}
    return write_net(
        folder, X.shape, conv("c", "data", 200, more="bias_term: false"), weights=weights
    )


def test_every_call_lets_go_of_its_files(tmp_path):
    files, target = large_net(tmp_path), tmp_path / "m.onnx"
    kept = [convert(*files, target), verify_onnx(*files, onnx=target), Net(*files)]
    kept.append(upgrade_onnx(target, tmp_path / "n.onnx", opset_version=18))
    with pytest.raises(ModelError) as failure:
        convert(*files, inputs={"data": (1, 3, 1, 1)})
    kept[2].save(files[1])
    if sys.platform == "linux":
        with open("/proc/self/maps") as maps:  # noqa: PTH123
            assert str(tmp_path) not in maps.read()
    for path in list(tmp_path.iterdir()):
        path.write_bytes(b"")
        path.unlink()
    assert failure.value  # it, and the results, were alive all along


@pytest.mark.parametrize("verify", [False, True])
@pytest.mark.parametrize("length", [100, None])
def test_weights_that_change_in_mid_conversion_are_refused(length, verify, tmp_path, monkeypatch):
    files, other, right = (
        large_net(tmp_path),
        large_net(tmp_path / "other", 1),
        writer.needs_external_data,
    )

    def meanwhile(assembly):
        files[1].write_bytes(other[1].read_bytes()[:length])
        os.utime(files[1], (1, 1))
        return right(assembly)

    monkeypatch.setattr(writer, "needs_external_data", meanwhile)
    with pytest.raises(ModelError, match="changed while it was being read"):
        convert(*files, tmp_path / "m.onnx", verify=verify)
    assert not (tmp_path / "m.onnx").exists()


def test_only_an_onnx_file_is_replaced(tmp_path, command):
    precious = {
        "snapshot_iter_5.caffemodel": WEIGHTS.read_bytes(),
        "layer.py": b"x = 1",
        "m.data": b"1",
    }
    for name, content in precious.items():
        (tmp_path / name).write_bytes(content)
        outcome = command(
            "convert",
            DEPLOY,
            WEIGHTS,
            "-o",
            tmp_path / name.removesuffix(".data"),
            "--external-data",
        )
        assert (outcome.status, (tmp_path / name).read_bytes()) == (2, content)
    with pytest.raises(UsageError, match="not a caffemodel"):
        Net(DEPLOY, WEIGHTS).save(tmp_path / "layer.py")
    (tmp_path / "junk.onnx").write_bytes(b"junk")
    for name in ("junk.onnx", "model.bin", "model.bin"):
        assert convert(DEPLOY, WEIGHTS, tmp_path / name, external_data=True).size > 20_000


@pytest.mark.parametrize("ending", ["/", "\\"])
def test_a_folders_name_is_no_files(ending, tmp_path, command):
    assert command("convert", DEPLOY, WEIGHTS, "-o", f"{tmp_path / 'new'}{ending}").status == 2
    with pytest.raises(UsageError, match="names a folder"):
        convert(DEPLOY, WEIGHTS, f"{tmp_path / 'new'}{ending}")
    assert not list(tmp_path.iterdir())


@posix_only
@pytest.mark.parametrize("mode", [0o600, 0o444])
def test_a_replaced_file_keeps_its_permissions(mode, tmp_path):
    (target := tmp_path / "m.onnx").touch(mode)
    convert(DEPLOY, WEIGHTS, target, external_data=True)
    modes = [stat.S_IMODE(path.stat().st_mode) for path in sorted(tmp_path.iterdir())]
    assert modes == [mode, mode | 0o600]


def test_conversions_to_one_target_never_mix(tmp_path, monkeypatch):
    """Each waits before the last renames, for the other to get there too."""
    nets, target = [large_net(tmp_path / str(seed), seed) for seed in (0, 1)], tmp_path / "m.onnx"
    results = [run_onnx(convert(*files).model, X)[0] for files in nets]
    meeting, right, inside = threading.Barrier(2), writer.files.put_in_place, []

    def meet(scratch, path):
        try:
            inside.append(meeting.wait(0.3))
        except threading.BrokenBarrierError:
            meeting.reset()
        right(scratch, path)

    monkeypatch.setattr(writer.files, "put_in_place", meet)
    with ThreadPoolExecutor(2) as pool:
        list(
            pool.map(lambda files: convert(*files, target, external_data=True, verify=False), nets)
        )
    assert inside == []
    assert any(np.array_equal(run_onnx(target, X)[0], result) for result in results)


@posix_only
def test_external_data_behind_a_link_into_another_folder_is_refused(tmp_path):
    (tmp_path / "real").mkdir()
    (link := tmp_path / "link.onnx").symlink_to(tmp_path / "real" / "m.onnx")
    with pytest.raises(UsageError, match="link into another folder"):
        convert(DEPLOY, WEIGHTS, link, external_data=True)
    files = large_net(tmp_path)
    convert(*files, link)
    assert verify_onnx(*files, onnx=link).passed


@pytest.mark.parametrize("name", ["mödel 模型", pytest.param("caf\udce9", marks=posix_only)])
def test_any_name_can_be_written(name, tmp_path, command):
    files, target = large_net(tmp_path / name), tmp_path / name / f"{name}.onnx"
    assert command("convert", *files, "-o", target).status == 0
    assert command("verify", *files, "--onnx", target).status == 0
    assert (
        command("convert", *files, "-o", target.with_name("m.onnx"), "--external-data").status == 0
    )
    with pytest.raises(UsageError, match="no file has such a name"):
        convert(*files, "a\0.onnx")


@pytest.mark.parametrize("kind", ["tar", "bzip2", "xz"])
def test_an_archive_is_called_one(kind, tmp_path):
    path = tmp_path / "weights"
    if kind == "tar":
        with tarfile.open(path, "w") as archive:
            archive.add(WEIGHTS, "weights")
    else:
        path.write_bytes((bz2 if kind == "bzip2" else lzma).compress(WEIGHTS.read_bytes()))
    with pytest.raises(ModelError, match=f"{kind} archive"):
        convert(DEPLOY, path)


KERAS_FILE = CASES / "keras-reported" / "stateful-lstm" / "model.h5"


def test_an_hdf5_file_may_start_with_a_user_block(tmp_path):
    (tmp_path / "m.h5").write_bytes(b"any text".ljust(1024) + KERAS_FILE.read_bytes())
    assert convert(tmp_path / "m.h5").model.graph == convert(KERAS_FILE).model.graph


@posix_only
def test_a_locked_hdf5_file_is_called_locked(tmp_path):
    (path := tmp_path / "m.h5").write_bytes(KERAS_FILE.read_bytes())
    code = "import h5py, sys; file = h5py.File(sys.argv[1], 'r+'); print(flush=True); input()"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, path], **pipes) as writing:
        writing.stdout.readline()
        with pytest.raises(ModelError, match="is locked"):
            convert(path)
        writing.communicate(b"\n")


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGHUP"])
def test_a_signal_during_an_import_ends_the_command_tidily(name, tmp_path):
    script = f"""
import os, signal, sys
from dragon_onnx.cli import main
signal.signal(signal.{name}, signal.default_int_handler)
def hook(event, arguments):
    if event == "import" and arguments[0].endswith("pybind11_state"):
        os.kill(os.getpid(), signal.{name})
sys.addaudithook(hook)
sys.exit(main(sys.argv[1:]))"""
    words = [sys.executable, "-c", script, "convert", DEPLOY, WEIGHTS, "-o", tmp_path / "m.onnx"]
    process = subprocess.run(words, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (130, "error: interrupted\n")
    assert {path.name for path in tmp_path.iterdir()} <= {"m.onnx"}


def test_large_weights_give_the_same_from_every_container(tmp_path):
    files, weights = large_net(tmp_path), uniform(200, 200, 1, 1)
    np.savez(tmp_path / "w.npz", **{"c/param:0": weights})
    for path in (files[1], tmp_path / "w.npz"):
        convert(files[0], path, tmp_path / "m.onnx")
        assert_same(run_onnx(tmp_path / "m.onnx", X)[0].ravel(), weights[..., 0, 0] @ X.ravel())
