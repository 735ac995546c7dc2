import math
import operator
import sys

import caffe
import numpy as np


class Drawn(caffe.Layer):
    def reshape(self, bottom, top):
        pass

    def forward(self, bottom, top):
        x, y = bottom[0].data, bottom[1].data
        k = 7
        r = x[:, [0, 2], ..., 1]
        r = np.atleast_1d(r)
        top[0].reshape(*r.shape)
        top[0].data[...] = r
        k = 7
        r = x.copy()
        v = r.flat[2:5]
        v += 1
        r = np.atleast_1d(r)
        top[1].reshape(*r.shape)
        top[1].data[...] = r
        k = 7
        r = v = np.float32(x.max())
        v += 1
        z = np.zeros(1)
        z[0] = r
        r = np.atleast_1d(r)
        top[2].reshape(*r.shape)
        top[2].data[...] = r
        k = 7
        r = v = x.max().astype(float)
        v += 1
        r = np.atleast_1d(r)
        top[3].reshape(*r.shape)
        top[3].data[...] = r
        k = 7
        r = v = x.max().copy()
        v += 1
        r = np.atleast_1d(r)
        top[4].reshape(*r.shape)
        top[4].data[...] = r
        k = 7
        r = x.copy()
        v = np.float32(r)
        v += 1
        r = np.atleast_1d(r)
        top[5].reshape(*r.shape)
        top[5].data[...] = r
        k = 7
        r = (x > 0) ** 2 * 100 * 2
        r = np.atleast_1d(r)
        top[6].reshape(*r.shape)
        top[6].data[...] = r
        k = 7
        r = np.hypot(x * 1e25, y * 1e25)
        r = np.atleast_1d(r)
        top[7].reshape(*r.shape)
        top[7].data[...] = r
        k = 7
        r = np.tanh(np.var(x, 1, ddof=4))
        r = np.atleast_1d(r)
        top[8].reshape(*r.shape)
        top[8].data[...] = r

