"""Recurrent operators, against model-written values from their rules."""

import numpy as np
import pytest

from dragon_onnx.core.graph import constant
from dragon_onnx.ops.activation import Clip, Relu
from dragon_onnx.ops.recurrent import GRU, LSTM, Activation, SimpleRNN, recur
from tests.support.operators import KEY_OPSETS, assert_computes, f32, node_types

RELU = Activation(Relu())
# The same function, in a form that ONNX's recurrent nodes do not have.
CLIP = Activation(Clip(low=0))


def column(*values):
    return constant(f32(values)[:, None])


def simple(activation, **settings):
    """h = x + 2 * h + 1."""
    return SimpleRNN(activation, **settings), column(1), column(2), [constant(f32([1]))], "h"


def lstm(activation):
    """The gates are 1, 0.5 and 2 times x, and the candidate is h + 1."""
    weights = column(1, 0.5, 0, 2), column(0, 0, 1, 0), [constant(f32([0, 0, 1, 0]))]
    return LSTM(activation, gate=activation), *weights, "ifco"


def gru(activation, reset_after):
    """The update gate is 0.25, the reset gate 0.5, and the state's candidate bias 4."""
    biases = [constant(f32([0.25, 0.5, 0])), constant(f32([0, 0, 4]))]
    cell = GRU(activation, gate=activation, reset_after=reset_after)
    return cell, column(0, 0, 1), column(0, 0, 2), biases, "zrh"


CASES = {  # id: (cell and weights, x, initial states, control, outputs, final states, node)
    "simple": (simple(RELU), [1, 2, 3], [], None, [2, 7, 18], [18], "RNN"),
    "simple-scan": (simple(CLIP), [1, 2, 3], [], None, [2, 7, 18], [18], "Scan"),
    "reverse": (simple(RELU, reverse=True), [1, 2], [1], None, [12, 5], [12], "RNN"),
    "reverse-scan": (simple(CLIP, reverse=True), [1, 2], [1], None, [12, 5], [12], "Scan"),
    "mask": (simple(RELU, control="mask"), [1, 2, 3], [], [1, 0, 1], [2, 2, 8], [8], "Scan"),
    "carry": (simple(RELU, control="carry"), [1, 2, 3], [1], [1, 0, 1], [4, 3, 10], [10], "Scan"),
    "lstm": (lstm(RELU), [1, 2], [1, 2], None, [6, 68], [68, 17], "LSTM"),
    "lstm-scan": (lstm(CLIP), [1, 2], [1, 2], None, [6, 68], [68, 17], "Scan"),
    "gru": (gru(RELU, False), [2], [4], None, [8.5], [8.5], "GRU"),
    "gru-scan": (gru(CLIP, False), [2], [4], None, [8.5], [8.5], "Scan"),
    "gru-after": (gru(RELU, True), [2], [4], None, [7], [7], "GRU"),
    "gru-after-scan": (gru(CLIP, True), [2], [4], None, [7], [7], "Scan"),
}


@pytest.mark.parametrize("free", [False, (0, 1)], ids=["fixed", "free"])
@pytest.mark.parametrize("opset", KEY_OPSETS)
@pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
def test_kernel_and_export_match_known_values(case, opset, free):
    (cell, *weights, gates), x, states, control, outputs, final, node = case

    def build(x):
        return recur(
            cell,
            x,
            *weights,
            gates=gates,
            states=[column(state) for state in states],
            control=control and column(*control),
        )

    expected = [f32(outputs)[:, None, None], *(np.full((1, 1), v, np.float32) for v in final)]
    model = assert_computes(build, [f32(x)[:, None, None]], expected, opset, free)
    assert node in node_types(model)
