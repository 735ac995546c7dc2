"""Layers that merge a list of tensors. Keras 3.4 changed how they merge masks."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from dragon_onnx.core.errors import counted
from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.frontends.keras.functions.operands import promoted, real
from dragon_onnx.frontends.keras.functions.reductions import all_of, any_of, to_unit_length
from dragon_onnx.frontends.keras.functions.weak_types import require_one_promotion
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.activations import with_known_floats
from dragon_onnx.frontends.keras.layers.normalization import KERAS_EPSILON
from dragon_onnx.frontends.keras.policies import FLOAT32_HINT, HALF, Floats
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.einsum import contract
from dragon_onnx.ops.elementwise import Where, apply, cast, div
from dragon_onnx.ops.joining import concat
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import move_axis, unsqueeze

Tensors = Tensor | Sequence[Tensor]  # Keras 2 saves a list of one as that one
Masks = list[Tensor | None]

_FUNCTIONS = {
    "Add": "Add",
    "Average": "Add",
    "Subtract": "Sub",
    "Multiply": "Mul",
    "Maximum": "Max",
    "Minimum": "Min",
}


def _with_masks(layer: KerasLayer, inputs: Tensors) -> tuple[list[Tensor], Masks]:
    tensors = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    require_one_promotion(layer, tensors)
    masks = (layer.mask_of(x) for x in tensors)
    return tensors, [mask and cast(mask, BOOL) for mask in masks]


def _fold(function: str, tensors: Sequence[Tensor]) -> Tensor:
    """Promote pair by pair, as Keras does: two integers may wrap around before a float joins."""
    return functools.reduce(lambda a, b: apply(function, *promoted(a, b)), tensors)


def _merged_mask(layer: KerasLayer, masks: Masks) -> Tensor | None:
    """Merge masks: by `or` from Keras 3.4 on, and by `and` before."""
    present = list(dict.fromkeys(filter(None, masks)))
    if present and layer.since(3, 4):
        return _fold("Or", present) if all(masks) else None
    return _fold("And", present) if present else None


@keras_layer(*_FUNCTIONS, floats=Floats.ANY)
def elementwise(layer: KerasLayer, inputs: Tensors) -> Tensor:
    kind = layer.config["class_name"]
    tensors, masks = _with_masks(layer, inputs)
    function, rank = _FUNCTIONS[kind], max(x.rank for x in tensors)
    steps = [m and unsqueeze(m, [-1]) if x.rank == rank else None for x, m in zip(tensors, masks)]
    # Missing axes are added after the batch's, not before it.
    tensors = [unsqueeze(x, range(1, 1 + rank - x.rank)) for x in tensors]
    if function in ("Mul", "Max", "Min") and any(steps) and layer.since(3, 4):
        y = (
            _masked_product(tensors, steps)
            if function == "Mul"
            else _masked_extreme(function, promoted(*tensors), steps)
        )
    else:
        y = _fold(function, tensors)
    if kind == "Average":
        layer.require_floats(y, layer.since(3, 0) or y.dtype.itemsize < 4)  # else it is float64
        y = div(with_known_floats(layer, tensors, real(y)), len(tensors))
    return layer.masked(y, _merged_mask(layer, masks))


def _masked_product(tensors: list[Tensor], masks: Masks) -> Tensor:
    """Multiply, leaving masked factors out. Where all are masked, the product is 0."""
    factors = [Where()(m, x, constant(1, x.dtype)) if m else x for x, m in zip(tensors, masks)]
    y = _fold("Mul", factors)
    if not all(masks):
        return y
    return Where()(_fold("Or", list(filter(None, masks))), y, constant(0, y.dtype))


def _masked_extreme(function: str, tensors: list[Tensor], masks: Masks) -> Tensor:
    y, valid = tensors[0], masks[0]
    for x, mask in zip(tensors[1:], masks[1:]):
        x = Where()(mask, x, y) if mask else x
        y = apply(function, Where()(valid, y, x) if valid else y, x)
        valid = valid and mask and apply("Or", valid, mask)
    return y


@keras_layer("Concatenate", floats=Floats.ANY)
def concatenate(layer: KerasLayer, inputs: Tensors, *, axis: int = -1) -> Tensor:
    tensors, masks = _with_masks(layer, inputs)
    if len(tensors) == 1 and masks[0] and not layer.on_tensorflow:
        return tensors[0]  # JAX returns the tensor itself, so the two share their mask
    y = concat(promoted(*tensors), axis)
    if not any(masks):
        return y
    # A mask that was given to Softmax has the last axis too.
    over_last = any_of if layer.since(3, 4) else all_of
    masks = [over_last(mask, [-1]) if mask and mask.rank == y.rank else mask for mask in masks]
    filled = [mask or Fill(x.shape[:-1], 1, BOOL)() for x, mask in zip(tensors, masks)]
    if (axis := axis_of(axis, y.rank)) < y.rank - 1:
        return layer.masked(y, concat(filled, axis))
    return layer.masked(y, _merged_mask(layer, list(filled)))


@keras_layer("Dot", floats=Floats.ANY)
def dot(
    layer: KerasLayer,
    inputs: Sequence[Tensor],
    *,
    axes: int | Sequence[int],
    normalize: bool = False,
) -> Tensor:
    require(len(inputs) == 2, f"it has {counted(len(inputs), 'input')}, but takes 2")
    operands, labels, release = promoted(*inputs), [], layer.model.release
    chosen = [axes, axes] if isinstance(axes, int) else axes
    require(len(chosen) == 2, f"it has {len(chosen)} axes, but takes one for each input")
    chosen = [axis_of(axis, x.rank) for axis, x in zip(chosen, operands)]
    require(min(chosen) > 0, "it cannot sum over the batch")
    require(
        not (normalize and layer.rounds) or all(x.dtype.kind == "f" for x in inputs),
        "under a float16 dtype policy, it is not supported with integers to normalise",
        FLOAT32_HINT,
    )
    for side, axis in enumerate(chosen):
        x = operands[side]
        names = ["batch", *(f"{side}.{i}" for i in range(1, x.rank))]
        names[axis] = "summed"
        labels.append(names)
        if normalize:
            least = 1e-12 if layer.model.major_version == 2 else KERAS_EPSILON**2
            least = KERAS_EPSILON if release.on_theano and release.since(2, 0, 7) else least
            unit = to_unit_length(layer, cast(x, HALF) if layer.rounds else x, axis, least)
            operands[side] = cast(unit, FLOAT) if layer.rounds else unit
    is_early = release.is_standalone and not release.since(2, 2, 5)
    if is_early and not release.on_theano and max(x.rank for x in operands) > 3:
        return _matrix_products(operands[0], operands[1], *chosen)
    wanted = [name for name in labels[0] + labels[1][1:] if name != "summed"]
    y = contract(operands[0], labels[0], operands[1], labels[1], wanted)
    return with_known_floats(layer, inputs, y if y.rank > 1 else unsqueeze(y, [1]))


def _matrix_products(a: Tensor, b: Tensor, of_a: int, of_b: int) -> Tensor:
    """Up to Keras 2.2.4, TensorFlow multiplies the matrices in the last two axes, pair by pair."""
    require(a.rank == b.rank, "inputs of different ranks, one above 3, are not supported")
    a = a if of_a == a.rank - 1 else move_axis(a, -1, -2)
    return MatMul()(a, move_axis(b, -1, -2) if of_b == b.rank - 1 else b)
