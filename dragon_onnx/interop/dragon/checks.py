"""Compare an export with what a live Dragon 0.3.0 computes for the same inputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.graph import Array
from dragon_onnx.interop.dragon.trace import Call
from dragon_onnx.pipeline.export import Export
from dragon_onnx.verify.framework import require_framework_agrees

_THEIRS = "Dragon's own"
_HINT = (
    "A trace fixes whatever Python or NumPy computed, such as a number or a branch, and exports "
    "dropout and batch normalisation as at test time: call eval() on modules that a function uses."
)
_CLIP_HINT = (
    " Also, Dragon's CPU kernel for Clip wrongly raises negative values to 0, and the export does "
    "not. Use maximum and minimum instead, or pass verify=False."
)


def hint_for(graph_def: Any) -> str:
    clips_negatives = any(
        op.type == "Clip" and not any(a.name == "low" and a.f >= 0 for a in op.arg)
        for op in graph_def.op
    )
    return _HINT + _CLIP_HINT * clips_negatives


def require_example_agrees(
    export: Export, inputs: Sequence[Array], outputs: Sequence[Array | None], hint: str
) -> None:
    graph = export.lowered.graph
    feeds = dict(zip(graph.inputs.values(), inputs))
    require_framework_agrees(graph, feeds, outputs, _THEIRS, hint)


def require_runs_agree(export: Export, call: Call, hint: str) -> None:
    """Run the module again on every input and size that the export is verified on."""
    for trial in export.trials:
        results = call.run([trial.feeds[tensor] for tensor in trial.graph.inputs.values()])
        require_framework_agrees(trial.graph, trial.feeds, results, _THEIRS, hint)
