from tensorflow.keras import layers


class Mine(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        Mine.count += 1
        self.k = Mine.count

    def call(self, x):
        return x * self.k

    count = 0
