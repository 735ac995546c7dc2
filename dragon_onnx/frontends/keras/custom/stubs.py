"""Stub `keras` and `tensorflow` modules for the user's file, beyond the table of functions."""

from __future__ import annotations

import re
from contextlib import nullcontext
from functools import partial
from types import ModuleType
from typing import Any

from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.custom.constructors import MERGING
from dragon_onnx.frontends.keras.custom.stock_layers import CLASSES, activation_named
from dragon_onnx.frontends.keras.custom.tracking import Weight, tracks_attributes
from dragon_onnx.frontends.keras.functions.creation import DRAWING
from dragon_onnx.frontends.keras.functions.operands import sizes_of
from dragon_onnx.frontends.keras.functions.symbols import (
    Part,
    Symbol,
    TensorShape,
    active_layer,
    call,
    unwrap,
)
from dragon_onnx.frontends.keras.functions.table import FUNCTIONS, unsupported
from dragon_onnx.frontends.keras.table import STOCK_PACKAGES

_INITIALIZER = re.compile(r"\.(initializers|initializations)\.\w+$|^tf1?\.\w+_initializer$")
_OLD_RECURRENT = re.compile(r"^keras\.layers\.(recurrent|rnn\.\w+_v1)\.(LSTM|GRU)$")
_DRAWING = {*DRAWING.split(), "K.random_normal_variable", "K.random_uniform_variable"}
_TF_VARIABLE = ("validate_shape", "caching_device", "name", "variable_def", "dtype")
# What follows the first value.
VARIABLE_PARAMETERS = {
    "K.variable": ("dtype", "name"),
    "tf.Variable": ("trainable", *_TF_VARIABLE),
    "tf1.Variable": ("trainable", "collections", *_TF_VARIABLE),
    "keras.Variable": ("shape", "dtype", "trainable"),
}
# These matter only in training, or to the process.
_INERT = re.compile(
    r"\.(regularizers|constraints|optimizers)\.\w+$|\.(losses|metrics)\.[A-Z]\w+$|"
    r"^tf1?\.(config|logging)\.|^tf1?\.(debugging\.)?(assert_\w+|Assert|print)$|"
    r"\.(get_logger|set_seed|set_random_seed|SeedGenerator|clear_session|disable_eager_execution)$"
)


class Inert:
    """A stub for a regulariser or the like, which accepts any use and has no effect."""

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __call__(self, *_: Any, **__: Any) -> Inert:
        return self

    def __getattr__(self, name: str) -> Inert:
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return (Inert,)

    def __iter__(self) -> Any:
        return iter(())

    def __len__(self) -> int:
        return 0


class InputSpec:
    """Keras's InputSpec, in which layers keep their input's shape for `call`."""

    def __init__(self, dtype: Any = None, shape: Any = None, ndim: Any = None, **others: Any):
        vars(self).update(others, dtype=dtype, shape=shape, ndim=len(shape) if shape else ndim)


class Initializer(Inert):
    """An initializer, such as `Zeros()` or `get("uniform")`. Given a shape, it makes values."""

    def __call__(self, shape: Any = None, *_: Any, **keywords: Any) -> Any:
        is_shape = isinstance(shape, tuple) or (isinstance(shape, list) and self.is_made)
        if not is_shape:
            made = Initializer()
            made.is_made = True
            return made
        return Weight(shape, keywords.get("dtype"))

    is_made = False

    def __len__(self) -> int:
        return 1


def _variable(path: str, value: Any = None, *arguments: Any, **keywords: Any) -> Weight:
    """Make a variable. Its initial value is used only if it is no layer's weight."""
    value = keywords.pop("initial_value", keywords.pop("initializer", value))
    is_tracked = path == "keras.Variable" if active_layer().since(3, 0) else tracks_attributes()
    given = dict(zip(VARIABLE_PARAMETERS[path], arguments)) | keywords
    if isinstance(value, Initializer) or (isinstance(value, str) and path == "keras.Variable"):
        value = Weight(given.get("shape"))
    dtype, trainable = given.get("dtype"), given.get("trainable") in (None, True)
    if isinstance(value, Weight):
        shape, dtype, initial = value.sizes, dtype or value.dtype, value.initial
        initial = None if value.is_placeholder else initial
    else:
        initial = call("K.variable" if path == "K.variable" else "tf.constant", value, dtype).tensor
        shape, dtype = initial.shape, initial.dtype.name
    return Weight(shape, dtype, initial, trainable, is_tracked, given.get("name"))


def _drawn(path: str, shape: Any, *_: Any, dtype: Any = None, **__: Any) -> Weight:
    values = Weight(shape, dtype)
    return _variable("K.variable", values, dtype) if path.endswith("_variable") else values


def _filled(path: str, shape: Any, dtype: Any = None, name: str | None = None) -> Symbol:
    """`K.zeros` and `K.ones` make a variable, if its shape is fixed."""
    values = call(path, shape, dtype)
    if is_dynamic(*sizes_of(unwrap(shape))):
        return values
    return _variable("K.variable", values, values.dtype, name)


def merge(kind: str, inputs: Any, *arguments: Any, **keywords: Any) -> Any:
    return CLASSES[kind](*arguments, **keywords)(inputs)


def _with_old_gates(kind: str) -> Any:
    """Return the LSTM or GRU that TensorFlow 2 keeps for TensorFlow 1, with its defaults."""
    layer = active_layer()
    if layer.model.release.is_standalone or layer.since(3, 0):
        return CLASSES[kind]

    def make(*arguments: Any, **keywords: Any) -> Any:
        defaults: dict[str, Any] = {"reset_after": False} if kind == "GRU" else {}
        defaults |= {"recurrent_activation": "hard_sigmoid"} if len(arguments) < 3 else {}
        return CLASSES[kind](*arguments, **defaults | keywords)

    return make


def _unchanged(function: Any = None, *_: Any, **__: Any) -> Any:
    """A decorator that changes no number, with or without arguments."""
    return function if callable(function) else _unchanged


def _version(path: str) -> str:
    release = active_layer().model.release
    if path.startswith("keras") or (2, 5) <= release.number < (3, 0):
        return str(release).removeprefix("Keras ")
    raise unsupported(f"reads {path}, which the file does not record")


class Stubs:
    """The stub modules. `registered` collects what code adds to Keras's custom objects."""

    def __init__(self) -> None:
        self.registered: dict[str, Any] = {}

    def modules(self) -> dict[str, ModuleType]:
        return {name: Part(name, self.extras) for name in STOCK_PACKAGES}

    def _register(self, package: str = "Custom", name: str | None = None) -> Any:
        return partial(self._registered_as, package, name)

    def _registered_as(self, package: str, name: str | None, made: Any) -> Any:
        self.registered[f"{package}>{name or made.__name__}"] = made
        return made

    def _in_compat_v1(self, path: str) -> Any:
        last = path.rpartition(".")[2]
        return _with_old_gates(last) if last in ("LSTM", "GRU") else self.extras(path)

    def extras(self, path: str) -> Any:
        owner, _, last = path.rpartition(".")
        if last == "__all__":
            own = [
                key.removeprefix(f"{owner}.") for key in FUNCTIONS if key.startswith(f"{owner}.")
            ]
            is_layers = not own and not _INITIALIZER.search(f"{owner}.any")
            return [*CLASSES, *MERGING, "InputSpec", "K"] if is_layers else own
        if last == "__version__":
            return _version(path)
        if last.startswith("__"):
            return NotImplemented
        if path == "tf1.keras":
            return Part(path, self._in_compat_v1)
        if _OLD_RECURRENT.search(path):
            return _with_old_gates(last)
        if path.startswith("keras.") and last in CLASSES:
            return CLASSES[last]
        if owner.startswith("keras.layers") and last in MERGING:
            return partial(merge, last.title())
        if _INITIALIZER.search(path):
            return Initializer()
        if path.replace("tf1.", "tf.") in _DRAWING:
            return partial(_drawn, path)
        if _INERT.search(path):
            return Inert()
        if path in VARIABLE_PARAMETERS:
            return partial(_variable, path)
        if path in ("K.zeros", "K.ones"):
            return partial(_filled, path)
        if path in ("activations.get", "activations.deserialize"):
            return activation_named
        return {
            "K": Part("K", self.extras),
            "get_custom_objects": lambda: self.registered,
            "register_keras_serializable": self._register,
            "InputSpec": InputSpec,
            "function": _unchanged,
            "do_not_convert": _unchanged,
            "control_dependencies": lambda _: nullcontext(),
            "name_scope": lambda *_, **__: nullcontext(),
            "TensorShape": _Shape(path),
        }.get(last, NotImplemented)


class _Shape(Part):
    def __call__(self, /, *arguments: Any, **keywords: Any) -> TensorShape:
        return TensorShape(*arguments)
