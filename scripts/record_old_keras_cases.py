"""Record conformance cases from standalone Keras, 0.3.3 to 2.3, with its own interpreter (3.6):

    KERAS_BACKEND=theano OLD_PYTHON scripts/record_old_keras_cases.py FOLDER [MODEL...]

It writes FOLDER/MODEL-VERSION-BACKEND for each model below that this release can build and run.
"""

import sys
from importlib import import_module
from pathlib import Path

import h5py
import keras
import numpy as np
from keras import backend as K
from keras import layers as L
from keras.models import Model, Sequential

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.conformance import recorded

BACKEND = K._BACKEND if keras.__version__ < "2" else K.backend()
ON_THEANO = BACKEND == "theano"
KERAS0, KERAS1, KERAS2 = {}, {}, {}

if keras.__version__ < "1.1" and not ON_THEANO:  # TensorFlow 0.12 has moved this module
    K.tf.python.control_flow_ops = import_module("tensorflow.python.ops.control_flow_ops")


def listed(table):
    return lambda function: table.setdefault(function.__name__, function)


def fan(shape, *paths, dtype="float32"):
    """Make a model with an output for each layer, or list of layers, on one input."""
    x, outputs = L.Input(shape=shape, name="x" if dtype == "float32" else "tokens", dtype=dtype), []
    for path in filter(None, paths):
        outputs.append(x)
        for layer in path if isinstance(path, list) else [path]:
            outputs[-1] = layer(outputs[-1])
    return Model(x, outputs)


def tokens(*paths):
    table = L.Embedding(7, 3, mask_zero=True, input_length=6)
    return fan((6,), *([table, *path] for path in paths), dtype="int32")


@listed(KERAS0)
def pictures():
    first = L.Convolution2D(3, 2, 3, border_mode="same", input_shape=(2, 7, 6), activation="relu")
    layers = [L.BatchNormalization(0.1, axis=1), L.ZeroPadding2D(), L.MaxPooling2D(), L.Flatten()]
    return Sequential([first, *layers, L.Dense(3), L.PReLU(), L.Highway(), L.Reshape((1, 3))])


@listed(KERAS0)
def text():
    layers = [L.Embedding(7, 3, input_length=6), L.Convolution1D(3, 2), L.MaxPooling1D()]
    layers += [L.GRU(2, return_sequences=True, go_backwards=True), L.TimeDistributedDense(2)]
    return Sequential([*layers, L.LSTM(2), L.Dropout(0.5), L.Activation("softmax")])


def windows(ordering):
    o, paths = {"dim_ordering": ordering}, []
    for mode in ("same", "valid"):
        paths += [
            L.Convolution2D(3, 3, 3, border_mode=mode, subsample=(2, 2), activation="tanh", **o),
            L.Convolution2D(2, 2, 4, border_mode=mode, subsample=(1, 3), **o),
            L.MaxPooling2D((2, 3), (2, 2), border_mode=mode, **o),
            L.AveragePooling2D((3, 4), (2, 1), border_mode=mode, **o),
        ]
    paths.append(
        [L.ZeroPadding2D((1, 2), **o), L.UpSampling2D((2, 1), **o), L.Flatten(), L.Dense(2)]
    )
    return fan((3, 8, 7) if ordering == "th" else (8, 7, 3), *paths)


def later_windows(ordering):
    o, first = {"dim_ordering": ordering}, ordering == "th"

    def deconvolution(window, size, mode, stride):
        shape = (None, 2, *size) if first else (None, *size, 2)
        return L.Deconvolution2D(2, *window, shape, border_mode=mode, subsample=stride, **o)

    return fan(
        (2, 6, 5) if first else (6, 5, 2),
        L.AtrousConvolution2D(2, 2, 3, atrous_rate=(2, 2), border_mode="same", **o),
        deconvolution((3, 3), (12, 9), "same", (2, 2)),
        deconvolution((2, 3), (13, 11), "valid", (2, 2)),
        None if ON_THEANO else deconvolution((4, 2), (12, 10), "same", (2, 2)),
        deconvolution((3, 3), (9, 7), "full", (2, 2)) if ON_THEANO else None,
        None if ON_THEANO else L.SeparableConvolution2D(4, 2, 3, depth_multiplier=2, **o),
        [L.ZeroPadding2D((1, 0, 2, 3), **o), L.Cropping2D(((0, 1), (2, 1)), **o)],
        [L.ZeroPadding2D({"top_pad": 2, "right_pad": 1}, **o), L.GlobalAveragePooling2D(**o)],
        [L.PReLU(shared_axes=[1, 2]), L.SReLU(shared_axes=[2]), L.SpatialDropout2D(0.5, **o)],
    )


def volumes(ordering):
    o = {"dim_ordering": ordering}
    return fan(
        (2, 4, 5, 4) if ordering == "th" else (4, 5, 4, 2),
        L.Convolution3D(2, 2, 3, 2, border_mode="same", **o),
        [L.ZeroPadding3D((1, 0, 1), **o), L.Convolution3D(3, 2, 1, 3, subsample=(2, 1, 1), **o)],
        [L.UpSampling3D((1, 2, 1), **o), L.MaxPooling3D((2, 2, 2), **o)],
    )


def local(ordering):
    shape = (2, 4, 5) if ordering == "th" else (4, 5, 2)
    return fan(shape, L.LocallyConnected2D(3, 2, 3, subsample=(2, 1), dim_ordering=ordering))


def conv_lstm(ordering):
    shape = (3, 2, 4, 5) if ordering == "th" else (3, 4, 5, 2)
    settings = {"border_mode": "same", "return_sequences": True, "dim_ordering": ordering}
    return fan(shape, L.ConvLSTM2D(2, 2, 3, **settings))


for _make in (windows, later_windows, volumes, local, conv_lstm):
    for _ordering in ("th", "tf"):
        KERAS1[f"{_make.__name__}_{_ordering}"] = lambda f=_make, o=_ordering: f(o)


@listed(KERAS1)
def sequences():
    return fan(
        (7, 3),
        L.Convolution1D(3, 4, border_mode="same", subsample_length=2),
        [L.ZeroPadding1D(2), L.Convolution1D(2, 3), L.UpSampling1D(2), L.MaxPooling1D(3, 2)],
        L.AveragePooling1D(2, border_mode="same" if keras.__version__ > "1.2" else "valid"),
        [L.SimpleRNN(2, return_sequences=True, go_backwards=True), L.GRU(3, dropout_W=0.5)],
        [L.LSTM(2, return_sequences=True), L.TimeDistributedDense(2, activation="softmax")],
        [L.TimeDistributed(L.Dense(2)), L.Permute((2, 1)), L.Reshape((14,)), L.RepeatVector(2)],
    )


@listed(KERAS1)
def later_sequences():
    return fan(
        (7, 3),
        L.AtrousConvolution1D(2, 2, atrous_rate=3, border_mode="same", bias=False),
        L.Convolution1D(2, 2, border_mode="full") if ON_THEANO else None,
        [L.ZeroPadding1D((2, 0)), L.Cropping1D((1, 2)), L.GlobalAveragePooling1D()],
        [L.SpatialDropout1D(0.5), L.LocallyConnected1D(2, 3, subsample_length=2)],
        [L.Masking(), L.LSTM(3, consume_less="mem", inner_activation="sigmoid", unroll=True)],
        [L.GlobalMaxPooling1D(), L.Highway(bias=False), L.MaxoutDense(2, bias=False)],
        [L.TimeDistributedDense(2, bias=False), L.Flatten(), L.Dense(2, bias=False)],
    )


@listed(KERAS1)
def activations():
    return fan(
        (5,),
        *(L.Activation(name) for name in ("softplus", "hard_sigmoid", "softmax")),
        *(L.LeakyReLU(0.25), L.PReLU(), L.ELU(0.5), L.ThresholdedReLU(0.25), L.SReLU()),
        [L.GaussianNoise(1), L.GaussianDropout(0.5), L.Dropout(0.5), L.ParametricSoftplus()],
        *(L.Highway(activation="relu"), L.MaxoutDense(2, 3)),
    )


@listed(KERAS1)
def batch_norms():
    modes = (0, 1, 2) if keras.__version__ >= "1.0.4" else (0, 1)
    layers = [L.BatchNormalization(0.1, mode, -1 if mode == 1 else 1) for mode in modes]
    return fan((3, 4), *layers)


@listed(KERAS1)
def merges():
    a, b = L.Input((4, 3), name="a"), L.Input((4, 3), name="b")
    rows = [L.Flatten()(x) for x in (a, b)]
    outputs = [L.merge([a, b], mode="dot", dot_axes=axes) for axes in (1, (2, 2), -1)]
    outputs += [L.merge(rows, mode="cos", dot_axes=1), L.merge([a, b], mode="cos", dot_axes=2)]
    outputs += [L.merge([a, b, a], mode=mode, concat_axis=1) for mode in ("ave", "concat")]
    return Model([a, b], outputs)


@listed(KERAS1)
def masks():
    return tokens(
        [L.Bidirectional(L.LSTM(2, return_sequences=True)), L.TimeDistributed(L.Dense(2))],
        [L.TimeDistributed(L.Dense(2)), L.Bidirectional(L.GRU(2), merge_mode="sum")],
        [L.GRU(2, return_sequences=True, consume_less="gpu", go_backwards=True), L.LSTM(2)],
    )


@listed(KERAS1)
def nested():
    """Frozen layers and statistics come last among a nested model's weights."""
    inner = Sequential([L.Dense(3, input_dim=3, trainable=False), L.BatchNormalization()])
    inner.add(L.Dense(3))
    steps = Sequential([L.TimeDistributed(inner, input_shape=(4, 3)), L.LSTM(2), L.Highway()])
    return fan((4, 3), [steps, L.Dense(2)])


def branch(name, *layers):
    return Sequential([L.InputLayer(input_shape=(3,), name=name), *layers])


@listed(KERAS1)
def branches():
    shared = L.Dense(2)
    pair = [branch("a", L.Dense(3), shared), branch("b", L.BatchNormalization(), shared)]
    left = Sequential([L.Merge(pair, mode="mul"), L.Dense(3)])
    right = fan((4,), [L.Dense(2), L.Dense(2)])
    return Sequential([L.Merge([left, right], mode="concat"), L.Highway(), L.MaxoutDense(2)])


@listed(KERAS2)
def branches2():
    """Keras 2 has Merge until 2.1, and loses the weights of one within another."""
    pair = [branch("a", L.Dense(2), L.BatchNormalization()), branch("b", L.Dense(3))]
    return Sequential([L.Merge(pair, mode="concat"), L.Highway(), L.MaxoutDense(2)])


@listed(KERAS1)
def repeated():
    """A Sequential that has the same layers twice."""
    dense, leaky = L.Dense(3), L.LeakyReLU(0.25)
    layers = [L.Dense(3), leaky, dense, L.Dense(3), leaky, dense, L.Dense(2)]
    return branch("x", *layers)


@listed(KERAS2)
def nested2():
    """Until Keras 2.2.3, a Sequential is saved as a list, without its name."""
    inner = Sequential([L.Dense(3, input_dim=3, trainable=False), L.BatchNormalization()])
    steps = Sequential([L.TimeDistributed(inner, input_shape=(4, 3)), L.LSTM(2)])
    return branch("x", L.RepeatVector(4), steps, L.Dense(2))


@listed(KERAS2)
def windows2():
    paths = []
    for mode in ("same", "valid"):
        paths += [
            L.Conv2D(2, (2, 3), strides=(1, 2), padding=mode),
            L.Conv2D(2, (3, 2), dilation_rate=(2, 3), padding=mode),
            L.Conv2DTranspose(2, 3, strides=2, padding=mode),
            L.MaxPooling2D((2, 5), 2, padding=mode),
            L.AveragePooling2D((3, 2), (2, 1), padding=mode),
        ]
    return fan((8, 7, 3), *paths, [L.Reshape((8, 21)), L.Conv1D(2, 3, padding="causal")])


@listed(KERAS2)
def later_windows2():
    return fan(
        (6, 5, 2),
        L.SeparableConv2D(3, 3, strides=2, padding="same", depth_multiplier=2),
        L.SeparableConv2D(2, (2, 4), padding="same"),
        L.DepthwiseConv2D((2, 3), padding="same", depth_multiplier=2),
        L.Conv2DTranspose(2, 3, strides=2, padding="same", output_padding=(0, 1)),
        L.Conv2DTranspose(2, 3, strides=2, padding="full") if ON_THEANO else None,
        None if ON_THEANO else L.UpSampling2D(interpolation="bilinear"),
        [L.Reshape((3, 4, 5, 1)), L.Conv3D(2, (2, 3, 2), padding="same"), L.Conv3DTranspose(2, 2)],
    )


@listed(KERAS2)
def conv_lstm2():
    return fan((3, 4, 5, 2), L.ConvLSTM2D(2, (2, 3), padding="same"))


@listed(KERAS2)
def foreign_weights():
    """Its weights are marked as the other backend's, and loaded again."""
    inner = Sequential([L.Conv2D(2, (2, 3), strides=2, padding="same", input_shape=(4, 5, 2))])
    volume = [L.TimeDistributed(inner), L.ConvLSTM2D(2, 2, return_sequences=True), L.Conv3D(2, 1)]
    return fan(
        (3, 4, 5, 2),
        volume,
        [L.Conv3D(2, 2), L.Conv3DTranspose(2, 2)],
        [
            L.Reshape((6, 5, 4)),
            L.SeparableConv2D(4, 3),
            L.DepthwiseConv2D(2),
            L.Conv2DTranspose(2, 3),
        ],
        [L.Reshape((12, 10)), L.Conv1D(2, 3), L.LocallyConnected1D(2, 3)],
    )


@listed(KERAS2)
def products():
    a, b = L.Input((2, 3, 3), name="a"), L.Input((2, 3, 3), name="b")
    rows = [L.Flatten()(x) for x in (a, b)]
    return Model([a, b], [L.dot([a, b], 3), L.dot([a, b], (3, 2)), L.dot(rows, 1, normalize=True)])


@listed(KERAS2)
def first_states():
    x, state = L.Input((6,), dtype="int32", name="tokens"), L.Input((2,), name="state")
    steps = L.Embedding(7, 3, mask_zero=True, input_length=6)(x)
    outputs = [
        L.GRU(2, return_sequences=True, unroll=unroll)(steps, initial_state=state)
        for unroll in (False, True)
    ]
    both = L.Bidirectional(L.LSTM(2, return_sequences=True))
    return Model([x, state], [*outputs, both(steps, initial_state=[state] * 4)])


@listed(KERAS2)
def stacked_cells():
    def stack(**settings):
        return L.RNN([L.GRUCell(2), L.SimpleRNNCell(2), L.LSTMCell(2)], **settings)

    return tokens(
        [stack()],
        [stack(go_backwards=True)],
        [stack(return_sequences=True, go_backwards=True)],
        [stack(return_sequences=True, unroll=True)],
        [L.Bidirectional(stack(return_sequences=True))],
    )


@listed(KERAS2)
def masks2():
    return tokens(
        [L.Bidirectional(L.GRU(2, return_sequences=True), merge_mode="ave"), L.Softmax()],
        [L.TimeDistributed(L.Dense(2)), L.GlobalAveragePooling1D()],
        [L.Bidirectional(L.SimpleRNN(2, return_sequences=True, unroll=True))],
    )


def name_of(tensor):
    layer, call, _ = tensor._keras_history
    return layer.name + (f"_call{call + 1}" if call and len(nodes_of(layer)) > 1 else "")


def nodes_of(layer):
    return getattr(layer, "_inbound_nodes", None) or layer.inbound_nodes


def randomize(layers, random):
    """What is not trained may be a variance, so it is above zero."""
    pairs = []
    for layer in layers:
        for variables, low in ((layer.trainable_weights, -1), (layer.non_trainable_weights, 0.3)):
            for x in variables:
                shape = x.get_value().shape if ON_THEANO else x.get_shape().as_list()
                pairs.append((x, random.uniform(low, 1, shape).astype("f")))
    if hasattr(K, "batch_set_value"):
        K.batch_set_value(pairs)
    else:
        for pair in pairs:
            K.set_value(*pair)


def draw(shape, is_text, random):
    if is_text:
        return np.int32([[0, 0, 3, 1, 0, 2], [4, 5, 6, 0, 0, 0], [1, 0, 2, 3, 4, 5]])
    return random.uniform(-2, 2, (3, *shape[1:])).astype("f")


def run(model, random):
    inputs = {
        name_of(x): draw(x._keras_shape, name_of(x) == "tokens", random) for x in model.inputs
    }
    results = model.predict_on_batch(list(inputs.values()))
    return inputs, dict(
        zip(map(name_of, model.outputs), results if model.outputs[1:] else [results])
    )


def run_keras0(model, random):
    """Its layers have no names of their own; the first and the last are the first of a kind."""
    first, last = model.layers[0], model.layers[-1]
    x = draw(first.input_shape, isinstance(first, L.Embedding), random)
    model.compile("sgd", "mse")
    return {f"{first.name}_1_input": x}, {f"{last.name}_1": model.predict(x).astype("f")}


def record(name, make, root):
    if hasattr(K, "clear_session"):  # TensorFlow slows down as its graph grows
        K.clear_session()
    random, model = np.random.RandomState(0), make()
    randomize(getattr(model, "flattened_layers", model.layers), random)
    folder = root / f"{name.replace('_', '-')}-{keras.__version__}-{BACKEND}"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.json").write_text(model.to_json())
    model.save_weights(str(folder / "weights.h5"), overwrite=True)
    if make is foreign_weights:
        with h5py.File(str(folder / "weights.h5"), "r+") as file:
            file.attrs["backend"] = b"tensorflow" if ON_THEANO else b"theano"
        model.load_weights(str(folder / "weights.h5"))
    inputs, outputs = (run_keras0 if name in KERAS0 else run)(model, random)
    oracle = f"Keras {keras.__version__} on {BACKEND}"
    files = {"model": "model.json", "weights": "weights.h5"}
    about = f"`{name}` in scripts/record_old_keras_cases.py"
    if name in KERAS0:  # whose weights' names tell nothing
        files["args"] = ["--backend", BACKEND]
    recorded.write_case(folder, [(inputs, outputs)], about=about, oracle=oracle, **files)


if __name__ == "__main__":
    models = (KERAS0, KERAS1, KERAS2)[int(keras.__version__[0])]
    for chosen in sys.argv[2:] or models:
        try:
            record(chosen, models[chosen], Path(sys.argv[1]))
        except Exception as error:  # each release lacks some of the layers
            print(f"skipped {chosen} in {keras.__version__}: {error!r:.150}", flush=True)
