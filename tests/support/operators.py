"""Check operators against known values: natively, and exported at an opset."""

import numpy as np
import onnx
import onnxruntime

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Graph, Tensor, ancestors
from dragon_onnx.core.sizes import SymbolicDim
from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.translate import translate

OPSETS = list(range(9, 22))
KEY_OPSETS = [9, 11, 13, 17, 21]  # on either side of each change of spelling


def f32(values):
    return np.array(values, np.float32)


def graph_of(build, *arrays, free=False):
    """`build` takes a tensor for each array. With `free`, all their axes are free."""
    inputs = {}
    for position, array in enumerate(arrays):
        tensor = inputs[f"x{position}"] = Tensor(array.shape, array.dtype, f"x{position}")
        axes = range(array.ndim) if free is True else free or ()
        tensor.shape = tuple(
            SymbolicDim(size, "axis", (tensor, axis)) if axis in axes else size
            for axis, size in enumerate(array.shape)
        )
    results = build(*inputs.values())
    results = [results] if isinstance(results, Tensor) else results
    for number, node in enumerate(ancestors(results)):
        for position, tensor in enumerate(node.inputs + node.outputs):
            tensor.name = tensor.name or f"t{number}_{position}"
    return Graph("test", inputs, {f"y{i}": tensor for i, tensor in enumerate(results)})


def export(graph, opset=17):
    model = assemble(translate(graph, opset, "test")).whole()
    onnx.checker.check_model(model, full_check=True)
    return model


def run_onnx(model, *arrays, **named):
    """Run a ModelProto or a file; return its outputs as a list."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    return session.run(None, {i.name: x for i, x in zip(session.get_inputs(), arrays)} | named)


def run_reference(graph, *arrays):
    values = reference.run(graph.outputs.values(), dict(zip(graph.inputs.values(), arrays)))
    return [values[tensor] for tensor in graph.outputs.values()]


def node_types(model):
    return [node.op_type for node in model.graph.node]


def assert_same(actual, expected, tolerance=1e-5):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=tolerance, atol=tolerance)
    else:
        np.testing.assert_array_equal(actual, expected)


def assert_computes(build, inputs, expected, opset=17, free=False):
    """Both the kernels and the export must give the expected arrays. Returns the model."""
    graph = graph_of(build, *inputs, free=free)
    model = export(graph, opset)
    for results in (run_reference(graph, *inputs), run_onnx(model, *inputs)):
        for actual, want in zip(results, expected, strict=True):
            assert_same(actual, want)
    return model
