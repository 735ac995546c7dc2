from keras import backend as K
from keras import layers


def soft(x):
    return x / (1.0 + K.abs(x))


class ShowMask(layers.Layer):
    def call(self, x, mask=None):
        return x * 1.0 if mask is None else x + K.cast(K.expand_dims(mask, -1), "float32")

    def compute_mask(self, inputs, mask=None):
        return None


class B501Cl0N2(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.value = self.add_weight(name="b501cl0n1", shape=(4,), initializer="ones")
        self.supports_masking = True

    def build(self, input_shape):
        self._base = (
            layers.BatchNormalization(),
            layers.SimpleRNN(4, return_sequences=True, trainable=False),
        )
        self._base[0].build((None, 6, 4))
        self._trainable_weights += self._base[0].trainable_weights
        self._non_trainable_weights += self._base[0].non_trainable_weights
        self._base[1].build((None, 6, 4))
        self._trainable_weights += self._base[1].trainable_weights
        self._non_trainable_weights += self._base[1].non_trainable_weights
        self.built = True

    def call(self, x, mask=None):
        x = K.tanh(self._base[1](x)) + 0.5 * x
        x = K.tanh(x * self.value + 0.3) + 0.5 * x
        x = K.tanh(self._base[0](x)) + 0.5 * x
        return x if mask is None else x * K.cast(K.expand_dims(mask, -1), "float32")


class Mineb655id1(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return x[:, 1:]

    def compute_mask(self, x, mask=None):
        return None if mask is None else mask[:, 1:]
