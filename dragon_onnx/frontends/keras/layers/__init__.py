"""Keras's stock layers, a module per family. Importing them fills the table of functions too."""

from dragon_onnx.frontends.keras.functions import (  # noqa: F401
    arithmetic,
    creation,
    images,
    indexing,
    networks,
    numpy_extras,
    products,
    rearranging,
    windows,
)
from dragon_onnx.frontends.keras.lambdas import lambda_layer  # noqa: F401
from dragon_onnx.frontends.keras.layers import (  # noqa: F401
    activations,
    attention,
    conv_recurrent,
    convolution,
    core,
    cudnn,
    keras1,
    lookups,
    merging,
    normalization,
    pooling,
    recurrent,
    reshaping,
    spectrograms,
    wrappers,
)
