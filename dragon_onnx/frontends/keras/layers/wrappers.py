"""Layers that run another layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import Tensor, ancestors
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, find
from dragon_onnx.frontends.keras.functions.reductions import any_of
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.recurrent import kept_mask
from dragon_onnx.frontends.keras.policies import Floats, policy_name, require_same_policy
from dragon_onnx.frontends.keras.settings import fits
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, mul
from dragon_onnx.ops.joining import concat
from dragon_onnx.ops.normalization import LayerNorm, Standardize
from dragon_onnx.ops.reduction import CumSum, Reduce, TopK
from dragon_onnx.ops.reshaping import flatten, reshape

_ALONG_AXES = (Softmax, Reduce, CumSum, TopK, Standardize, LayerNorm)
_NEVER_CAST = ("Dense", "Activation", "Softmax")  # others may cast to their own policy themselves
_MERGES = {
    "concat": lambda a, b: [concat([a, b], -1)],
    "sum": lambda a, b: [add(a, b)],
    "ave": lambda a, b: [mul(add(a, b), 0.5)],
    "mul": lambda a, b: [mul(a, b)],
    None: lambda a, b: [a, b],
}


def _with(config: Config, **settings: Any) -> Config:
    return {**config, "config": {**config["config"], **settings}}


@keras_layer("Bidirectional", renamed={"layer": "forward_layer"}, floats=Floats.POLICY)
def bidirectional(
    layer: KerasLayer,
    inputs: Tensor | Sequence[Tensor],
    initial_state: Any = None,
    *,
    forward_layer: Config,
    backward_layer: Config | None = None,
    merge_mode: str | None = "concat",
) -> list[Tensor]:
    require(merge_mode in _MERGES, f"the merge_mode {merge_mode!r} is not supported")
    x, *states = find([inputs, initial_state], Tensor)
    settings, half = forward_layer["config"], len(states) // 2
    is_sequence = bool(settings.get("return_sequences"))
    backward_layer = backward_layer or _with(
        forward_layer, go_backwards=not settings.get("go_backwards")
    )

    def run(config: Config, part: str, states: list[Tensor], **keywords: Any) -> list[Tensor]:
        zeroes = is_sequence and layer.model.release.zeroes_masked_steps
        config = _with(config, zero_output_for_mask=zeroes)
        if (given := layer.keywords.get("mask")) is not None:
            keywords["mask"] = given
        inner = layer.inner(config, part, **keywords)
        return replace(inner, role=f"{layer.role}_{part.removesuffix('_layer')}")(x, states)

    ahead, *first_states = run(forward_layer, "forward_layer", states[:half])
    behind, *last_states = run(backward_layer, "backward_layer", states[half:], then_reversed=True)
    if layer.since(3, 0):  # the states keep the inner layers' types
        ahead, behind = (layer.in_policy(y, layer.policy([x])) for y in (ahead, behind))
    mask = kept_mask(layer, layer.mask_of(x)) if is_sequence else None
    merged = [layer.masked(y, mask) for y in _MERGES[merge_mode](ahead, behind)]
    return [*merged, *first_states, *last_states]


@keras_layer("TimeDistributed", renamed={"layer": "inner"}, floats=Floats.POLICY)
def time_distributed(
    layer: KerasLayer, inputs: Tensor | Sequence[Tensor], *, inner: Config
) -> list[Tensor]:
    layer.require_inference()
    tensors = find(inputs, Tensor)
    require(min(x.rank for x in tensors) > 1, "its input needs a time axis")
    leading, mask = tensors[0].shape[:2], layer.mask_of(tensors[0])
    release = layer.model.release
    shares_masks = release.since(2, 2) or not release.is_standalone
    frames = [
        layer.masked(flatten(x, 0, 2), flatten(own, 0, 2) if own and shares_masks else None)
        for x, own in zip(tensors, map(layer.mask_of, tensors))
    ]
    if layer.since(3, 0) and inner["class_name"] not in MODEL_CLASSES:
        # Keras 3 bypasses the inner layer's casts, so a mixed policy is the wrapper's.
        own, inners = (policy_name(config["config"]) for config in (layer.config, inner))
        if {own, inners} == {"float32", "mixed_float16"} and inner["class_name"] in _NEVER_CAST:
            inner = _with(inner, dtype=own)
        require_same_policy(layer.config, inner, layer.model.options)
    results = layer.inner(inner, "layer")(frames[0] if isinstance(inputs, Tensor) else frames)
    if layer.since(3, 0):
        _require_separate_steps(frames, results)

    def restored(y: Tensor) -> Tensor:
        return reshape(y, (*leading, *y.shape[1:]))

    def mask_for(y: Tensor) -> Tensor | None:
        if layer.model.major_version > 2 or not shares_masks:
            return kept_mask(layer, mask)
        if own := layer.mask_of(y):
            return restored(own)
        return mask and any_of(mask, range(2, mask.rank))

    return [layer.masked(restored(y), mask_for(y)) for y in results]


def _require_separate_steps(frames: list[Tensor], results: list[Tensor]) -> None:
    """Refuse a layer that mixes samples, since we fold the time steps into the batch."""
    joined, inside = frames[0].shape[0], set(frames)
    for node in ancestors(results, inside.__contains__):
        if inside.isdisjoint(node.inputs):
            continue
        inside.update(node.outputs)
        axes = getattr(node.op, "axes", None) or [getattr(node.op, "axis", None)]
        require(
            not (
                isinstance(node.op, _ALONG_AXES) and 0 in axes and node.inputs[0].shape[0] == joined
            ),
            "its layer mixes the samples of a batch, which is not supported",
            "Give that layer an axis other than the batch's, and save the model again.",
        )


@keras_layer(
    "SpectralNormalization",
    inert=("power_iterations",),
    renamed={"layer": "inner"},
    floats=Floats.POLICY,
)
def spectral_normalization(layer: KerasLayer, x: Tensor, *, inner: Config) -> list[Tensor]:
    """Training has left the kernel normalised."""
    layer.require_inference()
    require(layer.mask_of(x) is None, "it is not supported with a mask")
    results = layer.inner(inner, "layer")(x)
    layer.variables.discard()  # the vector of the power iteration
    if not layer.since(3, 0):
        return results
    layer.require_floats(x)  # Keras 3 gives the result its input's type
    return [layer.in_policy(y, x.dtype) for y in results]


@keras_layer("Pipeline", floats=Floats.AS_GIVEN)
def pipeline(layer: KerasLayer, x: Tensor, *, layers: Any) -> list[Tensor]:
    layer.require_inference()
    stored = layer.config["config"]["layers"]
    is_list = isinstance(stored, list) and all(fits("layers", "Config", one) for one in stored)
    require(is_list and bool(stored), "its 'layers' are not a list of layers")
    return replace(layer, config={"class_name": "Sequential", "config": {"layers": stored}})(x)
