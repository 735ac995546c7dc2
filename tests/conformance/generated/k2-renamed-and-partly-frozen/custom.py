from tensorflow.keras import backend as K
from tensorflow.keras import layers


def soft(x):
    return x / (1.0 + K.abs(x))


class ShowMask(layers.Layer):
    def call(self, x, mask=None):
        return x * 1.0 if mask is None else x + K.cast(K.expand_dims(mask, -1), "float32")

    def compute_mask(self, inputs, mask=None):
        return None
