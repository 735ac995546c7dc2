"""The signatures and defaults of stock layers' constructors, for code that calls them."""

from __future__ import annotations

from typing import Any

from dragon_onnx.frontends.keras.encoding import Config
from dragon_onnx.frontends.keras.functions.environment import data_format_of, on_tensorflow_1
from dragon_onnx.frontends.keras.functions.table import unsupported
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.table import keras_layer

Constructors = dict[str, tuple[str, dict[str, Any]]]


def _each(rows: Constructors) -> Constructors:
    """Expand class names, where * stands for each number of axes."""
    return {
        kind.replace("*", str(axes)): row
        for kinds, row in rows.items()
        for kind in kinds.split()
        for axes in (1, 2, 3)
    }


_WINDOW = "kernel_size strides padding"
# The leading parameters, and the defaults that the handlers do not have.
WEIGHTLESS = _each(
    {
        "Activation": ("activation", {}),
        "Dropout SpatialDropout*D GaussianDropout AlphaDropout": ("rate", {}),
        "GaussianNoise": ("stddev", {}),
        "RandomFlip": ("mode", {}),
        "RandomRotation RandomContrast RandomBrightness": ("factor", {}),
        "RandomZoom RandomTranslation": ("height_factor width_factor", {}),
        "ReLU": ("max_value negative_slope threshold", {}),
        "LeakyReLU ELU": ("alpha", {}),
        "Softmax Concatenate UnitNormalization": ("axis", {}),
        "Add Subtract Multiply Average Maximum Minimum Flatten Identity": ("", {}),
        "Dot": ("axes normalize", {}),
        "Masking": ("mask_value", {}),
        "Rescaling": ("scale offset", {}),
        "Resizing": ("height width interpolation", {}),
        "CenterCrop": ("height width", {}),
        "Reshape": ("target_shape", {}),
        "Permute": ("dims", {}),
        "RepeatVector": ("n", {}),
        "MaxPooling*D AveragePooling*D": ("pool_size strides padding", {"pool_size": 2}),
        "GlobalAveragePooling*D GlobalMaxPooling*D": ("", {}),
        "UpSampling*D": ("size", {"size": 2}),
        "ZeroPadding*D": ("padding", {"padding": 1}),
        "Cropping1D Cropping3D": ("cropping", {"cropping": 1}),
        "Cropping2D": ("cropping", {"cropping": 0}),
    }
)
CONSTRUCTORS = WEIGHTLESS | _each(
    {
        "Dense": ("units activation use_bias", {}),
        "EinsumDense": ("equation output_shape activation bias_axes", {}),
        "Embedding": ("input_dim output_dim", {}),
        "Conv*D Conv*DTranspose SeparableConv1D SeparableConv2D": (f"filters {_WINDOW}", {}),
        "DepthwiseConv1D DepthwiseConv2D": (f"{_WINDOW} depth_multiplier", {}),
        "BatchNormalization": ("axis momentum epsilon center scale", {}),
        "LayerNormalization": ("axis epsilon center scale", {"axis": -1}),
        "GroupNormalization": ("groups axis epsilon center scale", {"groups": 32}),
        "MultiHeadAttention": ("num_heads key_dim value_dim dropout use_bias", {}),
        "Attention": ("use_scale", {"use_scale": False}),
        "AdditiveAttention": ("use_scale", {"use_scale": True}),
        "PReLU": ("", {}),
        "SimpleRNN": ("units activation use_bias", {}),
        "LSTM GRU": ("units activation recurrent_activation use_bias", {}),
        "Bidirectional": ("layer merge_mode", {}),
        "TimeDistributed": ("layer", {}),
    }
)
ALIASES = {
    **{
        kind.replace("Pooling", "Pool").replace("Average", "Avg"): kind
        for kind in CONSTRUCTORS
        if "Pooling" in kind
    },
    **{f"Convolution{axes}D": f"Conv{axes}D" for axes in (1, 2, 3)},
}
# Keras has a function for each of these layers, such as `layers.add([x, y])`.
MERGING = ("add", "subtract", "multiply", "average", "maximum", "minimum", "concatenate", "dot")


def settings_for(kind: str, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
    order, defaults = CONSTRUCTORS[kind][0].split(), CONSTRUCTORS[kind][1]
    if len(arguments) > len(order):
        raise unsupported(f"gives {kind} more than {len(order)} arguments by position")
    return defaults | dict(zip(order, arguments)) | keywords


def config_for(layer: KerasLayer, kind: str, settings: dict[str, Any]) -> Config:
    """Add the defaults that depend on the release, or on the user's machine."""
    if not layer.since(2, 0) and kind not in ("Activation", "Flatten", "Reshape", "Permute"):
        raise unsupported(f"makes Keras 1's {kind} in its code, which is not supported")
    if settings.get("stateful"):
        raise unsupported(f"holds a stateful {kind}, which is not supported")
    settings = {**settings, "name": None}
    if "data_format" in keras_layer[kind].parameters and "1D" not in kind and kind != "Flatten":
        settings["data_format"] = settings.get("data_format") or data_format_of(layer)
    if kind in ("LSTM", "GRU") and "recurrent_activation" not in settings:
        is_soft = (
            _has_new_gates(layer, kind) if layer.model.release.in_tensorflow else layer.since(2, 3)
        )
        settings["recurrent_activation"] = "sigmoid" if is_soft else "hard_sigmoid"
    if kind == "GRU" and "reset_after" not in settings:
        settings["reset_after"] = _has_new_gates(layer, kind)
    return {"module": "keras.layers", "class_name": kind, "config": settings}


def _has_new_gates(layer: KerasLayer, kind: str) -> bool:
    return not (layer.model.release.is_standalone or on_tensorflow_1(layer, f"a plain {kind}"))
