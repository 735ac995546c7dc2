from tensorflow import keras
from tensorflow.keras import layers


class Mine(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = layers.Dense(2)

    def call(self, x):
        return self.a(x["first"] - x["other"] * 2.0)
