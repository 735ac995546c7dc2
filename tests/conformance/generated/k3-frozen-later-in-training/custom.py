from keras import layers


class Mine(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = layers.BatchNormalization()

    def call(self, x):
        return self.a(x)
