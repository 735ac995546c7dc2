"""Record the cases of tests/conformance/keras-more that the Keras which runs this can make.

    python scripts/record_more_keras_cases.py FOLDER [CASE...]

They need Keras 2.2.4, Keras 2.15 and Keras 3 on TensorFlow, none of which the tests have.
"""

import shutil
import sys
from functools import partial
from pathlib import Path

import keras
import numpy as np
from keras import layers as L

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "conformance"))
import recorded

ERA = "k3" if keras.__version__[0] == "3" else "k215" if hasattr(L, "ConvLSTM1D") else "k22"
FIRST, ALL = {"data_format": "channels_first"}, {"return_sequences": True}
OWN_FORMAT = "model.keras" if ERA == "k3" else "model.h5"
LARGE = 2**20 + 1  # OpenVINO computes a remainder in float32
PLAIN_LSTM = partial(L.LSTM, recurrent_activation="sigmoid")
PLAIN_GRU = partial(L.GRU, recurrent_activation="sigmoid", reset_after=True)
CASES = {}


def case(eras, file, **inputs):
    """Register a function of input tensors, each given as a shape, or as (shape, dtype)."""

    def register(function):
        if ERA in eras.split():
            CASES[f"{ERA}-{function.__name__.replace('_', '-')}"] = function, file, inputs
        return function

    return register


def each(x, *layers):
    results = (layer(x) for layer in layers)
    return [y for ys in results for y in (ys if isinstance(ys, (list, tuple)) else [ys])]


@case("k22 k215 k3", OWN_FORMAT, x=(4, 3, 4, 2), h=(3, 4, 2), valid=((4,), "bool"))
def conv_lstm(x, h, valid):
    """ConvLSTM2D with dilation, both directions and, after Keras 2.2, initial states and masks"""
    masked = {} if ERA == "k22" else {"mask": valid}
    given = {} if ERA == "k22" else {"initial_state": [h, L.Activation("tanh")(h)]}
    return [
        *each(
            x,
            L.ConvLSTM2D(2, (2, 3), strides=2, padding="same", return_state=True, use_bias=False),
            L.ConvLSTM2D(1, 2, dilation_rate=2, activation="relu", go_backwards=True, **ALL),
        ),
        L.Bidirectional(L.ConvLSTM2D(1, 2, **ALL))(x, **masked),
        L.ConvLSTM2D(2, 2, padding="same", **ALL)(x, **given, **masked),
        *([] if masked else [h, valid]),
    ]


@case("k215 k3", OWN_FORMAT, x=(4, 3, 4, 2))
def conv_lstm_pixel_mask(x):
    """a Masking layer gives a ConvLSTM a mask for each pixel"""
    x = L.Masking()(L.ReLU()(x))
    y, h, c = L.ConvLSTM2D(2, 2, padding="same", return_state=True, **ALL)(x)
    return [y, c, L.ConvLSTM2D(2, 1, go_backwards=True, **ALL)(x, initial_state=[h, c], **_mask(x))]


def _mask(x):
    """Keras 3 needs it named beside an initial state."""
    return {"mask": keras.ops.any(keras.ops.not_equal(x, 0), -1)} if ERA == "k3" else {}


@case("k215", "model.h5", x=(4, 3))
def applications(x):
    """the layers of keras.applications, one of which Keras 2 saves as Custom>CustomScaleLayer"""
    from keras.src.applications import convnext, inception_resnet_v2

    scaled = convnext.StochasticDepth(0.5)(convnext.LayerScale(1e-6, 3)(x))
    return [inception_resnet_v2.CustomScaleLayer(0.17)([x, scaled])]


@case("k215", "model.json", x=(5, 2))
def cudnn_weights(x, lstm=PLAIN_LSTM, gru=PLAIN_GRU):
    """plain layers with the weights of CuDNN layers, as Keras's load_weights converts them"""
    y, h, c = lstm(3, return_state=True, go_backwards=True, **ALL)(x)
    y = gru(3, **ALL)(y, initial_state=h)
    return [c, keras.Sequential([L.Bidirectional(lstm(2, **ALL)), L.Bidirectional(gru(4))])(y)]


@case("k22 k215", "model.h5", x=(4, 5, 3), line=(7, 2))
def locally_connected(x, line):
    """every implementation, padding and layout of LocallyConnected"""
    variants = [{}]
    if ERA == "k215":
        variants += [{"implementation": n, "padding": p} for n in (2, 3) for p in ("valid", "same")]
    results = []
    for variant in variants:
        for layout in ({}, FIRST):
            results.append(L.LocallyConnected2D(2, (3, 2), strides=(2, 1), **variant, **layout)(x))
            if ERA == "k215" or not layout:
                results.append(L.LocallyConnected1D(3, 2, strides=2, **variant, **layout)(line))
    return results


def adapted(layer, values):
    layer.adapt(np.array(values))
    return layer


@case("k215 k3", "model.keras", ids=((4,), "int64"), one=((1,), "int64"), x=(4,))
def lookups(ids, one, x):
    """every output mode, and what adapt() learns"""
    tokens, texts = [7, -3, 2, 5, LARGE], [[5, 5, 2], [2, 7, 7], [1, 5, 5]]
    small = L.IntegerLookup(vocabulary=tokens[:3])(ids)
    return [
        *each(
            ids,
            L.IntegerLookup(vocabulary=tokens, mask_token=0, num_oov_indices=3),
            L.IntegerLookup(vocabulary=[0, -1, *tokens], mask_token=0),
            L.IntegerLookup(vocabulary=tokens, mask_token=0, invert=True),
            L.IntegerLookup(vocabulary=tokens, mask_token=0, output_mode="count"),
            L.IntegerLookup(9, vocabulary=tokens, output_mode="multi_hot", pad_to_max_tokens=True),
            L.IntegerLookup(vocabulary=tokens, idf_weights=[1, 2, 3, 4, 6.5], output_mode="tf_idf"),
            adapted(L.IntegerLookup(), texts),
            adapted(L.IntegerLookup(output_mode="tf_idf"), texts),
        ),
        L.IntegerLookup(vocabulary=tokens, output_mode="one_hot")(one),
        L.CategoryEncoding(4)(small),
        L.CategoryEncoding(4, "count")(small, count_weights=x),
        *each(
            x,
            L.Discretization([-1.5, -0.5, 0, 0.25, 1]),
            L.Discretization([0.0], output_mode="count"),
            adapted(L.Discretization(num_bins=5, output_mode="multi_hot"), np.sin(range(99))),
        ),
    ]


@case("k215", "saved", x=(4, 3))
def savedmodel_parts(x):
    """nested, shared, frozen and wrapped layers, stacked cells and attention in a SavedModel"""
    shared = L.Dense(3)
    inner = keras.Sequential([shared, L.BatchNormalization(scale=False, trainable=False)])
    y = L.Bidirectional(L.LSTM(2, **ALL))(inner(shared(x)))
    y = L.TimeDistributed(keras.Sequential([L.Dense(3), L.PReLU()]))(y)
    y = L.RNN([L.GRUCell(2), L.LSTMCell(2), L.GRUCell(3)], **ALL)(L.MultiHeadAttention(2, 2)(y, y))
    y = L.Attention(use_scale=True, score_mode="concat")([L.SeparableConv1D(3, 2)(y), x])
    scaled = adapted(L.Normalization(), np.sin(range(12)).reshape(1, 4, 3))(x)
    return [y * 2, L.LayerNormalization(center=False)(scaled)]


@case("k215", "saved", ids=((4,), "int64"))
def savedmodel_lookups(ids):
    """vocabularies that adapt() learnt, which only a SavedModel's graph holds"""
    texts = [[5, 5, 2], [2, 7, 7], [-3, 5, 5]]
    return each(
        ids,
        adapted(L.IntegerLookup(invert=True, mask_token=0), texts),
        adapted(L.IntegerLookup(output_mode="tf_idf"), texts),
        adapted(L.IntegerLookup(), [-3]),
    )


def drawn(rng, shape, dtype):
    if dtype == "int64":
        return rng.choice([-3, -2, 0, 1, 2, 4, 5, 7, LARGE, LARGE - 1], shape)
    return rng.rand(*shape) < 0.6 if dtype == "bool" else rng.uniform(-2, 2, shape).astype(dtype)


def built(function, specs, rng):
    tensors = [L.Input(shape, dtype=dtype, name=k) for k, (shape, dtype) in specs.items()]
    outputs = [L.Activation("linear", name=f"y{i}")(y) for i, y in enumerate(function(*tensors))]
    model = keras.Model(tensors, outputs)
    for weight in model.trainable_weights:
        values = rng.uniform(-0.7, 0.7, tuple(weight.shape)).astype("float32")
        weight.assign(values) if ERA == "k3" else keras.backend.set_value(weight, values)
    return model


def record(folder, function, file, inputs):
    specs = {k: v if isinstance(v[0], tuple) else (v, "float32") for k, v in inputs.items()}
    rng, files = np.random.RandomState(0), {"model": file}
    model = built(function, specs, rng)
    shutil.rmtree(str(folder), ignore_errors=True)
    folder.mkdir(parents=True)
    if function is cudnn_weights:  # those layers can be built without a GPU, but not run
        from keras.src.layers import CuDNNGRU, CuDNNLSTM

        files["weights"] = "weights.h5"
        twin = built(partial(function, lstm=CuDNNLSTM, gru=CuDNNGRU), specs, rng)
        twin.save_weights(str(folder / files["weights"]))
        model.load_weights(str(folder / files["weights"]))
        (folder / file).write_text(model.to_json())
    elif function is savedmodel_lookups:
        model.save(str(folder / file), save_traces=False)
    else:
        model.save(str(folder / file))
        for unread in folder.glob("*/saved_model.pb"):  # megabytes of TensorFlow's graph
            unread.unlink()
    feeds = {k: drawn(rng, (4, *shape), dtype) for k, (shape, dtype) in specs.items()}
    results = model.predict(list(feeds.values()), verbose=0)
    results = results if isinstance(results, list) else [results]
    recorded.write_case(
        folder,
        [(feeds, {f"y{i}": y for i, y in enumerate(results)})],
        about=function.__doc__,
        oracle=f"Keras {keras.__version__} on {keras.backend.backend()}",
        **files,
    )


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        record(Path(sys.argv[1]) / name, *CASES[name])
