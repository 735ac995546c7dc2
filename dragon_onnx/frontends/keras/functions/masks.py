"""The masks that a model's own code is given, and those that its results get."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions.symbols import Symbol
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer, UnknownMask, known
from dragon_onnx.frontends.keras.op_layers import changes_nothing
from dragon_onnx.ops.elementwise import Identity


class Mask(Symbol):
    """A mask given to code. An unknown one may be passed on, but not computed with."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    tensor = property(lambda self: known(self.mask))  # type: ignore[assignment]


def masks_of(layer: KerasLayer, given: Any) -> Any:
    """Return the inputs' masks, nested alike. Keras 2 has a single None if there are none."""

    def mask_of(x: Symbol) -> Symbol | None:
        mask = layer.model.masks.get(x.tensor)
        return None if mask is None else Mask(mask)

    masks = substitute(given, Symbol, mask_of)
    return masks if find(masks, Symbol) or layer.model.major_version > 2 else None


def with_masks(layer: KerasLayer, given: Any, results: Any, masks: Any) -> list[Tensor]:
    """Return the results, with the masks that `compute_mask` gave for them."""
    outputs = _flat(results)
    if not outputs or not all(isinstance(y, Symbol) for y in outputs):
        raise unsupported("returns what is not a tensor")
    computed = [*_flat(masks), *[None] * len(outputs)]
    if not all(mask is None or isinstance(mask, Symbol) for mask in computed):
        raise unsupported("makes a mask that is not a tensor")
    inputs = find(given, Symbol)
    tensors = []
    for y, mask in zip(outputs, computed):
        made = mask.mask if isinstance(mask, Mask) else None if mask is None else mask.tensor
        chosen = _settled(layer, y, made, inputs)
        tensors.append(layer.masked(y.tensor, chosen) if chosen else Identity()(y.tensor))
    return tensors


def _settled(
    layer: KerasLayer, y: Symbol, computed: Tensor | None, inputs: list[Symbol]
) -> Tensor | None:
    """Return a result's mask. From tf.keras on, one that the tensor already has stays."""
    carried = layer.model.masks.get(y.tensor)
    if carried is None and not layer.on_tensorflow:
        given = (x.tensor for x in inputs if x.tensor in layer.model.masks)
        kept = [layer.model.masks[x] for x in given if changes_nothing(x, y.tensor)]
        if any(mask is not computed for mask in kept):
            return UnknownMask.of(layer.origin)
    if carried is None or carried is computed or layer.model.release.is_standalone:
        return computed
    is_input = any(y is x for x in inputs)
    if layer.since(2, 4) and (is_input or all(y.tensor is not x.tensor for x in inputs)):
        return carried
    return UnknownMask.of(layer.origin)  # a function that changes nothing may or may not copy


def in_order(value: Any, keeps_ordered: bool = False) -> Any:
    """Sort nested dicts of tensors by key, as Keras does. It may leave an OrderedDict as it is."""
    if isinstance(value, dict):
        is_kept = keeps_ordered and isinstance(value, OrderedDict)
        keys = value if is_kept else sorted(value, key=lambda key: (isinstance(key, str), key))
        return {key: in_order(value[key], keeps_ordered) for key in keys}
    if isinstance(value, list | tuple):
        return [in_order(item, keeps_ordered) for item in value]
    return value


def shaped_like(results: Any, tensors: list[Tensor]) -> Any:
    """Put what `with_masks` returned back into the lists and dicts that the code made."""
    places = substitute(results, Symbol, lambda y: Symbol(y.tensor))  # one may be there twice
    chosen = {id(place): tensor for place, tensor in zip(_flat(places), tensors)}
    return substitute(places, Symbol, lambda place: Symbol(chosen[id(place)]))


def _flat(value: Any) -> list[Any]:
    if isinstance(value, dict):
        value = list(in_order(value).values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in _flat(item)]
    return [value]


def require_seen_masks(layer: KerasLayer, inputs: Any) -> None:
    """In a nested model, standalone Keras hides masks from a layer's inner layers."""
    is_nested = layer.model.release.is_standalone and "/" in layer.origin.name
    if is_nested and find(masks_of(layer, inputs), Symbol):
        raise unsupported("has a mask and inner layers in a nested model, which is not supported")
