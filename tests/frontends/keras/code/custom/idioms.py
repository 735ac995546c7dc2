"""Custom layers for Keras 2, each with a way of writing that is common in published ones."""

import numpy as np
import tensorflow as tf
from keras import backend as K
from keras import constraints, initializers, layers, regularizers
from keras.layers import InputSpec, Layer


class ChannelScale(Layer):
    """Makes its variables by hand, and keeps its input's shape in an InputSpec."""

    def __init__(self, weights=None, axis=-1, **kwargs):
        self.axis, self.initial_weights = axis, weights
        self.start = initializers.get("ones")
        super().__init__(**kwargs)

    def build(self, input_shape):
        self.input_spec = [InputSpec(shape=input_shape)]
        shape = (int(input_shape[self.axis]),)
        self.gain = K.variable(self.start(shape), name=f"{self.name}_gain")
        self.shift = K.variable(np.zeros(shape), name=f"{self.name}_shift")
        self._trainable_weights = [self.gain, self.shift]

    def call(self, x, mask=None):
        shape = [1] * len(self.input_spec[0].shape)
        shape[self.axis] = self.input_spec[0].shape[self.axis]
        return K.reshape(self.gain, shape) * x + K.reshape(self.shift, shape)


class InstanceNorm(Layer):
    def build(self, input_shape):
        self.input_spec = InputSpec(ndim=len(input_shape))
        self.gamma = self.add_weight(
            shape=(input_shape[-1],),
            name="gamma",
            initializer=initializers.RandomNormal(1.0, 0.02),
            regularizer=regularizers.get(None),
            constraint=constraints.get("non_neg"),
        )
        self.built = True

    def call(self, inputs, training=None):
        axes = list(range(len(K.int_shape(inputs))))
        del axes[-1], axes[0]
        spread = K.std(inputs, axes, keepdims=True) + 1e-3
        return (inputs - K.mean(inputs, axes, keepdims=True)) / spread * self.gamma


class GroupNorm(Layer):
    def call(self, inputs):
        known, sizes = K.int_shape(inputs), K.shape(inputs)
        grouped = K.reshape(inputs, K.stack([sizes[0], sizes[1], sizes[2], 2, known[3] // 2]))
        mean, variance = tf.nn.moments(grouped, [1, 2, 4])
        mean, variance = (z[:, None, None, :, None] for z in (mean, variance))
        return K.reshape((grouped - mean) / K.sqrt(variance + 1e-5), sizes)


class Mirror(Layer):
    def call(self, x, mask=None):
        if K.image_data_format() != "channels_last":
            raise ValueError("it needs the channels last")
        return tf.pad(x, [[0, 0], [1, 1], [2, 2], [0, 0]], "REFLECT")

    def compute_output_shape(self, shape):
        return shape[0], shape[1] + 2, shape[2] + 4, shape[3]


class DropPath(Layer):
    """Draws random numbers that only training uses."""

    def call(self, x, training=None):
        kept = tf.floor(0.8 + K.random_uniform([K.shape(x)[0], 1, 1], dtype=x.dtype))
        return K.in_train_phase(x / 0.8 * kept, x * 2, training=training)


class Routing(Layer):
    def build(self, input_shape):
        self.kernel = self.add_weight(
            name="kernel", shape=(1, int(input_shape[-1]), 6), initializer="glorot_uniform"
        )

    def call(self, u):
        votes = K.reshape(K.conv1d(u, self.kernel), (K.shape(u)[0], K.shape(u)[1], 2, 3))
        votes = K.permute_dimensions(votes, (0, 2, 1, 3))
        scores = K.zeros_like(votes[:, :, :, 0])
        for _ in range(2):
            y = tf.einsum("bni,bnid->bnd", K.softmax(scores, 1), votes)
            y /= K.sqrt(K.sum(K.square(y), -1, keepdims=True) + K.epsilon())
            scores += tf.einsum("bnd,bnid->bni", y, votes)
        return y


class CausalAttention(Layer):
    def call(self, x):
        depth = tf.cast(tf.shape(x)[-1], tf.float32)
        scores = tf.matmul(x, x, transpose_b=True) / tf.math.sqrt(depth)
        steps = tf.shape(x)[1]
        scores += (1 - tf.linalg.band_part(tf.ones((steps, steps)), -1, 0)) * -1e9
        return tf.matmul(tf.nn.softmax(scores, axis=-1), x)


class Sinusoids(Layer):
    def build(self, input_shape):
        steps, width = map(int, input_shape[1:])
        angles = np.arange(steps)[:, np.newaxis] / np.power(100, np.arange(width) // 2 / width)
        angles[:, 0::2], angles[:, 1::2] = np.sin(angles[:, 0::2]), np.cos(angles[:, 1::2])
        self.table = tf.cast(angles[np.newaxis, ...], dtype=tf.float32)

    def call(self, x):
        return x + self.table[:, : tf.shape(x)[1], :]


class Excite(Layer):
    def build(self, input_shape):
        self.pool = layers.GlobalAveragePooling2D()
        self.down = layers.Dense(2, activation="relu", kernel_initializer=initializers.Ones())
        self.up = layers.Conv2D(input_shape[-1], 1, kernel_regularizer=regularizers.l2(0.1))
        self.width = self.down.compute_output_shape(self.pool.compute_output_shape(input_shape))[-1]

    def call(self, x):
        summary = layers.Reshape((1, 1, self.width))(self.down(self.pool(x)))
        return layers.multiply([x, layers.Activation("sigmoid")(self.up(summary))])


class Encoder(Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.both = layers.Bidirectional(layers.LSTM(2, return_sequences=True))
        self.each = layers.TimeDistributed(layers.Dense(3, activation="tanh"))
        self.last = layers.GRU(3, return_sequences=True, return_state=True)
        self.attend = layers.AdditiveAttention()

    def call(self, x):
        steps, state = self.last(self.each(self.both(x)))
        return self.attend([state[:, None], steps])


EXAMPLES = [
    *((kind, "image") for kind in (ChannelScale, InstanceNorm, GroupNorm, Mirror, Excite)),
    *((kind, "x") for kind in (DropPath, Routing, CausalAttention, Sinusoids, Encoder)),
]
NOT_STANDALONE = ("Excite", "Encoder")  # it does not store the weights of inner layers
