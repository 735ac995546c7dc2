"""Stand-ins for the stock layers that a custom layer may hold, or derive from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.frontends.keras.encoding import Config, find, substitute
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layers.code.constructors import (
    ALIASES,
    CONSTRUCTORS,
    config_for,
    settings_for,
)
from dragon_onnx.frontends.keras.layers.code.symbols import (
    Sizes,
    Symbol,
    active_layer,
    call,
    unwrap,
    wrap,
)
from dragon_onnx.frontends.keras.layers.code.user_layers import UserLayer, active_run, parameters_of
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.frontends.keras.variables import Listed
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.elementwise import Identity

_RECURRENT = ("SimpleRNN", "LSTM", "GRU")
_TRIAL_SIZES = (1024, 2048)
_FOR_TRAINING = ("_initializer", "_regularizer", "_constraint", "seed")


def _shape_by_trial(compute: Callable[[Symbol], Symbol], shape: Any) -> Sizes:
    """Try two sizes for those that are None, and see which of the result's change."""
    one, other = (
        compute(Symbol(Tensor(tuple(int(n or size) for n in shape), FLOAT))).shape
        for size in _TRIAL_SIZES
    )
    return Sizes(a if a == b else None for a, b in zip(one, other))


class StockLayer(UserLayer):
    kind: ClassVar[str]
    weight_count = 0  # known after the survey

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(name=keywords.get("name"), trainable=keywords.get("trainable", True))
        self._settings = settings_for(self.kind, arguments, keywords)
        for name in self._settings.keys() - {"name", "weights", "dtype", "layer"}:
            setattr(self, name, self._settings[name])

    def get_config(self) -> dict[str, Any]:
        return dict(self._settings)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        own = ("call", "build", "compute_mask")
        if all(getattr(type(self), name) is getattr(StockLayer, name) for name in own):
            return self._lowered(*arguments, **keywords)  # the handler attends to the masks
        return super().__call__(*arguments, **keywords)

    def call(self, /, *arguments: Any, **keywords: Any) -> Any:
        """A derived class calls this. Masks are then a matter for `compute_mask`."""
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

    def compute_output_shape(self, input_shape: Any) -> Sizes:
        layer = replace(active_layer(), config=self._config(), keywords={}, log=Log())
        layer = replace(layer, variables=Listed([]), model=replace(layer.model, masks={}))
        return _shape_by_trial(lambda x: Symbol(layer(x.tensor)[0]), input_shape)

    def _lowered(self, /, *arguments: Any, **keywords: Any) -> Any:
        layer, run = active_layer(), active_run()
        for first in ("inputs", "query", "value"):
            arguments += (keywords.pop(first),) if first in keywords else ()
        if self.kind not in (*_RECURRENT, "MultiHeadAttention") and len(arguments) > 1:
            raise unsupported(f"gives the call of {self.kind} more than one argument by position")
        keywords = {"training": layer.is_training} | {k: unwrap(x) for k, x in keywords.items()}
        variables = run.variables.get(self._number, Listed([]))
        run.variables[self._number] = variables.rewound()  # for its next call
        log = Log() if run.is_survey else layer.log
        inner = replace(
            layer, config=self._config(), variables=variables, keywords=keywords, log=log
        )
        results = wrap(inner(*unwrap(arguments)))
        self.weight_count = len(log.weights)
        if callable(activation := self._settings.get("activation")):
            mask = layer.model.masks.get(results[0].tensor)
            return Symbol(layer.masked(activation(results[0]).tensor, mask))
        return results[0] if len(results) == 1 else tuple(results)

    def _config(self, is_wrapped: bool = False) -> Config:
        """A function for an activation is applied afterwards, where that comes to the same."""
        settings: dict[str, Any] = {}
        for name, value in self._settings.items():
            if type(value) in CLASSES.values() and isinstance(value, StockLayer):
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

    @property
    def statistics(self) -> int:
        """Count the weights that are never trained."""
        inner = self._settings.get("layer", self)
        return min(2 * (getattr(inner, "kind", None) == "BatchNormalization"), self.weight_count)


class Sequential(UserLayer):
    def __init__(self, layers: Any = (), **keywords: Any) -> None:
        super().__init__(**keywords)
        self.layers = list(layers or ())

    def add(self, layer: UserLayer) -> None:
        self.layers.append(layer)

    def __call__(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if mask is not None:
            inputs = Symbol(active_layer().masked(inputs.tensor, mask.tensor))
        for layer in self.layers:
            takes = isinstance(layer, StockLayer) or "training" in parameters_of(layer.call)
            inputs = layer(inputs, **{"training": training} if training and takes else {})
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

    def compute_output_shape(self, input_shape: Any) -> Sizes:
        return _shape_by_trial(self.call, input_shape)


CLASSES: dict[str, type] = {
    kind: type(kind, (StockLayer,), {"kind": kind}) for kind in CONSTRUCTORS
}
CLASSES |= {alias: CLASSES[kind] for alias, kind in ALIASES.items()}
CLASSES |= {"Layer": UserLayer, "Model": UserLayer, "Sequential": Sequential, "Lambda": Lambda}
