from keras import layers
from keras import ops as K


def soft(x):
    return x / (1.0 + K.abs(x))


class ShowMask(layers.Layer):
    def call(self, x, mask=None):
        return x * 1.0 if mask is None else x + K.cast(K.expand_dims(mask, -1), "float32")

    def compute_mask(self, inputs, mask=None):
        return None


class Innerb29id0(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return x * 0.44


class Mineb29id0(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = Innerb29id0(dtype="int32")

    def call(self, x):
        return self.a(x) + K.cast(K.cast(x * 3.0, self.a.dtype), "float32")
