"""Check a graph that a live Dragon hands over, and recover what it has not recorded.

Dragon's recordings miss `copy_`, anything that goes through NumPy, and sizes that Python reads. Its
export functions pass on only the graph, so we take the rest from their stack frames.
"""

from __future__ import annotations

import inspect
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.graph import Array, DType
from dragon_onnx.core.sizes import OpenShape, is_dynamic
from dragon_onnx.interop.dragon.checks import dragons_results
from dragon_onnx.interop.dragon.trace import Call
from dragon_onnx.interop.workspaces import WorkspaceWeights
from dragon_onnx.lowering.source import Step
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.export import Export
from dragon_onnx.verify.against import Evidence

_FRONTENDS = "dragon.vm.onnx.core.frontend."
_ADVICE = "dragon_onnx.export_module records `copy_` and sizes too, and checks the rest."


def evidence_for_recording(export: Export, workspace: Any) -> Evidence | None:
    """Check a recording made by one of Dragon's export functions. Other callers are not checked."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        module = frame.f_globals.get("__name__", "")
        if module.startswith(_FRONTENDS) and frame.f_code.co_name == "export":
            if module.endswith(".torch"):
                return _check_module(export, dict(frame.f_locals))
            return _check_operators(export, dict(frame.f_locals), workspace)
    return None


def _check_module(export: Export, given: Mapping[str, Any]) -> Evidence:
    """Check a recording of `torch.onnx.export` by running its module again."""
    graph, [first, *_] = export.lowered.graph, given["args"]

    def run(*tensors: Any) -> list[Any]:
        new = dict(zip(graph.inputs, tensors))
        inputs = [new.get(getattr(x, "id", ""), x) for x in given["inputs"]]
        returned = given["model"](
            *[dict(zip(first, inputs))] if isinstance(first, dict) else inputs
        )
        return list(returned.values()) if isinstance(returned, dict) else returned

    return dragons_results(export, None, Call(run, [], owner=given["model"]), _ADVICE)


def _check_operators(export: Export, given: Mapping[str, Any], workspace: Any) -> Evidence | None:
    """Check a recording of `dragon.onnx.export`, which has only operators and their results."""
    graph, held = export.lowered.graph, WorkspaceWeights(workspace)
    examples = [held.get(name) for name in graph.inputs]
    program = Program(export.source.steps)
    is_comparable = program.written.keys().isdisjoint(graph.inputs) and all(
        values is not None and values.shape == x.shape
        for x, values in zip(graph.inputs.values(), examples)
    )
    if "graph_tape" in given:  # eager code; a symbolic graph is the model itself
        if not is_comparable or any(is_dynamic(*x.shape) for x in graph.inputs.values()):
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
        example = [x for x in examples if x is not None], outputs
        return dragons_results(export, example, None, _ADVICE)
    return None


def _require_only_parameters(tape: Any, leaves: set[str]) -> None:
    """Refuse constants that are not trainable: Python may have computed them from an input."""
    if constants := sorted(
        x.id for x in tape.get_sources() if x.id in leaves and not x.requires_grad
    ):
        raise ModelError(
            f"the recorded code reads the constants {quoted(constants)}, and a recording does not "
            "show whether Python computed them from an input",
            _ADVICE,
        )


_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")


def require_weights_unchanged(steps: Sequence[Step], names: Sequence[str]) -> None:
    """Refuse a graph that overwrites a weight: the workspace has lost its initial value."""
    held = set(names)
    read: set[str] = set()
    assigned: set[str] = set()
    for step in steps:
        overwritten = held.intersection(step.writes)
        # Assigning or reshaping again does no harm, unless something needed the old state.
        kind = step.origin.type
        needed = read if kind == "Assign" else read | assigned
        if overwritten and (kind not in ("Assign", "Reshape") or overwritten & needed):
            raise ModelError(
                f"{step.origin} overwrites {min(overwritten)!r}, which the graph does not make, "
                "so the workspace no longer holds the value that it started with",
                "Write `y = y + x` rather than `y += x` there, or pass that value in `constants`.",
            )
        assigned |= overwritten
        read.update(name for name in step.reads if kind != "Assign" or name not in overwritten)


def require_input_shapes_known(
    steps: Sequence[Step],
    inputs: Sequence[str],
    infos: Mapping[str, tuple[DType, OpenShape | None]],
    weights: Mapping[str, Array],
) -> None:
    """Refuse an input that is reshaped in place: Dragon reads its shape only after the run."""
    for step in steps:
        for name in step.writes if step.origin.type in _RESHAPING else ():
            is_described = name in inputs and name in infos and name in weights
            if is_described and infos[name][1] == weights[name].shape:
                raise ModelError(
                    f"{step.origin} reshapes the input {name!r} in place, so the shape that it "
                    "started with is lost",
                    "Give that shape in `input_shapes`, or use dragon_onnx.export_module.",
                )
