"""The whole command, with real processes."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import filelock
import numpy as np
import onnx
import pytest

import dragon_onnx
from dragon_onnx.pipeline import fingerprint
from dragon_onnx.tools.batch.jobs import Job
from dragon_onnx.tools.report import entries
from tests.conformance import recorded
from tests.support.folders import model, net, put, python_net, weight_in, weights
from tests.support.models import CASES, ROOT, layer

pytestmark = pytest.mark.slow
ENVIRONMENT = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}


@pytest.fixture
def root(tmp_path):
    return tmp_path / "models"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def statuses(*arguments, **options):
    return {x.name: x.status for x in dragon_onnx.convert_all(*arguments, **options).models}


def files_in(folder):
    paths = (x.relative_to(folder).as_posix() for x in folder.rglob("*") if x.is_file())
    return sorted(x for x in paths if not x.startswith(".dragon-onnx/"))


@pytest.mark.windows
def test_a_mixed_folder(root, out, command):
    model(root / "a" / "b" / "net", 2)
    shutil.copy(CASES / "keras" / "keras3_unet_any_size" / "model.keras", root)
    put(root / "bad" / "broken.prototxt", 'layer { name: "x"')
    words = "convert-all", root, "-o", out, "--channels-first", "--opset", 13, "--metadata", "k=v"
    outcome = command(*words, "--json")
    data = json.loads(outcome.out)
    first, broken, keras = data["models"]
    assert (outcome.status, data["exit_status"], broken["exit_status"]) == (3, 3, 3)
    assert [x["code"] for x in broken["problems"]] == ["syntax"]
    assert data["problems"] == broken["problems"]
    assert "is not closed" in outcome.err
    assert (first["status"], first["result"]["opset_version"]) == ("converted", 13)
    assert next(iter(keras["result"]["inputs"].values()))["shape"][2:] == ["x_dim2", "x_dim3"]
    assert files_in(out) == ["a/b/net.onnx", "model.onnx", "report.html", "settings.toml"]
    assert not (out / "bad").exists()
    assert weight_in(first["output"]) == 2
    assert ("k", "v") in [(x.key, x.value) for x in onnx.load(first["output"]).metadata_props]
    report = (out / "report.html").read_bytes()
    table = command(*words).out
    assert "net.onnx (unchanged)" in table
    assert "3 models: 2 unchanged, 1 refused" in table
    assert (out / "report.html").read_bytes() == report


def test_a_second_run_redoes_only_what_changed(root):
    out = root / "exports"
    for name in ("same", "trained", "deleted", "cut", "forgotten"):
        model(root / name)
    assert set(statuses(root, out).values()) == {"converted"}
    before = (out / "same.onnx").stat().st_mtime_ns
    weights(root / "trained.caffemodel", 5)
    (root / "same.prototxt").touch()
    (out / "deleted.onnx").unlink()
    put(out / "cut.onnx", (out / "cut.onnx").read_bytes()[:-9])
    for record in (out / ".dragon-onnx").glob("*.json"):
        if "forgotten.onnx" in (text := record.read_text()):
            record.write_text(text.replace('"inputs"', '"inlets"'))
    assert [x for x, status in statuses(root, out).items() if status != "converted"] == ["same"]
    assert (out / "same.onnx").stat().st_mtime_ns == before
    assert (weight_in(out / "trained.onnx"), weight_in(out / "cut.onnx")) == (5, 1)
    assert set(statuses(root, out, opset_version=12).values()) == {"converted"}


@pytest.mark.parametrize("option", ["plugins", "custom_objects"])
def test_a_module_that_the_code_imports_counts_as_a_change(option, root, out, tmp_path):
    model(root / "net")
    code = {option: [tmp_path / "mine.py"]}
    put(
        tmp_path / "mine.py",
        "import near\nfrom dragon_onnx import plugins\n"
        "x = plugins.caffe_layer('X')(lambda layer, x: x)",
    )
    put(tmp_path / "near.py", "from far.away import SCALE")
    for scale, stranger, status in ((1, 1, "converted"), (1, 2, "unchanged"), (20, 2, "converted")):
        put(tmp_path / "far" / "away.py", f"SCALE = {scale}")
        put(tmp_path / "stranger.py", f"SCALE = {stranger}")
        assert statuses(root, out, **code) == {"net": status}


def test_an_unknown_fork_stops_the_run_at_once(root, out):
    model(root / "net")
    with pytest.raises(dragon_onnx.UsageError, match="s9xie/hed"):
        dragon_onnx.convert_all(root, out, fork="hed")
    assert not out.exists()


def test_a_solvers_net_counts_as_a_change_and_an_old_export_is_pointed_out(root, out):
    shutil.copytree(CASES / "caffe-defaults" / "solver-test-state", root)
    assert dragon_onnx.convert_all(root, out).left_over == []
    put(root / "net.prototxt", (root / "net.prototxt").read_text() + layer("x", "Unheard", "data"))
    result = dragon_onnx.convert_all(root, out)
    assert [x.status for x in result.models] == ["refused"]
    assert result.left_over == [out / "solver.onnx"]
    assert "Left over" in result.report.read_text("utf-8")


def job_for(root, out):
    model(root / "a")
    put(out / ".dragon-onnx" / "lock", "")
    return Job(root / "a.prototxt", root / "a.caffemodel", [], out, Path("a.onnx"), {}, "")


def test_figures_that_an_interruption_cut_off_are_made_by_the_next_run(root, out, monkeypatch):
    job = job_for(root, out)
    with monkeypatch.context() as patch:
        patch.setattr(entries, "layer_errors", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            job.run()
    assert job.finished() is None
    assert job.run().error is None
    assert job.finished().details["comparison"]["passed"]


def test_an_edited_export_is_still_known_after_an_upgrade(root, out, monkeypatch):
    job = job_for(root, out)
    job.run()
    edited = onnx.load(job.path)
    edited.doc_string = "mine"
    onnx.save(edited, job.path)
    monkeypatch.setattr(fingerprint, "__version__", "99")
    assert "was changed after its export" in str(job.run().error)


def test_no_file_of_the_user_is_replaced(root, out, command):
    for name in ("edited", "own", "notes", "data"):
        model(root / name)
    dragon_onnx.convert(root / "own.prototxt", root / "own.caffemodel", put(out / "own.onnx", ""))
    put(out / "notes.onnx", "precious")
    put(out / "data.onnx.data", "precious")
    assert command("convert-all", root, "-o", out).status == 1
    edited = onnx.load(out / "edited.onnx")
    edited.doc_string = "mine"
    onnx.save(edited, out / "edited.onnx")
    kept = {name: (out / name).read_bytes() for name in files_in(out) if ".onnx" in name}
    result = dragon_onnx.convert_all(root, out, external_data=True)
    assert [x.problems[0].code for x in result.models] == ["cannot-write"] * 4
    assert {name: (out / name).read_bytes() for name in kept} == kept
    put(out / "report.html", "precious")
    assert command("convert-all", root, "-o", out).status == 1
    assert (out / "report.html").read_text() == "precious"


@pytest.mark.windows
def test_a_crash_costs_one_model(root, out, command, internal_errors):
    python_net(root, "a", "os._exit(0)")
    python_net(root, "b", "os.kill(os.getpid(), signal.SIGSEGV)")
    python_net(root, "c", "print('noise')")
    net(root / "d.prototxt", then=layer("odd", "Unheard", "fc"))
    outcome = command("convert-all", root, "-o", out, "--python-path", root, "--json")
    assert [x["exit_status"] for x in json.loads(outcome.out)["models"]] == [5, 5, 0, 3]
    assert outcome.status == 5
    assert files_in(out) == ["c.onnx", "report.html", "settings.toml"]
    internal_errors.clear()


def test_a_plain_script_in_a_folder_of_code_that_must_not_run(root, out, tmp_path):
    model(root / "net")
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')"
    python_net(root, "odd", trap)
    for module in ("multiprocessing", "pickle", "numpy", "sitecustomize"):
        put(root / f"{module}.py", trap)
    script = f"import dragon_onnx\nprint('once')\nr = dragon_onnx.convert_all('.', {str(out)!r})\n"
    script += "print(r.models[0].status, r.refused[0].problems[0].code)"
    words = [sys.executable, put(tmp_path / "script.py", script)]
    done = subprocess.run(words, cwd=root, env=ENVIRONMENT, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["once", "converted", "code-not-allowed"], "")
    assert not (tmp_path / "ran").exists()


@pytest.mark.skipif(os.name != "posix", reason="it sends signals")
@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_an_interruption_ends_the_workers_and_loses_nothing(root, out, tmp_path, name, status):
    model(root / "a")
    waiting = tmp_path / "waiting"
    slow = python_net(root, "b", f"pathlib.Path({str(waiting)!r}).touch(); time.sleep(600)")
    words = [sys.executable, "-m", "dragon_onnx", "convert-all", root, "-o", out, "-j", "1"]
    with subprocess.Popen(
        [*words, "--python-path", root],
        env=ENVIRONMENT,
        stderr=subprocess.PIPE,
        start_new_session=True,
        text=True,
    ) as process:
        while not waiting.exists() and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, getattr(signal, name))
        said = process.communicate(timeout=120)[1]  # the workers hold this pipe too
    assert (process.returncode, said) == (status, "error: interrupted\n" * (status > 0))
    slow.unlink()
    assert statuses(root, out, python_path=[str(root)]) == {"a": "unchanged"}


def test_graphs_whose_weights_have_the_same_names(root, out):
    for name, size in (("a", 2), ("b", 3)):
        graph = f"""input: "x" output: "y"
            op {{ type: "FullyConnected" input: "x" input: "w" output: "y"
                  arg {{ name: "num_output" i: {size} }} }}"""
        put(root / f"{name}.metatxt", graph)
        np.savez(root / f"{size}.npz", w=np.ones((size, 4), "f"), x=np.ones((1, 4), "f"))
    assert statuses(root, out) == {"a": "refused", "b": "refused"}
    settings = put(root / "s.toml", "['a.*']\nweights = '2.npz'\n['b.*']\nweights = '3.npz'")
    assert statuses(root, out, settings=settings) == {"a": "converted", "b": "converted"}


def test_a_flag_applies_to_the_models_that_it_is_about(root, out):
    model(root / "flat")
    (root / "ssd").mkdir()
    for file in recorded.model_files(CASES / "caffe-forks" / "ssd-whole", root / "ssd"):
        put(root / "ssd" / file.name, file.read_bytes())
    result = dragon_onnx.convert_all(root, out, detections="raw", channels_last=True)
    flat, ssd = (x.result for x in result.models)
    assert flat["inputs"]["data"]["shape"] == [1, 3]
    assert (ssd["inputs"]["data"]["shape"], len(ssd["outputs"])) == ([2, 19, 27, 3], 2)


def test_samples_are_saved_for_each_model(root, out, tmp_path):
    model(root / "sub" / "a")
    assert statuses(root, out, save_sample=tmp_path / "samples") == {"sub/a": "converted"}
    assert (tmp_path / "samples" / "sub" / "a" / "test_data_set_0" / "input_0.pb").exists()


def test_one_run_at_a_time(root, out):
    model(root / "a")
    with (
        filelock.FileLock(put(out / ".dragon-onnx" / "lock", "")),
        pytest.raises(dragon_onnx.OutputError, match="another convert-all"),
    ):
        dragon_onnx.convert_all(root, out)


@pytest.mark.parametrize(
    ("folder", "more", "status", "said"),
    [
        ("absent", [], 3, "does not exist"),
        ("models/a.prototxt", [], 3, "is not a folder"),
        ("empty", [], 3, "holds no model"),
        ("models", ["--jobs", 0], 2, "1 or more"),
        ("models", ["--input", "data=1,3"], 2, "unrecognized"),
        ("models", ["--precision", "int8"], 2, "--sample"),
        ("models", ["--opset", 2], 2, "opset"),
        ("models", ["--mean", "absent.npy"], 3, "absent.npy"),
    ],
)
def test_what_is_wrong_for_all_is_said_once(root, out, command, folder, more, status, said):
    model(root / "a")
    (root.parent / "empty").mkdir()
    outcome = command("convert-all", root.parent / folder, "-o", out, *more)
    assert (outcome.status, out.exists()) == (status, False)
    assert said in outcome.err


@pytest.mark.parametrize("options", [{"outputs": ["fc"]}, {"plugins": [json]}])
def test_options_that_a_folder_cannot_take(root, out, options):
    with pytest.raises(dragon_onnx.UsageError):
        dragon_onnx.convert_all(root, out, **options)


def test_a_long_temporary_folder(root, out, tmp_path, monkeypatch):
    model(root / "a")
    (tmp_path / ("t" * 110)).mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / ("t" * 110)))
    assert statuses(root, out) == {"a": "converted"}


@pytest.mark.parametrize("attribute", ["model_config", "name"])
def test_an_hdf5_file_that_would_hang_its_library_costs_one_model(root, out, attribute):
    h5py = pytest.importorskip("h5py")
    model(root / "a")
    with h5py.File(root / "damaged.h5", "w") as file:
        (file.create_group("layers") if attribute == "name" else file).attrs[attribute] = "{}"
    content = bytearray((root / "damaged.h5").read_bytes())
    first = content.index(b"GCOL") + 16
    content[first : first + 16] = bytes(16)  # free space of no length
    put(root / "damaged.h5", content)
    sound, damaged = dragon_onnx.convert_all(root, out).models
    assert (sound.status, [x.code for x in damaged.problems]) == ("converted", ["damaged-file"])
