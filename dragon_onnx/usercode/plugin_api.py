"""The plugin API: decorators and argument types. `dragon_onnx.plugins` publishes these names."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy.typing as npt

from dragon_onnx.ops.builder import Builder

_Function = TypeVar("_Function", bound=Callable[..., Any])


KERAS_ACTIVATION = "keras activation"  # in a framework's place: the names are not those of layers


@dataclass(frozen=True)
class Layer:
    """The layer or operator that a plugin is called for."""

    name: str
    type: str
    # Plain data: Caffe's `*_param` messages by name, Dragon's arguments, or Keras's config.
    params: Mapping[str, Any]
    # Its blobs or variables, in their stored order. Dragon's weights are inputs instead.
    weights: tuple[npt.NDArray[Any], ...]


class Plugin:
    """A NumPy function `f(layer, *inputs)` that returns a layer's result, or a tuple of them."""

    def __init__(self, framework: str, name: str, function: Callable[..., Any] | Plugin) -> None:
        self._serves: list[tuple[str, str]] = [(framework, name)]
        self._translator: Callable[..., Any] | None = None
        if isinstance(function, Plugin):  # decorators are stacked
            self._serves += function._serves
            self._translator, function = function._translator, function._function
        self._function: Callable[..., Any] = function

    def translator(self, function: _Function) -> _Function:
        """Decorate `t(g, layer, *inputs)`, which emits ONNX nodes through a GraphBuilder.

        The NumPy function is then not traced: it is what the nodes are verified against.
        """
        self._translator = function
        return function


class GraphBuilder:
    """`g.Relu(x)` emits ONNX's operator of that name, and returns its result.

    Numbers and arrays become constants. A keyword becomes an attribute or an input, as the opset
    requires. Results have `+ - * /` and a `dtype`; the translator's inputs have a `shape` too.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    @property
    def opset(self) -> int:
        return self._builder.opset

    def node(self, op_type: str, *inputs: Any, outputs: int = 1, **keywords: Any) -> list[Any]:
        """Emit an operator that has several results."""
        return self._builder.emit(op_type, outputs, *inputs, **keywords)

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if not op_type[0].isupper():
            raise AttributeError(op_type)
        return getattr(self._builder, op_type)


def caffe_layer(type: str) -> Callable[[Callable[..., Any] | Plugin], Plugin]:
    """Decorate the function for a Caffe layer type, or for a Python layer's class name."""
    return partial(Plugin, "caffe", type)


def dragon_operator(type: str) -> Callable[[Callable[..., Any] | Plugin], Plugin]:
    """Decorate the function for a Dragon operator type, or for a Python operator's class name."""
    return partial(Plugin, "dragon", type)


def keras_layer(name: str) -> Callable[[Callable[..., Any] | Plugin], Plugin]:
    """Decorate the function for a Keras layer's class name, or its own name, as a Lambda needs."""
    return partial(Plugin, "keras", name)


def keras_activation(name: str) -> Callable[[Callable[..., Any] | Plugin], Plugin]:
    """Decorate the function for a Keras activation's name. `layer` is the one that applies it."""
    return partial(Plugin, KERAS_ACTIVATION, name)
