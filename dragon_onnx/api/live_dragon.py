"""Export or save a module of a real Dragon 0.3.0."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from dragon_onnx import files
from dragon_onnx.api.after_a_run import unread_warning
from dragon_onnx.api.conversion import run_conversion
from dragon_onnx.api.dragon_trace import Call, Trace
from dragon_onnx.api.pipeline import Export
from dragon_onnx.api.result import Conversion
from dragon_onnx.errors import UsageError
from dragon_onnx.files import PathLike
from dragon_onnx.formats import snapshots
from dragon_onnx.verify.framework import require_framework_agrees

logger = logging.getLogger(__name__)

_HINT = (
    "A trace fixes whatever Python or NumPy computed, such as a number or a branch, and exports "
    "dropout and batch normalisation as at test time: call eval() on modules that a function uses."
)
_CLIP_HINT = (
    " Also, Dragon's CPU kernel for Clip wrongly raises negative values to 0, and the export does "
    "not. Use maximum and minimum instead, or pass verify=False."
)


def export_module(
    module: Callable[..., Any],
    example_inputs: Any,
    path: PathLike | None = None,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    **options: Any,
) -> Conversion:
    """Trace a `dragon.vm.torch` module, an eager function or a `dragon.function`, and export it.

    A module is traced as after `eval()`, and left in the mode that it had.

    The export is verified against Dragon's own outputs: on the examples, on random inputs, and at
    a second size if there are `dynamic_axes`. It takes the options of `convert`.

    Args:
        module: Called with the inputs as its positional arguments.
        example_inputs: A tensor or array, or a sequence of them.
        path: The file to write. Without it, the result holds the `model`.
        input_names: By default "input", or "input_0", "input_1" and so on.
        output_names: By default "output", "output_0" and so on, or the keys of a returned dict.
    """
    call = Call(module, example_inputs)
    trace = call.trace(input_names, output_names)
    hint = _HINT + _CLIP_HINT * _clips_negatives(trace)

    def cross_check(export: Export) -> None:
        graph = export.lowered.graph
        if list(graph.outputs) != list(trace.outputs) or list(graph.inputs) != list(trace.inputs):
            export.warn("the export is not the whole module, so Dragon's outputs were not compared")
            return
        examples = dict(zip(graph.inputs.values(), trace.inputs.values()))
        require_framework_agrees(
            graph, examples, list(trace.outputs.values()), "Dragon's own", hint
        )
        for trial in export.run_natively():
            results = call.run([trial.feeds[tensor] for tensor in trial.graph.inputs.values()])
            require_framework_agrees(trial.graph, trial.feeds, results, "Dragon's own", hint)

    # Random floats show a frozen input; random integers would seldom suit their use.
    samples = {name: x for name, x in trace.inputs.items() if x.dtype.kind != "f"}
    options["samples"] = samples | dict(options.get("samples") or {})
    if not any(options.get(key) for key in ("inputs", "outputs", "constants")):
        # An input that the trace never reads stays, so that the check can tell if it matters.
        options["inputs"] = {name: x.shape for name, x in trace.inputs.items()}
    changes_inputs = (
        any(options.get(key) for key in ("scale", "swap_rb")) or options.get("mean") is not None
    )
    return run_conversion(
        trace.graph_def,
        trace.weights | trace.inputs,
        path,
        None if changes_inputs else cross_check,
        **options,
    )


def _clips_negatives(trace: Trace) -> bool:
    return any(
        op.type == "Clip" and not any(a.name == "low" and a.f >= 0 for a in op.arg)
        for op in trace.graph_def.op
    )


def save_traced(
    module: Callable[..., Any],
    example_inputs: Any,
    graph_path: PathLike,
    weights_path: PathLike,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> None:
    """Trace as `export_module` does, and save what `dragon-onnx convert` needs without Dragon.

    The graph is written as text. The weights are an .npz under the graph's own names, with the
    example inputs, which give the shapes.
    """
    for path in (graph_path, weights_path):
        files.check_target(Path(path), ())
    if Path(graph_path).resolve() == Path(weights_path).resolve():
        raise UsageError("the graph and the weights need a file each")
    trace = Call(module, example_inputs).trace(input_names, output_names)
    if trace.unread:
        logger.warning("%s", unread_warning(trace.unread))
    with files.replacing(Path(graph_path)) as scratch:
        scratch.write_text(str(trace.graph_def), encoding="utf-8")
        snapshots.write_snapshot(Path(weights_path), trace.weights | trace.inputs, "npz")
