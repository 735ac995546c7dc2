"""Which ONNX form Caffe's recurrent layers take, and what they refuse."""

import numpy as np
import onnx
import pytest

from dragon_onnx import ModelError, convert
from tests.conformance.recorded import caffemodel_bytes
from tests.support.one_layer import one_layer
from tests.support.operators import assert_same, f32, node_types, run_onnx

EXPOSED = "recurrent_param { num_output: 1 expose_hidden: true }"
STARTS_ONCE = """layer { name: "cont" type: "ContinuationIndicator" top: "cont"
    continuation_indicator_param { time_step: 2 batch_size: 1 } }"""


def filled(value):
    return f"""layer {{ name: "cont" type: "DummyData" top: "cont"
        dummy_data_param {{ shape {{ dim: [2, 1] }} data_filler {{ value: {value} }} }} }}"""


def exported(folder, model, blobs):
    (folder / "net.caffemodel").write_bytes(caffemodel_bytes({"subject": list(map(f32, blobs))}))
    convert(model, folder / "net.caffemodel", output=folder / "net.onnx")
    return onnx.load(folder / "net.onnx")


CONTS = {  # id: (the layer that makes cont, its values, whether ONNX's own node serves)
    "starts-once": (STARTS_ONCE, (0, 1), True),
    "continues": (filled(1), (1, 1), True),
    "fades": (filled(0.5), (0.5, 0.5), False),
}
each_cont = pytest.mark.parametrize(("before", "cont", "own_node"), CONTS.values(), ids=list(CONTS))


@each_cont
def test_rnn_with_a_constant_cont(before, cont, own_node, tmp_path):
    inputs = {"x": (2, 1), "cont": None, "static": (1,), "h0": (1, 1, 1)}
    net = one_layer(tmp_path, "RNN", EXPOSED, inputs, ("a", "b"), before)
    model = exported(tmp_path, net, [[[0.1]], [0.2], [[0.3]], [[0.4]], [[0.5]], [0.6]])
    first = np.tanh(0.1 * 1 + 0.2 + 0.3 * -1 + 0.4 * cont[0] * 3)
    second = np.tanh(0.1 * 2 + 0.2 + 0.3 * -1 + 0.4 * cont[1] * first)
    y, last = run_onnx(model, f32([[1], [2]]), f32([-1]), f32([[[3]]]))
    assert_same(y, f32(np.tanh(0.5 * f32([[[first]], [[second]]]) + 0.6)))
    assert_same(last, f32([[[second]]]))
    assert {"RNN", "Scan"} & set(node_types(model)) == {"RNN" if own_node else "Scan"}


@each_cont
def test_lstm_with_a_constant_cont(before, cont, own_node, tmp_path):
    inputs = {"x": (2, 1, 1), "cont": None, "h0": (1, 1, 1), "c0": (1, 1, 1)}
    net = one_layer(tmp_path, "LSTM", EXPOSED, inputs, ("a", "b", "c"), before)
    # The gates are 1/2, 3/4 and 1/4 throughout; only the candidate reads the input and the state.
    biases = [0, np.log(3), -np.log(3), 0]
    model = exported(tmp_path, net, [[[0], [0], [0], [1]], biases, [[0], [0], [0], [2]]])
    h, c = 0.3, 4
    for x, carried in zip((1, -1), cont):
        c = 0.75 * carried * c + 0.5 * np.tanh(x + 2 * carried * h)
        h = 0.25 * np.tanh(c)
    y, *last = run_onnx(model, f32([[[1]], [[-1]]]), f32([[[0.3]]]), f32([[[4]]]))
    assert_same(np.concatenate([y[1:], *last]).ravel(), f32([h, h, c]))
    assert {"LSTM", "Scan"} & set(node_types(model)) == {"LSTM" if own_node else "Scan"}


@pytest.mark.parametrize(
    ("inputs", "says"),
    [
        ({"cont": (2, 3), "h0": (1, 2, 1)}, "cont is 2x3, but its input needs 3x2"),
        ({"cont": (3, 2)}, "2 inputs, but takes 3"),
        ({"cont": (3, 2), "h0": (2, 1)}, "first state is 2x1, but its input needs 1x2x1"),
        ({"cont": (3, 2), "static": (3, 4), "h0": (1, 2, 1)}, "static input"),
    ],
)
def test_bottoms_that_do_not_fit_are_refused(inputs, says, tmp_path):
    net = one_layer(tmp_path, "RNN", EXPOSED, {"x": (3, 2, 1), **inputs}, ("a", "b"))
    with pytest.raises(ModelError, match=says):
        exported(tmp_path, net, [[[1]], [1], [[1]], [[1]], [1]])
