"""Stand-ins for the stock layers that a custom layer may hold, or derive from."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

from dragon_onnx.frontends.keras.encoding import Config, find, substitute
from dragon_onnx.frontends.keras.layers.code.functions import data_format_of, unsupported
from dragon_onnx.frontends.keras.layers.code.symbols import Symbol, active_layer, call, unwrap, wrap
from dragon_onnx.frontends.keras.layers.code.user_layers import UserLayer, active_run, parameters_of
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.frontends.keras.variables import Listed
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.elementwise import Identity

_WINDOW = "kernel_size strides padding"
# The constructors' leading parameters, and the defaults that their handlers do not have.
_CONSTRUCTORS: dict[str, tuple[str, dict[str, Any]]] = {
    "Dense": ("units activation use_bias", {}),
    "Activation": ("activation", {}),
    "Embedding": ("input_dim output_dim", {}),
    "Conv1D Conv2D Conv3D Conv2DTranspose SeparableConv2D": (f"filters {_WINDOW}", {}),
    "DepthwiseConv2D": (f"{_WINDOW} depth_multiplier", {}),
    "BatchNormalization": ("axis momentum epsilon center scale", {}),
    "LayerNormalization": ("axis epsilon center scale", {"axis": -1}),
    "MultiHeadAttention": ("num_heads key_dim value_dim dropout use_bias", {}),
    "Dropout SpatialDropout1D SpatialDropout2D GaussianDropout AlphaDropout": ("rate", {}),
    "GaussianNoise": ("stddev", {}),
    "ReLU": ("max_value negative_slope threshold", {}),
    "LeakyReLU ELU": ("alpha", {}),
    "Softmax Concatenate": ("axis", {}),
    "Add Subtract Multiply Average Maximum Minimum Flatten": ("", {}),
    "Dot": ("axes normalize", {}),
    "Reshape": ("target_shape", {}),
    "Permute": ("dims", {}),
    "RepeatVector": ("n", {}),
    "MaxPooling1D MaxPooling2D AveragePooling1D AveragePooling2D": (
        "pool_size strides padding",
        {"pool_size": 2},
    ),
    "GlobalAveragePooling1D GlobalAveragePooling2D GlobalMaxPooling1D GlobalMaxPooling2D": ("", {}),
    "UpSampling1D UpSampling2D": ("size", {"size": 2}),
    "ZeroPadding1D ZeroPadding2D": ("padding", {"padding": 1}),
}


class StockLayer(UserLayer):
    kind: ClassVar[str]
    order: ClassVar[list[str]]
    defaults: ClassVar[dict[str, Any]]
    weight_count = 0  # known after the survey

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        if len(arguments) > len(self.order):
            raise unsupported(
                f"gives {self.kind} more than {len(self.order)} arguments by position"
            )
        super().__init__(name=keywords.get("name"), trainable=keywords.get("trainable", True))
        self._settings = self.defaults | dict(zip(self.order, arguments)) | keywords
        for name in self._settings.keys() - {"name", "weights", "dtype"}:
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
        if self.kind == "Embedding":
            return call("K.not_equal", inputs, 0) if self._settings.get("mask_zero") else None
        if find(mask, Symbol) and not self._only_passes_masks:
            raise unsupported(f"derives from {self.kind} and gets a mask, which is not supported")
        return mask if find(mask, Symbol) else None

    def _lowered(self, /, *arguments: Any, **keywords: Any) -> Any:
        layer, run = active_layer(), active_run()
        for first in ("inputs", "query", "value"):
            arguments += (keywords.pop(first),) if first in keywords else ()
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

    def _config(self) -> Config:
        settings = {
            name: None if name == "activation" and callable(value) else unwrap(value)
            for name, value in self._settings.items()
            if name != "weights"  # the file has them too
        }
        if "data_format" in keras_layer[self.kind].parameters and self.kind[-2:] in ("2D", "3D"):
            settings["data_format"] = settings.get("data_format") or data_format_of(active_layer())
        config = settings | {"name": None, "trainable": self.trainable}
        return {"module": "keras.layers", "class_name": self.kind, "config": config}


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


CLASSES: dict[str, type] = {
    kind: type(kind, (StockLayer,), {"kind": kind, "order": order.split(), "defaults": defaults})
    for kinds, (order, defaults) in _CONSTRUCTORS.items()
    for kind in kinds.split()
}
CLASSES |= {
    kind.replace("Pooling", "Pool").replace("Average", "Avg"): made
    for kind, made in CLASSES.items()
    if "Pooling" in kind
}
CLASSES |= {"Layer": UserLayer, "Model": UserLayer, "Sequential": Sequential, "Lambda": Lambda}
