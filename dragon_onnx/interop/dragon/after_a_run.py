"""What a live Dragon no longer knows once its graph has run, or never recorded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array, DType
from dragon_onnx.lowering.source import OpenShape, Step

_RESHAPING = ("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose")


def require_weights_unchanged(steps: Sequence[Step], names: Sequence[str]) -> None:
    """After a run, a workspace has lost the first value of whatever the graph overwrote."""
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
    """Dragon's export functions read an input's shape after the run."""
    for step in steps:
        for name in step.writes if step.origin.type in _RESHAPING else ():
            is_described = name in inputs and name in infos and name in weights
            if is_described and infos[name][1] == weights[name].shape:
                raise ModelError(
                    f"{step.origin} reshapes the input {name!r} in place, so the shape that it "
                    "started with is lost",
                    "Give that shape in `input_shapes`, or use dragon_onnx.export_module.",
                )
