"""A session of any ONNX file in one runtime. All comparisons run their files through it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import onnx

from dragon_onnx.core.graph import Tensor
from dragon_onnx.export.tensor_map import MappedValue, TensorMap
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes import Run, Runtime
from dragon_onnx.verify.test_case import TestCase


class Session:
    def __init__(
        self,
        path: Path,
        tensors: TensorMap,
        runtime: Runtime,
        declarations: Iterable[onnx.ValueInfoProto] = (),
    ) -> None:
        """`declarations` give the types of inner tensors, where those are known."""
        self.path, self.tensors, self.runtime = path, tensors, runtime
        self._declarations = {info.name: info for info in declarations}
        self._open = ExitStack()
        self._loaded: tuple[set[str], Run] | None = None

    def load(self, probed: Iterable[str]) -> Run:
        """Load the file with these tensors as extra outputs, unless it is loaded already."""
        names = self.tensors.probes(probed)
        if self._loaded is None or self._loaded[0] != set(names):
            self.close()
            probes = [self._declarations.get(x) or onnx.ValueInfoProto(name=x) for x in names]
            opened = self.runtime.opened(ProbedModel(self.path, probes))
            self._loaded = set(names), self._open.enter_context(opened)
        return self._loaded[1]

    def run(self, test_case: TestCase, probed: Iterable[str]) -> Mapping[Tensor, MappedValue]:
        """Return the file's outputs for the test case's inputs, and the probed tensors."""
        graph = test_case.graph
        feeds = {
            name: test_case.feeds[graph.inputs[own]] for name, own in self.tensors.inputs.items()
        }
        return self.tensors.find(graph, self.load(probed)(feeds), test_case.expected)

    def close(self) -> None:
        self._loaded = None
        self._open.close()
