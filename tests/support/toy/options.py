from dataclasses import dataclass

from dragon_onnx.core.options import Group, single
from dragon_onnx.lowering.options import ReadOptions


@dataclass(frozen=True, eq=False)
class ToyOptions(ReadOptions):
    gain: float = single(Group.READING, "--gain", "X", "Multiplies the factors", float, default=1.0)


OPTIONS = ToyOptions
