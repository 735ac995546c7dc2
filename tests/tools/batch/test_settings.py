"""A settings file gives each model its own options, and a starter file offers the fixes."""

import re
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dragon_onnx import UsageError, convert_all
from dragon_onnx.core.problems import Problem
from dragon_onnx.tools.batch.settings import Settings, read_settings
from dragon_onnx.tools.batch.starter import Refused, write_starter
from tests.support.folders import model, net, put, weight_in, weights

ROOT = Path("models")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    @contextmanager
    def in_this_process(jobs):
        yield SimpleNamespace(run=lambda calls: enumerate(call() for call in calls))

    monkeypatch.setattr("dragon_onnx.tools.batch.process_pool.started", in_this_process)
    monkeypatch.chdir(tmp_path)


def run(text, **options):
    result = convert_all(ROOT, "out", settings=put(Path("s.toml"), text), **options)
    assert [str(x.error) for x in result.refused] == []
    return {x.name: x for x in result.models}


def test_a_path_beats_a_pattern_which_beats_a_flag_and_a_change_stays_local():
    for name in ("sub/a", "sub/b", "c"):
        model(ROOT / name)
    text = """\ufeff['.\\sub\\a.prototxt']
        opset_version = 12
        inputs = { data = [5, 3] }
        dynamic_axes = { data = { 0 = "batch" } }
        ["sub/*"]
        opset_version = 13
        backend = "theano"
        """.replace("\n", "\r\n")
    models = run(text, opset_version=14)
    assert [x.result["opset_version"] for x in models.values()] == [14, 12, 13]
    assert models["sub/a"].result["inputs"]["data"]["shape"] == ["batch", 3]
    models = run(text.replace("12", "11"), opset_version=14)
    assert [x.status for x in models.values()] == ["unchanged", "converted", "unchanged"]


def test_int8_and_a_change_of_its_samples():
    model(ROOT / "a", inputs=64)
    text = "['a.prototxt']\nsamples = { data = 'x.npy' }"
    for seed, status in ((0, "converted"), (0, "unchanged"), (1, "converted")):
        np.save(ROOT / "x.npy", np.random.default_rng(seed).random((40, 64), np.float32))
        done = run(text, precision="int8", min_agreement=0)["a"]
        assert (done.status, done.result["precision"]["type"]) == (status, "int8")


@pytest.mark.parametrize(
    ("keys", "value"),
    [
        ("iteration = 1", 1),
        ("weights = 'run_iter_1.caffemodel'", 1),
        ("weights = '../far'", 4),
        ("weights = '../far'\niteration = 3", 3),
    ],
)
def test_weights_and_iterations(keys, value):
    net(ROOT / "a.prototxt")
    for n, folder in enumerate(["models", "models", "far", "far"], start=1):
        weights(Path(folder, f"run_iter_{n}.caffemodel"), n)
    [done] = run(f"['a.prototxt']\n{keys}").values()
    assert weight_in(done.output) == value


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("['b.prototxt']", "matches no model.*'a.prototxt'"),
        ("['*']\nfrok = 'x'", "Did you mean 'fork'"),
        ("['*']\nopset = 13", "'opset_version'"),
        ("['*']\nopset_version = '13'", "opset"),
        ("['*']\nverify = 'no'", "True or False"),
        ("['*']\ninputs = { data = '1,3' }", "must be a list"),
        ("['*']\nweights = 3", "must be a path"),
        ("['*']\nweights = ''", "is empty"),
        ("['*']\nplugins = 'absent.py'", "Paths start from"),
        ("[a.prototxt]\nverify = false", "quoted path"),
        ("verify = false", "not in a model's table"),
        ('["sub\\a.prototxt"]', "single quotes"),
        ('["sub\\net.prototxt"]', "single quotes"),
        ("['*']".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_wrong_file_stops_the_run(text, said):
    model(ROOT / "a")
    with pytest.raises(UsageError, match=f"(?s)s.toml.*{said}"):
        run(text)
    assert not Path("out").exists()


def test_the_starter_decides_a_pair_and_is_kept_once_edited():
    for value, letter in enumerate("ab", start=1):
        net(ROOT / f"n{letter}.prototxt")
        weights(ROOT / f"w{letter}.caffemodel", value)
    starter = convert_all(ROOT, "out").starter
    assert convert_all(ROOT, "out").starter == starter == Path("out/settings.toml")
    text = starter.read_text("utf-8").replace('# weights = "wb', 'weights = "wb', 1)
    result = convert_all(ROOT, "out", settings=put(starter, text))
    assert (weight_in(result.models[0].output), result.models[1].status) == (2, "refused")
    assert starter.read_text("utf-8") == text
    assert convert_all(ROOT, "out").starter == result.starter == Path("out/settings-2.toml")


def test_fixes_become_keys_and_names_stay_text():
    odd = 'x"\n["*"]\nplugins = "p.py"\x7f\\'
    first = ["--input", f"{odd}=1,3", "--input", "in.ner", "--dynamic", "x=0:n,2", "--stateless"]
    fixes = [first, ["--ignore-field=b", "--python-path", "models"]]
    problems = [Problem("usage", odd, odd, odd, None, None, [fix]) for fix in fixes]
    path = put(ROOT / "a[1].prototxt", "")
    earlier = read_settings(put(Path("s.toml"), "['a[1].prototxt']\nignore_fields = 'a'"), ROOT)
    starter = write_starter(Path(), earlier, {path: Refused({"ignore_fields": "a"}, (), problems)})
    assert read_settings(starter, ROOT).options_of(path) == {"ignore_fields": ["a"]}
    put(starter, re.sub(r"(?m)^# (?=\w+ = )", "", starter.read_text("utf-8")))
    assert read_settings(starter, ROOT).options_of(path) == {
        "inputs": {odd: [1, 3], "in.ner": None},
        "dynamic_axes": {"x": {0: "n", 2: None}},
        "stateless": True,
        "ignore_fields": ["a", "b"],
        "python_path": [ROOT],
    }
    assert write_starter(Path(), Settings(ROOT), {}) != starter
