import numpy as np
import tensorflow as tf
from tensorflow import keras


class Mine(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.scales = []
        self.shift = tf.Variable(np.ones(4, "float32"), name="shift")
        self.scales.append(self.add_weight(name="scale", shape=(4,)))

    def call(self, x):
        return x * self.scales[0] + self.shift

    def get_config(self):
        return {"name": self.name}
