"""The programs that a file can be made for. Each is a module here, which defines `TARGET`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dragon_onnx.export.targets.base import Target

NAMES = ("ncnn", "litert", "rknn", "mnn", "opencv", "openvino", "tensorrt")


def target_named(name: str) -> Target:
    return import_module(f"{__name__}.{name}").TARGET
