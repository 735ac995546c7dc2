from collections import OrderedDict, namedtuple

from tensorflow.keras import backend as K
from tensorflow.keras import layers

Pair = namedtuple("Pair", "z a")


class Joined(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return K.concatenate(list(x.values()), -1)


class Numbered(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return {10: x * 2.0, 9: K.tanh(x)}


class Ordered(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return OrderedDict(z=x * 2.0, a=K.tanh(x))


class Named(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return Pair(x * 2.0, K.tanh(x))


class Second(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x, inputs):
        return x * 2.0 - inputs


class First(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x):
        return x[0] * 2.0
