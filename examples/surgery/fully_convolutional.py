"""Turn the classifier's inner products into convolutions, so that it scans a picture of any size.

python examples/surgery/fully_convolutional.py OUT.onnx
"""

import sys
from pathlib import Path

import numpy as np

import dragon_onnx

HERE = Path(__file__).parent
SHAPES = HERE.parent / "shapes"

classifier = dragon_onnx.Net(SHAPES / "deploy.prototxt", SHAPES / "shapes.caffemodel")
# Layers that kept their names get their weights. The renamed ones start unset.
scanner = dragon_onnx.Net(HERE / "scanner.prototxt", SHAPES / "shapes.caffemodel")

for name in ("fc3", "score"):
    for source, target in zip(classifier.params[name], scanner.params[f"{name}_conv"]):
        target.data[...] = source.data.reshape(target.shape)

picture = np.random.default_rng(0).random((1, 1, 16, 16), np.float32)
difference = (
    scanner.forward(data=picture)["prob"].ravel() - classifier.forward(data=picture)["prob"]
)
print(f"on a 16x16 picture, the two nets differ by {np.abs(difference).max():.1e}")

print(scanner.export(sys.argv[1], dynamic_axes={"data": [2, 3]}).outputs)
