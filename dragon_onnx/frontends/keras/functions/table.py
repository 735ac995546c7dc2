"""The one table of the functions that a model's own code may call.

They go by short paths: `K.sum`, `ops.sum`, `activations.relu`, `tf.reduce_sum` (also for
`tf.math`, `tf.nn` and `tf.linalg`), and `tf1.where` for what only TensorFlow 1 means by a name.
"""

from __future__ import annotations

import inspect
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

from dragon_onnx.core import native
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.encoding import find, substitute
from dragon_onnx.frontends.keras.functions.operands import tensor_of
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.settings import fits
from dragon_onnx.frontends.keras.table import keras_op
from dragon_onnx.lowering.table import Function, HandlerTable

FUNCTIONS: HandlerTable[Callable[..., Any]] = HandlerTable()

_PLAIN = ("int", "float", "bool", "str", "Axes")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_signature = cache(inspect.signature)


_refusals: ContextVar[list[ModelError] | None] = ContextVar("refusals", default=None)


def unsupported(what: str) -> ModelError:
    error = ModelError(f"it {what}", code=Code.UNSUPPORTED_LAYER)
    if (refusals := _refusals.get()) is not None:
        refusals.append(error)
    return error


@contextmanager
def noting_refusals() -> Iterator[None]:
    """Raise a refusal that the user's code has caught: real Keras would not have gone that way."""
    refusals: list[ModelError] = []
    token = _refusals.set(refusals)
    try:
        yield
    finally:
        _refusals.reset(token)
    if refusals:
        raise refusals[0]


def defines(paths: str) -> Callable[[Function], Function]:
    """Add `f(layer, ...)`, whose other parameters have the names and order of the real one's."""
    return FUNCTIONS.adding(paths.split(), lambda function: function)


def forward(paths: str, operator: str, parameters: str = "x", **defaults: Any) -> None:
    """Add a function that an operator's handler computes.

    `parameters` are the real function's, in order; "a:b" is one that the handler calls b.
    """
    names = {word.partition(":")[0]: word.rpartition(":")[2] for word in parameters.split()}

    def function(layer: Layer, /, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > len(names):
            raise TypeError(f"it takes at most {len(names)} arguments")
        handler, named = keras_op[operator], dict(defaults)
        for key, value in (*zip(names, arguments), *keywords.items()):
            name = names.get(key, handler.renamed.get(key, key))
            if name in handler.parameters and (key in names or key in handler.renamed):
                named[name] = named.get(name) if value is None else value
            elif not (value is None or value is False or name in handler.inert):
                raise TypeError(f"its argument {key!r} is not supported")
        return invoke(handler.function, layer, **named)

    defines(paths)(function)


def operate(operator: str, layer: Layer, /, *arguments: Any, **keywords: Any) -> Any:
    """Call an operator's handler."""
    return invoke(keras_op[operator].function, layer, *arguments, **keywords)


def invoke(function: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> Any:
    """Call a function, with tensors or plain values as its annotations ask."""
    signature = _signature(function)
    bound = signature.bind(*arguments, **keywords)
    for name, value in bound.arguments.items():
        annotation = signature.parameters[name].annotation
        if annotation is signature.empty:
            annotation = "Tensor" if list(signature.parameters)[1:] == [name] else "Any"
        if signature.parameters[name].kind in _VARIADIC:
            continue
        if annotation == "Tensor":
            bound.arguments[name] = tensor_of(value)
        elif annotation.startswith(_PLAIN) or (name in ("axis", "axes") and annotation != "object"):
            bound.arguments[name] = value = plain(value, name)
            if not fits("", annotation, value):
                raise TypeError(f"its {name!r} cannot be {reprlib.repr(value)}")
    return function(*bound.args, **bound.kwargs)


def plain(value: Any, name: str) -> Any:
    """Replace constant tensors with their values."""
    if not all(x.constant for x in find(value, Tensor)):
        raise TypeError(f"its {name!r} is computed, but must be a constant")
    return substitute(value, Tensor, lambda x: native.value_of(x).tolist())


@defines("K.image_data_format keras.config.image_data_format")
def data_format_of(layer: Layer) -> str:
    """A setting of the user's machine. Keras 1 changed its default, so there a layer must tell."""
    formats = layer.model.data_formats
    if "channels_first" in formats or not (formats or layer.since(2, 0)):
        raise ModelError(
            "it goes by Keras's image_data_format setting, which the file does not record",
            code=Code.AMBIGUOUS,
        )
    return "channels_last"


def format_named(layer: Layer, name: str | None) -> str:
    """Read a data format as Keras 1, Keras 2 or TensorFlow spells it."""
    if name in (None, "default"):
        return data_format_of(layer)
    if name in ("channels_first", "th", "NCW", "NCHW", "NCDHW"):
        return "channels_first"
    if name in ("channels_last", "tf", "NWC", "NHWC", "NDHWC"):
        return "channels_last"
    raise ValueError(f"there is no data format {name!r}")


def on_tensorflow_1(layer: Layer, difference: str) -> bool:
    """Ask only where it matters: the file does not say, and some releases of Keras ran on both."""
    release = layer.model.release
    if release.number >= (2, 4) or (release.in_tensorflow and release.number == (2, 3)):
        return False
    if release.tensorflow is not None:
        return release.tensorflow < (2, 0)
    if release.number < ((2, 2) if release.in_tensorflow else (2, 3)):
        return True
    raise ModelError(
        f"{difference} differs between TensorFlow 1 and 2, and {release} ran on both",
        "Say which, as in --keras-version tf1.15 or --keras-version tf2.1.",
        code=Code.AMBIGUOUS,
    )
