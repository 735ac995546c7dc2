"""MNN."""

from __future__ import annotations

from dragon_onnx.export.targets.base import Outcome, RunData, Target, Toolchain
from dragon_onnx.export.targets.unrolling import unroll_loop, unroll_scan


def run_mnn(runs: list[RunData]) -> Outcome:
    # MNN's own command would install a logging package and report the machine's identifier.
    import _tools
    import MNN
    import numpy as np
    from MNN import expr, nn

    feeds, expected = runs[0]
    _tools.mnnconvert(["", "-f", "ONNX", "--modelFile", "model.onnx", "--MNNModel", "model.mnn"])
    precision = expr.PrecisionMode.High
    net = nn.load_module_from_file("model.mnn", [*feeds], [*expected], precision_mode=precision)
    types = {"float32": expr.float, "int32": expr.int, "uint8": expr.uint8}
    results = []
    for values, _ in runs:
        given = [expr.const(x, [*x.shape], expr.NCHW, types[x.dtype.name]) for x in values.values()]
        results.append([np.array(expr.convert(y, expr.NCHW).read()) for y in net.forward(given)])
    inputs, outputs = (
        [{"name": k, "shape": x.shape, "dtype": x.dtype.name, "layout": ""} for k, x in ports]
        for ports in (feeds.items(), zip(expected, results[0]))
    )
    return f"MNN {MNN.version()}", inputs, outputs, results


TARGET = Target(
    "mnn",
    "MNN",
    forms={"Scan": unroll_scan, "Loop": unroll_loop},
    opsets=(17,),
    toolchain=Toolchain(run_mnn, ("MNN",), "Run `pip install MNN`.", (".mnn",)),
)
