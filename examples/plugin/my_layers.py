"""Two plugins: one that is traced, and one with a translator of its own."""

import math

import numpy as np

from dragon_onnx import plugins


@plugins.caffe_layer("SoftShrink")
def soft_shrink(layer, x):
    threshold = layer.params["soft_shrink_param"]["threshold"]
    return np.sign(x) * np.maximum(np.abs(x) - threshold, 0)


@plugins.caffe_layer("Erf")
def erf(layer, x):
    return np.vectorize(math.erf)(x).astype(x.dtype)


@erf.translator
def translate_erf(g, layer, x):
    return g.Erf(x)
