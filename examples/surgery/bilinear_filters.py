"""Fill a deconvolution with bilinear filters, as FCN's training scripts do before they start.

python examples/surgery/bilinear_filters.py OUT.onnx
"""

import sys
from pathlib import Path

import numpy as np

import dragon_onnx

HERE = Path(__file__).parent

net = dragon_onnx.Net(HERE / "upsampler.prototxt", HERE.parent / "shapes" / "shapes.caffemodel")

filters = net.params["up"][0].data  # (inputs, outputs, size, size)
size = filters.shape[-1]
ramp = 1 - np.abs(np.arange(size) - (size - 1) / 2) / ((size + 1) // 2)
for channel in range(len(filters)):
    filters[channel, channel] = np.outer(ramp, ramp)

print(net.export(sys.argv[1]).outputs)
