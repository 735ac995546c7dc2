"""Stateful layers over several calls, against Keras's own."""

import numpy as np
import pytest

keras = pytest.importorskip("keras", reason="the test-keras extra is not installed")

import dragon_onnx  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.support.models import uniform  # noqa: E402
from tests.support.operators import assert_same, run_onnx  # noqa: E402

pytestmark = pytest.mark.slow

L = keras.layers
NAMED = {"stateful": True, "name": "rnn"}
LAYERS = {  # the layers, and the states that they keep
    "lstm": (lambda: [L.LSTM(4, **NAMED)], ["rnn_h", "rnn_c"]),
    "masked gru": (lambda: [L.Masking(), L.GRU(4, return_sequences=True, **NAMED)], ["rnn_h"]),
    "both ways": (
        lambda: [L.Bidirectional(L.SimpleRNN(4, stateful=True), name="rnn")],
        ["rnn_forward_h", "rnn_backward_h"],
    ),
    "stacked": (
        lambda: [L.RNN([L.GRUCell(4), L.LSTMCell(2)], **NAMED)],
        ["rnn_cell0_h", "rnn_cell1_h", "rnn_cell1_c"],
    ),
}


def built(name):
    return oracle.build(
        lambda: keras.Sequential([L.Input((5, 3), 2, name="x"), *LAYERS[name][0]()])
    )


@pytest.mark.parametrize("file_format", oracle.FORMATS)
@pytest.mark.parametrize("name", LAYERS)
def test_a_stream_goes_on_from_call_to_call(name, file_format, tmp_path):
    model = built(name)
    result = dragon_onnx.convert(*oracle.save(model, tmp_path, file_format))
    assert result.states == {state: f"{state}_out" for state in LAYERS[name][1]}
    states = {state: np.zeros(result.inputs[state].shape, "f") for state in result.states}
    for call in range(3):
        x = uniform(2, 5, 3, seed=call)
        x[0, :2] = 0
        y, *last = run_onnx(result.model, x=x, **states)
        assert_same(y, np.asarray(model(x)))
        states = dict(zip(states, last))


def test_a_live_model_keeps_its_state_and_stateless_starts_afresh():
    model, twin, x = built("lstm"), built("lstm"), uniform(2, 5, 3)
    first, second = (np.asarray(twin(x)) for _ in range(2))
    model(x)
    assert dragon_onnx.convert(model).states
    afresh = dragon_onnx.convert(model, stateless=True)
    assert_same(run_onnx(afresh.model, x)[0], first)
    assert_same(np.asarray(model(x)), second)


def test_a_stateful_layer_that_is_called_twice_is_refused():
    x, rnn = L.Input((5, 4), 2), L.SimpleRNN(4, return_sequences=True, **NAMED)
    with pytest.raises(dragon_onnx.ModelError, match="more than once"):
        dragon_onnx.convert(keras.Model(x, rnn(rnn(x))))
