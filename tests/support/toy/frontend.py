"""A model is the text `[toy] SIZE`. Its weights are bare floats, which fit by their length."""

from pathlib import Path
from typing import ClassVar

import numpy as np

from dragon_onnx.core.graph import constant
from dragon_onnx.core.problems import Origin
from dragon_onnx.frontends import outline
from dragon_onnx.frontends.frontend import Frontend, SupportedLayer
from dragon_onnx.lowering.source import Input, Source, Step
from dragon_onnx.ops.elementwise import mul
from tests.support.toy.options import ToyOptions

MARK = b"[toy]"


class Toy(Frontend):
    formats: ClassVar = {"toy": "Toy"}
    options = ToyOptions
    weights_suffixes = (".factors",)
    weights_kind = "toy"

    def recognises(self, file):
        return file.data.start.startswith(MARK)

    def sniff(self, path, start):
        return start.startswith(MARK)

    def outline(self, file, read):
        if self.recognises(file):
            with read() as (source, _):
                needs = outline.nameless([source.inputs["x"].shape])
            return outline.NetOutline(
                file.path, needs=needs, required=frozenset(needs), is_ordered=True
            )
        if file.path.suffix == ".factors":
            return outline.WeightsOutline(
                file.path, holds=outline.nameless([[len(file.data) // 4]])
            )
        return None

    def read(self, file, weights, options):
        size = int(bytes(file.data).removeprefix(MARK))
        factors = np.fromfile(weights, "<f4") if isinstance(weights, Path) else np.ones(size)
        stored = constant(factors * options.gain, np.float32)
        step = Step(Origin("layer", "y", "Times"), ["x"], ["y"], lambda x, _: [mul(x[0], stored)])
        return Source(str(file.path), "toy", "toy", [step], {"x": Input((1, size))}, ["y"])

    def layers(self, format):
        return [SupportedLayer(format, "Times", "", "")]
