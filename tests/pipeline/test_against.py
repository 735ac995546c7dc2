"""`--against`, `--expect` and `record`, with a fake framework and with numbers from formulas."""

import ast
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from dragon_onnx import ModelError, UsageError, VerificationError, convert, convert_all, verify_onnx
from dragon_onnx.pipeline.witnesses import script
from tests.support import fake_framework
from tests.support.frameworks import posix_only
from tests.support.models import DEPLOY, WEIGHTS, layer, uniform, write_net

PYTHON = sys.executable
X = uniform(1, 3, 4, 4)
SQUARE = X**2 - 0.25
Y = np.maximum(SQUARE, 0) * 2 + 1
LAYERS = (
    layer("times", "Eltwise", "data data", None, "eltwise_param { operation: PROD }"),
    layer("square", "Power", "times", None, "power_param { shift: -0.25 }"),
    layer("rectify", "ReLU", "square"),
    layer("shift", "Power", "rectify", None, "power_param { scale: 2 shift: 1 }"),
)


@pytest.fixture
def net(tmp_path, monkeypatch):
    """A net, in a folder that is also the current one, and holds the framework and all scratch."""
    for name in ("framework", "scratch", "models"):
        (tmp_path / name).mkdir()
    shutil.copy(fake_framework.__file__, tmp_path / "framework" / "cv2.py")
    paths = filter(None, [str(tmp_path / "framework"), os.environ.get("PYTHONPATH")])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(paths))
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "scratch"))
    monkeypatch.chdir(tmp_path)
    return write_net(tmp_path / "models", X.shape, *LAYERS)[0]


def names_in(folder):
    return [path.name for path in Path(folder).iterdir()]


def saved(path="numbers.npz", **arrays):
    np.savez(path, **arrays)
    return path


@pytest.mark.windows
def test_the_result_says_what_ran_whatever_that_prints(net, command):
    outcome = command("convert", net, "-o", "a.onnx", "--against", PYTHON, "--json")
    against = json.loads(outcome.out)["verification"]["against"]
    assert against["framework"] == "OpenCV 4.0-fake"
    assert (against["outputs"], against["inner_tensors"]) == (["shift"], 2)
    metadata = {x.key: x.value for x in onnx.load("a.onnx").metadata_props}
    assert metadata["dragon_onnx.against"] == "OpenCV 4.0-fake"
    assert names_in("scratch") == []
    assert names_in("framework") == ["cv2.py"]


def test_a_patched_layer_is_named_and_nothing_is_written(net, command, monkeypatch):
    monkeypatch.setenv("FAULT", "patched")
    outcome = command("convert", net, "-o", "a.onnx", "--against", PYTHON, "--json")
    [problem] = json.loads(outcome.out)["problems"]
    assert (outcome.status, problem["code"], problem["layer"]) == (4, "mismatch", "rectify")
    assert not Path("a.onnx").exists()


def test_other_rounding_is_allowed_and_measured(net, monkeypatch):
    monkeypatch.setenv("FAULT", "rounding")
    assert 1e-6 < convert(net, against=PYTHON).verification.against.max_error < 1e-5


def test_a_dynamic_axis_is_checked_at_other_sizes(net, monkeypatch):
    monkeypatch.setenv("FAULT", "other sizes")
    convert(net, against=PYTHON)
    with pytest.raises(VerificationError, match="rectify"):
        convert(net, against=PYTHON, dynamic_axes={"data": [2, 3]})


@pytest.mark.parametrize(
    "options",
    [
        {"mean": [1, 2, 3], "scale": 0.01, "swap_rb": True, "dtypes": {"data": "uint8"}},
        {"channels_last": True, "samples": {"data": np.moveaxis(X, 1, -1)}},
        {"outputs": ["rectify"]},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_flags_neither_break_nor_hide_the_check(net, monkeypatch, options):
    assert convert(net, against=PYTHON, **options).verification.against.outputs
    monkeypatch.setenv("FAULT", "patched")
    with pytest.raises(VerificationError, match="rectify"):
        convert(net, against=PYTHON, **options)


def is_gone(pid):
    for _ in range(100):
        stat = Path(f"/proc/{pid}/stat")
        try:
            os.kill(pid, 0)
            if stat.exists() and stat.read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.05)
    return False


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("hang", "stopped after"),
        ("abort", "signal|status"),
        pytest.param("exit", "without a result", marks=pytest.mark.windows),
    ],
)
def test_a_failing_framework_is_quoted_and_leaves_nothing(net, monkeypatch, fault, said):
    monkeypatch.setenv("FAULT", fault)
    with pytest.raises(ModelError, match=f"({said}).*my last words"):
        convert(net, against=PYTHON, against_timeout=5 if fault == "hang" else None)
    if os.name == "posix":  # on Windows, a process that is left holds a file in the folder
        assert all(is_gone(int(pid)) for pid in Path("pids").read_text().split())
    assert names_in("scratch") == []


@posix_only
@pytest.mark.slow
def test_nothing_is_left_even_if_we_are_killed(net):
    words = [PYTHON, "-m", "dragon_onnx", "convert", net, "-o", "a.onnx", "--against", PYTHON]
    changes = {"FAULT": "hang", "TMPDIR": str(Path("scratch").absolute())}
    with subprocess.Popen(words, env=os.environ | changes) as process:
        while not (Path("pids").exists() and Path("pids").read_text()):
            assert process.poll() is None
            time.sleep(0.05)
        process.kill()
    assert all(is_gone(int(pid)) for pid in Path("pids").read_text().split())
    assert any(time.sleep(0.05) or not names_in("scratch") for _ in range(100))


def test_a_missing_framework_or_interpreter_is_named(net):
    Path("framework/cv2.py").write_text("raise ImportError('libGL is missing')")
    with pytest.raises(ModelError, match=r"Caffe \(No module.*OpenCV \(libGL is missing"):
        convert(net, against=PYTHON)
    with pytest.raises(UsageError, match="not a program"):
        convert(net, against="models")


@pytest.mark.parametrize(
    "options",
    [
        {"against": PYTHON, "verify": False},
        {"against": PYTHON, "expect": "numbers.npz"},
        {"against_timeout": 3},
        {"against": PYTHON, "weights": {}},
    ],
)
def test_what_could_not_be_checked_is_refused(net, options):
    with pytest.raises(UsageError, match="--against"):
        convert(net, **options)


def test_the_script_makes_the_file_for_expect(net, command):
    assert command("record", "-o", "record.py").status == 0
    words = [PYTHON, "record.py", net, "--input", "data=1,3,4,4", "-o", "made.npz"]
    subprocess.run(words, check=True)
    for options in ({}, {"mean": [1, 2, 3], "channels_last": True}):
        against = convert(net, expect="made.npz", **options).verification.against
        assert (against.framework, against.file) == ("OpenCV 4.0-fake", "made.npz")
    subprocess.run(words, check=True, env=os.environ | {"FAULT": "patched"})
    with pytest.raises(VerificationError, match="rectify"):
        convert(net, expect="made.npz", mean=[1, 2, 3])


def test_record_replaces_only_its_own_script(net, command):
    Path("mine.py").write_text("print('work')")
    assert command("record", "-o", "mine.py").status == 2
    assert [command("record").status, command("record").status] == [0, 0]


def test_the_script_stands_alone_and_its_parts_share_no_name():
    tree = ast.parse(script())
    names = Counter(x.name for x in tree.body if isinstance(x, ast.FunctionDef | ast.ClassDef))
    names.update(
        x.targets[0].id
        for x in tree.body
        if isinstance(x, ast.Assign) and hasattr(x.targets[0], "id")
    )
    assert max(names.values()) == 1
    assert "from dragon_onnx" not in script()


def test_recorded_inner_tensors_narrow_the_blame(net):
    assert convert(net, expect=saved(data=X, shift=Y)).verification.against.max_error < 1e-6
    with pytest.raises(VerificationError, match=r"'shift'.*unrecorded layer.*'times'"):
        convert(net, expect=saved(data=X, shift=Y + 0.01))
    with pytest.raises(VerificationError, match=r"is layer 'square' \(Power, line \d\)\. "):
        convert(net, expect=saved(data=X, times=X**2, square=X**2, shift=Y))


@pytest.mark.parametrize(
    ("arrays", "error", "said"),
    [
        ({"data": X}, VerificationError, "nothing can be compared"),
        ({"data": X, "square": SQUARE}, VerificationError, "nothing can be compared"),
        ({"data": X, "shift": Y * np.nan}, VerificationError, "nothing can be compared"),
        ({"data": X, "shift": Y[:, :2]}, VerificationError, "in shape"),
        ({"shift": Y}, UsageError, "no values for the input 'data'"),
        ({"data": X[:, :2], "shift": Y[:, :2]}, UsageError, "the export takes 1x3x4x4"),
    ],
)
def test_a_recording_that_proves_nothing_is_an_error(net, arrays, error, said):
    with pytest.raises(error, match=said):
        convert(net, expect=saved(**arrays))


def test_ones_own_numbers_test_the_built_in_steps(net):
    file = saved(data=X + 3, shift=Y, sqare=SQUARE)
    assert "'sqare'" in convert(net, expect=file, mean=[3]).warnings[0]
    with pytest.raises(VerificationError):
        convert(net, expect=file, mean=[2])


def test_a_smaller_model_is_checked_in_float32(net):
    convert(DEPLOY, WEIGHTS, save_sample="sample")
    result = convert(DEPLOY, WEIGHTS, expect="sample", precision="float16")
    assert result.verification.against.max_error < 1e-5
    assert "sample (as float32)" in [x.value for x in result.model.metadata_props]


def test_a_cut_takes_recorded_inner_values(net):
    file = saved(data=X, square=SQUARE, shift=Y)
    against = convert(net, expect=file, inputs={"square": None}).verification.against
    assert against.input_shapes == [{"square": X.shape}]


def test_a_near_tie_may_fall_the_other_way(net):
    layers = layer("e", "Exp", "data"), layer("best", "ArgMax", "e", None, "argmax_param {axis: 1}")
    model, _ = write_net(Path(), (1, 3), *layers)
    scores = np.float32([[1, 1 + 2e-7, 0]])
    for choice in (0, 1):
        convert(model, expect=saved(data=scores, best=np.float32([[choice]])))
    with pytest.raises(VerificationError, match="'best'"):
        convert(model, expect=saved(data=scores, best=np.float32([[2]])))


def test_onnx_test_data_goes_by_name_or_by_position(net):
    convert(net, save_sample="named")
    assert convert(net, expect="named").verification.against.outputs == ["shift"]
    for number, y in enumerate((Y, Y + 1)):
        (folder := Path(f"bare/test_data_set_{number}")).mkdir(parents=True)
        for name, values in (("input_0.pb", X), ("output_0.pb", y)):
            (folder / name).write_bytes(numpy_helper.from_array(values).SerializeToString())
    convert(net, expect="bare/test_data_set_0")
    with pytest.raises(VerificationError, match="'shift'"):
        convert(net, expect="bare")


@pytest.fixture
def crop(net):
    """Forks cut this at the corner, or take off the padding."""
    up = "num_output: 3 group: 3 kernel_size: 1 bias_term: false weight_filler { value: 1 }"
    pad = up.replace("group", "pad: 1 group")
    layers = (
        layer("wide", "Convolution", "data", None, f"convolution_param {{ {pad} }}"),
        layer("up", "Deconvolution", "wide", None, f"convolution_param {{ {up} }}"),
        layer("cut", "Crop", "up data"),
    )
    return write_net(Path(), X.shape, *layers)[0]


def test_numbers_answer_a_question(crop, command):
    with pytest.raises(ModelError, match=r"--fork.*--against PYTHON, or .* --expect"):
        convert(crop)
    middle = saved(data=X, cut=X)
    outcome = command("convert", crop, "-o", "a.onnx", "--expect", middle, "--report", "a.html")
    assert "chose    --fork " in outcome.out
    assert "BVLC" not in outcome.out
    assert "These numbers chose" in Path("a.html").read_text("utf-8")
    assert verify_onnx(crop, onnx="a.onnx", expect=middle).passed
    with pytest.raises(VerificationError, match="'cut'"):
        convert(crop, expect=middle, fork="BVLC/caffe")


def test_numbers_that_fit_several_readings_or_none_answer_nothing(crop):
    with pytest.raises(ModelError, match="alike"):
        convert(crop, expect=saved(data=X * 0, cut=X * 0))
    with pytest.raises(VerificationError, match=r"(?s)no reading.*with --fork BVLC/caffe"):
        convert(crop, expect=saved(data=X, cut=-X))


def test_verify_compares_a_file_with_the_real_numbers(net, command, monkeypatch):
    convert(net, output="a.onnx")
    words = "verify", net, "--onnx", "a.onnx", "--against", PYTHON, "--json", "--report", "a.html"
    assert json.loads(command(*words).out)["verification"]["against"]["outputs"] == ["shift"]
    assert "OpenCV 4.0-fake" in Path("a.html").read_text("utf-8")
    monkeypatch.setenv("FAULT", "patched")
    outcome = command(*words)
    assert (outcome.status, json.loads(outcome.out)["first_difference"]) == (4, "rectify")
    leaky = layer("rectify", "ReLU", "square", None, "relu_param { negative_slope: 0.1 }")
    convert(write_net(Path(), X.shape, *LAYERS[:2], leaky, LAYERS[3])[0], output="a.onnx")
    assert command(*words).status == 0  # the file is right, though our reading is not


@posix_only
@pytest.mark.slow
def test_a_folder_notices_a_change_of_what_it_is_checked_against(net, monkeypatch):
    def status(**options):
        return convert_all("models", "out", jobs=1, **options).models[0].status

    Path("numbers").mkdir()
    assert status(expect="numbers") == "refused"
    saved("numbers/net.npz", data=X, shift=Y)
    assert [status(expect="numbers"), status(expect="numbers")] == ["converted", "unchanged"]
    saved("numbers/net.npz", data=X, shift=Y + 1)
    assert status(expect="numbers") == "refused"
    assert status(against=PYTHON) == "converted"
    monkeypatch.setenv("FAULT", "patched")
    assert status(against=PYTHON) == "refused"


@pytest.mark.parametrize("name", ["net.py", "net.py:build"])
def test_python_code_alone_is_refused_with_the_way_out(net, name):
    Path("net.py").write_text("def build(): pass")
    with pytest.raises(ModelError, match=r"(?s)Python code.*load_weights.*model.save.*--against"):
        convert(name)
