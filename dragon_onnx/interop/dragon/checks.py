"""What a live Dragon 0.3.0 computes, for an export to be compared with."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from dragon_onnx.core.graph import Array
from dragon_onnx.interop.dragon.trace import Call
from dragon_onnx.pipeline.export import Export
from dragon_onnx.verify.against import Evidence, RealRun

Example = tuple[Sequence[Array], Sequence[Array | None]]  # inputs and outputs

_HINT = (
    "A trace fixes whatever Python or NumPy computed, such as a number or a branch, and exports "
    "dropout and batch normalisation as at test time: call eval() on modules that a function uses."
)


def dragons_results(
    export: Export, example: Example | None, call: Call | None, advice: str = ""
) -> Evidence:
    """Return the example, and the call's results for each test case of the export."""

    def runs() -> Iterator[RealRun]:
        if example is not None:
            graph, (inputs, outputs) = export.lowered.graph, example
            yield RealRun.of_outputs(graph, dict(zip(graph.inputs.values(), inputs)), outputs)
        if call is not None:
            for case in export.test_cases:
                results = call.run([case.feeds[x] for x in case.graph.inputs.values()])
                yield RealRun.of_outputs(case.graph, case.feeds, results)

    hint = f"{_HINT} {advice}".strip()
    return Evidence("Dragon's own results", hint, runs, "Dragon, in this process")
