"""Custom layers that hold stock ones, as they are written for TensorFlow 2."""

import tensorflow as tf
from tensorflow.keras import layers


@tf.keras.utils.register_keras_serializable(package="Mine")
class Block(layers.Layer):
    def __init__(self, width, **kwargs):
        super().__init__(**kwargs)
        self.width = width
        self.norm = layers.BatchNormalization()
        self.attention = layers.MultiHeadAttention(num_heads=2, key_dim=3)
        self.mix = tf.keras.Sequential([layers.Dense(width, tf.nn.gelu), layers.Dense(width)])
        self.norms = [layers.LayerNormalization(epsilon=1e-6) for _ in range(2)]
        self.dropout = layers.Dropout(0.1)
        self.gain = tf.Variable(tf.random_normal_initializer()(shape=(width,)), name="gain")

    def call(self, x, training=False):
        x = self.norms[0](x + self.dropout(self.attention(x, x), training=training))
        return self.norm(self.norms[1](x + self.mix(x))) * self.gain

    def get_config(self):
        return dict(super().get_config(), width=self.width)


class Positions(layers.Layer):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.table = layers.Embedding(input_dim=9, output_dim=6)

    def call(self, x):
        return x + self.table(tf.range(start=0, limit=tf.shape(x)[1], delta=1))
