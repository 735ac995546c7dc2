"""The layers of BVLC Caffe and its forks, a module per family."""

from dragon_onnx.frontends.caffe.layers import (  # noqa: F401
    activations,
    arithmetic,
    constants,
    convolutions,
    joining,
    normalizations,
    pooling,
    products,
    recurrent,
    reductions,
    regions,
    reshaping,
    resizing,
    selection,
)
