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
    """The layer or operator that a plugin is called for.

    Attributes:
        name: Its name in the model.
        type: Its type.
        params: Its settings as plain data: Caffe's `*_param` messages by name, Dragon's arguments,
            or Keras's config.
        weights: Its blobs or variables, in their stored order. Dragon's weights are inputs instead.
    """

    name: str
    type: str
    params: Mapping[str, Any]
    weights: tuple[npt.NDArray[Any], ...]


class Plugin:
    """A layer that is written in NumPy. The decorators, such as `caffe_layer`, return one.

    Its function is `f(layer, *inputs)`, and returns the layer's result, or a tuple of them.
    """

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
    """Emits ONNX nodes for a plugin's translator, which receives one as `g`.

    `g.Relu(x)` emits ONNX's operator of that name, and returns its result. Numbers and arrays
    become constants. A keyword becomes an attribute or an input, as the opset requires. Results
    have `+ - * /` and a `dtype`; the translator's inputs have a `shape` too.
    """

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    @property
    def opset(self) -> int:
        """The version of ONNX's operators that is being written."""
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
    """Decorate the function for a Keras layer's class name, or for one layer's own name.

    Use the layer's own name to single out a Lambda.
    """
    return partial(Plugin, "keras", name)


def keras_activation(name: str) -> Callable[[Callable[..., Any] | Plugin], Plugin]:
    """Decorate the function for a Keras activation's name. `layer` is the one that applies it."""
    return partial(Plugin, KERAS_ACTIVATION, name)
