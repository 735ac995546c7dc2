"""The options that a Dragon graph takes."""

from __future__ import annotations

from dataclasses import dataclass

from dragon_onnx.lowering.options import (
    PythonLayerOptions,
)

DRAGON_2019, DRAGON_030 = "dragon2019", "dragon"  # the generations, as --format names them


@dataclass(frozen=True, eq=False)
class DragonOptions(PythonLayerOptions):
    pass


OPTIONS = DragonOptions
