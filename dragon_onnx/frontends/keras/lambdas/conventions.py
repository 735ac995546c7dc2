"""Resolve the global names in a Lambda's code by convention, since a file holds no globals."""

from __future__ import annotations

import builtins
import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.custom.constructors import (
    ALIASES,
    MERGING,
    WEIGHTLESS,
    config_for,
    settings_for,
)
from dragon_onnx.frontends.keras.custom.custom_objects import custom_objects
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.environment import on_tensorflow_1
from dragon_onnx.frontends.keras.functions.operands import tensor_of
from dragon_onnx.frontends.keras.functions.symbols import Part, active_layer, call, unwrap, wrap
from dragon_onnx.frontends.keras.functions.table import FUNCTIONS, unsupported
from dragon_onnx.frontends.keras.lambdas.compat_v1 import is_compat_v1
from dragon_onnx.frontends.keras.lambdas.python import BUILTINS, Allowed
from dragon_onnx.frontends.keras.layer import KerasLayer

NAME_THE_FILE = "Name the file that defines it with --custom-objects."

_MODULES = {
    **{name: name for name in ("K", "tf", "np", "keras", "tensorflow", "numpy", "math")},
    "backend": "K",
}
# In Keras 3, `K` is either `keras.ops` or TensorFlow's old backend. They differ in these functions,
_UNLIKE = ("repeat", "hard_sigmoid")
# and in these unless the axis is given.
_OTHER_AXIS = ("concatenate", "argmax", "argmin", "cumsum")
# The stock modules whose functions a Lambda may wrap, and the table's names for them.
_FAMILIES = (
    (r"(tf_)?keras(\.src)?[._]applications\.(?P<net>\w+)", r"keras.applications.\g<net>"),
    (r"(tf_)?keras(\.src)?\.activations(\.activations)?", "activations"),
    (r"keras(\.src)?\.ops(\.(numpy|nn|math|core))?", "ops"),
    (r"(tf_)?keras(\.src)?\.backend(\.(tensorflow|theano)_backend)?", "K"),
    (r"tensorflow\.python\.ops\.(gen_)?(math|nn|array)_(ops|impl)", "tf1"),
    (r"tensorflow\.python\.ops\.image_ops_impl", "tf1.image"),
)


def module_named(name: str) -> Part:
    return Part(name, _stock_layers)


def global_named(layer: KerasLayer, name: str) -> Any:
    is_keras3 = layer.model.major_version > 2
    found = custom_objects(layer).global_named(name, layer)
    if isinstance(found, Part):
        return _stock_layers(found.__name__, module_named(found.__name__))
    if found is not NotImplemented:
        return Allowed(found) if callable(found) else found
    if name == "K" and is_keras3:
        return Part("K", _either_backend)
    if name == "ktf" and not is_keras3:
        return Part("tf", _only_tensorflows)
    if name == "tf":
        return Part("tf", partial(_either_tensorflow, layer))
    if name in _MODULES or (name == "ops" and is_keras3):
        return module_named(_MODULES.get(name, name))
    if name in BUILTINS:
        return BUILTINS[name]
    if name in vars(builtins):
        raise unsupported(f"uses {name}, which is not supported")
    raise ModelError(
        f"it uses the global {name!r}, which the file does not hold",
        NAME_THE_FILE,
        Code.UNSUPPORTED_LAYER,
    )


def stock_function(module: str, name: str) -> Callable[..., Any] | None:
    """Return the function of Keras or TensorFlow that is defined in a module under that name."""
    module = re.sub(r"^tensorflow(_core)?\.python\.keras\b", "keras", module)
    for pattern, family in _FAMILIES:
        if match := re.fullmatch(pattern, module):
            owner = match.expand(family)
            if owner.startswith("tf1") and name.endswith("_v2") and not owner.endswith("image"):
                owner, name = "tf", name.removesuffix("_v2")
            if f"{owner}.{name}".replace("tf1.", "tf.") in FUNCTIONS:
                return partial(call, f"{owner}.{name}")
    return None


def installed_module(file: str) -> str:
    """Return the module that a source file is, if it belongs to an installed package."""
    match = re.search(r"(?:(?:site|dist)-packages|\.egg)/([\w/]+)\.py$", file.replace("\\", "/"))
    return match[1].replace("/", ".") if match else ""


def _stock_layers(path: str, otherwise: Any = NotImplemented) -> Any:
    """Resolve a path to a stock layer that a Lambda can use: one without weights."""
    owner, _, name = path.rpartition(".")
    kind = name.title() if name in MERGING else ALIASES.get(name, name)
    if not (owner.startswith("keras.layers") and kind in WEIGHTLESS):
        return otherwise
    if name in MERGING:
        return Allowed(lambda inputs, *rest, **named: _applied(kind, rest, named, inputs))
    return Allowed(lambda *given, **named: Allowed(partial(_applied, kind, given, named)))


def _applied(kind: str, arguments: tuple[Any, ...], keywords: dict[str, Any], inputs: Any) -> Any:
    layer = active_layer()
    settings = {key: unwrap(x) for key, x in settings_for(kind, arguments, keywords).items()}
    config, training = config_for(layer, kind, settings), {"training": layer.is_training}
    return wrap(replace(layer, config=config, keywords=training)(unwrap(inputs)))[0]


def _ambiguous(what: str, name: str) -> ModelError:
    return ModelError(
        f"{what}, and `{name}` may be either",
        f"Name a file that imports {name} with --custom-objects.",
        Code.AMBIGUOUS,
    )


def _only_tensorflows(path: str) -> Any:
    """Refuse a function of `ktf` that both TensorFlow and Keras's backend have."""
    if (name := path.removeprefix("tf.")) and f"K.{name}" in FUNCTIONS:
        raise _ambiguous(f"both TensorFlow and Keras's backend have {name}", "ktf")
    return NotImplemented


def _either_tensorflow(layer: KerasLayer, path: str) -> Any:
    """Resolve the calls that mean one thing in `tensorflow`, and another in its `compat.v1`."""
    if path not in ("tf.image.resize", "tf.where"):
        return _stock_layers(path)

    def function(*arguments: Any, **keywords: Any) -> Any:
        if path == "tf.where":
            given = unwrap([*arguments, *(keywords.get(key) for key in ("condition", "x", "y"))])
            ranks = [tensor_of(x).rank for x in given if x is not None]
            may_differ = ranks[:1] == [1] and max(ranks) > 1
        else:
            may_differ = len(arguments) < 5 and not {"antialias", "align_corners"} & set(keywords)
        is_old = may_differ and is_compat_v1(layer)
        if is_old is None and not on_tensorflow_1(layer, path):
            raise _ambiguous(f"{path} differs between tensorflow and tensorflow.compat.v1", "tf")
        return call(path.replace("tf.", "tf1.") if is_old else path, *arguments, **keywords)

    return Allowed(function)


def _either_backend(path: str) -> Any:
    owner, _, name = path.partition(".")
    if owner != "K" or f"ops.{name}" not in FUNCTIONS:
        return NotImplemented

    def function(*arguments: Any, **keywords: Any) -> Any:
        lacks_axis = len(arguments) < 2 and "axis" not in keywords
        is_whole_mean = name == "mean" and any(
            x.dtype.kind in "iu" for x in find(unwrap([*arguments, *keywords.values()]), Tensor)
        )
        if name in _UNLIKE or is_whole_mean or (name in _OTHER_AXIS and lacks_axis):
            raise _ambiguous(f"{path} differs between keras.ops and tf.keras.backend", "K")
        return call(path if path in FUNCTIONS else f"ops.{name}", *arguments, **keywords)

    return Allowed(function)
