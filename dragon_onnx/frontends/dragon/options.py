"""The options that a Dragon graph takes."""

from __future__ import annotations

from dataclasses import dataclass

from dragon_onnx.lowering.options import (
    PythonLayerOptions,
)


@dataclass(frozen=True, eq=False)
class DragonOptions(PythonLayerOptions):
    pass


OPTIONS = DragonOptions
