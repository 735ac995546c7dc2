"""Operators without inputs. They are constants unless one of their sizes is dynamic."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from dragon_onnx.core.graph import FLOAT, INT64, Array, DType, Spec
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, ceil_div, is_dynamic, larger
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class Fill(Operator):
    shape: Shape
    value: float = 0.0
    dtype: DType = FLOAT

    def infer(self) -> Spec:
        return Spec(self.shape, self.dtype)

    def run(self) -> Array:
        return np.broadcast_to(np.asarray(self.value).astype(self.dtype), self.shape)

    def translate(self, g: Builder) -> Value:
        return g.full(self.shape, self.value, self.dtype)


@dataclass(frozen=True)
class Sizes(Operator):
    """An int64 vector of sizes; `Sizes(x.shape)()` is x's shape."""

    values: tuple[int, ...]
    works_on_sizes = True

    def infer(self) -> Spec:
        return Spec((len(self.values),), INT64)

    def run(self) -> Array:
        return np.array(self.values, object)

    def translate(self, g: Builder) -> Value:
        return g.constant(self.values, INT64)


@dataclass(frozen=True)
class Range(Operator):
    """int64 values from `start` up to, not including, `stop`."""

    start: int
    stop: int
    step: int = 1

    def infer(self) -> Spec:
        require(self.step != 0, "its step is 0")
        distance = self.stop - self.start if self.step > 0 else self.start - self.stop
        count = ceil_div(distance, self.step if self.step > 0 else -self.step)
        return Spec((count if is_dynamic(count) and count > 0 else larger(count, 0),), INT64)

    def run(self) -> Array:
        return np.arange(self.start, self.stop, self.step)

    def translate(self, g: Builder) -> Value:
        return g.Range(*(g.constant(n, INT64) for n in (self.start, self.stop, self.step)))
