"""Stand-ins for Keras's `Layer` and its variables, from which the user's classes derive."""

from __future__ import annotations

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.sizes import Shape, is_free
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions.operands import sizes_of, type_named
from dragon_onnx.frontends.keras.functions.random_values import RandomValues
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layers.code import masks
from dragon_onnx.frontends.keras.layers.code.symbols import (
    Dimension,
    Sizes,
    Symbol,
    active_layer,
    unwrap,
)
from dragon_onnx.frontends.keras.variables import Variables
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import cast

_BOOKKEEPING = ("name", "trainable", "dtype", "batch_input_shape", "batch_shape", "input_dtype")


@dataclass
class Run:
    """One run of a custom layer. The first is a survey: it shows which stored weight is whose.

    Layers and weights are numbered as they are made, which is alike in both runs.
    """

    is_survey: bool = False
    made: int = 0
    values: dict[int, Tensor] = field(default_factory=dict)  # of weights
    variables: dict[int, Variables] = field(default_factory=dict)  # of stock layers

    def number(self) -> int:
        self.made += 1
        return self.made

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _run.set(self)
        try:
            yield
        finally:
            _run.reset(token)


_run: ContextVar[Run | None] = ContextVar("run", default=None)


def active_run() -> Run:
    return _run.get() or Run(made=-2)  # outside a layer nothing is stored, and -1 matches nothing


class Weight(Symbol):
    """A variable, or a random value that may become one. What the file stores for it counts."""

    def __init__(
        self,
        shape: Any,
        dtype: Any = None,
        initial: Tensor | None = None,
        trainable: bool = True,
        is_tracked: bool = False,  # if it is made a layer's attribute
    ) -> None:
        run = active_run()
        self.sizes: Shape = sizes_of(unwrap(() if shape is None else shape))
        self.number, self.trainable, self.is_tracked = run.number(), trainable, is_tracked
        kind = type_named(unwrap(dtype) or "float32")
        value = run.values.get(self.number, initial)
        if value is None and run.is_survey:
            value = Fill(self.sizes, 0, kind)()
        self.initial, self.unknown = value and cast(value, kind), RandomValues(self.sizes, kind)

    @property
    def tensor(self) -> Tensor:  # type: ignore[override]
        return self.initial or self.unknown

    value = property(lambda self: self)

    def _known(self, use: str) -> Any:
        raise unsupported(f"{use} a weight, which is not supported")


def parameters_of(function: Any) -> tuple[str, ...]:
    return tuple(inspect.signature(function).parameters)


def _takes_any(function: Any) -> bool:
    return any(p.kind is p.VAR_KEYWORD for p in inspect.signature(function).parameters.values())


class UserLayer:
    """`keras.layers.Layer`."""

    dtype = _dtype = compute_dtype = _compute_dtype = variable_dtype = "float32"
    trainable, built, supports_masking = True, False, False
    input_spec = initial_weights = _initial_weights = activity_regularizer = None

    def __new__(cls, *_: Any, **__: Any) -> UserLayer:
        """Older layers set their attributes before they call `__init__`."""
        self = super().__new__(cls)
        own: dict[str, Any] = {"trainable_weights": [], "non_trainable_weights": []}
        own |= {"regularizers": [], "constraints": {}}  # Keras 1's
        vars(self).update(own, _number=active_run().number(), name=cls.__name__.lower())
        return self

    def __init__(self, *_: Any, name: str | None = None, trainable: bool = True, **__: Any) -> None:
        self.name, self.trainable = name or self.name, trainable
        if active_layer().since(2, 0):
            self.supports_masking = type(self).compute_mask is not UserLayer.compute_mask

    _number: int
    name: str
    trainable_weights: list[Weight]
    non_trainable_weights: list[Weight]
    _trainable_weights = property(lambda self: self.trainable_weights)
    _non_trainable_weights = property(lambda self: self.non_trainable_weights)
    weights = property(lambda self: [*self.trainable_weights, *self.non_trainable_weights])

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_trainable_weights", "_non_trainable_weights"):
            name = name[1:]
        vars(self).pop(name, None)  # inner layers are stored in the order of their assignment
        object.__setattr__(self, name, value)
        for weight in value if isinstance(value, list | tuple) else [value]:
            if isinstance(weight, Weight) and weight.is_tracked:
                self._own(weight)

    def _own(self, weight: Weight) -> Weight:
        if not any(weight is own for own in self.weights):
            lists = self.non_trainable_weights, self.trainable_weights
            lists[bool(weight.trainable)].append(weight)
        return weight

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> UserLayer:
        taken = config if _takes_any(cls.__init__) else parameters_of(cls.__init__)
        return cls(
            **{key: x for key, x in config.items() if key in taken or key not in _BOOKKEEPING}
        )

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable}

    def add_weight(self, *arguments: Any, **keywords: Any) -> Weight:
        """The name comes first in Keras 2, and the shape in Keras 1 and 3."""
        is_named = not arguments or isinstance(arguments[0], str | None)
        order = ("name", "shape", "dtype", "initializer", "regularizer", "trainable")
        if not is_named:
            order = ("shape", "initializer", "dtype", "trainable", "autocast", "regularizer")
            if not active_layer().since(3, 0):
                order = ("shape", "initializer", "name", "trainable", "regularizer", "constraint")
        given = dict(zip(order, arguments)) | keywords
        is_trainable = given.get("trainable") in (None, True)
        return self._own(Weight(given.get("shape"), given.get("dtype"), None, is_trainable))

    add_variable = add_weight

    def add_loss(self, *_: Any, **__: Any) -> None:
        """Only training looks at it."""

    add_metric = assert_input_compatibility = add_loss

    def build(self, *_: Any, **__: Any) -> None:
        self.built = True

    def compute_output_shape(self, input_shape: Any) -> Any:
        raise unsupported("asks a layer for the shape of its output, which is not supported")

    def call(self, inputs: Any, *_: Any, **__: Any) -> Any:
        return inputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return mask if self.supports_masking else None

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        layer, names = active_layer(), parameters_of(self.call)
        named = dict(zip(names, arguments)) | keywords
        inputs = arguments[0] if arguments else named[names[0]]
        tensors = {key: x for key, x in named.items() if key != "mask" and find(x, Symbol)}
        if not self.built:
            self._build_for(inputs, tensors)
        mask = masks.masks_of(layer, inputs) if named.get("mask") is None else named["mask"]
        offered = {"mask": mask, "training": layer.is_training}
        if layer.since(3, 0) and len(tensors) > 1:
            del offered["mask"]
            offered |= {f"{key}_mask": masks.masks_of(layer, x) for key, x in tensors.items()}
        takes_any = _takes_any(self.call) and layer.model.major_version == 2 and layer.since(2, 4)
        for key, value in offered.items():
            if (key in names or takes_any) and value is not None and named.get(key) is None:
                place = names.index(key) if key in names else len(arguments)
                if place < len(arguments):
                    arguments = (*arguments[:place], value, *arguments[place + 1 :])
                else:
                    keywords[key] = value
        results = self.call(*arguments, **keywords)
        asks = self.supports_masking or not layer.since(2, 4)
        computed = self.compute_mask(inputs, mask) if asks else None
        tensors_out = iter(masks.with_masks(layer, inputs, results, computed))
        return substitute(masks.in_order(results), Symbol, lambda _: Symbol(next(tensors_out)))

    def _build_for(self, inputs: Any, tensors: dict[str, Any]) -> None:
        names = parameters_of(self.build)
        if active_layer().since(3, 0) and len(tensors) > 1 and len(names) > 1:
            shapes = {f"{key}_shape": _shapes_of(x) for key, x in tensors.items()}
            self.build(**{key: shape for key, shape in shapes.items() if key in names})
        else:
            self.build(*[_shapes_of(inputs)][: len(names)])
        self.built = True


def _shapes_of(inputs: Any) -> Any:
    def shape(x: Symbol) -> Sizes:
        return Sizes(None if is_free(size) else Dimension(size) for size in x.tensor.shape)

    return substitute(inputs, Symbol, shape)
