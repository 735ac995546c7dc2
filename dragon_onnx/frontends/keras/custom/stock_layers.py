"""Stubs for the stock layers that a custom layer may hold, or derive from."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import replace
from types import CodeType, FunctionType
from typing import Any, ClassVar

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.keras.custom.constructors import (
    ALIASES,
    CONSTRUCTORS,
    config_for,
    settings_for,
)
from dragon_onnx.frontends.keras.custom.tracking import StockWeights, active_run
from dragon_onnx.frontends.keras.custom.user_layers import (
    UserLayer,
    UserModel,
    parameters_of,
    training_for,
)
from dragon_onnx.frontends.keras.encoding import Config, find, substitute
from dragon_onnx.frontends.keras.functions.masks import require_seen_masks
from dragon_onnx.frontends.keras.functions.symbols import (
    Symbol,
    TensorShape,
    active_layer,
    call,
    unwrap,
    wrap,
)
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.io.variables import Listed, Tree, Variables
from dragon_onnx.frontends.keras.io.weight_lists import in_creation_order
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.elementwise import Identity

_RECURRENT = ("SimpleRNN", "LSTM", "GRU")
_PROBE_SIZES = (1024, 2048)
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint", "seed")

# The settings that code may read from a layer, which Keras keeps as they were given.
READABLE = (
    *("units", "filters", "input_dim", "output_dim", "epsilon", "rate"),
    *("use_bias", "mask_zero", "return_sequences"),
)
READABLE_WINDOWS = ("kernel_size", "strides", "dilation_rate", "pool_size")  # one for each axis
# Those that it may set, which Keras reads at each call.
CHANGEABLE = ("activation", "epsilon", "momentum", "rate")
# What else Keras's own code for a stock layer would read.
_PARTS = ("kernel", "bias", "embeddings", "gamma", "beta", "cell", "layer", "forward_layer")
_METHODS = ("call", "build", "compute_mask")
_OTHER_METHODS = ("get_config", "from_config", "compute_output_shape", "get_output_shape_for")


def _probed_shape(compute: Callable[[Symbol], Symbol], shape: Any) -> TensorShape:
    """Infer an output shape by trying two sizes for those that are None."""
    one, other = (
        compute(Symbol(Tensor(tuple(int(n or size) for n in shape), FLOAT))).shape
        for size in _PROBE_SIZES
    )
    return TensorShape(a if a == b else None for a, b in zip(one, other))


def activation_named(identifier: Any, *_: Any, **__: Any) -> Any:
    if callable(identifier):
        return identifier

    def activation(x: Symbol) -> Symbol:
        handler = keras_layer["Activation"].function
        y = handler(active_layer(), x.tensor, activation=identifier)
        return x if y is x.tensor else Symbol(y)

    return activation


def names_in(code: CodeType) -> set[str]:
    inner = (names_in(x) for x in code.co_consts if isinstance(x, CodeType))
    return set(code.co_names).union(*inner)


def _require_no_hooks(derived: type[StockLayer]) -> None:
    """Refuse a method that the class never calls itself, since Keras may call it."""
    methods = [
        (name, function)
        for base in derived.__mro__
        if not base.__module__.startswith("dragon_onnx.") and base is not object
        for name, value in vars(base).items()
        if isinstance(function := getattr(value, "fget", value), FunctionType)
    ]
    for name, _ in methods:
        is_used = any(name in names_in(x.__code__) for other, x in methods if other != name)
        if not (is_used or name.startswith("__") or name in (*_METHODS, *_OTHER_METHODS)):
            raise unsupported(f"may replace the {name} of {derived.kind}, which is not supported")


class StockLayer(UserLayer):
    kind: ClassVar[str]
    _settings: dict[str, Any]

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        _require_no_hooks(type(self))
        settings = settings_for(self.kind, arguments, keywords)
        inner: Any = settings.get("layer")
        is_trainable = inner.trainable if inner and self.kind == "Bidirectional" else True
        super().__init__(
            name=keywords.get("name"), trainable=keywords.get("trainable", is_trainable)
        )
        for name in [name for name in vars(self) if self._is_setting(name)]:
            del vars(self)[name]  # Keras's constructor would overwrite it
        if self.kind == "TimeDistributed":
            self.layer, self._is_model = inner, True
        if isinstance(settings.get("activation"), UserLayer):
            self.activation = settings["activation"]
        self._trainable_weights.append(StockWeights(self, self.trainable))
        self._non_trainable_weights.append(StockWeights(self, False))
        vars(self)["_stock_weights"] = self._trainable_weights[-1], self._non_trainable_weights[-1]
        self._settings = settings

    def _is_setting(self, name: str) -> bool:
        known = keras_layer[self.kind].parameters
        return name not in ("inputs", "x", "mask", "trainable") and (
            name in known or name in _PARTS
        )

    def __getattr__(self, name: str) -> Any:
        if "_settings" not in vars(self):
            raise AttributeError(name)
        if name not in self._settings and not self._is_setting(name.removeprefix("_")):
            raise AttributeError(name)
        parameter = keras_layer[self.kind].parameters.get(name)
        value = self._settings.get(name, parameter.default if parameter else None)
        if name == "activation":
            return activation_named(value)
        if name in READABLE and isinstance(value, int | float):
            return value
        if name in READABLE_WINDOWS and isinstance(value, int | list | tuple):
            axes = int(next(filter(str.isdigit, self.kind)))
            return (value,) * axes if isinstance(value, int) else tuple(value)
        raise unsupported(f"reads the {name} of {self.kind}, which is not supported")

    def __setattr__(self, name: str, value: Any) -> None:
        if "_settings" in vars(self) and name != "_settings":
            is_setting = self._is_setting(name.removeprefix("_"))
            is_live = name in CHANGEABLE and self.kind not in _RECURRENT
            if is_live and is_setting and (name != "activation" or callable(value)):
                self._settings[name] = value
            elif is_setting and value != self._settings.get(name.removeprefix("_"), NotImplemented):
                raise unsupported(f"sets the {name} of {self.kind}, which is not supported")
            elif name in (*_METHODS, "supports_masking", "_supports_masking"):
                vars(self)["_is_altered"] = True
            elif callable(value) and type(self) in CLASSES.values():
                raise unsupported(f"may replace the {name} of {self.kind}, which is not supported")
        super().__setattr__(name, value)

    def get_config(self) -> dict[str, Any]:
        return dict(self._settings)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        own = (*_METHODS, "supports_masking")
        is_plain = all(getattr(type(self), name) is getattr(StockLayer, name) for name in own)
        if is_plain and "_is_altered" not in vars(self):
            return self._lowered(*arguments, **keywords)  # the handler deals with the masks
        return super().__call__(*arguments, **keywords)

    def call(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The `call` that a derived class invokes. Masks are left to `compute_mask`."""
        masks = active_layer().model.masks
        if any(x.tensor in masks for x in find(arguments, Symbol)) and not self._only_passes_masks:
            raise unsupported(f"derives from {self.kind} and gets a mask, which is not supported")
        results = self._lowered(*arguments, **keywords)
        return substitute(results, Symbol, lambda y: Symbol(Identity()(y.tensor)))

    @property
    def _only_passes_masks(self) -> bool:
        return keras_layer[self.kind].keeps_mask and self.kind != "Softmax"

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if self.kind == "Masking":
            raise unsupported("derives from Masking, which is not supported")
        if self.kind == "Embedding":
            return call("K.not_equal", inputs, 0) if self._settings.get("mask_zero") else None
        if find(mask, Symbol) and not self._only_passes_masks:
            raise unsupported(f"derives from {self.kind} and gets a mask, which is not supported")
        return mask if find(mask, Symbol) else None

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        layer = replace(active_layer(), config=self._config(), keywords={}, log=Log())
        layer = replace(layer, variables=Listed([]), model=replace(layer.model, masks={}))
        return _probed_shape(lambda x: Symbol(layer(x.tensor)[0]), input_shape)

    def _lowered(self, /, *arguments: Any, **keywords: Any) -> Any:
        layer, run = active_layer(), active_run()
        for first in ("inputs", "query", "value"):
            arguments += (keywords.pop(first),) if first in keywords else ()
        if len(arguments) == 2 and re.search("Dropout|Noise|BatchNorm", self.kind):
            arguments, keywords["training"] = arguments[:1], arguments[-1]
        if self.kind not in (*_RECURRENT, "MultiHeadAttention") and len(arguments) > 1:
            raise unsupported(f"gives the call of {self.kind} more than one argument by position")
        if not self._only_passes_masks:
            require_seen_masks(layer, arguments)
        keywords = {key: unwrap(x) for key, x in keywords.items()}
        keywords["training"] = training_for(keywords.get("training"))
        is_live = self.kind == "BatchNormalization" and keywords["training"] and self.trainable
        if is_live and layer.config["config"].get("trainable") is False:
            raise unsupported(
                "is frozen and runs with training=True, and the file does not record whether its "
                "BatchNormalization is frozen too"
            )
        config, log = self._config(), Log() if run.is_survey else layer.log
        variables = self._next_variables()
        if isinstance(variables, Listed):
            variables = Listed(in_creation_order(config, variables.named))
        inner = replace(layer, config=config, variables=variables, keywords=keywords, log=log)
        results = wrap(inner(*unwrap(arguments)))
        self._record.is_called, vars(self)["built"] = True, True
        self._count_weights(len(log.weights))
        if callable(activation := self._settings.get("activation")):
            mask = layer.model.masks.get(results[0].tensor)
            # Only Activation hands the function its input itself, with the mask.
            given = (
                arguments[0] if self.kind == "Activation" else Symbol(Identity()(results[0].tensor))
            )
            return Symbol(layer.masked(activation(given).tensor, mask))
        return results[0] if len(results) == 1 else tuple(results)

    def _next_variables(self) -> Variables:
        """Return the next call's variables. Under TimeDistributed, the inner layer has them."""
        if self.kind == "TimeDistributed":
            inner = self.layer._next_variables()
            return inner.wrapped() if isinstance(inner, Tree) else inner
        run = active_run()
        variables = run.variables.get(self._record.number, Listed([]))
        run.variables[self._record.number] = variables.rewound()  # for its next call
        return variables

    def _count_weights(self, count: int) -> None:
        if self.kind == "TimeDistributed":
            vars(self.layer)["built"] = True
            self.layer._count_weights(count)
            return
        trainable, others = self._stock_weights
        others.count = 2 if self.kind == "BatchNormalization" else 0
        trainable.count = count - others.count

    def _config(self, is_wrapped: bool = False) -> Config:
        """Return the layer's config. A callable activation is applied afterwards, if equivalent."""
        settings: dict[str, Any] = {}
        for name, value in self._settings.items():
            is_stock = type(value) in CLASSES.values() and isinstance(value, StockLayer)
            if is_stock and name != "activation":
                settings[name] = value._config(is_wrapped=True)
            elif name == "weights" or name.endswith(_FOR_TRAINING):  # the file has the weights too
                continue
            elif not callable(value) or isinstance(value, str):
                settings[name] = unwrap(value)
            elif name == "activation" and not (is_wrapped or self.kind in _RECURRENT):
                settings[name] = None
            else:
                raise unsupported(
                    f"gives {self.kind} code for its {name!r}, which is not supported"
                )
        return config_for(active_layer(), self.kind, settings | {"trainable": self.trainable})


class Sequential(UserModel):
    def __init__(self, layers: Any = (), **keywords: Any) -> None:
        super().__init__(**keywords)
        self.layers = list(layers or ())

    def add(self, layer: UserLayer) -> None:
        self.layers.append(layer)
        self._track([layer])

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        if type(self).call is not Sequential.call or type(self).build is not Sequential.build:
            raise unsupported("replaces the call or build of Sequential, which is not supported")
        self._record.is_called = self.built = True
        return self.call(*arguments, **keywords)

    def call(self, inputs: Any, training: Any = None, mask: Any = None) -> Any:  # type: ignore[override]
        outer = active_layer()
        if mask is not None:
            if outer.since(3, 16) or (outer.since(2, 4) and not outer.since(3, 0)):
                outer.model.masks[inputs.tensor] = mask.tensor  # it stays on the caller's tensor
            inputs = Symbol(outer.masked(inputs.tensor, mask.tensor))
        passes = training is not None and not outer.model.release.is_standalone
        for layer in self.layers:
            inputs = layer(inputs, training=training) if passes else layer(inputs)
        return inputs


class Lambda(UserLayer):
    def __init__(self, function: Any, output_shape: Any = None, *, arguments: Any = None, **_: Any):
        if _.get("mask") is not None:
            raise unsupported("holds a Lambda with a mask, which is not supported")
        super().__init__()
        self.function, self.arguments = function, arguments or {}

    def call(self, inputs: Any, mask: Any = None, training: Any = None) -> Any:  # type: ignore[override]
        takes = parameters_of(self.function)
        offered = {k: x for k, x in (("mask", mask), ("training", training)) if k in takes}
        return self.function(inputs, **self.arguments | offered)

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        return _probed_shape(self.call, input_shape)


CLASSES: dict[str, type] = {
    kind: type(kind, (StockLayer,), {"kind": kind}) for kind in CONSTRUCTORS
}
CLASSES |= {alias: CLASSES[kind] for alias, kind in ALIASES.items()}
CLASSES |= {"Layer": UserLayer, "Model": UserModel, "Sequential": Sequential, "Lambda": Lambda}
CLASSES["AbstractRNNCell"] = UserLayer
