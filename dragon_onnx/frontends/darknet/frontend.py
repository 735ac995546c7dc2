"""Darknet's cfgs and weights."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.frontends.darknet import cfg
from dragon_onnx.frontends.darknet.forks import FORKS
from dragon_onnx.frontends.darknet.options import FORMAT, DarknetOptions
from dragon_onnx.frontends.darknet.weights import has_usual_header, read_weights
from dragon_onnx.frontends.frontend import Frontend, ModelFile, SupportedLayer, Weights, note_of
from dragon_onnx.frontends.outline import NetOutline, Outline, Reader, WeightsOutline
from dragon_onnx.lowering.source import Source, only_weights

_LONGEST_PREAMBLE = 1 << 16  # bytes of comments before [net]
_CHECKPOINT = re.compile(r"(.+)_([0-9]{1,9}|last|final)\.weights")
_LATEST = {"last": 10**9, "final": 10**9 + 1}
_SAVED_EVERY = 100  # iterations, at the most often


class Darknet(Frontend[DarknetOptions]):
    formats: ClassVar = {FORMAT: "Darknet"}
    options = DarknetOptions
    weights_suffixes = (".weights",)
    weights_kind = FORMAT

    def sniff(self, path: Path, start: bytes) -> bool:
        # Other programs have .cfg files too, so the suffix alone makes no model.
        return path.suffix.lower() == ".cfg" or cfg.is_cfg(start) or has_usual_header(start)

    def outline(self, file: ModelFile, read: Reader) -> Outline | None:
        """A net and its weights are paired by the number of floats alone."""
        if not file.is_text:
            if not (has_usual_header(file.data.start) or file.path.suffix.lower() == ".weights"):
                return None
            return WeightsOutline(file.path, holds={str(read_weights(file.path).floats): None})
        if not self.recognises(file):
            return None
        from dragon_onnx.frontends.darknet.source import DarknetSource

        try:
            with read() as (source, _):
                assert isinstance(source, DarknetSource)
                floats = source.floats
        except ModelError:  # converting it says why
            floats = None
        needs = {} if floats == 0 else {str(floats): None}
        return NetOutline(file.path, needs=needs, required=frozenset(needs), is_ordered=True)

    def place_in_run(self, path: Path) -> tuple[str, int] | None:
        """Training writes _1000, _2000 and so on, _last in between, and _final at its end."""
        if not (found := _CHECKPOINT.fullmatch(path.name)):
            return None
        run, mark = found.groups()
        # In yolov3_320.weights and yolov3_416.weights, the numbers are no iterations.
        has_own_cfg = path.with_suffix(".cfg").is_file()
        if has_own_cfg or (mark.isdigit() and int(mark) % _SAVED_EVERY):
            return None
        return f"{run}.weights", _LATEST.get(mark) or int(mark)

    def recognises(self, file: ModelFile) -> bool:
        if file.is_text:
            return cfg.is_cfg(bytes(file.data[:_LONGEST_PREAMBLE]))
        return has_usual_header(file.data.start)

    def read(self, file: ModelFile, weights: Weights, options: DarknetOptions) -> Source:
        # Every conversion imports this module, so the layers wait until a cfg is read.
        from dragon_onnx.frontends.darknet.reader import read_net
        from dragon_onnx.frontends.darknet.source import darknet_source

        if not file.is_text:
            raise only_weights(file.path)
        if not isinstance(weights, Path | None):
            raise UsageError("a Darknet model's weights must be a file", "Give its path.")
        stored = read_weights(weights) if weights else None
        return darknet_source(read_net(bytes(file.data), file.path, stored, options))

    def forks(self, format: str) -> list[dict[str, Any]]:
        return [
            {"name": x.name, "about": x.about, "layers": sorted(x.sections.keys() - {"net"})}
            for x in FORKS
        ]

    def layers(self, format: str) -> Iterable[SupportedLayer]:
        from dragon_onnx.frontends.darknet import source  # noqa: F401  (it fills the table)
        from dragon_onnx.frontends.darknet.table import darknet_layer

        for kind, handler in darknet_layer.items():
            owner = next(fork.name for fork in FORKS if kind in fork.sections)
            yield SupportedLayer(format, kind, owner, note_of(handler))
