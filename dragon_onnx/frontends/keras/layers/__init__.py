"""Keras's stock layers, a module per family."""

from dragon_onnx.frontends.keras.layers import core  # noqa: F401
