"""Export or save a module of a real Dragon 0.3.0."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from typing_extensions import Unpack

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import ModelError, UsageError, VerificationError
from dragon_onnx.formats import archives, files, tensor_files
from dragon_onnx.frontends.dragon.source import mark_traced_axes
from dragon_onnx.interop.dragon.checks import dragons_results
from dragon_onnx.interop.dragon.graph_def_tools import load_graph_def
from dragon_onnx.interop.dragon.trace import Call, Trace
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.keywords import ConvertKeywords, ModelKeywords
from dragon_onnx.pipeline.options import split_options
from dragon_onnx.pipeline.reading import opened
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.pipeline.run import run
from dragon_onnx.verify.against import Evidence

_ABOUT_THE_TRACE = ("dynamic_axes", "python_path", "plugins", "ignore_fields", "max_memory")
_GRAPH_FILE = files.Kind(
    "a graph", (".pbtxt", ".metatxt"), lambda path: bool(load_graph_def(path).op)
)
_WEIGHTS_FILE = files.Kind("an .npz file", (".npz",), lambda path: bool(archives.read_npz(path)))


def export_module(
    module: Callable[..., Any],
    example_inputs: Any,
    path: PathLike | None = None,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    **options: Unpack[ConvertKeywords],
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
    return _export(call, call.trace(input_names, output_names), path, dict(options))


def _export(call: Call, trace: Trace, path: PathLike | None, options: dict[str, Any]) -> Conversion:
    def live(export: Export) -> Evidence | None:
        graph = export.lowered.graph
        is_whole = (list(graph.inputs), list(graph.outputs)) == (
            list(trace.inputs),
            list(trace.outputs),
        )
        if is_whole and not reading.preprocesses:
            examples = list(trace.inputs.values()), list(trace.outputs.values())
            return dragons_results(export, examples, call)
        # A part of a trace is right if the whole is.
        whole = {key: options.get(key) for key in _ABOUT_THE_TRACE}
        whole["dynamic_axes"] = {
            name: axes
            for name, axes in (whole["dynamic_axes"] or {}).items()
            if name in trace.inputs
        }
        try:
            _export(call, trace, None, whole)
        except ModelError as error:
            raise VerificationError(
                f"Dragon's outputs can be compared only with the whole trace: {error}",
                "Trace a function that returns just the part that you need.",
            ) from error
        return None

    # Random floats show a frozen input; random integers would seldom suit their use.
    samples = {name: x for name, x in trace.inputs.items() if x.dtype.kind != "f"}
    options["samples"] = samples | dict(options.get("samples") or {})
    if not any(options.get(key) for key in ("inputs", "outputs", "constants")):
        # An input that the trace never reads stays, so that the check can tell if it matters.
        options["inputs"] = {name: x.shape for name, x in trace.inputs.items()}
    reading, exporting = split_options(options)
    with opened(trace.graph_def, trace.weights | trace.inputs, reading) as (source, request):
        return run(source, request, exporting, path, live if exporting.verify else None)


def save_traced(
    module: Callable[..., Any],
    example_inputs: Any,
    graph_path: PathLike,
    weights_path: PathLike,
    *,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    verify: bool = True,
    **options: Unpack[ModelKeywords],
) -> None:
    """Trace and verify as `export_module` does, and save what `convert` needs without Dragon.

    The graph is written as text, and says which input axes cannot change. The weights are an .npz
    under the graph's own names, with zeros in the shapes of the inputs. The options, such as
    `python_path`, are those that `convert` needs in order to verify the trace.
    """
    verify = arguments.switch(verify, "verify", True)
    graph_file = arguments.file_path(graph_path, "graph_path")
    weights_file = arguments.file_path(weights_path, "weights_path")
    files.check_target(graph_file, (), _GRAPH_FILE)
    files.check_target(weights_file, (), _WEIGHTS_FILE)
    if graph_file.resolve() == weights_file.resolve():
        raise UsageError("the graph and the weights need a file each")
    call = Call(module, example_inputs)
    trace = call.trace(input_names, output_names)
    if verify:
        _export(call, trace, None, dict(options))
        mark_traced_axes(trace.graph_def, _traced_axes(call, trace, dict(options)))
    blanks = {name: np.zeros_like(x) for name, x in trace.inputs.items()}
    with files.replacing(graph_file) as scratch:
        scratch.write_text(str(trace.graph_def), encoding="utf-8")
        tensor_files.write_snapshot(weights_file, trace.weights | blanks, "npz")


def _traced_axes(call: Call, trace: Trace, options: dict[str, Any]) -> dict[str, list[int]]:
    """Return the input axes that must stay fixed for the trace to match Dragon's results."""
    sizes = {(name, axis): n for name, x in trace.inputs.items() for axis, n in enumerate(x.shape)}
    doubtful = list(sizes) if trace.reads_sizes else []

    def holds(dynamic: list[tuple[str, int]]) -> bool:
        axes = {name: [axis for own, axis in dynamic if own == name] for name, _ in dynamic}
        try:
            _export(call, trace, None, options | {"dynamic_axes": axes})
        except (ModelError, VerificationError):
            return False
        return True

    for place in list(doubtful):
        # An axis may be able to change only together with the same one of the other inputs.
        equal = [other for other in sizes if sizes[other] == sizes[place]]
        groups = [place], [other for other in equal if other[1] == place[1]], equal
        if place in doubtful and (
            dynamic := next(filter(holds, map(list, dict.fromkeys(map(tuple, groups)))), None)
        ):
            doubtful = [other for other in doubtful if other not in dynamic]
    return {name: [axis for own, axis in doubtful if own == name] for name in trace.inputs}
