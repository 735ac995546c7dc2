"""The operators of Dragon 2019, a module per family."""

from dragon_onnx.frontends.dragon.v2019 import activations  # noqa: F401
