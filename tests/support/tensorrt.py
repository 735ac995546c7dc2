"""Hold a written file against TensorRT's table, whatever target it was made for."""

import onnx
from onnx import helper, numpy_helper

from dragon_onnx.export.targets.tensorrt import objection
from dragon_onnx.ops.value import OnnxNode, Value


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
    values = {}
    for graph in graphs:
        for x in (*graph.input, *graph.value_info, *graph.output):
            values[x.name] = _value(x.name, x.type.tensor_type.elem_type)
        for x in graph.initializer:
            values[x.name] = _value(x.name, x.data_type, lambda x=x: numpy_helper.to_array(x))
    nodes = (_node(node, values) for graph in graphs for node in graph.node)
    return set(filter(None, map(objection, nodes)))


def _value(name, element_type, load=None):
    return Value(None, helper.tensor_dtype_to_np_dtype(element_type), name, load=load)


def _node(proto, values):
    attributes = {x.name: x.s.decode() or helper.get_attribute_value(x) for x in proto.attribute}
    inputs = [values[name] for name in proto.input[:1]] + [*map(values.get, proto.input[1:])]
    return OnnxNode(proto.op_type, inputs, list(proto.output), attributes, proto.name)
