"""Which layers have weights, told from their configuration alone."""

from __future__ import annotations

from collections.abc import Iterator

from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, layers_of


def inner_layers(layer: Config) -> list[Config]:
    """Return a model's layers, or the one that a TimeDistributed wraps."""
    if layer["class_name"] in MODEL_CLASSES:
        return layers_of(layer)
    return [layer["config"]["layer"]] if layer["class_name"] == "TimeDistributed" else []


def plain_layers(layer: Config, frozen: bool = False) -> Iterator[tuple[Config, bool]]:
    """Yield the layers within, each with whether it or a model around it is frozen."""
    settings = layer["config"]
    frozen = frozen or (isinstance(settings, dict) and settings.get("trainable") is False)
    if not inner_layers(layer):
        yield layer, frozen
    for inner in inner_layers(layer):
        yield from plain_layers(inner, frozen)


def has_weights(layer: Config) -> bool:
    return any(_holds_variables(inner) for inner, _ in plain_layers(layer))


def _holds_variables(layer: Config) -> bool:
    kind, settings = layer["class_name"], layer["config"]
    if kind in ("MultiHeadAttention", "GroupQueryAttention", "GroupedQueryAttention"):
        return True
    if kind in ("RNN", "SpectralNormalization", "LayerScale"):
        return True
    if kind == "Bidirectional":
        return _holds_variables(settings["layer"])
    if kind == "Discretization":
        return settings.get("bin_boundaries") is None
    if kind == "Normalization":
        return settings.get("mean") is None
    if kind in ("Attention", "AdditiveAttention"):
        return bool(settings.get("use_scale")) or settings.get("score_mode") == "concat"
    if kind in ("LayerNormalization", "GroupNormalization"):
        return any(settings.get(key) for key in ("center", "scale", "rms_scaling"))
    return kind == "RMSNormalization" or any(key.endswith("_initializer") for key in settings)


def has_only_statistics(layer: Config) -> bool:
    """Whether none of a plain layer's variables can ever be trained."""
    kind, settings = layer["class_name"], layer["config"]
    is_bare = not (settings.get("center") or settings.get("scale"))
    return kind == "Normalization" or (kind == "BatchNormalization" and is_bare)
