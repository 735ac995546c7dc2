"""Which layer of a net makes each bottom, for the layers whose meaning depends on that."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from dragon_onnx.frontends.caffe.reader import LayerDef


class Wiring:
    def __init__(self, layers: Sequence[LayerDef]) -> None:
        self.layers = layers
        self.derived: dict[LayerDef, Any] = {}  # what a fork has worked out for a layer

    @cached_property
    def _makers(self) -> dict[LayerDef, list[LayerDef | None]]:
        latest: dict[str, LayerDef] = {}
        makers = {}
        for layer in self.layers:
            makers[layer] = [latest.get(bottom) for bottom in layer.message.bottom]
            latest.update(dict.fromkeys(layer.message.top, layer))
        return makers

    @cached_property
    def _written(self) -> set[str]:
        return {field.name for layer in self.layers for field, _ in layer.message.ListFields()}

    def has(self, field: str) -> bool:
        """Whether any layer has this field, such as `crop_param`."""
        return field in self._written

    def maker(self, layer: LayerDef, position: int = 0) -> LayerDef | None:
        """Return the layer that last wrote this bottom, even in place. None for an input."""
        return self._makers[layer][position]
