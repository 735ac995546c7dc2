"""What a solver says about its net, what a data layer did to its images, and recurrent states."""

import json

import numpy as np
import pytest

from dragon_onnx import ModelError, Net, VerificationError, convert, verify_onnx
from tests.conformance import recorded
from tests.support.models import CASES, layer, write_net
from tests.support.operators import assert_same, f32, run_onnx


def shifting(name, amount, rule=""):
    return layer(name, "Power", "y", "y", f"power_param {{ shift: {amount} }} {rule}")


def write_solver(folder, text="", amount=1):
    folder.mkdir(exist_ok=True)
    write_net(
        folder,
        (1,),
        layer("y", "Power", "data", settings=f"power_param {{ shift: {amount} }}"),
        shifting("a", 10, 'include { stage: "val" }'),
        shifting("b", 100, "include { min_level: 2 }"),
    )
    (folder / "solver.prototxt").write_text(f'net: "net.prototxt" test_iter: 1 {text}')
    return folder / "solver.prototxt"


def shift_of(solver, **options):
    return run_onnx(convert(solver, **options).model, f32([0]))[0].item()


TWO = 'test_iter: 1 test_state { stage: "train" } test_state { stage: "val" level: 2 }'


@pytest.mark.parametrize(
    ("text", "options", "shift"),
    [
        ('test_state { stage: "val" level: 2 }', {}, 111),
        ('test_iter: 1 test_state { stage: "a" } test_state { stage: "b" }', {}, 1),
        (TWO, {"stages": ["val"]}, 111),
        (TWO, {"stages": ["train"]}, 1),
        (TWO, {"stages": ["val"], "level": 0}, 11),
    ],
)
def test_the_test_state_chooses_the_layers(text, options, shift, tmp_path):
    assert shift_of(write_solver(tmp_path, text), **options) == shift


def test_several_states_or_nets_that_differ_need_a_choice(tmp_path):
    with pytest.raises(ModelError, match="--stage train, or --stage val --level 2"):
        convert(write_solver(tmp_path, TWO))
    with pytest.raises(ModelError, match="several nets"):
        convert(write_solver(tmp_path, 'test_iter: 1 test_net: "other.prototxt"'))


def test_the_net_in_the_current_folder_comes_first(tmp_path, monkeypatch, command):
    solver = write_solver(tmp_path / "run", amount=1)
    write_solver(tmp_path / "here", amount=2)
    assert shift_of(solver) == 1
    monkeypatch.chdir(tmp_path / "here")
    assert shift_of(solver) == 2
    assert "read     net.prototxt" in command("convert", solver, "-o", "m.onnx").out


FIELDS = 'mean_file: "m.binaryproto" scale: 0.25'
FEEDERS = {
    "current": f'layer {{ type: "Data" top: "data" transform_param {{ {FIELDS} }} }}',
    "V1": f'layers {{ type: DATA top: "data" data_param {{ {FIELDS} }} transform_param {{}} }}',
    "V1 window": f'layers {{ type: WINDOW_DATA top: "data" window_data_param {{ {FIELDS} }} }}',
}


@pytest.mark.parametrize("name", FEEDERS)
def test_a_transform_is_restored_whole_or_not_at_all(name, tmp_path):
    start = 'layer { type: "ReLU"' if name == "current" else "layers { type: RELU"
    (net := tmp_path / "net.prototxt").write_text(
        f'{FEEDERS[name]} {start} bottom: "data" top: "y" }}'
    )
    shape = {"inputs": {"data": (1, 3, 1, 1)}}
    assert "--mean m.binaryproto --scale 0.25" in convert(net, **shape).warnings[0]
    for options, rest in (({"mean": [1]}, "--scale 0.25"), ({"swap_rb": True}, "--mean m.bin")):
        with pytest.raises(ModelError, match=f"Add {rest}"):
            convert(net, **shape, **options)
    result = convert(net, **shape, mean=[1], scale=1)
    assert (result.warnings, run_onnx(result.model, np.full((1, 3, 1, 1), 5, "f"))[0].max()) == (
        [],
        4,
    )


STREAM = CASES / "caffe-defaults" / "lstm-stream"
STREAM_FILES = STREAM / "net.prototxt", STREAM / "weights.caffemodel"


def test_a_net_carries_its_state_as_caffe_does():
    net = Net(*STREAM_FILES)
    assert (net.inputs, net.outputs) == (["x", "cont"], ["y"])
    for inputs, expected in recorded.read_runs(STREAM):
        assert_same(net.forward(x=inputs["x"], cont=inputs["cont"])["y"].ravel(), expected["y"][1])
    assert list(net.export().states) == ["rnn_h", "rnn_c"]


def test_the_summary_and_verify_know_of_states(command, tmp_path):
    kept, afresh = tmp_path / "kept.onnx", tmp_path / "afresh.onnx"
    assert "--stateless" in command("convert", *STREAM_FILES, "-o", kept).out
    result = json.loads(
        command("convert", *STREAM_FILES, "-o", afresh, "--stateless", "--json").out
    )
    assert (list(result["inputs"]), result["states"]) == (["x", "cont"], {})
    assert verify_onnx(*STREAM_FILES, onnx=kept).passed
    assert verify_onnx(*STREAM_FILES, onnx=afresh, stateless=True).passed
    with pytest.raises(VerificationError, match="--stateless"):
        verify_onnx(*STREAM_FILES, onnx=afresh)
