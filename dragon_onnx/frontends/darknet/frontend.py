"""Darknet's cfgs and weights."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import ClassVar

from dragon_onnx.core.errors import UsageError
from dragon_onnx.frontends.darknet import cfg
from dragon_onnx.frontends.darknet.forks import FORKS
from dragon_onnx.frontends.darknet.options import DarknetOptions
from dragon_onnx.frontends.darknet.reader import read_net
from dragon_onnx.frontends.darknet.source import FORMAT, darknet_source
from dragon_onnx.frontends.darknet.table import darknet_layer
from dragon_onnx.frontends.darknet.weights import has_usual_header, read_weights
from dragon_onnx.frontends.frontend import Frontend, ModelFile, SupportedLayer, Weights, note_of
from dragon_onnx.lowering.source import Source, only_weights

_LONGEST_PREAMBLE = 1 << 16  # bytes of comments before [net]


class Darknet(Frontend[DarknetOptions]):
    formats: ClassVar = {FORMAT: "Darknet"}
    options = DarknetOptions

    def recognises(self, file: ModelFile) -> bool:
        if file.is_text:
            return cfg.is_cfg(bytes(file.data[:_LONGEST_PREAMBLE]))
        return has_usual_header(file.data.start)

    def read(self, file: ModelFile, weights: Weights, options: DarknetOptions) -> Source:
        if not file.is_text:
            raise only_weights(file.path)
        if not isinstance(weights, Path | None):
            raise UsageError("a Darknet model's weights must be a file", "Give its path.")
        stored = read_weights(weights) if weights else None
        return darknet_source(read_net(bytes(file.data), file.path, stored, options))

    def layers(self, format: str) -> Iterable[SupportedLayer]:
        for kind, handler in darknet_layer.items():
            owner = next(fork.name for fork in FORKS if kind in fork.sections)
            yield SupportedLayer(format, kind, owner, note_of(handler))
