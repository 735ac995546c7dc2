"""A toolchain's files beside the export, in each way to export. The toolchain is a mock."""

import sys
from dataclasses import replace

import pytest

from dragon_onnx import SnapshotHook, UsageError, convert, convert_all, verify_onnx
from dragon_onnx.export.targets import mnn
from dragon_onnx.export.targets.base import Toolchain
from tests.support import folders
from tests.support.frameworks import needs, python_of


def mock(runs):
    from pathlib import Path

    Path("model.bin").write_bytes(Path("model.onnx").read_bytes())
    port = {"name": "<b>port", "shape": (1, 2), "dtype": "float32", "layout": ""}
    return "Mock 1.0", [port], [port], [list(expected.values()) for _, expected in runs]


@pytest.fixture
def files(tmp_path, monkeypatch):
    toolchain = Toolchain(mock, ("numpy",), "Install the mock.", (".bin",))
    monkeypatch.setattr(mnn, "TARGET", replace(mnn.TARGET, toolchain=toolchain))
    folders.model(tmp_path / "net")
    return tmp_path / "net.prototxt", tmp_path / "net.caffemodel"


def test_a_later_export_replaces_its_own_file(files, tmp_path):
    convert(*files, tmp_path / "m.onnx", target="mnn")
    first = (tmp_path / "m.bin").read_bytes()
    folders.weights(files[1], 2)
    result = convert(*files, tmp_path / "m.onnx", target="mnn")
    assert result.target.files == [str(tmp_path / "m.bin")]
    assert (tmp_path / "m.bin").read_bytes() != first


@pytest.mark.parametrize("was_ours", [False, True])
def test_another_file_of_that_name_is_never_replaced(files, was_ours, tmp_path):
    if was_ours:
        convert(*files, tmp_path / "m.onnx", target="mnn")
    (tmp_path / "m.bin").write_text("mine")
    with pytest.raises(UsageError, match="would replace"):
        convert(*files, tmp_path / "m.onnx", target="mnn")
    assert (tmp_path / "m.bin").read_text() == "mine"


def test_a_file_that_is_older_than_the_export_is_named(files, tmp_path):
    convert(*files, tmp_path / "m.onnx", target="mnn")
    result = convert(*files, tmp_path / "m.onnx", target="mnn", verify=False)
    assert "--no-verify" in result.target.not_run
    assert result.warnings == [f"{tmp_path / 'm.bin'} was not made from this export"]


def test_without_an_output_it_is_run_and_nothing_is_kept(files, tmp_path):
    result = convert(*files, target="mnn")
    assert (result.target.checked_in, result.target.files) == ("Mock 1.0", [])
    assert sorted(tmp_path.iterdir()) == sorted(files)


def test_external_data_and_a_sample_go_with_it(files, tmp_path):
    options = {"target": "mnn", "external_data": True, "save_sample": tmp_path / "sample"}
    result = convert(*files, tmp_path / "m.onnx", **options)
    assert verify_onnx(*files, onnx=result.output).passed
    assert {"m.bin", "m.onnx.data", "sample"} <= {x.name for x in tmp_path.iterdir()}


def test_the_summary_and_the_report_name_the_ports(files, command, tmp_path):
    flags = "--target", "mnn", "--target-python", sys.executable, "--report", tmp_path / "r.html"
    status, out, _ = command("convert", *files, "-o", tmp_path / "m.onnx", *flags)
    assert status == 0
    assert "input data is <b>port: float32 [1, 2]" in out
    assert "<code>data</code> is <code>&lt;b&gt;port" in (tmp_path / "r.html").read_text("utf-8")


def test_the_hook_deletes_them_with_their_export(files, tmp_path):
    hook = SnapshotHook(files[0], tmp_path / "out", keep_last=1, strict=True, target="mnn")
    for iteration in (1, 2):
        hook(iteration, files[1])
    assert {x.name for x in (tmp_path / "out").iterdir()} == {"net_iter_2.bin", "net_iter_2.onnx"}


@pytest.mark.slow
@needs("mnn")
def test_a_folder_is_converted_again_until_its_toolchain_files_are_there(tmp_path):
    folders.model(tmp_path / "models/net")

    def status(**options):
        result = convert_all(tmp_path / "models", tmp_path / "out", target="mnn", **options)
        return result.models[0].status

    found = {"target_python": python_of("mnn")}
    assert [status(), status(**found), status(**found)] == ["converted", "converted", "unchanged"]
    (tmp_path / "out/net.mnn").unlink()
    assert status(**found) == "converted"
    (tmp_path / "out/net.mnn").write_text("edited")
    assert (status(**found), (tmp_path / "out/net.mnn").read_text()) == ("refused", "edited")
