"""Custom objects as they are written for Keras 2, standalone or in TensorFlow."""

import keras.backend as K
from keras import activations, initializers, regularizers
from keras.layers import InputSpec, Layer

SHIFT = 3.0


def hard_swish(x):
    return x * K.relu(x + SHIFT, max_value=6.0) / 6.0


def swish(x):
    return x * K.sigmoid(1.5 * x)


class AttentionPooling(Layer):
    def __init__(self, units=4, activation="tanh", regularizer=None, **kwargs):
        super().__init__(**kwargs)
        self.units, self.activation = units, activations.get(activation)
        self.initializer = initializers.get("glorot_uniform")
        self.regularizer = regularizers.get(regularizer)
        self.input_spec = InputSpec(ndim=3)
        self.supports_masking = True

    def build(self, input_shape):
        # Made first and stored last, since it is not trained.
        self.offset = self.add_weight(
            name="offset", shape=(self.units,), initializer="zeros", trainable=False
        )
        self.kernel = self.add_weight(
            name="kernel",
            shape=(int(input_shape[-1]), self.units),
            initializer=self.initializer,
            regularizer=self.regularizer,
        )
        self.context = self.add_weight(name="context", shape=(self.units,), initializer="ones")
        super().build(input_shape)

    def call(self, x, mask=None):
        hidden = self.activation(K.dot(x, self.kernel) + self.offset)
        scores = K.exp(K.sum(hidden * self.context, axis=-1))
        if mask is not None:
            scores *= K.cast(mask, K.floatx())
        scores /= K.sum(scores, axis=1, keepdims=True) + K.epsilon()
        return K.sum(x * K.expand_dims(scores), axis=1)

    def compute_mask(self, inputs, mask=None):
        return None

    def compute_output_shape(self, input_shape):
        return input_shape[0], input_shape[-1]

    def get_config(self):
        return dict(super().get_config(), units=self.units)


class L1Distance(Layer):
    def call(self, pair):
        return K.abs(pair[0] - pair[1])

    def compute_output_shape(self, input_shape):
        return input_shape[0]


class MaskNegative(Layer):
    """Masks the steps whose first value is below 0."""

    def call(self, x):
        return x * 2

    def compute_mask(self, inputs, mask=None):
        return K.greater(inputs[:, :, 0], 0.0)


class Softmax(Layer):
    """Over the steps, unlike the stock layer."""

    def call(self, x):
        return K.softmax(x, axis=1)
