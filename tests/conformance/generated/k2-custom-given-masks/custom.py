import numpy as np
from tensorflow import keras
from tensorflow.keras import backend as K
from tensorflow.keras import layers


class Positive(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return x[:, :, 0] > 0.0


class Given(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = layers.GlobalAveragePooling1D(keepdims=True)

    def call(self, x, mask=None):
        x = x + self.a(x)
        return x * 2.0 if mask is None else x * K.cast(K.expand_dims(mask, -1), "float32")


class Left(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = keras.Sequential([layers.ReLU()])
        self.b = layers.GlobalAveragePooling1D()

    def call(self, x):
        x = x * 2.0
        return self.a(x, mask=x[:, :, 0] > 0.0) + self.b(x)[:, None]


class Inner(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x, by, mask=None):
        x = x * by + 1.0
        return x * 2.0 if mask is None else x * K.cast(K.expand_dims(mask, -1), "float32")


class Outer(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = Inner()

    def call(self, x):
        return self.a(x, by=np.ones(3, "float32"))


class Reader(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = layers.Dropout(0.5)

    def call(self, x):
        mask = getattr(x, "_keras_mask", None)
        x = self.a(x, False) + 1.0
        return x * 2.0 if mask is None else x * K.cast(K.expand_dims(mask, -1), "float32")
