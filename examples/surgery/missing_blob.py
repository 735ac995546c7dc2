"""Set a blob that the weights file lacks, as the colorization model needs for its colour centres.

python examples/surgery/missing_blob.py OUT.onnx
"""

import sys
from pathlib import Path

import numpy as np

import dragon_onnx

HERE = Path(__file__).parent
COLOURS = np.array([[255, 128, 0], [0, 160, 80], [40, 40, 220]])  # of a ring, a frame and a cross

net = dragon_onnx.Net(HERE / "painter.prototxt", HERE.parent / "shapes" / "shapes.caffemodel")
net.params["colour"][0].data[...] = COLOURS.T

print(net.export(sys.argv[1]).outputs)
