"""A layer as pycaffe runs it."""

import caffe
import numpy as np


class ChannelGate(caffe.Layer):
    """Damp the channels whose mean is negative."""

    def setup(self, bottom, top):
        self.damping = float(self.param_str)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)

    def forward(self, bottom, top):
        x = bottom[0].data
        top[0].data[...] = np.where(x.mean(axis=(2, 3), keepdims=True) < 0, x * self.damping, x)
