"""The layers of BVLC Caffe, a module per family."""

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
    reshaping,
    selection,
)
