"""Random values. The runtime draws its own, so only their shape and type can be verified."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.value import Value

LAST_OPSET_WITH_KERNELS = 21


def _require_kernels(g: Builder) -> None:
    require(
        g.opset <= LAST_OPSET_WITH_KERNELS,
        f"onnxruntime cannot draw its random values after opset {LAST_OPSET_WITH_KERNELS}",
        f"Pass --opset {LAST_OPSET_WITH_KERNELS}.",
    )


@dataclass(frozen=True)
class Random(Operator):
    """float32 values from the standard normal distribution, or uniform ones in [0, 1)."""

    shape: Shape
    normal: bool
    random = True

    def infer(self) -> Spec:
        return Spec(self.shape, FLOAT)

    def run(self) -> Array:
        rng = np.random.default_rng(0)
        return (rng.standard_normal if self.normal else rng.random)(self.shape, FLOAT)

    def translate(self, g: Builder) -> Value:
        _require_kernels(g)
        op_type = "RandomNormal" if self.normal else "RandomUniform"
        if is_dynamic(*self.shape) or not self.shape:
            return g.emit(f"{op_type}Like", 1, g.full(self.shape, 0, FLOAT), dtype=FLOAT)[0]
        return g.emit(op_type, 1, shape=self.shape, dtype=FLOAT)[0]


@dataclass(frozen=True)
class Multinomial(Operator):
    """For each row of logits, `count` int64 columns, drawn with replacement."""

    count: int
    random = True

    def infer(self, logits: Tensor) -> Spec:
        require(self.count > 0, f"it cannot draw {self.count} values")
        return Spec((logits.shape[0], self.count), INT64)

    def run(self, logits: Array) -> Array:
        noise = np.random.default_rng(0).gumbel(size=(self.count, *logits.shape))
        return np.argmax(logits + noise, -1).T

    def translate(self, g: Builder, logits: Value) -> Value:
        _require_kernels(g)
        return g.Multinomial(g.cast(logits, FLOAT), sample_size=self.count, dtype=INT64)
