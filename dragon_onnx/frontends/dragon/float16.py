"""Where float16 is accepted: in the operators that Dragon's CPU build can run in it.

The others have only GPU kernels for that type, with which no export was compared.
CumSum and ScatterAdd are refused too: Dragon rounds each partial sum, and runtimes do not.
"""

from __future__ import annotations

from collections.abc import Iterable

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.ops.checks import require

_MOVING = """
    Assign BooleanMask ChannelShuffle Concat DepthToSpace DropBlock DropPath Dropout Expand Flatten
    Gather GatherElements GradientStop Identity Im2Col Pad Repeat Reshape Reverse Roll
    ScatterElements Shape Slice SpaceToDepth Split Squeeze Stack Tile Transpose Trilu Unsqueeze
    Where
"""
_COMPUTING = """
    Atan2 Cast ChannelNorm Clip Eye Fill Gelu GroupNorm IsFinite IsInf IsNaN LayerNorm LinSpace
    Moments OneHot Pool PythonPlugin Range Resize RoiAlign RoiPool Selu
"""
IN_030 = frozenset((_MOVING + _COMPUTING).split())
# Of 2019, only those that move values, cast them, or run the user's code.
IN_2019 = frozenset(
    f"{_MOVING} AsType Cast Crop ExpandDims IndexSelect Run StopGradient Template".split()
)


def refuse_float16(tensors: Iterable[Tensor]) -> None:
    require(
        all(x.dtype.name != "float16" for x in tensors),
        "it works on float16, which is supported only where an export gives Dragon's numbers",
        "Convert the model in float32. For a float16 export, add --precision float16.",
        Code.UNSUPPORTED_LAYER,
    )
