"""A model's own code: Lambda layers, which are read, and the user's custom objects, which run."""

from dragon_onnx.frontends.keras.layers.code import (  # noqa: F401
    backend_functions,
    custom_layers,
    derived_functions,
    image_functions,
    lambdas,
    ops_functions,
    tf_functions,
    window_functions,
)
