"""Custom objects as they were written for Keras 1."""

from keras import backend as K
from keras import initializations
from keras.engine.topology import Layer


class AttentionPooling(Layer):
    def __init__(self, **kwargs):
        self.init = initializations.get("glorot_uniform")
        self.supports_masking = True
        super().__init__(**kwargs)

    def build(self, input_shape):
        self.b = K.zeros((1,), name="b")
        self.W = self.init((input_shape[-1], 1), name="W")
        self.trainable_weights = [self.W, self.b]

    def call(self, x, mask=None):
        scores = K.exp(K.tanh(K.squeeze(K.dot(x, self.W), 2) + self.b[0]))
        if mask is not None:
            scores *= K.cast(mask, K.floatx())
        scores /= K.sum(scores, axis=1, keepdims=True) + K.epsilon()
        return K.sum(x * K.expand_dims(scores), axis=1)

    def compute_mask(self, x, mask=None):
        return None

    def get_output_shape_for(self, input_shape):
        return input_shape[0], input_shape[-1]
