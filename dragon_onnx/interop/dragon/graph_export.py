"""Decide which tensors are inputs and which are weights in Dragon's export calls."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import UsageError, plain
from dragon_onnx.core.graph import FLOAT, Array, DType
from dragon_onnx.core.memory_tuning import without_full_collections
from dragon_onnx.core.problems import Origin
from dragon_onnx.core.sizes import OpenShape
from dragon_onnx.core.store import CreateTensor, Workspace, get_default_workspace
from dragon_onnx.export.writer import check
from dragon_onnx.frontends.dragon.options import DragonOptions
from dragon_onnx.frontends.loading import load
from dragon_onnx.interop.dragon.live_graphs import (
    evidence_for_recording,
    require_input_shapes_known,
    require_weights_unchanged,
)
from dragon_onnx.interop.workspaces import WorkspaceWeights, is_dragon030_workspace
from dragon_onnx.lowering.source import Input, Request, Source, Step
from dragon_onnx.lowering.ssa import Program
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.request import DynamicAxes, dtype_of, labelled_axes, shape_of
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.pipeline.run import run
from dragon_onnx.verify.against import Evidence

ValueInfo = Mapping[str, tuple[int, Sequence[Any]]]

# For these operators, inputs after the first are weights, even if `value_info` lists them.
_WEIGHTED = (
    "Conv",
    "DepthwiseConv",
    "FullyConnected",
    "Affine",
    "BiasAdd",
    "PRelu",
    "BatchNorm",
    "FusedBatchNorm",
    "GroupNorm",
)


@dataclass
class GraphExport:
    """The arguments of `graph_def_to_onnx_graph` that `convert` lacks or interprets differently."""

    graph_def: Any
    init_func: Callable[[], object] | None
    constants: Mapping[str, Any] | None
    value_info: ValueInfo | None
    graph_name: str | None
    verbose: bool
    enforce_no_running: bool
    input_names: Sequence[str] | None = None
    output_names: Sequence[str] | None = None
    input_shapes: Any = None
    dynamic_axes: DynamicAxes | None = None
    workspace: Any = None
    enable_onnx_checker: bool = True
    verify: bool | None = None

    def __post_init__(self) -> None:
        usual = {"verbose": True, "enforce_no_running": False, "enable_onnx_checker": True}
        for name, default in usual.items():
            setattr(self, name, arguments.switch(getattr(self, name), name, default))
        if self.verify is not None:
            self.verify = arguments.switch(self.verify, "verify", True)

    def export(self, output: PathLike | None, options: Mapping[str, Any]) -> Conversion:
        """Export the graph. `options` are passed on as those of `convert`."""
        verifies = not self.enforce_no_running if self.verify is None else self.verify
        exporting = ExportOptions.among({**options, "verify": verifies})

        def live(export: Export) -> Evidence | None:
            if self.verbose:
                text = onnx.printer.to_text(export.assembly.model.graph)
                print("\n".join(map(plain, text.split("\n"))))
            if self.enable_onnx_checker and not verifies:
                check(export.assembly)
            if is_dragon030_workspace(self.workspace) and self.verify is not False:
                return evidence_for_recording(export, self.workspace)
            return None

        with without_full_collections():
            return run(*self._read(DragonOptions.among(options)), exporting, output, live)

    def _read(self, options: DragonOptions) -> tuple[Source, Request]:
        infos = {
            name: _read_info(name, x)
            for name, x in arguments.mapping(self.value_info, "value_info").items()
        }
        constants = {
            name: _array_of(x) for name, x in arguments.mapping(self.constants, "constants").items()
        }
        fed = Workspace()
        live = self.workspace or (get_default_workspace() if self.enforce_no_running else None)
        weights = ChainMap(constants, WorkspaceWeights(fed, live))  # type: ignore[arg-type]
        source = load(self.graph_def, weights, options)
        leaves = Program(source.steps).leaves
        if self.init_func is not None:
            with fed.as_default():
                for name in leaves:
                    CreateTensor(name)
                self.init_func()
        listed = self._inputs(source, list(leaves), infos, weights)
        renamed = dict(zip(listed, _names(self.input_names, len(listed), "input_names")))
        inputs = [name for name in listed if name not in constants]
        source = replace(
            source, name=self.graph_name or source.name, inputs=dict.fromkeys(inputs, Input())
        )
        if live is not None:
            held = [
                name
                for name in leaves
                if name not in (*listed, *constants) and fed._get(name) is None and name in weights
            ]
            require_weights_unchanged(source.steps, held)
        if is_dragon030_workspace(live) and not self.input_shapes:
            require_input_shapes_known(source.steps, inputs, infos, weights)
        source, old_outputs = self._with_outputs(source, infos, renamed)
        described = [name for name in inputs if name in infos]
        request = self._request(described, infos, weights, renamed, old_outputs)
        weighted = _weighted(source.steps)
        source.warnings = [
            f"{name!r} is in value_info but has a value, so it is exported as a constant. "
            "To make it an input, list it among the GraphDef's inputs"
            for name in infos
            if name in leaves and name not in (*listed, *constants) and name not in weighted
        ]
        spare = {name: array for name, array in constants.items() if name not in leaves}
        return source, replace(request, renamed_inputs=renamed, spare_constants=spare)

    def _inputs(
        self,
        source: Source,
        leaves: list[str],
        infos: Mapping[str, Any],
        weights: Mapping[str, Array],
    ) -> list[str]:
        data = {step.reads[0] for step in source.steps if step.reads}
        weighted = _weighted(source.steps)

        def is_weight(name: str) -> bool:
            # The 2019 exporter made its users list scalars and some weights in value_info.
            if name not in weights:
                return False
            return bool(source.inputs) or (
                name not in data and (name in weighted or weights[name].size == 1)
            )

        inputs = [
            *source.inputs,
            *(name for name in infos if name in leaves and not is_weight(name)),
        ]
        if not inputs:  # a workspace or a snapshot may hold the inputs, which must not be frozen
            inputs = [name for name in leaves if name in data]
        return list(dict.fromkeys(inputs))

    def _with_outputs(
        self, source: Source, infos: Mapping[str, Any], renamed: Mapping[str, str]
    ) -> tuple[Source, dict[str, str]]:
        """Rename the outputs, and also return the mapping from old names to new."""
        listed = list(self.graph_def.output) or source.outputs
        new = _names(self.output_names, len(listed), "output_names")
        if self.workspace is not None and any(name in infos for name in listed):
            # Dragon 0.3.0's graph mode lists results and `*_desc` tensors, then the true outputs.
            listed = [name for name in listed if name in infos]
            last = listed[len(listed) - len(new) :]
            listed = (
                last
                if new and set(listed) <= {*last, *source.inputs} and len(listed) > len(set(listed))
                else listed
            )
        rest = [
            name for name in dict.fromkeys(listed[len(new) :]) if name not in listed[: len(new)]
        ]
        taken = [
            renamed.get(name, name) for name in source.inputs if name not in rest or name in renamed
        ]
        if len({*new, *rest, *taken}) < len(new) + len(rest) + len(taken):
            raise UsageError("the names of the inputs and outputs must differ from each other")
        if old := [name for name in new if name in source.inputs and name in renamed]:
            raise UsageError(f"output_names has {old[0]!r}, which the graph calls an input")
        step = Step(
            Origin("the", "output_names", "renaming"),
            listed[: len(new)],
            new,
            lambda tensors, _: tensors,
        )
        return replace(source, steps=[*source.steps, step], outputs=new + rest), dict(
            zip(listed, new)
        )

    def _request(
        self,
        inputs: list[str],
        infos: Mapping[str, tuple[DType, OpenShape | None]],
        weights: Mapping[str, Array],
        renamed: Mapping[str, str],
        outputs: Mapping[str, str],
    ) -> Request:
        known_as = {**outputs, **{new: old for old, new in renamed.items()}}
        dynamic = {
            known_as.get(name, name): axes
            for name, axes in labelled_axes(self.dynamic_axes).items()
        }
        given = self.input_shapes or {}
        if not isinstance(given, Mapping):
            given = dict(zip(inputs, _sequence(given, len(inputs), "input_shapes")))
        replaced = {known_as.get(name, name): _shape(name, shape) for name, shape in given.items()}
        if unknown := replaced.keys() - set(inputs):
            raise UsageError(f"input_shapes names {next(iter(unknown))!r}, which is not an input")
        shapes, samples = {}, {}
        for name in inputs:
            dtype, seen = infos[name]
            held = weights.get(name)
            seen = seen if seen is not None or held is None else held.shape
            if (shape := replaced.get(name, seen)) is None:
                raise UsageError(f"value_info[{name!r}] has no shape", "Give it in input_shapes.")
            open_axes = {axis: size for axis, size in enumerate(shape) if not isinstance(size, int)}
            dynamic[name] = open_axes | dynamic.get(name, {})
            fallback = seen if seen is not None and len(seen) == len(shape) else shape
            shapes[name] = tuple(
                n if isinstance(n, int) else other for n, other in zip(shape, fallback)
            )
            # Real indices are more likely to be valid than random ones.
            if (
                held is not None
                and dtype.kind in "iu"
                and (held.dtype, held.shape) == (dtype, shapes[name])
            ):
                samples[name] = held
        return Request(shapes, {name: infos[name][0] for name in inputs}, dynamic, samples=samples)


def _weighted(steps: Sequence[Step]) -> set[str]:
    return {
        name for step in steps if step.origin.type.startswith(_WEIGHTED) for name in step.reads[1:]
    }


def _array_of(value: Any) -> Array:
    """Convert to an array. Python floats become float32, as they do when they are fed."""
    array = np.asarray(value)
    is_typed = isinstance(value, np.ndarray | np.generic)
    return array.astype(FLOAT) if array.dtype.kind == "f" and not is_typed else array


def _read_info(name: str, info: Any) -> tuple[DType, OpenShape | None]:
    """Parse an entry of `value_info`. Graph mode gives None for a shape that it cannot infer."""
    try:
        element, shape = info
        dtype = onnx.helper.tensor_dtype_to_np_dtype(element)
        list(() if shape is None else shape)
    except (TypeError, ValueError, KeyError):
        raise UsageError(
            f"value_info[{name!r}] must be what make_value_info returns, not {info!r}"
        ) from None
    return dtype_of(name, dtype), None if shape is None else _shape(name, shape)


def _shape(name: str, shape: Any) -> OpenShape:
    # An output may be empty, and -1 is a usual way to say "dynamic".
    return shape_of(
        name, [None if size in (0, -1) else size for size in _sequence(shape, None, name)]
    )


def _sequence(value: Any, most: int | None, what: str) -> list[Any]:
    if isinstance(value, str | Mapping) or not hasattr(value, "__len__"):
        raise UsageError(f"{what} must be a sequence, not {type(value).__name__}")
    if most is not None and len(value) > most:
        raise UsageError(f"{what} has {len(value)} entries, but the graph has only {most}")
    return list(value)


def _names(value: Any, most: int, what: str) -> list[str]:
    return [] if value is None else list(map(str, _sequence(value, most, what)))
