from tensorflow.keras import backend as K
from tensorflow.keras import layers


class Mine(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return x * self.e

    def build(self, shape):
        self.w = self.add_weight("w", (3,), initializer="ones")
        self.e = K.exp(self.w)
