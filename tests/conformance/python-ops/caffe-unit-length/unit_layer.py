import ast

import caffe
import numpy as np


class UnitLengthLayer(caffe.Layer):
    """Scale every row to a given length; the second top holds the lengths before."""

    def setup(self, bottom, top):
        if len(bottom) != 1 or len(top) != 2:
            raise ValueError("needs one bottom and two tops")
        self.params = ast.literal_eval(self.param_str)

    def reshape(self, bottom, top):
        top[0].reshape(*bottom[0].shape)
        top[1].reshape(bottom[0].num)

    def forward(self, bottom, top):
        x = bottom[0].data
        length = np.sqrt(np.sum(x * x, axis=1) + self.params["eps"])
        top[0].data[...] = self.params["scale"] * x / length[:, None]
        top[1].data[:] = length
