"""A later run loses no edit, and misses no change."""

import shutil
from pathlib import Path
from unittest.mock import Mock

import onnx
import pytest

from dragon_onnx import convert_all
from dragon_onnx.tools.batch import checksums
from dragon_onnx.tools.batch.jobs import Job
from tests.support.folders import model, put, python_net, weight_in, weights

STORED = Path(__file__).with_name("stored")  # by convert-all of release 0.2.0


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    (tmp_path / "work" / "out" / ".dragon-onnx").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "work")


def job_for(stem="a", **options):
    given = Path(f"models/{stem}.caffemodel")
    net, name = given.with_suffix(".prototxt"), Path(f"{stem}.onnx")
    return Job(net, given if given.exists() else None, [], Path("out"), name, options, "")


def forget():
    for record in Path("out/.dragon-onnx").glob("*.json"):
        record.unlink()


def resave(path):
    edited = onnx.load(path, load_external_data=False)
    edited.doc_string = "mine"
    onnx.save(edited, path)


def patch(path):
    put(path, path.read_bytes()[:-1] + b"\x42")


EDITS = {
    "saved again": resave,
    "a byte": patch,
    "appended to": lambda path: put(path, path.read_bytes() + b"mine"),
    "its data": lambda path: patch(path.with_suffix(".onnx.data")),
}


@pytest.mark.windows
@pytest.mark.parametrize("edit", EDITS.values(), ids=list(EDITS))
@pytest.mark.parametrize("has_records", [True, False])
def test_an_edited_export_is_kept(edit, has_records):
    model(Path("models/a"), inputs=200)
    job = job_for(external_data=True)
    job.run()
    edit(job.path)
    if not has_records:
        forget()
    before = {path: path.read_bytes() for path in Path("out").glob("a.*")}
    assert "so it is kept" in str(job.run().error)
    assert {path: path.read_bytes() for path in before} == before


@pytest.mark.parametrize("external_data", [True, False])
def test_an_unedited_export_is_replaced_without_its_record(external_data):
    model(Path("models/a"), inputs=200)
    job = job_for(external_data=external_data)
    for value in (2, 3, 4):
        weights(job.weights, value, inputs=200)
        assert job.run().error is None
        assert weight_in(job.path) == value
        forget()
        if value == 3:
            Path("out/a.onnx.data").unlink(missing_ok=True)


@pytest.mark.parametrize("is_edited", [True, False])
def test_an_interruption_before_the_checksum(monkeypatch, is_edited):
    model(Path("models/a"))
    job = job_for()
    with monkeypatch.context() as patched:
        patched.setattr(checksums, "fill_in", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            job.run()
    if is_edited:
        resave(job.path)
    assert (job.run().error is not None) == is_edited


@pytest.mark.slow
def test_the_records_of_release_0_2_open():
    model(Path("models/a"), 7)
    model(Path("models/b"))
    [record] = STORED.glob("*.json")
    shutil.copy(record, "out/.dragon-onnx")
    for name in "ab":
        shutil.copy(STORED / "export.bin", f"out/{name}.onnx")
    recorded, unrecorded = convert_all("models", "out").models
    assert (recorded.status, weight_in(recorded.output)) == ("converted", 7)
    assert "may have been changed" in str(unrecorded.error)
    shutil.copy(record, "out/.dragon-onnx")
    resave(Path(shutil.copy(STORED / "export.bin", "out/a.onnx")))
    assert "was changed after its export" in str(job_for().run().error)


@pytest.mark.windows
@pytest.mark.parametrize(
    ("statement", "file"),
    [
        ("pathlib.Path(__file__).with_name('n.txt').read_text()", "models/n.txt"),
        ("import numpy; numpy.loadtxt('data/n.txt')", "data/n.txt"),
        ("import sys; sys.path.append(os.path.abspath('lib')); import far", "lib/far.py"),
    ],
)
def test_a_file_that_a_layer_reads_counts_as_a_change(statement, file):
    python_net(Path("models"), "a", statement)
    put(Path(file), "1")
    job = job_for(python_path=["models"])
    assert job.run().error is None
    put(Path("models/notes.txt"), "unread")
    assert job.finished()
    put(Path(file), "2")
    assert not job.finished()


def test_so_does_a_file_that_was_missing_and_a_copy_of_the_folder(tmp_path, monkeypatch):
    python_net(Path("models"), "a", "try: open('n.txt').close()\n        except OSError: pass")
    job = job_for(python_path=["models"])
    job.run()
    assert job.finished()
    with monkeypatch.context() as patched:
        patched.chdir(shutil.copytree(".", tmp_path / "copy", copy_function=shutil.copyfile))
        assert not job.finished()
    put(Path("n.txt"), "")
    assert not job.finished()


def test_code_that_may_read_unseen_is_converted_every_time():
    python_net(Path("models"), "a", "os.environ.get('DAMPING')")
    model(Path("models/b"))
    jobs = [job_for(stem, python_path=["models"]) for stem in "ab"]
    assert [job.run().error for job in jobs] == [None, None]
    assert [bool(job.finished()) for job in jobs] == [False, True]


@pytest.mark.parametrize("lost", ["", "test_data_set_0/output_0.pb"])
def test_a_lost_sample_is_saved_again(lost):
    model(Path("models/a"))
    job, path = job_for(save_sample=Path("sample")), Path("sample", lost)
    job.run()
    assert job.finished()
    (Path.unlink if lost else shutil.rmtree)(path)
    job.run()
    assert path.exists()
