"""The table of handlers, and what a handler is given."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.forks import Fork
from dragon_onnx.frontends.darknet.layout import Layout
from dragon_onnx.frontends.darknet.options import DarknetOptions
from dragon_onnx.frontends.darknet.weights import WeightsFile
from dragon_onnx.lowering.source import Function, HandlerTable, Log
from dragon_onnx.ops.reshaping import reshape


@dataclass(frozen=True)
class Net:
    """A cfg as one fork reads it."""

    path: Path
    fork: Fork
    is_fork_certain: bool  # it was named, or the files show it
    settings: Section  # [net]
    sections: list[Section]
    layout: Layout
    weights: WeightsFile | None
    options: DarknetOptions


@dataclass(frozen=True)
class DarknetLayer:
    net: Net
    section: Section
    origin: Origin
    log: Log

    def shape_of(self, role: str) -> Shape:
        return self.net.layout.blobs[self.section.index][role].shape

    def blob(self, role: str, shape: Shape | None = None) -> Tensor:
        """Fetch a blob, in its usual shape or in another of the same size."""
        blob, name = self.net.layout.blobs[self.section.index][role], f"{self.origin.name}/{role}"
        shape = shape or blob.shape
        limits.check_shape(shape, FLOAT.itemsize)
        if self.net.weights:
            tensor = self.net.weights.tensor(blob, shape, name)
        else:
            ones = np.broadcast_to(np.float32(1), shape)
            tensor = Tensor(shape, FLOAT, name, constant=True, array=ones, missing=True)
            hint = "Name the .weights file after the cfg."
            lack = Finding(
                "it needs weights, and none were given", hint, self.origin, Code.NO_WEIGHTS
            )
            if lack not in self.log.problems[-1:]:
                self.log.problems.append(lack)
        self.log.weights.append(tensor)
        return tensor


class _Table(HandlerTable[Callable[..., Any]]):
    def __call__(self, *types: str) -> Callable[[Function], Function]:
        return self.adding(types, lambda function: function)


darknet_layer = _Table()


def as_map(x: Tensor) -> Tensor:
    """A vector is a map of one cell."""
    return reshape(x, (*x.shape, 1, 1)[:4])
