import caffe
import numpy as np


class GateLayer(caffe.Layer):
    """The product of two maps, followed by the first where the second is high."""

    def setup(self, bottom, top):
        self.threshold = float(self.param_str)

    def reshape(self, bottom, top):
        x = bottom[0]
        top[0].reshape(x.num, 2 * x.channels, x.height, x.width)

    def forward(self, bottom, top):
        x, gate, half = bottom[0].data, bottom[1].data, bottom[0].channels
        top[0].data[:, :half] = x * gate
        top[0].data[:, half:] = np.where(gate > self.threshold, x, -1.0)
