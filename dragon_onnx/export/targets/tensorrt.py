"""TensorRT 10.0, by the table of operators that onnx-tensorrt publishes. It is never run."""

from __future__ import annotations

from dragon_onnx.export.targets.base import Target
from dragon_onnx.ops.value import OnnxNode

_FOR_FLOATS = """
    Acos Acosh Asin Asinh Atan Atanh AveragePool BatchNormalization Ceil Celu Clip Conv
    ConvTranspose Cos Cosh CumSum DeformConv Dropout Einsum Elu Erf Exp Floor Gemm
    GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample GroupNormalization GRU HardSigmoid
    HardSwish Hardmax ImageScaler InstanceNormalization IsInf LayerNormalization LeakyRelu Log
    LogSoftmax LRN LSTM LpNormalization LpPool MatMul MaxPool MeanVarianceNormalization Mish
    NonMaxSuppression NonZero ParametricSoftplus Pow PRelu QuantizeLinear RandomNormal
    RandomNormalLike RandomUniform RandomUniformLike Reciprocal Resize RNN RoiAlign Round
    ScaledTanh Scan Selu Sigmoid Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh ThresholdedRelu
    Upsample
"""
_FOR_NUMBERS = """
    Abs Add ArgMax ArgMin DepthToSpace Div Equal Gelu Greater GreaterOrEqual IsNaN Less
    LessOrEqual Max Mean Min Mod Mul Neg Pad Range ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
    ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Scatter
    ScatterElements ScatterND Shrink Sign SpaceToDepth Sub Sum TopK
"""
_FOR_BOOL_TOO = """
    And Concat Constant ConstantOfShape Expand EyeLike Flatten Gather GatherElements GatherND
    Identity If Loop Not OneHot Or Reshape ReverseSequence Shape Size Slice Split Squeeze Tile
    Transpose Trilu Unsqueeze Where Xor
"""
_FLOATS = {"float32", "float16", "float64"}
_NUMBERS = _FLOATS | {"int32", "int64"}
_TYPES = {  # of an operator's first input
    **dict.fromkeys(_FOR_FLOATS.split(), _FLOATS),
    **dict.fromkeys(_FOR_NUMBERS.split(), _NUMBERS),
    **dict.fromkeys(_FOR_BOOL_TOO.split(), _NUMBERS | {"bool"}),
    **dict.fromkeys(["Cast", "CastLike"], _NUMBERS | {"bool", "uint8"}),
    "DequantizeLinear": {"int8"},
}
_MOST_RANKED = 3839


def objection(node: OnnxNode) -> str | None:
    kind, attributes = node.type, node.attributes
    if kind not in _TYPES:
        return kind
    if (x := node.inputs[0] if node.inputs else None) and x.dtype.name not in _TYPES[kind]:
        return f"{kind} of {x.dtype}"
    if kind == "MaxPool" and len(node.outputs) > 1:
        return "MaxPool with indices"
    if kind in ("MaxPool", "AveragePool") and (
        len(attributes["kernel_shape"]) not in (2, 3) or "dilations" in attributes
    ):
        return f"{kind} with this window"
    if kind == "ScatterND" and "reduction" in attributes:
        return "ScatterND with a reduction"
    if kind == "Resize" and attributes.get("mode") == "cubic":
        return "cubic Resize"
    if kind == "Loop" and x and x.load is None and len(node.inputs) == 2:  # it carries no state
        return "a loop whose output has a changing length"
    if kind == "TopK":
        k = node.inputs[-1]
        count = attributes.get("k", k.load().item() if k and k.load else 0)
        return f"TopK of over {_MOST_RANKED} values" if count > _MOST_RANKED else None
    return None


TARGET = Target(
    "tensorrt",
    "TensorRT",
    objection=objection,
    symmetric_int8=True,
    not_run="the file was only checked against TensorRT 10.0's table of operators.",
)
