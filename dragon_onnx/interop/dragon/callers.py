"""Check the graph that one of Dragon 0.3.0's own export functions hands over.

Their recordings miss `copy_`, whatever goes through NumPy, and the sizes that Python reads. They
pass on only the graph, so what is needed to notice that is taken from their frames.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Mapping
from typing import Any

from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.sizes import is_free
from dragon_onnx.interop.dragon.checks import require_example_agrees, require_runs_agree
from dragon_onnx.interop.dragon.trace import Call
from dragon_onnx.interop.workspaces import WorkspaceWeights
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.export import Export

_FRONTENDS = "dragon.vm.onnx.core.frontend."
_ADVICE = "dragon_onnx.export_module records `copy_` and sizes too, and checks the rest."


def require_recording_holds(export: Export, workspace: Any) -> None:
    """Do nothing if the caller is not one of Dragon's functions: its graph is then the model."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_FRONTENDS) and frame.f_code.co_name == "export":
            if module.endswith(".torch"):
                _check_module(export, dict(frame.f_locals))
            else:
                _check_operators(export, dict(frame.f_locals), workspace)


def _check_module(export: Export, given: Mapping[str, Any]) -> None:
    """`torch.onnx.export` has the module, so it can be run again."""
    graph, [first, *_] = export.lowered.graph, given["args"]

    def run(*tensors: Any) -> list[Any]:
        new = dict(zip(graph.inputs, tensors))
        inputs = [new.get(getattr(x, "id", ""), x) for x in given["inputs"]]
        returned = given["model"](
            *[dict(zip(first, inputs))] if isinstance(first, dict) else inputs
        )
        return list(returned.values()) if isinstance(returned, dict) else returned

    require_runs_agree(export, Call(run, [], owner=given["model"]), _ADVICE)


def _check_operators(export: Export, given: Mapping[str, Any], workspace: Any) -> None:
    """`dragon.onnx.export` has only the operators that ran, and their results."""
    graph, held = export.lowered.graph, WorkspaceWeights(workspace)
    examples = [held.get(name) for name in graph.inputs]
    program = Program(export.source.steps)
    is_comparable = program.written.keys().isdisjoint(graph.inputs) and all(
        values is not None and values.shape == x.shape
        for x, values in zip(graph.inputs.values(), examples)
    )
    if "graph_tape" in given:  # eager code; a symbolic graph is the model itself
        if not is_comparable or any(is_free(*x.shape) for x in graph.inputs.values()):
            raise ModelError(
                "an eager recording can be checked only at the example's sizes, and only if it "
                "leaves its inputs unchanged",
                _ADVICE,
            )
        if unread := [x for x in graph.inputs if x not in (*program.leaves, *graph.outputs)]:
            raise ModelError(f"no recorded operator reads the input {quoted(unread)}", _ADVICE)
        _require_only_parameters(given["graph_tape"], set(program.leaves) - {*graph.inputs})
    if is_comparable:
        outputs = [held.get(y.id) for y in given["outputs"] if hasattr(y, "id")]
        require_example_agrees(export, [x for x in examples if x is not None], outputs, _ADVICE)


def _require_only_parameters(tape: Any, leaves: set[str]) -> None:
    """A recording does not show where a constant came from, unless it is declared trainable."""
    if constants := sorted(
        x.id for x in tape.get_sources() if x.id in leaves and not x.requires_grad
    ):
        raise ModelError(
            f"the recorded code reads the constants {quoted(constants)}, and a recording does not "
            "show whether Python computed them from an input",
            _ADVICE,
        )
