"""What both generations share: whole operators, and the rules behind those that differ in name."""

from dragon_onnx.frontends.dragon.common import operators  # noqa: F401
