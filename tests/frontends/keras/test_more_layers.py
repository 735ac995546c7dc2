"""ConvLSTM, grouped attention, encodings and keras.applications' layers, against Keras 3."""

import numpy as np
import pytest

keras = pytest.importorskip("keras", minversion="3.16", reason="needs the test-keras extra")

from keras import layers as L  # noqa: E402
from keras.src.applications.convnext import ConvNeXt, LayerScale, StochasticDepth  # noqa: E402
from keras.src.applications.inception_resnet_v2 import CustomScaleLayer  # noqa: E402

import dragon_onnx  # noqa: E402
from tests.frontends.keras import oracle  # noqa: E402
from tests.frontends.keras.agreement import assert_agrees  # noqa: E402
from tests.frontends.keras.catalog import ALL, FIRST, each, embed  # noqa: E402
from tests.support.operators import run_onnx  # noqa: E402

pytestmark = pytest.mark.slow


def conv_lstm():
    line, volume = L.Input((None, 2, 6), name="line"), L.Input((3, 3, 2, 4, 2), name="volume")
    results = [
        *each(
            line,
            L.ConvLSTM1D(3, 2, 2, "same", return_state=True, **FIRST),
            L.ConvLSTM1D(2, 3, dilation_rate=2, go_backwards=True, use_bias=False, **FIRST, **ALL),
        ),
        L.ConvLSTM1D(3, 2, activation="softmax")(line),
        L.ConvLSTM3D(2, (2, 1, 3), recurrent_activation="hard_sigmoid", activation="elu")(volume),
    ]
    return keras.Model([line, volume], results)


def grouped_attention():
    tokens, other = L.Input((6,), dtype="int32", name="padded"), L.Input((5, 4), name="other")
    x, grouped = embed(tokens), L.GroupQueryAttention
    results = [
        L.GlobalAveragePooling1D()(grouped(3, 4, 2)(x, x)),
        *grouped(2, 3, 1, use_gate=True, use_bias=False)(x, other, return_attention_scores=True),
        grouped(2, 6, 3, sliding_window=2)(other, other, other * 2, use_causal_mask=True),
        grouped(2, 2, 2, dropout=0.5)(other, x),
        L.GlobalAveragePooling1D()(x),
    ]
    return keras.Model([tokens, other], results)


def encodings():
    tokens, x = L.Input((3, 2), dtype="int32", name="tokens"), L.Input((None,), name="x")
    modes = ("one_hot", "multi_hot", "count")
    results = [
        *each(tokens, *(L.CategoryEncoding(5, mode) for mode in modes)),
        *each(x, *(L.Discretization([-1, 0.5, 2], output_mode=mode) for mode in ("int", *modes))),
        *each(x, *(L.Discretization(np.linspace(-2, 2, n).tolist()) for n in (1, 2, 8, 100))),
    ]
    return keras.Model([tokens, x], results)


def applications():
    x = L.Input((4, 3), name="x")
    scaled = StochasticDepth(0.5)(LayerScale(1e-6, 3)(x))
    return keras.Model(x, CustomScaleLayer(0.17)([x, scaled]))


def convnext():
    settings = {"input_shape": (32, 32, 3), "classes": 3, "classifier_activation": None}
    return ConvNeXt([1, 2, 1, 1], [2, 3, 4, 4], 0.1, weights=None, weights_name=None, **settings)


@pytest.mark.parametrize("make", [conv_lstm, grouped_attention, encodings, applications, convnext])
def test_export_gives_keras_numbers(make, tmp_path):
    model = oracle.build(make)
    runs = oracle.runs_of(model)
    for file_format in oracle.FORMATS:
        dragon_onnx.convert(*oracle.save(model, tmp_path, file_format), tmp_path / "out.onnx")
        assert_agrees(tmp_path / "out.onnx", runs)


def test_a_stateful_conv_lstm_goes_on_from_the_state_that_it_gave(tmp_path):
    x = L.Input((3, 5, 4, 2), batch_size=2, name="x")
    model = oracle.build(lambda: keras.Model(x, L.ConvLSTM2D(3, 2, stateful=True, name="y")(x)))
    dragon_onnx.convert(*oracle.save(model, tmp_path, "keras"), tmp_path / "out.onnx")
    h = c = np.zeros((2, 4, 3, 3), np.float32)
    for clip in np.random.default_rng(0).uniform(-1, 1, (2, *x.shape)).astype(np.float32):
        y, h, c = run_onnx(tmp_path / "out.onnx", x=clip, y_h=h, y_c=c)
        # On JAX, only an eager call keeps the state.
        np.testing.assert_allclose(y, model(clip), atol=1e-5)


@pytest.mark.parametrize("file_format", oracle.FORMATS)
def test_bfloat16_weights_are_widened_exactly(file_format, tmp_path):
    x, dense = L.Input((3,), name="x"), L.Dense(2, dtype="bfloat16", use_bias=False)
    model = keras.Model(x, dense(x))
    kernel = np.float32([[1.5, -2], [2.0**-100, 3 * 2.0**100], [0, -0.375]])
    dense.kernel.assign(kernel)
    files = oracle.save(model, tmp_path, file_format)
    dragon_onnx.convert(*files, tmp_path / "out.onnx", ignore_fields=["dtype"])
    assert np.array_equal(run_onnx(tmp_path / "out.onnx", x=np.eye(3, dtype="f"))[0], kernel)
