"""What TensorRT 10.0 takes, by the table in onnx-tensorrt's docs/operators.md. It is not run."""

import onnx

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
_FLOATS = {"FLOAT", "FLOAT16", "DOUBLE"}
_NUMBERS = _FLOATS | {"INT32", "INT64"}
TYPES = {  # of an operator's first input
    **dict.fromkeys(_FOR_FLOATS.split(), _FLOATS),
    **dict.fromkeys(_FOR_NUMBERS.split(), _NUMBERS),
    **dict.fromkeys(_FOR_BOOL_TOO.split(), _NUMBERS | {"BOOL"}),
    **dict.fromkeys(["Cast", "CastLike"], _NUMBERS | {"BOOL", "UINT8"}),
    "DequantizeLinear": {"INT8"},
}
MOST_RANKED = 3839


def graphs_in(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def beyond_tensorrt(path):
    """Return the operators of a file that the table lacks, or whose use it rules out."""
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            tensor.ClearField("raw_data")  # or inference would copy the weights
    graphs = list(graphs_in(onnx.shape_inference.infer_shapes(model).graph))
    constants = {x.name: x for graph in graphs for x in graph.initializer}
    types = {name: x.data_type for name, x in constants.items()}
    for graph in graphs:
        infos = (*graph.input, *graph.value_info, *graph.output)
        types |= {x.name: x.type.tensor_type.elem_type for x in infos}
    nodes = (node for graph in graphs for node in graph.node)
    return set(filter(None, (_objection(node, types, constants) for node in nodes)))


def _objection(node, types, constants):
    kind, attributes = node.op_type, {a.name: a for a in node.attribute}
    if kind not in TYPES:
        return kind
    first = onnx.TensorProto.DataType.Name(types[node.input[0]]) if node.input else "FLOAT"
    if first not in TYPES[kind]:
        return f"{kind} of {first}"
    if kind == "MaxPool" and len(node.output) > 1:
        return "MaxPool with indices"
    if kind in ("MaxPool", "AveragePool") and (
        len(attributes["kernel_shape"].ints) not in (2, 3) or "dilations" in attributes
    ):
        return f"{kind} with this window"
    if kind == "ScatterND" and "reduction" in attributes:
        return "ScatterND with a reduction"
    if kind == "Resize" and "mode" in attributes and attributes["mode"].s == b"cubic":
        return "cubic Resize"
    if kind == "TopK" and (count := constants.get(node.input[-1])):
        return "a long TopK" if onnx.numpy_helper.to_array(count) > MOST_RANKED else None
    return None
