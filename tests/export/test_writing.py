"""The file: its bytes, its external data, and what a failure leaves."""

import errno
import os
import signal
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

from dragon_onnx import OutputError, UsageError, convert
from dragon_onnx.export import writer
from tests.support.models import DEPLOY, WEIGHTS, conv, uniform, write_net
from tests.support.operators import assert_same, run_onnx


def listing(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_streamed_file_is_what_protobuf_would_write(tmp_path):
    convert(DEPLOY, WEIGHTS, tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == convert(DEPLOY, WEIGHTS).model


def test_the_same_input_gives_the_same_bytes(tmp_path):
    for seed, more in (("1", []), ("2", ["--no-verify"])):
        words = [
            "-m",
            "dragon_onnx",
            "convert",
            DEPLOY,
            WEIGHTS,
            "-o",
            tmp_path / seed,
            "--dynamic",
            "data=0",
            *more,
        ]
        subprocess.run(
            [sys.executable, *words], check=True, env=os.environ | {"PYTHONHASHSEED": seed}
        )
    assert (tmp_path / "1").read_bytes() == (tmp_path / "2").read_bytes()


def test_external_data_on_request_and_above_the_limit(tmp_path, monkeypatch):
    x = uniform(1, 1, 16, 16)
    convert(DEPLOY, WEIGHTS, tmp_path / "whole.onnx")
    convert(DEPLOY, WEIGHTS, tmp_path / "asked.onnx", external_data=True)
    monkeypatch.setattr(writer, "LARGEST_SINGLE_FILE", 10_000)
    assert (
        convert(DEPLOY, WEIGHTS, tmp_path / "large.onnx").external_data
        == tmp_path / "large.onnx.data"
    )
    assert listing(tmp_path) == [
        "asked.onnx",
        "asked.onnx.data",
        "large.onnx",
        "large.onnx.data",
        "whole.onnx",
    ]
    for name in ("asked.onnx", "large.onnx"):
        assert (tmp_path / name).stat().st_size < 5000
        onnx.checker.check_model(tmp_path / name, full_check=True)
        assert_same(run_onnx(tmp_path / name, x)[0], run_onnx(tmp_path / "whole.onnx", x)[0])


@pytest.mark.parametrize("renames", range(5))
def test_a_model_never_meets_another_models_data(renames, tmp_path, monkeypatch):
    """The process is stopped after each of the renames that replace the two files."""
    target, x, results = tmp_path / "out" / "m.onnx", uniform(1, 32, 1, 1), []
    target.parent.mkdir()
    for seed, size in ((1, 16), (0, 32)):
        files = write_net(
            tmp_path,
            x.shape,
            conv("c", "data", size, more="bias_term: false"),
            weights={"c": [uniform(size, 32, 1, 1, seed=seed)]},
        )
        results.append(run_onnx(convert(*files).model, x)[0].tolist())
        if seed:
            convert(*files, target, external_data=True)
    done, replace = [], Path.replace

    def stopping(self, other):
        if len(done) == renames:
            raise KeyboardInterrupt
        done.append(replace(self, other))

    monkeypatch.setattr(Path, "replace", stopping)
    try:
        convert(*files, target, external_data=True)
    except KeyboardInterrupt:
        assert run_onnx(target, x)[0].tolist() in results
    else:
        assert (run_onnx(target, x)[0].tolist(), listing(target.parent)) == (
            results[1],
            ["m.onnx", "m.onnx.data"],
        )


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    ("fault", "status"), [(OSError(errno.ENOSPC, "No space left"), 1), (KeyboardInterrupt(), 130)]
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file(
    fault, status, external, tmp_path, monkeypatch, command
):
    def failing(*_):
        raise fault

    (tmp_path / "m.onnx").write_bytes(b"old")
    monkeypatch.setattr(writer, "_write_values", failing)
    outcome = command(
        "convert",
        DEPLOY,
        WEIGHTS,
        "-o",
        tmp_path / "m.onnx",
        "--external-data" if external else None,
    )
    assert (outcome.status, listing(tmp_path), (tmp_path / "m.onnx").read_bytes()) == (
        status,
        ["m.onnx"],
        b"old",
    )


@pytest.mark.parametrize(("kill", "leftovers"), [(signal.SIGTERM, 0), (signal.SIGKILL, 1)])
def test_a_kill_in_mid_write_leaves_the_old_file(kill, leftovers, tmp_path):
    script = f"""
import os, sys
from dragon_onnx.cli import main
from dragon_onnx.export import writer
writer._write_values = lambda *_: os.kill(os.getpid(), {int(kill)})
sys.exit(main(sys.argv[1:]))"""
    (tmp_path / "m.onnx").write_bytes(b"old")
    process = subprocess.run(
        [sys.executable, "-c", script, "convert", DEPLOY, WEIGHTS, "-o", tmp_path / "m.onnx"]
    )
    assert process.returncode != 0
    assert ((tmp_path / "m.onnx").read_bytes(), len(listing(tmp_path))) == (b"old", 1 + leftovers)


def test_the_output_is_never_an_input(tmp_path):
    files = write_net(
        tmp_path,
        (1, 1, 1, 1),
        conv("c", "data", 1),
        weights={"c": [uniform(1, 1, 1, 1), uniform(1)]},
    )
    (tmp_path / "link.onnx").symlink_to(files[1])
    (tmp_path / "m.onnx.data").hardlink_to(files[1])
    for target in (*files, tmp_path / "link.onnx", tmp_path / "m.onnx"):
        with pytest.raises(UsageError, match="one of the inputs"):
            convert(*files, target, external_data=True)


@pytest.mark.parametrize("name", ["missing/m.onnx", "."])
def test_an_unwritable_target_is_refused(name, tmp_path):
    with pytest.raises(OutputError, match="cannot write"):
        convert(DEPLOY, WEIGHTS, tmp_path / name)


def test_a_loop_of_links_is_refused(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(OutputError, match="symbolic links"):
        convert(DEPLOY, WEIGHTS, tmp_path / "loop")
