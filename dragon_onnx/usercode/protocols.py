"""Run a Python layer as its framework would: by tensor names for Dragon, with blobs for Caffe."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from dragon_onnx.core import reference
from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.caffemodel import TEST
from dragon_onnx.lowering.options import PythonLayerOptions
from dragon_onnx.tracing.array import Traced
from dragon_onnx.tracing.proxy import NumPy
from dragon_onnx.tracing.refusals import WAYS_OUT
from dragon_onnx.tracing.trace import trace
from dragon_onnx.usercode.importer import Importer
from dragon_onnx.usercode.python2 import Python
from dragon_onnx.usercode.statefulness import attributes_of, require_no_memory
from dragon_onnx.usercode.stubs import (
    CaffeBlob,
    CaffeBlobs,
    CaffeLayerStub,
    LayerWorkspace,
    framework_modules,
    was_written,
)
from dragon_onnx.usercode.versions import ambiguity, python_of

# Runs the layer once, on these inputs or else on those that it was set up with.
Forward = Callable[[list[Array] | None], list[Any]]


@dataclass(eq=False)
class PythonLayer:
    module: str
    class_name: str
    attributes: Mapping[str, str]  # set on the instance, such as `param_str`
    input_names: Sequence[str]
    output_names: Sequence[str]
    options: PythonLayerOptions
    training: bool = False
    # Given their shapes, return the weights that a Caffe layer declares.
    weights: Callable[..., list[Tensor]] | None = None
    _stored: list[Tensor] = field(default_factory=list, init=False)
    _python: Python = field(default_factory=lambda: Python(3), init=False)

    def lower(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        if self.options.python_path is None:
            raise ModelError(
                f"it runs the Python class {self.module}.{self.class_name}, and a model's code is "
                "not imported unasked",
                "If you trust it, pass --python-path with the folder that holds the module (in "
                "Python: python_path=).",
                code=Code.CODE_NOT_ALLOWED,
            )
        self._python = python_of(
            lambda python, x: self._last_of([x], python)[0], inputs, self.options
        )
        results = trace(self, inputs)
        if self._python.divides_unknowns and not self._python.is_certain:
            raise ambiguity("divides integers that depend on the input with `/`")
        if not self.options.stateless:
            require_no_memory(self._last_of, inputs)
        return results

    def __call__(self, numpy: NumPy, inputs: list[Any], is_tracing: bool) -> list[Any]:
        copies = [x.copy() for x in inputs]
        with self._started(numpy, inputs, is_tracing) as (_, forward):
            results = forward(None)
        for name, old, new in zip(self.input_names, copies, inputs):
            if name not in self.output_names and was_written(old, new):
                raise ModelError(
                    f"it changes its input {name!r}, which other layers would see",
                    WAYS_OUT,
                    code=Code.UNTRACEABLE,
                )
        return results

    def _last_of(
        self, history: list[list[Array]], python: Python | None = None
    ) -> tuple[list[Array], dict[str, Any]]:
        first = [np.array(x, order="C") for x in history[0]]
        with self._started(NumPy(wraps=False), first, False, python) as (layer, forward):
            for inputs in history:
                attributes, results = attributes_of(layer), forward(inputs)
        return list(map(np.asarray, results)), attributes

    @contextmanager
    def _started(
        self, numpy: NumPy, inputs: list[Any], is_tracing: bool, python: Python | None = None
    ) -> Iterator[tuple[Any, Forward]]:
        """Make the layer and set it up. What it feeds to an input's name replaces that input."""
        importer = Importer(
            self.options.python_path or (), framework_modules(), numpy, python or self._python
        )
        workspace = LayerWorkspace()
        workspace.is_tracing = is_tracing
        with importer, workspace.as_default():
            layer = importer.layer_class(self.module, self.class_name)()
            for name, value in self.attributes.items():
                setattr(layer, name, value)
            if isinstance(layer, CaffeLayerStub):
                yield layer, self._with_blobs(layer, inputs, is_tracing)
            else:
                yield layer, self._with_names(layer, inputs, workspace)
                inputs[:] = map(workspace._get, self.input_names)

    def _with_names(self, layer: Any, inputs: list[Any], workspace: Any) -> Forward:
        names = list(self.input_names), list(self.output_names)
        for name, value in zip(self.input_names, inputs):
            workspace._set(name, value)
        getattr(layer, "setup", lambda *_: None)(*names)
        layer.phase = "TRAIN" if self.training else "TEST"

        def forward(later: list[Array] | None) -> list[Any]:
            for name, value in zip(self.input_names, later or ()):
                workspace._set(name, np.array(value, order="C"))
            getattr(layer, "reshape", lambda *_: None)(*names)
            (layer.forward if hasattr(layer, "forward") else layer.run)(*names)
            for name in self.output_names:
                if workspace._get(name) is None:
                    raise ModelError(f"its code never feeds the output {name!r}")
            return list(map(workspace._get, self.output_names))

        return forward

    def _with_blobs(self, layer: Any, inputs: list[Any], is_tracing: bool) -> Forward:
        def blob(values: Any) -> CaffeBlob:
            return CaffeBlob(
                Traced(values) if is_tracing and type(values) is not Traced else values, is_tracing
            )

        bottom = [
            blob(x) if name in self.output_names else CaffeBlob(x, is_tracing)
            for name, x in zip(self.input_names, inputs)
        ]
        in_place = dict(zip(self.input_names, bottom))
        top = [in_place.get(name) or blob(np.zeros(0, FLOAT)) for name in self.output_names]
        layer.phase, layer.blobs = TEST, CaffeBlobs()
        layer.setup(bottom, top)
        if layer.blobs and self.weights is not None:
            self._stored = self._stored or self.weights(*(own.shape for own in layer.blobs))
            for own, stored in zip(layer.blobs, self._stored):
                own.data[...] = reference.value_of(stored)

        def forward(later: list[Array] | None) -> list[Any]:
            for own, value in zip(bottom, later or ()):
                own.reshape(*value.shape)
                own.data[...] = value
            layer.reshape(bottom, top)
            layer.forward(bottom, top)
            return [own.data for own in top]

        return forward
