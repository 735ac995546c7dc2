"""Keras's stock layers and operators, a module per family."""

from dragon_onnx.frontends.keras.layers import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    convolution,
    core,
    indexing,
    making,
    merging,
    normalization,
    numpy_like,
    pooling,
    rearranging,
    recurrent,
    reductions,
    reshaping,
    resizing,
    wrappers,
)
