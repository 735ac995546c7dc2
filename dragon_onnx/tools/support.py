"""The tables of supported layers and forks, read from the frontends' own tables."""

from __future__ import annotations

from typing import Any

from dragon_onnx.frontends.caffe.forks import known_forks
from dragon_onnx.frontends.caffe.reader import CAFFE
from dragon_onnx.frontends.frontend import SupportedLayer
from dragon_onnx.frontends.loading import check_format, formats


def supported_layers(format: str | None = None) -> list[SupportedLayer]:
    """List the layer and operator types that can be converted, of one format or of all."""
    check_format(format)
    return [
        layer
        for name in ([format] if format else formats())
        for layer in sorted(formats()[name].layers(name), key=lambda layer: layer.type)
    ]


def supported_forks(format: str | None = None) -> list[dict[str, Any]]:
    """List what `fork` takes, each with the layers that it adds or reads differently."""
    return [
        {"name": fork.name, "about": fork.about, "layers": sorted(fork.layers)}
        for fork in (known_forks() if format in (None, CAFFE) else ())
    ]
