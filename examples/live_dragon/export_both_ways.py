"""Export a Dragon 0.3.0 module: with one call of ours, and through Dragon's own export function.

python examples/live_dragon/export_both_ways.py OUT_DIR
"""

import sys
from pathlib import Path

from dragon.vm import torch
from dragon.vm.onnx.core.frontend import torch as dragons_frontend

import dragon_onnx

out = Path(sys.argv[1])
nn = torch.nn
module = nn.Sequential(
    nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Flatten(), nn.Linear(288, 10)
).eval()
example = torch.randn(2, 3, 8, 8)

# One call, verified against Dragon's own outputs.
result = dragon_onnx.export_module(
    module, example, out / "module.onnx", dynamic_axes={"input": {0: "batch"}}
)
print(result.outputs, result.verification.max_error)

# Existing code keeps calling Dragon, whose exporter is ours from here on.
dragons_frontend.graph_def_to_onnx_model = dragon_onnx.graph_def_to_onnx_model
torch.onnx.export(
    module, example, str(out / "redirected.onnx"), input_names=["input"], output_names=["output"]
)

# For later, on a machine without Dragon: dragon-onnx convert graph.pbtxt weights.npz -o later.onnx
dragon_onnx.save_traced(module, example, out / "graph.pbtxt", out / "weights.npz")
