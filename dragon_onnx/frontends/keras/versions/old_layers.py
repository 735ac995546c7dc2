"""Give one layer's class and settings the names that Keras 2 has for them."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.encoding import Config

_RENAMED_CLASSES = {
    **{f"Convolution{n}D": f"Conv{n}D" for n in (1, 2, 3)},
    **{f"AtrousConvolution{n}D": f"Conv{n}D" for n in (1, 2)},
    "Deconvolution2D": "Conv2DTranspose",
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
_FOR_EACH_RANK = (
    *("MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling"),
    *("ZeroPadding", "UpSampling", "Cropping", "SpatialDropout"),
)
# Later releases lack these. Each is given with a setting that tells it from a user's own.
RETIRED = {
    "Merge": "mode_type",
    "Highway": "W_regularizer",
    "MaxoutDense": "nb_feature",
    "SReLU": "t_left_init",
    "ParametricSoftplus": "alpha_init",
}
_CLASSES = {
    *_RENAMED_CLASSES,
    *RETIRED,
    *(f"{stem}{n}D" for stem in _FOR_EACH_RANK for n in (1, 2, 3)),
    *("InputLayer", "Dense", "Activation", "Dropout", "Flatten", "Reshape", "Permute", "Lambda"),
    *("RepeatVector", "Masking", "ActivityRegularization", "Embedding", "BatchNormalization"),
    *("SimpleRNN", "LSTM", "GRU", "ConvLSTM2D", "TimeDistributed", "Bidirectional"),
    *("LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "GaussianNoise", "GaussianDropout"),
    *("LocallyConnected1D", "LocallyConnected2D"),
}
_RENAMED_SETTINGS = {
    **dict.fromkeys(("subsample", "subsample_length", "stride"), "strides"),
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "border_mode": "padding",
    "dropout_U": "recurrent_dropout",
    "dropout_W": "dropout",
    "filter_length": "kernel_size",
    "init": "kernel_initializer",
    "inner_activation": "recurrent_activation",
    "input_dtype": "dtype",
    "length": "size",
    "nb_filter": "filters",
    "output_dim": "units",
    "p": "rate",
    "pool_length": "pool_size",
    "sigma": "stddev",
}
_WINDOWS = (("nb_row", "nb_col"), ("kernel_dim1", "kernel_dim2", "kernel_dim3"))
DATA_FORMATS = {"th": "channels_first", "tf": "channels_last"}
_MERGES = {"sum": "Add", "ave": "Average", "mul": "Multiply", "max": "Maximum"}


def is_users_own(layer: Config) -> bool:
    return layer.get("module", "") is None


def upgrade_layer(layer: Config, orderings: set[str]) -> Config:
    """Upgrade a layer's config. It gets a `module`, which is None for a user's own class.

    `orderings` holds each `dim_ordering` that the model's layers record.
    """
    kind, old = layer["class_name"], layer["config"]
    if kind not in _CLASSES:
        settings = {"dtype" if key == "input_dtype" else key: value for key, value in old.items()}
        return {**layer, "module": None, "config": settings}
    if kind == "Merge":
        kind, settings = _merge(old)
    else:
        settings = _settings(kind, old, orderings)
    if kind == "Lambda" and settings.get("function_type") == "lambda":
        code = settings["function"]  # Keras 1.0 kept no defaults and no closure beside it
        settings["function"] = [code, None, None] if isinstance(code, str) else code
    kind = _RENAMED_CLASSES.get(kind, kind)
    return {**layer, "class_name": kind, "module": "keras.layers", "config": settings}


def _settings(kind: str, old: dict[str, Any], orderings: set[str]) -> dict[str, Any]:
    settings = {
        _RENAMED_SETTINGS.get(key, f"{key}ializer" if key.endswith("_init") else key): value
        for key, value in old.items()
        if key not in ("consume_less", "dim_ordering", "dropout")
    }
    for keys in _WINDOWS:
        if keys[0] in settings:
            settings["kernel_size"] = [settings.pop(key) for key in keys]
    if kind.endswith(("2D", "3D")) and not kind.startswith("SpatialDropout"):
        settings["data_format"] = _data_format(old, orderings)
    if kind == "Embedding":
        settings["output_dim"] = settings.pop("units")
    elif kind == "BatchNormalization":
        settings = {"gamma_initializer": "one", "mode": 0, **settings}
    elif kind == "Deconvolution2D":
        shape = settings.pop("output_shape")
        is_first = settings["data_format"] == "channels_first"
        settings["output_size"] = shape[-2:] if is_first else shape[-3:-1]
    elif kind.startswith("ZeroPadding"):
        settings["padding"] = _margins(kind, settings["padding"])
    return settings


def _data_format(settings: dict[str, Any], orderings: set[str]) -> str:
    """Infer the data format of a layer that records none from the model's other layers."""
    if settings.get("dim_ordering") in DATA_FORMATS:
        return DATA_FORMATS[settings["dim_ordering"]]
    if len(orderings) != 1:
        raise ModelError(
            f"the layer {settings.get('name')!r} does not record whether its channels come first "
            "or last, and the model's other layers do not settle it",
            'Add "dim_ordering": "th" (first) or "tf" (last) to its config in the architecture\'s '
            "JSON. An .h5 file holds that in its attribute model_config: save it with h5py as "
            "model.json, and convert model.json with the .h5 file as its weights.",
            Code.AMBIGUOUS,
        )
    return DATA_FORMATS[min(orderings)]


def _margins(kind: str, padding: Any) -> Any:
    if isinstance(padding, dict):
        sides = ("left", "right") if kind.endswith("1D") else ("top", "bottom", "left", "right")
        padding = [padding.get(f"{side}_pad", 0) for side in sides]
    has_four_sides = kind.endswith("2D") and len(padding) == 4
    return [padding[:2], padding[2:]] if has_four_sides else padding


def _merge(old: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    mode, settings = old["mode"], {"name": old["name"], "trainable": True}
    if old.get("mode_type", "raw") != "raw":
        settings |= {"function": mode, "function_type": old["mode_type"]}
        kept = ("arguments", "output_shape", "output_shape_type", "output_mask")
        return "Lambda", settings | {key: old[key] for key in kept if old.get(key)}
    if mode in _MERGES:
        return _MERGES[mode], settings
    if mode == "concat":
        return "Concatenate", settings | {"axis": old.get("concat_axis", -1)}
    axes = old.get("dot_axes", -1)
    if isinstance(axes, list):  # at first, each input had a list of one
        axes = [axis[0] if isinstance(axis, list) and len(axis) == 1 else axis for axis in axes]
    if mode == "dot":
        return "Dot", settings | {"axes": axes, "normalize": False}
    return "Merge", settings | {"mode": mode, "axes": axes}
