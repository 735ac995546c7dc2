"""Trace a NumPy function, and compare its export with what NumPy gives."""

import numpy as np

from dragon_onnx.export.optimize import optimize
from dragon_onnx.tracing.trace import trace
from tests.support.operators import assert_same, export, graph_of, run_onnx


def traced_graph(function, *arrays, free=False):
    """`function` takes the `numpy` to use, and then the arrays."""

    def code(numpy, inputs, is_tracing):
        return [function(numpy, *inputs)]

    return graph_of(lambda *tensors: trace(code, tensors), *arrays, free=free)


def assert_traces(function, *arrays, free=False, then=None, tolerance=1e-5):
    """With `then`, the same export must also be right for those other arrays."""
    model = export(optimize(traced_graph(function, *arrays, free=free))[0])
    for inputs in filter(None, (arrays, then)):
        with np.errstate(all="ignore"):
            expected = np.asarray(function(np, *(x.copy() for x in inputs)))
        assert_same(run_onnx(model, *inputs)[0], expected, tolerance)
    return model
