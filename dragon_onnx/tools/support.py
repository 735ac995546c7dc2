"""The table of supported layers, read from the frontends' own tables."""

from __future__ import annotations

from dragon_onnx.frontends.frontend import SupportedLayer
from dragon_onnx.frontends.loading import FORMATS, check_format


def supported_layers(format: str | None = None) -> list[SupportedLayer]:
    """List the layer and operator types that can be converted, of one format or of all."""
    check_format(format)
    return [
        layer
        for name in ([format] if format else FORMATS)
        for layer in sorted(FORMATS[name].layers(name), key=lambda layer: layer.type)
    ]
