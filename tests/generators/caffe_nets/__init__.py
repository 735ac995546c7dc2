"""Random nets for BVLC Caffe 1.0, and layers of its forks for OpenCV 4."""

from tests.generators.caffe_nets import opencv_layers
from tests.generators.caffe_nets.entries import entries
from tests.generators.caffe_nets.plans import draw, smaller
from tests.generators.generator import Generator

GENERATORS = [
    Generator("caffe", draw, smaller, entries, seeded_models=100),
    Generator("caffe-opencv", opencv_layers.draw, lambda _: (), opencv_layers.entries, 40),
]
