from keras import layers


class Stage_1(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = layers.Dense(3)

    def call(self, x):
        return self.a(x)
