import caffe
import numpy as np


class ShuffleLayer(caffe.Layer):
    def setup(self, bottom, top):
        self.groups = int(self.param_str)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].data.shape)

    def forward(self, bottom, top):
        n, c, h, w = bottom[0].data.shape
        grouped = bottom[0].data.reshape(n, self.groups, c // self.groups, h, w)
        top[0].data[...] = np.transpose(grouped, (0, 2, 1, 3, 4)).reshape(n, c, h, w)

    def backward(self, top, propagate_down, bottom):
        pass
