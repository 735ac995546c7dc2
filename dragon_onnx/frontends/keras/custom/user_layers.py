"""Stubs for Keras's `Layer` and `Model`, from which the user's classes derive."""

from __future__ import annotations

import inspect
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from dragon_onnx.core.graph import ancestors
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.custom.tracking import (
    Stale,
    Tracker,
    Weight,
    active_run,
    attributes_of,
    tracks_attributes,
)
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions import masks
from dragon_onnx.frontends.keras.functions.operands import type_named
from dragon_onnx.frontends.keras.functions.symbols import (
    Dimension,
    Symbol,
    TensorShape,
    active_layer,
    lowering,
    unwrap,
)
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.policies import require_float32
from dragon_onnx.ops.elementwise import cast

_BOOKKEEPING = ("name", "trainable", "dtype", "batch_input_shape", "batch_shape", "input_dtype")


def parameters_of(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _takes_any(function: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


def training_for(given: Any) -> Any:
    """Return a call's `training`. From tf.keras on, a layer inherits that of its caller."""
    layer = active_layer()
    if given is None:
        return None if layer.model.release.is_standalone else layer.is_training
    if layer.since(3, 0) and bool(given) != layer.is_training:
        # Some releases keep it for all the layers that run later.
        raise unsupported(f"calls a layer with training={given}, which is not supported in Keras 3")
    return given


class UserLayer(Tracker):
    """`keras.layers.Layer`."""

    dtype = _dtype = compute_dtype = _compute_dtype = variable_dtype = "float32"
    input_spec = initial_weights = _initial_weights = activity_regularizer = None
    autocast, _supports_masking = True, False
    name: str

    def __new__(cls, *_: Any, **__: Any) -> Any:
        self = super().__new__(cls)
        vars(self).update(name=cls.__name__.lower(), regularizers=[], constraints={})  # Keras 1's
        if active_layer().since(3, 0):
            build = self.build

            @wraps(build)
            def build_once(*arguments: Any, **keywords: Any) -> None:
                build(*arguments, **keywords)
                self.built = True

            vars(self)["build"] = build_once
        return self

    def __init__(
        self,
        *_: Any,
        name: str | None = None,
        trainable: bool = True,
        dtype: Any = None,
        autocast: bool = True,
        **__: Any,
    ) -> None:
        self._record.has_given_name = bool(name)
        self.name, self._trainable, self.autocast = name or self.name, trainable, autocast
        kind = dtype.get("config", {}).get("name") if isinstance(dtype, dict) else unwrap(dtype)
        if kind and not active_layer().model.release.is_standalone:
            if "float" in kind:
                require_float32({"dtype": kind}, active_layer().model.options)
            else:
                self.dtype = self._dtype = self.variable_dtype = kind
                self.compute_dtype = self._compute_dtype = kind
        if active_layer().since(2, 0):
            self._supports_masking = type(self).compute_mask is not UserLayer.compute_mask
        if active_layer().since(2, 0) and not active_layer().since(2, 4):
            self.supports_masking = self._supports_masking  # it hides an attribute of the class

    @property
    def supports_masking(self) -> bool:
        return self._supports_masking

    @supports_masking.setter
    def supports_masking(self, value: bool) -> None:
        self._supports_masking = value

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> UserLayer:
        taken = config if _takes_any(cls.__init__) else parameters_of(cls.__init__)
        return cls(
            **{key: x for key, x in config.items() if key in taken or key not in _BOOKKEEPING}
        )

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable}

    def add_weight(self, *arguments: Any, **keywords: Any) -> Weight:
        """Add a weight. The name comes first in Keras 2, and the shape in Keras 1 and 3."""
        is_named = not arguments or isinstance(arguments[0], str | None)
        order = ("name", "shape", "dtype", "initializer", "regularizer", "trainable")
        if not is_named:
            order = ("shape", "initializer", "dtype", "trainable", "autocast", "regularizer")
            if not active_layer().since(3, 0):
                order = ("shape", "initializer", "name", "trainable", "regularizer", "constraint")
        given = dict(zip(order, arguments)) | keywords
        weight = Weight(
            given.get("shape"),
            given.get("dtype") or (self.dtype if active_layer().since(2, 4) else None),
            trainable=given.get("trainable") in (None, True),
            is_tracked=tracks_attributes(),
            name=given.get("name"),
        )
        self._before_tracking()
        self._own(weight)
        if active_layer().since(3, 0) and not self.trainable:
            weight.trainable = False
        return weight

    add_variable = add_weight

    def add_loss(self, *_: Any, **__: Any) -> None:
        """Do nothing: only training uses losses."""

    add_metric = assert_input_compatibility = add_loss

    def build(self, *_: Any, **__: Any) -> None:
        self.built = True

    def compute_output_shape(self, input_shape: Any) -> Any:
        raise unsupported("asks a layer for the shape of its output, which is not supported")

    def call(self, inputs: Any, *_: Any, **__: Any) -> Any:
        return inputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask if self.supports_masking or active_layer().since(3, 0) else None

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        layer, names = active_layer(), parameters_of(self.call)
        is_standalone = layer.model.release.is_standalone
        is_first, self._record.is_called = not self._record.is_called, True
        if self.autocast and layer.since(3, 0):
            arguments, keywords = substitute((arguments, keywords), Symbol, self._autocast)
        elif self.autocast and layer.since(2, 4) and self.dtype == "float32":
            arguments = (*substitute(arguments[:1], Symbol, self._autocast), *arguments[1:])
        named = dict(zip(names, arguments)) | keywords
        inputs = arguments[0] if arguments else named[names[0]]
        tensors = {key: x for key, x in named.items() if key != "mask" and find(x, Symbol)}
        if not self.built:
            with active_run().calling(self._record.number):
                self._build_for(inputs, tensors)
        if is_first and layer.since(2, 4):  # from then on, `build` runs eagerly
            self._mark_stale()
        carried = masks.masks_of(layer, inputs)
        mask = carried if named.get("mask") is None else named["mask"]
        training = training_for(named.get("training"))
        offered = {"mask": mask, "training": training}
        arrays = [x for key, x in named.items() if key != "mask" and isinstance(x, np.ndarray)]
        if layer.since(3, 0) and len(tensors) + len(arrays) > 1:
            del offered["mask"]
            offered |= {f"{key}_mask": masks.masks_of(layer, x) for key, x in tensors.items()}
        elif "mask" in named and not layer.since(3, 0):  # there, an explicit None hides a mask
            offered["mask"] = mask = named["mask"]
        takes_any = _takes_any(self.call) and layer.model.major_version == 2 and layer.since(2, 4)
        if "training" not in names and not (takes_any or is_standalone):
            keywords.pop("training", None)
        for key, value in offered.items():
            if (key in names or takes_any) and value is not None and named.get(key) is None:
                place = names.index(key) if key in names else len(arguments)
                if place < len(arguments):
                    arguments = (*arguments[:place], value, *arguments[place + 1 :])
                else:
                    keywords[key] = value
        within = replace(layer, keywords=layer.keywords | {"training": training})
        with lowering(within), active_run().calling(self._record.number):
            results = self.call(*arguments, **keywords)
        # Keras 2.15 does not look at an attribute of the class that hides its property.
        supports = self.supports_masking if layer.since(3, 0) else self._supports_masking
        asks = supports or not layer.since(2, 4)
        computed = self.compute_mask(inputs, carried if is_standalone else mask) if asks else None
        if is_standalone and isinstance(results, list) and isinstance(computed, Symbol):
            computed = [computed] * len(results)
        return masks.shaped_like(results, masks.with_masks(layer, inputs, results, computed))

    def _mark_stale(self) -> None:
        weights = {x.tensor for x in self._held() if isinstance(x, Weight)}

        def is_stale(x: Symbol) -> bool:
            reads = (read for node in ancestors([x.tensor]) for read in node.reads)
            return type(x) is Symbol and not weights.isdisjoint(reads)

        for name, value in attributes_of(self).items() if weights else ():
            if any(map(is_stale, find(value, Symbol))):
                vars(self)[name] = substitute(value, Symbol, lambda _: Stale(name))  # noqa: B023

    def _autocast(self, x: Symbol) -> Symbol:
        if isinstance(x, masks.Mask) or not x.dtype.is_floating or x.dtype == self.dtype:
            return x
        layer = active_layer()
        y = cast(x.tensor, type_named(self.dtype))
        return Symbol(layer.masked(y, layer.model.masks.get(x.tensor)))

    def _build_for(self, inputs: Any, tensors: dict[str, Any]) -> None:
        names = parameters_of(self.build)
        if active_layer().since(3, 0) and len(tensors) > 1 and len(names) > 1:
            shapes = {f"{key}_shape": _shapes_of(x) for key, x in tensors.items()}
            self.build(**{key: shape for key, shape in shapes.items() if key in names})
        else:
            self.build(*[_shapes_of(inputs)][: len(names)])
        self.built = True


class UserModel(UserLayer):
    """`keras.Model`, as a base class."""

    _is_model = True


def _shapes_of(inputs: Any) -> Any:
    def shape(x: Symbol) -> TensorShape:
        return TensorShape(None if is_dynamic(size) else Dimension(size) for size in x.tensor.shape)

    return substitute(inputs, Symbol, shape)
