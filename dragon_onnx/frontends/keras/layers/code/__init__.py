"""A model's own code: Lambda layers, which are read, and the user's custom objects, which run."""

from dragon_onnx.frontends.keras.layers.code import custom_layers, lambdas  # noqa: F401
