"""The layers of BVLC Caffe and its forks, a module per family."""

from dragon_onnx.frontends.caffe.layers import (
    activations,
    arithmetic,
    constants,
    convolutions,
    joining,
    normalizations,
    pooling,
    products,
    reductions,
    reshaping,
    resizing,
    selection,
)
