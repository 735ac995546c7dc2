"""Random nets for BVLC Caffe 1.0, in all three formats of the prototxt."""

from tests.generators.caffe_nets.entries import entries
from tests.generators.caffe_nets.plans import draw, smaller
from tests.generators.generator import Generator

GENERATORS = [Generator("caffe", draw, smaller, entries, seeded_models=80)]
