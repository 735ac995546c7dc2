"""Small models that between them use every layer and setting. For Keras 2 and 3.

Variants that take the same input are outputs of one model, since each model costs a compilation.
"""

import keras
import numpy as np
from keras import layers as L

from tests.frontends.keras.oracle import IS_KERAS2, VOCABULARY

FIRST = {"data_format": "channels_first"}
ALL = {"return_sequences": True}
MODELS = {}


def model(*shapes, when=True, **named):
    """Register a function of input tensors. A named input is a shape, or (shape, dtype)."""

    def register(function):
        def make():
            specs = {**{f"x{i}": shape for i, shape in enumerate(shapes)}, **named}
            specs = {k: v if isinstance(v[0], tuple) else (v, "float32") for k, v in specs.items()}
            inputs = [L.Input(shape, dtype=dtype, name=k) for k, (shape, dtype) in specs.items()]
            return keras.Model(inputs if inputs[1:] else inputs[0], function(*inputs))

        if when:
            MODELS[function.__name__] = make
        return function

    return register


def whole_model(function):
    MODELS[function.__name__] = function
    return function


def each(x, *layers):
    results = (layer(x) for layer in layers)
    return [y for ys in results for y in (ys if isinstance(ys, list | tuple) else [ys])]


def stock(name, *arguments, **settings):
    """A list that holds the layer, if this Keras has it."""
    return [getattr(L, name)(*arguments, **settings)] if hasattr(L, name) else []


def embed(tokens, width=4):
    return L.Embedding(VOCABULARY, width, mask_zero=True)(tokens)


@model((5,), (None, 4))
def dense(row, steps):
    return [
        *each(row, L.Dense(3), L.Dense(2, "softmax", use_bias=False)),
        *each(
            steps,
            L.Dense(3, "relu"),
            L.EinsumDense("abc,cde->abde", (None, 2, 3), bias_axes="d", activation="tanh"),
            L.EinsumDense("...x,xy->...y", 3, bias_axes="y"),
            L.EinsumDense("abc,dc->adb", (3, None)),
        ),
    ]


@model((6,))
def activations(x):
    names = [name for name in dir(keras.activations) if name[0] != "_"]
    names = sorted(set(names) - {"get", "serialize", "deserialize", "threshold"})
    return each(x, *map(L.Activation, [*names, "leaky_relu", "log_softmax"]))


@model((3, 4, 5))
def activation_layers(x):
    return each(
        x,
        L.ReLU(),
        L.ReLU(2.0),
        L.ReLU(negative_slope=0.1),
        L.ReLU(2.0, 0.1, 0.5),
        L.ReLU(threshold=1.0),
        L.LeakyReLU(),
        L.LeakyReLU(0.05),
        L.ELU(0.5),
        L.PReLU(),
        L.PReLU(shared_axes=[1, 2]),
        L.Softmax(1),
        L.Softmax([1, 2]),
        L.Dense(2, activation=L.LeakyReLU(0.4)),
        *stock("ThresholdedReLU", 0.7),
    )


@model((None, 4))
def convolution_1d(x):
    return each(
        x,
        L.Conv1D(3, 3, padding="causal", dilation_rate=2),
        L.Conv1D(4, 2, 2, "same", groups=2, activation="relu"),
        L.DepthwiseConv1D(3, 2, "same", depth_multiplier=2),
        L.SeparableConv1D(3, 2, padding="same", dilation_rate=2, depth_multiplier=2),
        L.Conv1DTranspose(2, 3, 2, "same"),
        L.Conv1DTranspose(2, 2, 3, use_bias=False),
    )


@model((None, None, 4))
def convolution_2d(x):
    return each(
        x,
        L.Conv2D(3, (3, 2), (2, 3), "same"),
        L.Conv2D(3, 2, padding="same", dilation_rate=(2, 3), use_bias=False),
        L.Conv2D(6, 3, groups=2, activation="softmax"),
        L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2),
        L.DepthwiseConv2D((2, 3), dilation_rate=2, use_bias=False),
        L.SeparableConv2D(3, 3, 2, "same", depth_multiplier=2, activation="elu"),
    )


@model((None, 5, 2))
def convolution_transposed(x):
    return each(
        x,
        L.Conv2DTranspose(3, (3, 4), 2, "same"),
        L.Conv2DTranspose(3, (1, 2), 3, "same"),
        L.Conv2DTranspose(3, (2, 5), (3, 2)),
        L.Conv2DTranspose(3, 3, 2, output_padding=(1, 0)),
        L.Conv2DTranspose(3, (3, 4), 2, "same", output_padding=1),
        L.Conv2DTranspose(3, 3, 3, "same", output_padding=(0, 2)),
        L.Conv2DTranspose(3, (2, 3), padding="same", dilation_rate=2),
    )


@model((4, 5, 6, 2))
def volumes(x):
    return each(
        x,
        L.Conv3D(3, (2, 3, 2), (1, 2, 2), "same"),
        L.Conv3DTranspose(2, 3, 2, "same"),
        L.MaxPooling3D(2, padding="same"),
        L.AveragePooling3D(3, 2, "same"),
        L.GlobalAveragePooling3D(),
        L.GlobalMaxPooling3D(keepdims=True),
        L.UpSampling3D((1, 2, 3)),
        L.ZeroPadding3D((1, 0, 2)),
        L.Cropping3D(((1, 0), (0, 2), (1, 1))),
        L.BatchNormalization(),
    )


@model((4, 7, 6), (3, 8), when=not IS_KERAS2)  # TensorFlow runs most of these only on a GPU
def channels_first(image, steps):
    return [
        *each(
            image,
            L.Conv2D(3, 3, 2, "same", activation="softmax", **FIRST),
            L.DepthwiseConv2D(3, depth_multiplier=2, **FIRST),
            L.SeparableConv2D(3, 2, **FIRST),
            L.Conv2DTranspose(2, 3, 2, "same", **FIRST),
            L.MaxPooling2D(**FIRST),
            L.AveragePooling2D(3, 2, "same", **FIRST),
            L.GlobalAveragePooling2D(**FIRST),
            L.UpSampling2D((2, 3), **FIRST),
            L.ZeroPadding2D(((1, 2), (0, 3)), **FIRST),
            L.Cropping2D((1, 2), **FIRST),
            L.Flatten(**FIRST),
            L.Resizing(5, 9, **FIRST),
            L.CenterCrop(4, 3, **FIRST),
        ),
        *each(steps, L.Conv1D(2, 3, padding="causal", **FIRST), L.GlobalMaxPooling1D(**FIRST)),
    ]


@model((None, None, 3), (None, 3))
def pooling(image, steps):
    return [
        *each(
            image,
            L.MaxPooling2D(),
            L.MaxPooling2D((3, 2), (2, 3), "same"),
            L.AveragePooling2D(3, 2, "same"),
            L.AveragePooling2D((2, 3), 1, "same"),
            L.GlobalAveragePooling2D(keepdims=True),
            L.GlobalMaxPooling2D(),
        ),
        *each(
            steps,
            L.MaxPooling1D(3, 2),
            L.AveragePooling1D(2, padding="same"),
            L.GlobalAveragePooling1D(),
        ),
    ]


@model((3, 4, 6), (5,))
def normalization(x, row):
    return [
        *each(
            x,
            L.BatchNormalization(epsilon=0.1),
            L.BatchNormalization(1, scale=False),
            L.BatchNormalization(center=False),
            L.LayerNormalization(),
            L.LayerNormalization([1, 2, 3], scale=False),
            L.LayerNormalization([1, 3], center=False),
            L.LayerNormalization(2, center=False, scale=False),
            L.GroupNormalization(2),
            L.GroupNormalization(-1, scale=False),
            L.GroupNormalization(3, axis=1),
            L.UnitNormalization([1, 2]),
            L.Rescaling(1 / 255, -1),
            L.Rescaling([1, 2, 3, 4, 5, 6], [0.5] * 6),
            L.Normalization(),
            L.Normalization(axis=None, mean=2.0, variance=3.0),
            L.Normalization(axis=1, mean=[1, 2, 3], variance=[4, 5, 6], invert=True),
            L.Normalization(axis=(1, 3)),
            *stock("RMSNormalization"),
            L.BatchNormalization(axis=[1, 3])
            if IS_KERAS2
            else L.LayerNormalization(rms_scaling=True),
        ),
        L.BatchNormalization()(row),
    ]


@model((3, 4))
def batch_statistics(x):
    """Keras 3.16 keeps the flag for the layers that run later."""
    y = L.BatchNormalization()(L.BatchNormalization()(x), training=True)
    y = L.BatchNormalization()(L.BatchNormalization(trainable=False)(y * y))
    return keras.Sequential([L.BatchNormalization()])(y * y, training=False)


@model((3, 4), (3, 4), (4,))
def merging(a, b, row):
    return [
        *each([a, b, a], L.Add(), L.Multiply(), L.Average(), L.Concatenate(), L.Concatenate(1)),
        *each([a, b], L.Subtract(), L.Maximum(), L.Minimum(), L.Dot(1), L.Dot(-1, normalize=True)),
        *each([a, row], L.Add(), L.Dot((2, 1))),
        L.Dot((1, 2))([row, a]),
        L.Dot(1, normalize=True)([row, row]),
    ]


@model((None, 6, 2), (None, 3), (4,))
def reshaping(image, steps, row):
    return [
        *each(
            image,
            L.Flatten(),
            L.Reshape((-1, 4)),
            L.Permute((3, 1, 2)),
            L.ZeroPadding2D(((1, 2), (0, 3))),
            L.Cropping2D(((1, 2), (0, 3))),
            L.UpSampling2D((2, 3)),
            L.UpSampling2D((3, 2), interpolation="bilinear"),
            L.Resizing(5, 8),
            L.CenterCrop(3, 4),
        ),
        *each(steps, L.ZeroPadding1D((1, 2)), L.Cropping1D((2, 0)), L.UpSampling1D(3)),
        L.RepeatVector(3)(row),
    ]


@model((6, 9, 2))
def resizing(x):
    methods = ("nearest", "bilinear", "bicubic", "lanczos3", "lanczos5")
    return each(
        x,
        *(L.Resizing(4, 13, method) for method in methods),
        L.UpSampling2D((2, 3), interpolation="bicubic"),
        L.Resizing(4, 4, crop_to_aspect_ratio=True),
        L.CenterCrop(8, 4),
        L.RandomCrop(4, 4),
    )


@model((4, 4, 3))
def training_only(x):
    return each(
        x,
        L.Dropout(0.5, (None, 1, 1, 3)),
        L.SpatialDropout2D(0.5),
        L.GaussianNoise(1.0),
        L.GaussianDropout(0.5),
        L.AlphaDropout(0.5),
        L.ActivityRegularization(0.1),
        L.RandomFlip(),
        L.RandomRotation(0.2),
        L.RandomZoom(0.2),
        L.RandomTranslation(0.2, 0.2),
        L.RandomContrast(0.2),
        L.RandomBrightness(0.2),
    )


@model((None, 3))
def recurrent(x):
    return each(
        x,
        L.SimpleRNN(4, **ALL),
        L.SimpleRNN(4, "relu", use_bias=False, go_backwards=True),
        L.LSTM(4, return_state=True),
        L.LSTM(4, go_backwards=True, dropout=0.5, **ALL),
        L.LSTM(4, "swish", "hard_sigmoid", **ALL),
        L.GRU(4, return_state=True, **ALL),
        L.GRU(4, reset_after=False, go_backwards=True),
        L.GRU(4, "linear", "hard_sigmoid", reset_after=False, use_bias=False),
        L.RNN(L.GRUCell(4), **ALL),
    )


@model((None, 3), (4,), (4,))
def initial_states(x, h, c):
    _, *encoded = L.LSTM(4, return_state=True)(x)
    return [
        L.LSTM(4, **ALL)(x, initial_state=encoded),
        L.GRU(4)(x, initial_state=h),
        *L.Bidirectional(L.LSTM(4, return_state=True))(x, initial_state=[h, c, c, h]),
    ]


@model((None, 3), padded_tokens=(5,))
def stacked_cells(x, tokens):
    def stack(**settings):
        return L.RNN([L.LSTMCell(3), L.SimpleRNNCell(2), L.GRUCell(3), L.LSTMCell(2)], **settings)

    return [
        stack()(x),
        stack(go_backwards=True, **ALL)(embed(tokens)),
        L.Bidirectional(stack(**ALL))(x),
    ]


@model((4, 4, 2))
def spectral_normalization(x):
    return each(x, *map(L.SpectralNormalization, [L.Dense(3), L.Conv2D(2, 3, use_bias=False)]))


@model((5, 3))
def half_frozen(x):
    layer = L.Bidirectional(L.LSTM(2))
    layer.forward_layer.trainable = False
    return layer(x)


@model((4,))
def repeated_output(x):
    y = L.Dense(3)(x)
    return [y, y, L.Dense(2)(y)]


@model((None, 3))
def bidirectional(x):
    return each(
        x,
        L.Bidirectional(L.LSTM(3, **ALL)),
        L.Bidirectional(L.GRU(3), "sum"),
        L.Bidirectional(L.SimpleRNN(3, **ALL), "ave"),
        L.Bidirectional(L.SimpleRNN(3), "mul"),
        L.Bidirectional(L.GRU(3, return_state=True, **ALL), None),
        L.Bidirectional(L.LSTM(3, **ALL), backward_layer=L.GRU(3, go_backwards=True, **ALL)),
    )


@model((3, 5, 4, 2))
def time_distributed(x):
    net = keras.Sequential(
        [L.Input((5, 4, 2)), L.Conv2D(3, 2), L.BatchNormalization(), L.Flatten(), L.Dense(2)]
    )
    return each(x, *map(L.TimeDistributed, [L.Dense(3), L.Conv2D(2, 3), L.MaxPooling2D(), net]))


@model(padded_tokens=(None,), padded=(None, 3))
def masked_recurrent(tokens, steps):
    x, state = embed(tokens), L.Dense(3)(L.GlobalMaxPooling1D()(steps))
    return [
        *each(
            x,
            L.LSTM(3, return_state=True, **ALL),
            L.GRU(3, go_backwards=True, **ALL),
            L.SimpleRNN(3, zero_output_for_mask=True),
            L.Bidirectional(L.LSTM(3, **ALL)),
            L.Bidirectional(L.GRU(3)),
            L.GlobalAveragePooling1D(),
        ),
        L.GRU(3, **ALL)(x, initial_state=state),
        L.LSTM(3)(L.Masking()(steps)),
    ]


@model(padded_tokens=((5,), "int32"))
def mask_propagation(tokens):
    """An average shows whether the layer before it passed the mask on."""
    passed = each(
        embed(tokens),
        L.Dense(3),
        L.Dropout(0.5),
        L.Identity(),
        L.Activation("tanh"),
        L.PReLU(),
        L.BatchNormalization(),
        L.LayerNormalization(),
        L.UnitNormalization(),
        L.Rescaling(2.0),
        L.Normalization(),
        L.EinsumDense("abc,cd->abd", (None, 3)),
        L.Conv1D(3, 1),
        L.Reshape((5, 4)),
        L.SimpleRNN(3, **ALL),
        L.Bidirectional(L.SimpleRNN(3, **ALL)),
        L.TimeDistributed(L.Dense(3)),
        keras.Sequential([L.Dense(3)]),
        lambda x: x * 2.0,
    )
    return [L.GlobalAveragePooling1D()(y) for y in passed]


@model(padded_tokens=(5,), padded_tokens2=(5,), plain=(5, 4))
def mask_merging(first, second, plain):
    a, b = embed(first), embed(second)
    kinds = L.Add, L.Multiply, L.Maximum, L.Minimum, L.Concatenate
    merged = [kind()([a, other]) for kind in kinds for other in (b, plain)]
    merged.append(L.Concatenate(1)([a, b]))
    return merged + [L.GlobalAveragePooling1D()(y) for y in merged]


@model((5, 3), (3,), valid=((5,), "bool"))
def explicit_masks(x, state, valid):
    return [
        L.SimpleRNN(3, go_backwards=True, **ALL)(x, initial_state=state, mask=valid),
        L.SimpleRNN(3, unroll=True, **ALL)(x, initial_state=state, mask=valid),
        L.Bidirectional(L.SimpleRNN(3))(x, initial_state=[state, state], mask=valid),
        L.Softmax()(x[:, :, 0], mask=valid),
    ]


@model((None, 4), (5, 3), (2, 3, 4))
def attention(x, memory, grid):
    return [
        L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        L.MultiHeadAttention(2, 3, 5, 0.1, use_bias=False, output_shape=(2, 3))(
            x, memory, memory * 2.0
        ),
        *L.MultiHeadAttention(2, 3)(query=x, value=memory, return_attention_scores=True),
        *L.MultiHeadAttention(2, 3)(grid, grid, return_attention_scores=True),
        L.MultiHeadAttention(2, 3, attention_axes=(2,))(grid, grid),
        L.Attention(use_scale=True)([x, x], use_causal_mask=True),
        L.Attention(use_scale=True, score_mode="concat")([x, x]),
        L.AdditiveAttention()([x, x, x * 0.5]),
    ]


@model((5, 4), allowed=((5, 5), "bool"), padded_tokens=(5,))
def masked_attention(x, allowed, tokens):
    a, b, c = (embed(tokens) for _ in range(3))
    return [
        L.MultiHeadAttention(2, 3)(x, x, attention_mask=allowed, use_causal_mask=True),
        L.MultiHeadAttention(2, 3)(a, a),
        L.MultiHeadAttention(2, 3, dropout=0.1)(b, b, use_causal_mask=True),
        L.Attention()([c, c]),
    ]


@model(padded_tokens=(None,))
def transformer(tokens):
    x = L.Dropout(0.1)(embed(tokens))
    attended = L.MultiHeadAttention(2, 3)(x, x)
    y = L.LayerNormalization()(L.Add()([x, attended]))
    return [L.GlobalAveragePooling1D()(one) for one in (y, attended, L.Dense(2)(x), x)]


@model((None, 4), (4,))
def python_operators(x, row):
    return [
        *(x + x, x * 0.5, 2 - x, x / 3, 1 / (abs(x) + 1), -x, x**2, x // 2, x % 2, x > 0.5),
        *(x[:, 1:], x[:, -1], x[:, ::-2, 1:3], x[:, 0, None], x + row[:, None], x[:, :-1, 2]),
        x * np.array([1, 2, 3, 4], "float32"),
    ]


@model((None, 4), (4, 4, 4), counts=((3,), "int32"), when=not IS_KERAS2)
def keras_ops(x, image, counts):
    ops = keras.ops
    size = ops.abs(x) + 1
    return [
        *each(size, ops.sqrt, ops.rsqrt, ops.log, ops.log1p, ops.log2, ops.square, ops.exp),
        *each(x, ops.sin, ops.tanh, ops.erf, ops.floor, ops.round, ops.sign, ops.stop_gradient),
        *each(x, ops.relu, ops.sigmoid, ops.gelu, ops.leaky_relu, ops.hard_sigmoid, ops.softmax),
        *(f(x, 1) for f in (ops.sum, ops.mean, ops.max, ops.min, ops.var, ops.std, ops.argmax)),
        *(ops.logsumexp(x, -1, True), ops.any(x > 2, 1), ops.normalize(x), ops.elu(x, 0.5)),
        *(ops.clip(x, -1, 2), ops.where(x > 0, x, 0.5), ops.maximum(x, 0.2), ops.cast(x, "int32")),
        *(ops.concatenate([x, size], 1), ops.stack([x, size], -1), *ops.split(x, [1], 2)),
        *(ops.expand_dims(x, 1), ops.transpose(x, (0, 2, 1)), ops.moveaxis(image, 1, -1)),
        *(ops.reshape(image, (-1, 8, 8)), ops.tile(x, (1, 2)), ops.repeat(x, 2, 1), ops.flip(x, 1)),
        *(ops.pad(x, [[0, 0], [1, 2], [2, 0]], mode) for mode in ("reflect", "symmetric")),
        ops.pad(x, [[0, 0], [1, 2], [2, 0]], constant_values=1.5),
        *(ops.matmul(x, ops.swapaxes(x, 1, 2)), ops.einsum("bij,bkj->bik", x, size)),
        *(
            ops.take(x, [3, 0], 2),
            ops.zeros_like(x) + ops.ones_like(x),
            *ops.unstack(image, axis=1),
        ),
        *(ops.cumsum(x, 1), *ops.top_k(x, 2), ops.roll(x, 1, 1), *ops.moments(x, [1])),
        *(ops.norm(x, axis=-1), ops.norm(x, 1, 1, True), ops.dot(x, np.eye(4, 2, dtype="f"))),
        ops.tensordot(image, np.ones((4, 4, 2), "float32")),
        ops.take_along_axis(size, ops.argmax(x, 1, keepdims=True), 1),
        *(counts * 2, counts / 2, counts + 0.5, (counts - 4) // 3, ops.one_hot(counts, VOCABULARY)),
        *(
            ops.image.resize(image, (3, 6), antialias=True),
            x[..., :2],
            keras.activations.relu(x, 0.1),
        ),
    ]


@model((None, 4), (4, 4, 4), counts=((3,), "int32"), when=IS_KERAS2)
def tensorflow_ops(x, image, counts):
    import tensorflow as tf

    size, shape = tf.abs(x) + 1, tf.shape(x)
    reductions = tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.math.reduce_std, tf.argmax
    return [
        *each(size, tf.sqrt, tf.math.rsqrt, tf.math.log, tf.square, tf.exp, tf.identity),
        *each(
            x, tf.nn.relu, tf.nn.relu6, tf.sigmoid, tf.tanh, tf.nn.gelu, tf.nn.swish, tf.nn.softmax
        ),
        *(f(x, axis=1) for f in reductions),
        *(tf.nn.leaky_relu(x, 0.1), tf.nn.l2_normalize(x, -1), tf.nn.softplus(x), tf.round(x)),
        *(tf.clip_by_value(x, -1, 2), tf.where(x > 0, x, 0.5), tf.cast(x, tf.int32)),
        *(tf.concat([x, size], 1), tf.stack([x, size], -1), *tf.split(x, [1, -1], 2)),
        *(tf.squeeze(tf.expand_dims(x, 1), 1), tf.transpose(x, [0, 2, 1]), tf.reverse(x, [1])),
        *(tf.reshape(x, [shape[0], shape[1] * 2, 2]), x[:, : shape[1] // 2], tf.tile(x, [1, 2, 1])),
        *(tf.pad(x, [[0, 0], [1, 2], [2, 0]], mode) for mode in ("CONSTANT", "REFLECT")),
        *(tf.matmul(x, size, transpose_b=True), tf.gather(x, [3, 0], axis=2), tf.add_n([x, size])),
        *(tf.image.resize(image, (3, 6)), tf.nn.depth_to_space(image, 2), tf.zeros_like(x) + 1),
        *(counts / 2, (counts - 4) // 3, tf.one_hot(counts, VOCABULARY), tf.constant([2.0]) * x),
        *(tf.cumsum(x, 1, True, True), *tf.nn.top_k(x, 2), *tf.nn.moments(x, [1])),
        *(tf.roll(x, 1, 1), tf.norm(x, axis=-1), tf.tensordot(x, size, [[2], [2]])),
        *(tf.fill(shape, 2.0), tf.zeros((shape[0], 2), tf.int32), tf.ones(shape)),
        *(tf.range(shape[1]), tf.range(1, shape[1], 2), tf.linalg.matrix_transpose(x)),
        *(tf.image.flip_left_right(image), tf.image.flip_up_down(image), tf.atan2(x, size)),
        *(keras.backend.batch_flatten(image), tf.ensure_shape(x, (None, None, 4))),
        L.Activation(tf.nn.log_softmax)(x),
        *(keras.backend.mean(x, -1), tf.divide(x, size)),
    ]


@whole_model
def sequential():
    return keras.Sequential(
        [
            L.Input((6, 5, 2)),
            L.Conv2D(3, 3),
            keras.Sequential([L.BatchNormalization(), L.ReLU(), L.Flatten()]),
            L.Dense(4),
        ]
    )


def block(shared, name):
    x = L.Input((4,))
    y = L.BatchNormalization()(L.Dense(4, trainable=False)(x))
    return keras.Model(x, L.Dense(4)(shared(y)), name=name)


@model((4,), (4,))
def nested_and_shared(a, b):
    shared = L.Dense(4, "tanh")
    first, second = block(shared, "first"), block(shared, "second")
    x, z = L.Input((4,)), L.Input((4,))
    outer = keras.Model([x, z], [second(x), L.Dense(2)(z)])
    return [first(shared(first(a))), *outer([shared(b), a])]


@whole_model
def dictionaries():
    b, a = L.Input((3,), name="b"), L.Input((4,), name="a")
    inner = keras.Model({"b": b, "a": a}, {"z": L.Dense(2)(a), "y": L.Dense(5)(b)})
    b, a = L.Input((3,), name="b"), L.Input((4,), name="a")
    results = inner({"b": b, "a": a})
    return keras.Model(
        {"b": b, "a": a}, {"second": L.Dense(2)(results["y"]), "first": results["z"]}
    )


@model(padded_tokens=((6,), "int32"))
def cropping_nothing(tokens):
    """On JAX its result is its input, mask and all."""
    return L.GlobalAveragePooling1D()(L.Cropping1D(0)(embed(tokens)))
