"""Custom objects as they are written for Keras 3."""

import keras
from keras import layers, ops
from keras.ops import tanh

SCALE = 4.0


def hard_swish(x):
    return x * ops.clip(x + 2, 0, 4) / SCALE


def halve(x):
    return x / 2


@keras.saving.register_keras_serializable()
class AttentionPooling(layers.Layer):
    def __init__(self, units=4, **kwargs):
        super().__init__(**kwargs)
        self.units = units

    def build(self, shape):
        self.offset = self.add_weight((self.units,), "zeros", trainable=False, name="offset")
        self.kernel = self.add_weight(shape=(shape[-1], self.units), name="kernel")
        self.context = self.add_weight(shape=(self.units,), name="context")

    def call(self, x, mask=None):
        scores = ops.sum(tanh(x @ self.kernel + self.offset) * self.context, axis=-1)
        if mask is not None:
            scores = ops.where(mask, scores, -1e9)
        return ops.einsum("bt,btc->bc", ops.softmax(scores), x)

    def compute_mask(self, inputs, mask=None):
        return None


class L1Distance(layers.Layer):
    def call(self, left, right):
        return ops.abs(left - right)


class Tokens(layers.Layer):
    """Its inner layer makes a mask."""

    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.words, self.places = layers.Embedding(7, 6, mask_zero=True), layers.Embedding(9, 6)

    def build(self, shape):
        self.words.build(shape)
        self.places.build(shape)

    def call(self, tokens):
        return self.words(tokens) + self.places(ops.arange(ops.shape(tokens)[-1]))

    def compute_mask(self, inputs, mask=None):
        return ops.not_equal(inputs, 0)


class Block(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.norm = layers.BatchNormalization()
        self.attention = layers.MultiHeadAttention(2, 3)
        self.mix = keras.Sequential([layers.Dense(6, hard_swish), layers.Dense(6, "relu")])
        self.norms = [layers.LayerNormalization() for _ in range(2)]

    def call(self, x):
        x = self.norms[0](x + self.attention(x, x))
        return self.norm(self.norms[1](x + self.mix(x)))


class Gain(layers.Dense):
    def call(self, x):
        return super().call(x) * self.units
