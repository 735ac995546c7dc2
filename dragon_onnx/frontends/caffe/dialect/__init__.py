"""The layers of Dragon's dialect, which mean what its 2019 operators compute."""

from dragon_onnx.frontends.caffe.dialect import (  # noqa: F401
    activations,
    arrays,
    normalization,
    products,
    regions,
    windows,
)
