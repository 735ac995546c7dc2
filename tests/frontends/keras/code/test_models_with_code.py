"""What is refused of subclassed models, cells, activations and spectra, and the advice given."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import dragon_onnx
from dragon_onnx import ModelError
from tests.frontends.keras.code.models import X, lambda_layer, layer, result_of, write
from tests.support.models import ROOT

CASES = ROOT / "tests/conformance/keras-files"
CELL = """import keras
class Cell(keras.layers.Layer):
    state_size = 6
    def call(self, x, states):
        return states[0] + x, [states[0] + x]
"""


def file_with(folder, text):
    (path := folder / "mine.py").write_text(text)
    return [path]


def test_a_subclassed_model_asks_for_its_class():
    with pytest.raises(ModelError, match=r"(?s)subclassed model.*--custom-objects"):
        dragon_onnx.convert(CASES / "k3-subclassed-keras/model.keras")


def test_a_subclassed_model_has_an_input_without_being_told():
    case = CASES / "k3-subclassed-keras"
    graph = dragon_onnx.convert(case / "model.keras", custom_objects=[case / "net.py"]).model.graph
    assert [x.name for x in (*graph.input, *graph.output)] == ["input_1", "y"]


def test_settings_that_a_saved_model_lacks_are_not_taken_from_defaults(tmp_path):
    case = CASES / "k2-subclassed-savedmodel"
    text = (case / "net.py").read_text().replace("__init__(self)", "__init__(self, scale=2)")
    with pytest.raises(ModelError, match=r"does not record the arguments.*scale"):
        dragon_onnx.convert(case / "saved", custom_objects=file_with(tmp_path, text))


def test_a_custom_cell_needs_a_fixed_length_and_the_advice_works(tmp_path):
    rnn = layer("RNN", cell=layer("Cell"), return_sequences=True)
    path, mine = write(tmp_path, rnn, shape=(None, None, 6)), file_with(tmp_path, CELL)
    with pytest.raises(ModelError, match="--custom-objects"):
        dragon_onnx.convert(path)
    with pytest.raises(ModelError, match=r"(?s)fixed number of steps.*--input"):
        dragon_onnx.convert(path, custom_objects=mine)
    y = result_of(path, custom_objects=mine, inputs={"x": X.shape})
    assert_allclose(y, X.cumsum(1), atol=1e-5)


def test_a_lambda_activation_without_code_is_supplied_as_advised(tmp_path):
    path = write(tmp_path, layer("Activation", activation="<lambda>"))
    with pytest.raises(ModelError, match=r"get_custom_objects\(\)\['<lambda>'\]"):
        dragon_onnx.convert(path)
    text = "import keras\nkeras.utils.get_custom_objects()['<lambda>'] = lambda x: x * 3"
    assert_allclose(result_of(path, custom_objects=file_with(tmp_path, text)), X * 3)


@pytest.mark.parametrize("module", [{}, {"module": "keras.layers"}])
def test_a_stock_layer_that_is_left_is_not_said_to_need_code(tmp_path, module):
    with pytest.raises(ModelError, match="this stock layer is not supported") as caught:
        dragon_onnx.convert(write(tmp_path, layer("Hashing", num_bins=3) | module))
    assert "--custom-objects" not in str(caught.value)


@pytest.mark.parametrize(
    "after",
    [
        [],
        [layer("Flatten", data_format=None)],
        [layer("ReLU", max_value=None)],
        [layer("Rescaling", scale=2.0)],
    ],
)
def test_complex_numbers_are_refused_outside_the_functions_that_part_them(tmp_path, after):
    path = write(tmp_path, lambda_layer("f = lambda x: tf.signal.rfft(x)"), *after)
    with pytest.raises(ModelError, match="complex"):
        dragon_onnx.convert(path)


def test_a_spectrogram_follows_a_dynamic_length(tmp_path):
    spectrum = lambda_layer("f = lambda x: tf.abs(tf.signal.stft(x, 4, 2, window_fn=None))")
    frames = np.lib.stride_tricks.sliding_window_view(X, 4, -1)[:, :, ::2]
    y = result_of(write(tmp_path, spectrum, shape=(None, 4, None)))
    assert_allclose(y, np.abs(np.fft.rfft(frames)), atol=1e-5)
