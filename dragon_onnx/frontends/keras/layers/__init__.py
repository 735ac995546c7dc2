"""Keras's stock layers and operators, a module per family."""

from dragon_onnx.frontends.keras.functions import (  # noqa: F401
    arithmetic,
    creation,
    indexing,
    products,
    rearranging,
)
from dragon_onnx.frontends.keras.layers import (  # noqa: F401
    activations,
    applications,
    attention,
    conv_recurrent,
    convolution,
    core,
    cudnn,
    grouped_attention,
    locally_connected,
    lookups,
    merging,
    normalization,
    pooling,
    recurrent,
    reshaping,
    resizing,
    retired,
    wrappers,
)
