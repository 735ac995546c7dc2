"""Tell a user's own layer from the stock one of the same name, where the file has no module."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.encoding import Config
from dragon_onnx.frontends.keras.op_layers import type_of
from dragon_onnx.frontends.keras.release import Release

# The first release with a class. From 2.4 on there is only tf.keras.
_SINCE = {
    name: number
    for number, names in {
        (2, 1): "Softmax",
        (2, 2): "ReLU",
        (2, 4): "MultiHeadAttention EinsumDense Conv1DTranspose",
        (2, 6): "ConvLSTM1D ConvLSTM3D",
        (2, 9): "UnitNormalization",
        (2, 11): "GroupNormalization",
        (2, 12): "Identity",
        (2, 13): "SpectralNormalization",
        (3, 0): "GroupQueryAttention GroupedQueryAttention",
        (3, 9): "RMSNormalization",
    }.items()
    for name in names.split()
}
_NEVER_STANDALONE = frozenset(
    {"Attention", "AdditiveAttention", "LayerNormalization", "Normalization", "Rescaling"}
    | {"Resizing", "CenterCrop", "RandomCrop", "RandomFlip", "RandomRotation", "RandomZoom"}
    | {"RandomContrast", "RandomTranslation", "RandomHeight", "RandomWidth"}
)
# A setting that the stock class has always saved, under one of these names.
_ALWAYS_SAVED = {
    kind: keys.split()
    for keys, kinds in {
        "axis": "Softmax Concatenate BatchNormalization LayerNormalization Normalization "
        "UnitNormalization GroupNormalization RMSNormalization",
        "max_value": "ReLU",
        "alpha negative_slope": "LeakyReLU ELU",
        "theta": "ThresholdedReLU",
        "shared_axes": "PReLU",
        "mask_value": "Masking",
        "rate": "Dropout SpatialDropout1D SpatialDropout2D SpatialDropout3D AlphaDropout "
        "GaussianDropout",
        "stddev": "GaussianNoise",
        "scale": "Rescaling",
        "l1": "ActivityRegularization",
        "data_format": "GlobalAveragePooling2D GlobalMaxPooling2D GlobalAveragePooling3D "
        "GlobalMaxPooling3D",
    }.items()
    for kind in kinds.split()
}
# The first release that saves a class's data_format.
_SAVES_FORMAT = {
    "Flatten": (2, 2, 0),
    **dict.fromkeys(("GlobalAveragePooling1D", "GlobalMaxPooling1D"), (2, 2, 4)),
}
_MERGES = ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum")


def why_not_stock(config: Config, release: Release, arguments: Sequence[Any]) -> str | None:
    """Return the evidence that a layer with a stock name is not the stock layer."""
    kind, is_standalone = config["class_name"], release.is_standalone
    if "module" in config or type_of(config) != kind:
        return None
    # Keras 3's operators have no such setting, nor have some of its preprocessing layers.
    is_bare = "trainable" not in config["config"]
    if is_bare and not release.since(3, 0):
        return "it lacks the stock layer's 'trainable'"
    if release.number < _SINCE.get(kind, (0, 0)) or (is_standalone and kind in _NEVER_STANDALONE):
        return f"{release} had no {kind}"
    keys = _ALWAYS_SAVED.get(kind)
    if kind in _SAVES_FORMAT and release.since(*_SAVES_FORMAT[kind]):
        keys = ["data_format"]
    if keys and not any(key in config["config"] for key in keys):
        return f"it lacks the stock layer's {keys[0]!r}"
    if kind in _MERGES and not is_bare and arguments and isinstance(arguments[0], Tensor):
        # Later releases of Keras 2 allow a list of one, and save it as that one. A sum or product
        # of one is then common; an average or extreme of one is more likely a user's pooling.
        may_be_listed = (2, 9) <= release.number < (3, 0) and kind in ("Add", "Multiply")
        return None if may_be_listed else "it is called on one tensor, not on a list"
    return None
