"""The layers of BVLC Caffe and its forks, a module per family."""

from dragon_onnx.frontends.caffe.layers import products  # noqa: F401
