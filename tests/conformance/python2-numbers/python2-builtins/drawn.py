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
        r = x * (np.prod(x.shape) / 5)
        r = np.atleast_1d(r)
        top[0].reshape(*r.shape)
        top[0].data[...] = r
        k = 7
        r = x * sys.version_info[0]
        r = np.atleast_1d(r)
        top[1].reshape(*r.shape)
        top[1].data[...] = r
        k = 7
        r = x * reduce(operator.div, [50, k])
        r = np.atleast_1d(r)
        top[2].reshape(*r.shape)
        top[2].data[...] = r
        k = 7
        r = x * len(map(lambda a, b: a, [1, 2], [3]) + map(None, [1]))
        r = np.atleast_1d(r)
        top[3].reshape(*r.shape)
        top[3].data[...] = r
        k = 7
        r = x * (len(filter(None, (k, 0)) + (1,)) + int(filter(str.isdigit, 'conv2')))
        r = np.atleast_1d(r)
        top[4].reshape(*r.shape)
        top[4].data[...] = r
        k = 7
        r = x * len(str(1e11) + '%(a)s' % {'a': k / 3.} + '{:4}'.format(k / 3.) + map(str, [k / 3.])[0])
        r = np.atleast_1d(r)
        top[5].reshape(*r.shape)
        top[5].data[...] = r

