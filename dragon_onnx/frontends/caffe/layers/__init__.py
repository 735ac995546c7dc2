"""The layers of BVLC Caffe, a module per family."""

from dragon_onnx.frontends.caffe.layers import (  # noqa: F401
    activations,
    arithmetic,
    arrays,
    convolutions,
    normalizations,
    pooling,
    recurrent,
)
