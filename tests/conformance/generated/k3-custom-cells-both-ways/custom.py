from keras import layers
from keras import ops as K


class Early(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.w = self.add_weight((3,))

    def call(self, x, states):
        h = K.tanh(x * self.w + states[0] * self.u)
        return h, [h]

    state_size = output_size = 3

    def build(self, shape):
        self.u = self.add_weight((3,))


class Frozen(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)

    def call(self, x, states):
        h = K.tanh(x * self.w + states[0] * self.u)
        return h, [h]

    state_size = output_size = 3

    def build(self, shape):
        self.w, self.u = (self.add_weight((3,), trainable=x) for x in (False, True))
