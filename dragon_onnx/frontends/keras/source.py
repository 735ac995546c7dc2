"""Make a source of a Keras file."""

from __future__ import annotations

import json
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import TYPES, Tensor
from dragon_onnx.core.problems import Code, Origin
from dragon_onnx.formats import files
from dragon_onnx.formats.hdf5 import Group
from dragon_onnx.formats.saved_model import is_saved_model, needs_tf2onnx
from dragon_onnx.frontends.keras import layers as _layers  # noqa: F401  (it fills the table)
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, decode, find
from dragon_onnx.frontends.keras.io.keras0 import REBUILD_HINT
from dragon_onnx.frontends.keras.io.reader import KerasFile, read_file, read_weights
from dragon_onnx.frontends.keras.io.variables import (
    Listed,
    Variables,
    layer_names,
    lists_in,
    tree_in,
)
from dragon_onnx.frontends.keras.layer import Model
from dragon_onnx.frontends.keras.op_layers import type_of
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.frontends.keras.outline import KERAS, SAVE_WHOLE_HINT
from dragon_onnx.frontends.keras.release import Release
from dragon_onnx.frontends.keras.subclassed import subclassed_plan
from dragon_onnx.frontends.keras.table import check
from dragon_onnx.frontends.keras.topology import (
    Name,
    Plan,
    name_layers,
    plan_of,
    separate_outputs,
    with_training,
)
from dragon_onnx.frontends.keras.versions.alternatives import Reading, lower_in_all
from dragon_onnx.frontends.keras.versions.old_models import upgrade_model
from dragon_onnx.frontends.keras.versions.old_weights import upgrade_weights
from dragon_onnx.frontends.keras.versions.version_detection import (
    generation_of,
    possible_releases,
    reading_of,
)
from dragon_onnx.lowering.layouts import takes_channels_last
from dragon_onnx.lowering.source import (
    SWAPPED_HINT,
    Input,
    Log,
    Request,
    Source,
    Step,
    only_weights,
)
from dragon_onnx.ops.checks import require
from dragon_onnx.samples.resizing import nearest
from dragon_onnx.samples.sets import PictureFit


def keras_source(path: Path, weights: Any, options: KerasOptions) -> Source:
    file = stored = read_file(path, with_weights=weights is None)
    if file.config is None:
        raise only_weights(path, f"{SWAPPED_HINT} {SAVE_WHOLE_HINT}")
    if weights is not None:
        if not isinstance(weights, Path):
            raise UsageError("a Keras model's weights must be a file")
        if (stored := read_weights(weights, file.config)).weights is None:
            raise ModelError(
                f"{weights} does not hold Keras weights", SWAPPED_HINT, code=Code.WRONG_FILE
            )
    with files.reading(path, "a Keras model"):
        if file.config["class_name"] == "Graph" and "node_config" in file.config["config"]:
            raise ModelError(
                f"{path} is a Graph of Keras 1.0, which is not supported", REBUILD_HINT
            )
        is_subclassed = file.config["class_name"] not in MODEL_CLASSES
        if is_subclassed and not options.custom_objects:
            raise _needs_its_class(path, file.config["class_name"])
        config, variables, releases = _upgraded(file.config, file.release, stored, options)
        title = str(weights or path) if stored.weights is not None else None
        formats = frozenset({"channels_first", "channels_last"}.intersection(find(config, str)))
        first = Model(releases[0], title, options, formats, config)
        models = [first, *(replace(first, release=x, masks={}) for x in releases[1:])]
        settings = config["config"]
        name = str(settings.get("name") or "") if isinstance(settings, dict) else ""
        reading = {"release": file.saved_by} if file.saved_by else reading_of(releases)
        source = Source(str(path), name, KERAS, [], {}, [], channel_order="RGB", reading=reading)
        source.picture_fit = PictureFit(nearest)  # as `load_img`
        if not is_subclassed:
            return _planned(source, plan_of(config, variables), models)

    def for_request(source: Source, request: Request) -> Source:
        with files.reading(path, "a Keras model"):
            return _planned(source, subclassed_plan(config, variables, first, request), models)

    return replace(for_request(source, Request()), for_request=for_request)


def _needs_its_class(path: Path, kind: str) -> ModelError:
    found = f"a subclassed model ({kind!r}), whose layers are joined only in its code"
    hint = "Name the file that defines its class with --custom-objects."
    if is_saved_model(path):
        hint += f" Or: {needs_tf2onnx(path.parent, found)._problems[0].hint}"
    return ModelError(f"{path} is {found}", hint, Code.UNSUPPORTED_LAYER)


def _planned(source: Source, plan: Plan, models: list[Model]) -> Source:
    inputs = {name: _input(name, settings) for name, settings in plan.inputs.items()}
    separate_outputs(plan)
    calls = (with_training(plan.calls, lingers=x.release.since(3, 16)) for x in models)
    steps = [_step(list(zip(models, versions))) for versions in zip(*calls)]
    last = takes_channels_last(steps, inputs, usual=True)
    return replace(source, steps=steps, inputs=inputs, outputs=plan.outputs, channels_last=last)


def _upgraded(
    config: Config, recorded: Release | None, stored: KerasFile, options: KerasOptions
) -> tuple[Config, Variables, list[Release]]:
    """Return the upgraded model and weights, and the releases that can have made them."""
    text, root = json.dumps(config), stored.weights or Group()
    lists = root if isinstance(root, dict) else lists_in(root)
    names = [name for named in (lists or {}).values() for name, _ in named]
    of_weights = stored.release if stored.weights else None
    releases = possible_releases(text, recorded, of_weights, names, options)
    newest, is_keras1 = releases[0], generation_of(text, recorded) < 2
    name_layers(config, layer_names(root) if isinstance(root, Group) else [])
    config = upgrade_model(config, is_keras1=is_keras1, has_legacy_layers=newest.is_standalone)
    if lists is None:
        assert isinstance(root, Group)
        return config, tree_in(root, config), releases
    # As Keras 2 does, take weights that record no version for Keras 1's.
    is_keras2 = isinstance(root, dict) or (of_weights and of_weights.since(2, 0))
    if not newest.since(3, 0) and not is_keras2:
        lists = upgrade_weights(config, lists, frozen_last=newest.since(1, 0, 7))
    return config, Listed([], lists), releases


def _input(name: str, settings: dict[str, Any]) -> Input:
    shape = decode(settings.get("batch_shape") or settings.get("batch_input_shape"))
    dtype = settings.get("dtype") if isinstance(settings.get("dtype"), str) else "float32"
    if dtype not in TYPES or settings.get("sparse") or settings.get("ragged"):
        raise ModelError(
            f"the input {name!r} is not a dense tensor of numbers",
            "Save the part of the model that follows its preprocessing, and convert that.",
        )
    if shape is None:
        return Input(None, TYPES[dtype])
    sizes = [None if size is None else int(size) for size in shape]
    return Input(
        tuple("batch" if n is None and not i else n for i, n in enumerate(sizes)), TYPES[dtype]
    )


def _step(readings: list[Reading]) -> Step:
    model, call = readings[0]
    origin = Origin("layer", call.name, type_of(call.layer))
    reads = list(map(str, find((call.arguments, call.keywords), Name)))

    def lower(inputs: list[Tensor], log: Log) -> list[Tensor]:
        results = lower_in_all(readings, dict(zip(reads, inputs)), origin, log)
        require(
            len(results) == len(call.results) or not call.is_whole_model,
            f"its {len(results)} outputs could not be counted beforehand",
            "Give the shape of each input with --input.",
        )
        return results

    return Step(
        origin,
        reads,
        call.results,
        lower,
        partial(check, call.layer, call.keywords, origin, model.options),
        states=[
            f"{call.name}{role}_{letter}" for role in _stateful_roles(call.layer) for letter in "hc"
        ],
        channels_last=_states_channels_last(call.layer),
    )


def _states_channels_last(layer: Config) -> bool | None:
    settings = layer.get("config")
    stated = settings.get("data_format") if isinstance(settings, dict) else None
    return stated == "channels_last" if isinstance(stated, str) else None


def _stateful_roles(layer: Any) -> list[str]:
    """Return the parts of a layer that may keep a state, as `KerasLayer.role` names them."""
    settings = layer.get("config") if isinstance(layer, dict) else None
    if not isinstance(settings, dict):
        return []
    if inner := _stateful_roles(settings.get("layer")):
        sides = ("_forward", "_backward") if layer.get("class_name") == "Bidirectional" else ("",)
        return [side + role for side in sides for role in inner]
    if not settings.get("stateful"):
        return []
    cells = (settings.get("cell") or {}).get("config", {}).get("cells", ())
    return [f"_cell{position}" for position in range(len(cells))] or [""]
