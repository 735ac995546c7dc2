"""Compare an export with what a live Dragon 0.3.0 computes for the same inputs."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Array
from dragon_onnx.interop.dragon.trace import Call
from dragon_onnx.pipeline.export import Export
from dragon_onnx.verify.framework import require_framework_agrees

_THEIRS = "Dragon's own"
_HINT = (
    "A trace fixes whatever Python or NumPy computed, such as a number or a branch, and exports "
    "dropout and batch normalisation as at test time: call eval() on modules that a function uses."
)


def require_example_agrees(
    export: Export, inputs: Sequence[Array], outputs: Sequence[Array | None], advice: str = ""
) -> None:
    graph = export.lowered.graph
    feeds = dict(zip(graph.inputs.values(), inputs))
    require_framework_agrees(graph, feeds, outputs, _THEIRS, f"{_HINT} {advice}".strip())


def require_runs_agree(export: Export, call: Call, advice: str = "") -> None:
    """Check the export against the module on every input and size that it is verified on."""
    hint = f"{_HINT} {advice}".strip()
    for test_case in export.test_cases:
        results = call.run([test_case.feeds[tensor] for tensor in test_case.graph.inputs.values()])
        require_framework_agrees(test_case.graph, test_case.feeds, results, _THEIRS, hint)
