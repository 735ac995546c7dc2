"""What TensorRT 10.0 takes, by the table in onnx-tensorrt's docs/operators.md. It is not run."""

import onnx

_NAMES = """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh AveragePool BatchNormalization
    Cast CastLike Ceil Celu Clip Concat Constant ConstantOfShape Conv ConvTranspose Cos Cosh
    CumSum DeformConv DepthToSpace DequantizeLinear Div Dropout Einsum Elu Equal Erf Exp Expand
    EyeLike Flatten Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool
    GlobalLpPool GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization GRU
    HardSigmoid HardSwish Hardmax Identity If ImageScaler InstanceNormalization IsInf IsNaN
    LayerNormalization LeakyRelu Less LessOrEqual Log LogSoftmax Loop LRN LSTM LpNormalization
    LpPool MatMul Max MaxPool Mean MeanVarianceNormalization Min Mish Mod Mul Neg
    NonMaxSuppression NonZero Not OneHot Or Pad ParametricSoftplus Pow PRelu QuantizeLinear
    RandomNormal RandomNormalLike RandomUniform RandomUniformLike Range Reciprocal ReduceL1
    ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare Relu Reshape Resize ReverseSequence RNN RoiAlign Round ScaledTanh Scan
    Scatter ScatterElements ScatterND Selu Shape Shrink Sigmoid Sign Sin Sinh Size Slice Softmax
    Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tan Tanh ThresholdedRelu Tile TopK
    Transpose Trilu Unsqueeze Upsample Where Xor
"""
OPERATORS = frozenset(_NAMES.split())


def nodes_of(graph):
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from nodes_of(attribute.g)


def beyond_tensorrt(path):
    """Return the operators of a file that the table lacks, or whose use it rules out."""
    found = set()
    for node in nodes_of(onnx.load(path, load_external_data=False).graph):
        kind, attributes = node.op_type, {a.name: a for a in node.attribute}
        if kind not in OPERATORS:
            found.add(kind)
        elif kind == "MaxPool" and len(node.output) > 1:
            found.add("MaxPool with indices")
        elif kind in ("MaxPool", "AveragePool"):
            if len(attributes["kernel_shape"].ints) not in (2, 3) or "dilations" in attributes:
                found.add(f"{kind} with this window")
        elif kind == "ScatterND" and "reduction" in attributes:
            found.add("ScatterND with a reduction")
        elif kind == "Resize" and "mode" in attributes and attributes["mode"].s == b"cubic":
            found.add("cubic Resize")
    return found
