"""The table of supported layers, read from the frontends' own tables."""

from __future__ import annotations

import inspect
from dataclasses import dataclass

from dragon_onnx.core.errors import UsageError
from dragon_onnx.frontends.caffe import source as caffe
from dragon_onnx.frontends.dragon import generations
from dragon_onnx.frontends.keras.source import KERAS
from dragon_onnx.frontends.keras.table import keras_layer, keras_op
from dragon_onnx.frontends.loading import FORMATS


@dataclass(frozen=True)
class SupportedLayer:
    """A type that can be converted, with any limit or quirk in its `note`."""

    format: str
    type: str
    source: str  # for Caffe: BVLC, or the fork whose rule is followed; for Keras: the package
    note: str


def supported_layers(format: str | None = None) -> list[SupportedLayer]:
    """List the layer and operator types that can be converted, of one format or of all."""
    if format not in (None, *FORMATS):
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    tables = {**caffe.TABLES, **generations.TABLES, KERAS: {**keras_op, **keras_layer}}
    return [
        SupportedLayer(
            name,
            kind,
            _keras_source(kind) if name == KERAS else getattr(handler, "source", ""),
            (inspect.getdoc(handler.function) or "").partition("\n")[0],
        )
        for name in ([format] if format else FORMATS)
        for kind, handler in sorted(tables[name].items())  # type: ignore[attr-defined]
    ]


def _keras_source(kind: str) -> str:
    if kind in keras_layer:
        return "keras.layers"
    return "tensorflow" if kind.startswith("tf.") else "keras.ops"
