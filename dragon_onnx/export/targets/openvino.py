"""OpenVINO."""

from __future__ import annotations

from dragon_onnx.export.targets.base import Target

TARGET = Target("openvino", "OpenVINO")
