from keras import layers


class Mine(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a, self.b = self.add_weight((3,)), self.add_weight((3,))

    def call(self, x):
        return x * self.a + self.b
