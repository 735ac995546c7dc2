"""Export a graph of operators for a target, and run it in the target's toolchain."""

import onnx

from dragon_onnx.export.assemble import assemble
from dragon_onnx.export.targets import target_named
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.run import translated
from dragon_onnx.verify.toolchain import run_toolchain
from tests.support.frameworks import python_of
from tests.support.operators import graph_of


def export_for(target, build, *inputs):
    graph = graph_of(build, *inputs)
    return assemble(translated(graph, ExportOptions(target=target), "test")[0]).whole()


def run_in_toolchain(target, model, inputs, expected, folder):
    onnx.save(model, folder / "model.onnx")
    feeds = {port.name: x for port, x in zip(model.graph.input, inputs, strict=True)}
    outputs = {port.name: y for port, y in zip(model.graph.output, expected, strict=True)}
    python = str(python_of(target))
    _, [results] = run_toolchain(target_named(target), python, folder, [(feeds, outputs)])
    return list(results.values())
