"""The command as a user meets it."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import suppress

import numpy as np
import onnx
import pytest

import dragon_onnx
from dragon_onnx.cli import SUBCOMMANDS
from dragon_onnx.formats import schemas
from tests.support.frameworks import posix_only
from tests.support.models import CASES, DEPLOY, WEIGHTS, layer, uniform, write_net
from tests.support.operators import assert_same, f32, run_onnx


@pytest.fixture
def convert(command, tmp_path):
    return lambda *words: command("convert", *words, "-o", tmp_path / "out.onnx")


def test_the_summary(convert):
    outcome = convert(DEPLOY, WEIGHTS, "--dynamic", "data=0:batch")
    assert (outcome.status, outcome.err) == (0, "")
    for part in (
        "KiB, opset 17",
        "data  float32 [batch, 1, 16, 16]",
        "prob  float32 [batch, 3]",
        "against our reference run of the model: max relative error",
    ):
        assert part in outcome.out


def test_json_quiet_and_verbose(convert):
    result = json.loads(convert(DEPLOY, WEIGHTS, "--json").out)
    assert result["outputs"] == {"prob": {"shape": [1, 3], "dtype": "float32"}}
    assert 0 <= result["verification"]["max_error"] < 1e-4
    assert json.loads(convert(DEPLOY, "--json").out)["exit_status"] == 3
    assert convert(DEPLOY, WEIGHTS, "-q") == (0, "", "")
    assert "verifying in onnxruntime" in convert(DEPLOY, WEIGHTS, "-v").err


@posix_only
def test_progress_shows_on_a_terminal(tmp_path):
    leader, follower = os.openpty()
    words = [
        sys.executable,
        "-m",
        "dragon_onnx",
        "convert",
        DEPLOY,
        WEIGHTS,
        "-o",
        tmp_path / "m.onnx",
    ]
    shown = b""
    with subprocess.Popen(words, stderr=follower, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(follower)
        # The bar is drawn ten times a second, so a slow run gives more than a terminal holds.
        with suppress(OSError), os.fdopen(leader, "rb", buffering=0) as terminal:
            while more := terminal.read(4096):
                shown += more
    assert (process.returncode, b"verifying" in shown) == (0, True)


@pytest.mark.parametrize(
    "words",
    [
        ["--input", "1,3,224,224"],
        ["--input", "data=a"],
        ["--dynamic", "data="],
        ["--opset", "99"],
        ["--nope"],
        ["--output", "nope"],
        ["--input", "data=1", "--input", "data=2"],
    ],
)
def test_wrong_usage_exits_with_2(words, convert):
    outcome = convert(DEPLOY, WEIGHTS, *words)
    assert (outcome.status, outcome.err[:7]) == (2, "error: ")


BAD_FILES = {
    "missing": (lambda: None, "cannot read"),
    "empty": (lambda: b"", "is empty"),
    "cut short": (lambda: WEIGHTS.read_bytes()[:9000], "cut short"),
    "a prototxt": (DEPLOY.read_bytes, "text file"),
    "another net's": (
        (CASES / "caffe-files" / "weights-saved" / "weights.caffemodel").read_bytes,
        "'conv1'",
    ),
}


@pytest.mark.parametrize(("content", "words"), BAD_FILES.values(), ids=list(BAD_FILES))
def test_bad_weights_get_one_error_and_the_old_output_stays(content, words, convert, tmp_path):
    (tmp_path / "out.onnx").write_bytes(b"old")
    if content() is not None:
        (tmp_path / "bad.caffemodel").write_bytes(content())
    outcome = convert(DEPLOY, tmp_path / "bad.caffemodel")
    assert (outcome.status, outcome.err.count("error:"), (tmp_path / "out.onnx").read_bytes()) == (
        3,
        1,
        b"old",
    )
    assert words in outcome.err
    assert "bad.caffemodel" in outcome.err


@pytest.mark.parametrize(
    "case",
    [
        "dragon2019/affine-bias/weights.bin graph.metatxt",
        "caffe-files/weights-hdf5/weights.caffemodel.h5 deploy.prototxt",
    ],
)
def test_swapped_files_are_called_that(case, convert):
    weights, model = case.split()
    outcome = convert(CASES / weights, (CASES / weights).with_name(model))
    assert outcome.status == 3
    assert "definition first" in outcome.err


def test_help_needs_no_heavy_import():
    script = "import sys\nfrom dragon_onnx.cli import build_parser\nbuild_parser().format_help()\n"
    script += "print(sorted({'onnx', 'numpy', 'rich', 'google'} & set(sys.modules) - {'google'}))"
    assert (
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout
        == "[]\n"
    )


@pytest.mark.parametrize("module", SUBCOMMANDS, ids=lambda module: module.__name__)
def test_each_subcommand_has_examples_that_parse(module, command):
    name = module.__name__.rpartition(".")[2].replace("_", "-")
    assert f"dragon-onnx {name}" in command(name, "--help").out.partition("examples:")[2]
    for example in module.EXAMPLES.splitlines():
        assert dragon_onnx.cli.build_parser().parse_args(example.split()[1:]).run is module.run


def test_version(command):
    assert command("--version").out == f"dragon-onnx {dragon_onnx.__version__}\n"


def test_metadata_and_samples(convert, tmp_path):
    x = uniform(3, 1, 16, 16)
    np.save(tmp_path / "x.npy", x)
    flags = [
        "--metadata",
        "owner=a=b",
        "--sample",
        f"data={tmp_path / 'x.npy'}",
        "--save-sample",
        tmp_path / "s",
    ]
    assert convert(DEPLOY, WEIGHTS, *flags).status == 0
    stored = {entry.key: entry.value for entry in onnx.load(tmp_path / "out.onnx").metadata_props}
    assert (
        stored.items()
        >= {
            "owner": "a=b",
            "dragon_onnx.weights": "shapes.caffemodel",
            "dragon_onnx.version": dragon_onnx.__version__,
        }.items()
    )
    given, expected = (
        onnx.numpy_helper.to_array(onnx.load_tensor(tmp_path / "s" / "test_data_set_0" / name))
        for name in ("input_0.pb", "output_0.pb")
    )
    assert_same(given, x)
    assert_same(run_onnx(tmp_path / "out.onnx", x)[0], expected)


def test_a_folder_or_prefix_means_its_latest_snapshot(convert, tmp_path):
    for name in ("a_iter_9.caffemodel", "a_iter_10.caffemodel", "a_iter_11.solverstate"):
        shutil.copy(WEIGHTS, tmp_path / name)

    def chosen(*words):
        return json.loads(convert(DEPLOY, *words, "--json").out).get("weights")

    assert chosen(tmp_path) == chosen(tmp_path / "a") == str(tmp_path / "a_iter_10.caffemodel")
    assert chosen(tmp_path, "--iter", 9) == str(tmp_path / "a_iter_9.caffemodel")
    assert "nearest are 9, 10" in convert(DEPLOY, tmp_path, "--iter", 11).err
    shutil.copy(WEIGHTS, tmp_path / "b_iter_99.caffemodel")
    assert "several prefixes" in convert(DEPLOY, tmp_path).err


def test_preprocessing_swaps_then_subtracts_then_scales(convert, tmp_path):
    net, _ = write_net(tmp_path, (1, 3, 1, 2), layer("y", "Dropout", "data"))
    assert convert(net, "--swap-rb", "--mean", "1,2,3", "--scale", "1/2").status == 0
    [y] = run_onnx(tmp_path / "out.onnx", f32([[[[10, 20]], [[30, 40]], [[50, 60]]]]))
    assert y.ravel().tolist() == [24.5, 29.5, 14, 19, 3.5, 8.5]


@pytest.mark.parametrize("name", ["mean.npy", "mean.binaryproto"])
def test_a_mean_image_is_cropped_in_its_centre(name, convert, tmp_path):
    mean = np.arange(12, dtype=np.float32).reshape(1, 3, 4)
    np.save(tmp_path / "mean.npy", mean)
    blob = schemas.message_class("caffe.BlobProto")(
        num=1, channels=1, height=3, width=4, data=mean.ravel()
    )
    (tmp_path / "mean.binaryproto").write_bytes(blob.SerializeToString())
    net, _ = write_net(tmp_path, (1, 1, 1, 2), layer("y", "Dropout", "data"))
    assert convert(net, "--mean", tmp_path / name).status == 0
    assert run_onnx(tmp_path / "out.onnx", np.zeros((1, 1, 1, 2), np.float32))[
        0
    ].ravel().tolist() == [-5, -6]
    assert "--mean 5.5" in convert(net, "--mean", tmp_path / name, "--dynamic", "data=2,3").err


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (
            ["-o", "m.onnx", "--opest", "11"],
            "did you mean --opset?\nSee 'dragon-onnx convert --help",
        ),
        (["--output", "m.onnx"], "--output names a tensor"),
        (["-o", "exports/"], "expected a file's name"),
        (["-o", "-"], "expected a file's name"),
        (["-o", "m.onnx", "--input", "data=-1,1,16,16"], "--dynamic"),
        (["-o", "m.onnx", "--max-memory", "0.5"], "a size such as"),
        (["-o", "m.onnx", "--save-sample", "m.onnx"], "a folder of its own"),
    ],
)
def test_a_slip_is_explained_and_writes_nothing(words, said, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = command("convert", DEPLOY, WEIGHTS, *words)
    assert (outcome.status, list(tmp_path.iterdir())) == (2, [])
    assert said in outcome.err


def test_the_weights_may_follow_a_flag(convert):
    assert json.loads(convert(DEPLOY, "--json", WEIGHTS).out)["weights"] == str(WEIGHTS)


@posix_only
def test_a_sample_that_cannot_be_saved_keeps_the_old_output(convert, tmp_path):
    (tmp_path / "out.onnx").write_bytes(b"old")
    (tmp_path / "loop").symlink_to("loop")
    assert convert(DEPLOY, WEIGHTS, "--save-sample", tmp_path / "loop").status == 1
    assert (tmp_path / "out.onnx").read_bytes() == b"old"


@posix_only
def test_a_path_that_cannot_be_looked_at(convert):
    outcome = convert(DEPLOY, "n" * 300)
    assert outcome.status in (1, 3)
    assert "name too long" in outcome.err


def test_a_wrong_prefix_gets_a_suggestion(convert, tmp_path):
    shutil.copy(WEIGHTS, tmp_path / "shapes_iter_9.caffemodel")
    assert "Did you mean 'shapes'" in convert(DEPLOY, tmp_path / "shape").err
    assert "'shapes_iter_9.caffemodel'" in convert(DEPLOY, tmp_path / "shapes_iter_9").err


@posix_only
def test_a_standard_output_that_is_closed_or_full(tmp_path):
    def run(target, *words):
        words = [sys.executable, "-m", "dragon_onnx", *words]
        done = subprocess.run(words, stdout=target, stderr=subprocess.PIPE, text=True)
        os.close(target)
        return done.returncode, done.stderr

    reader, writer = os.pipe()
    os.close(reader)
    status, said = run(writer, "inspect", tmp_path / "none", "--json")
    assert (status, said.count("\n")) == (3, 1)
    assert run(os.open("/dev/full", os.O_WRONLY), "ops") == (
        1,
        "error: cannot write standard output: No space left on device\n",
    )


def test_a_folder_of_models_is_pointed_to_convert_all(command, tmp_path):
    outcome = command("convert", tmp_path, "-o", tmp_path / "m.onnx")
    assert outcome.status == 3
    assert "convert-all" in outcome.err
