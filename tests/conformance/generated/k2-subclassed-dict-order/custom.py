from tensorflow import keras
from tensorflow.keras import backend as K
from tensorflow.keras import layers


class Mine(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.a = layers.Dense(2)

    def call(self, x):
        return self.a(K.concatenate(list(x.values()), -1))

    def get_config(self):
        return {"name": self.name}
