import tensorflow as tf
from tensorflow.keras import layers


class Block(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.lstm = tf.compat.v1.keras.layers.LSTM(2)
        self.gru = tf.compat.v1.keras.layers.GRU(2)

    def call(self, x):
        return self.lstm(x) + self.gru(x)
