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
        r = x[[[0, 1], [2, 1]]]
        r = np.atleast_1d(r)
        top[0].reshape(*r.shape)
        top[0].data[...] = r
        k = 7
        r = x[[slice(None), slice(1, None)]]
        r = np.atleast_1d(r)
        top[1].reshape(*r.shape)
        top[1].data[...] = r
        k = 7
        r = np.delete(x, [0, -1], 1)
        r = np.atleast_1d(r)
        top[2].reshape(*r.shape)
        top[2].data[...] = r
        k = 7
        r = np.delete(x, np.array([True, False, True]), 1)
        r = np.atleast_1d(r)
        top[3].reshape(*r.shape)
        top[3].data[...] = r
        k = 7
        r = np.clip(x, y, 0.5)
        r = np.atleast_1d(r)
        top[4].reshape(*r.shape)
        top[4].data[...] = r
        k = 7
        r = np.argsort(np.floor(x).reshape(2, 12))
        r = np.atleast_1d(r)
        top[5].reshape(*r.shape)
        top[5].data[...] = r
        k = 7
        r = x.ravel()[(np.arange(24) % 3).argsort()]
        r = np.atleast_1d(r)
        top[6].reshape(*r.shape)
        top[6].data[...] = r
        k = 7
        r = np.array(x, np.float64, copy=False)
        r = np.atleast_1d(r)
        top[7].reshape(*r.shape)
        top[7].data[...] = r
        k = 7
        r = (x * 3).astype(int)
        v = r.round()
        v += 1
        r = np.atleast_1d(r)
        top[8].reshape(*r.shape)
        top[8].data[...] = r
        k = 7
        r = np.greater(x.round(1), np.float64(0.2))
        r = np.atleast_1d(r)
        top[9].reshape(*r.shape)
        top[9].data[...] = r
        k = 7
        v = {}
        exec('from numpy import *', v)
        r = x * eval('max(-1, 0) + round(2.5)', v)
        r = np.atleast_1d(r)
        top[10].reshape(*r.shape)
        top[10].data[...] = r
        k = 7
        r = sum([np.abs(x * 100).astype(np.uint8), np.int64(200)])
        r = np.atleast_1d(r)
        top[11].reshape(*r.shape)
        top[11].data[...] = r
        k = 7
        r = operator.mul(np.abs(x * 100).astype(np.uint8), np.int64(2))
        r = np.atleast_1d(r)
        top[12].reshape(*r.shape)
        top[12].data[...] = r
        k = 7
        r = np.select([x > 0], [np.abs(x * 100).astype(np.uint8)], -1)
        r = np.atleast_1d(r)
        top[13].reshape(*r.shape)
        top[13].data[...] = r
        k = 7
        r = x * 1e39 / 2e39
        r = np.atleast_1d(r)
        top[14].reshape(*r.shape)
        top[14].data[...] = r
        k = 7
        r = x.astype(np.float16) * 70000
        r = np.atleast_1d(r)
        top[15].reshape(*r.shape)
        top[15].data[...] = r
        k = 7
        r = x * (np.array([200, k], np.uint8).sum() / 2)
        r = np.atleast_1d(r)
        top[16].reshape(*r.shape)
        top[16].data[...] = r

