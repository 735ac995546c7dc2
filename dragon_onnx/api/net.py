"""pycaffe's `Net`, for checking and surgery without Caffe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import numpy.typing as npt

from dragon_onnx import files, native
from dragon_onnx.api.conversion import run_conversion
from dragon_onnx.api.options import ModelOptions
from dragon_onnx.api.result import Conversion
from dragon_onnx.errors import UsageError, did_you_mean
from dragon_onnx.files import PathLike
from dragon_onnx.formats import caffemodel
from dragon_onnx.frontends.caffe.blobs import read_stored
from dragon_onnx.frontends.caffe.source import CaffeSource
from dragon_onnx.frontends.lowering import Lowered, lower
from dragon_onnx.frontends.python.stand_ins import CAFFE_TEST, Blob
from dragon_onnx.graph import FLOAT, Array, Tensor
from dragon_onnx.store import Workspace


class Net:
    """A Caffe net in its TEST phase.

    `blobs[name]` and `params[layer][i]` have a writable `data`, a `shape` and `reshape(*dims)`. A
    layer that the weights lack has zeros, and `forward` and `export` refuse it until it is set.
    The options are those of `convert` that describe the model.
    """

    def __init__(
        self, model: PathLike, weights: Any = None, phase: int | str = "TEST", **options: Any
    ) -> None:
        if isinstance(weights, int) or weights in ("TEST", "TRAIN"):  # pycaffe's Net(model, phase)
            weights, phase = None, weights
        if phase not in ("TEST", CAFFE_TEST):
            raise UsageError("a Net can only be in the TEST phase")
        self.blobs: dict[str, Blob] = {}
        self.params: dict[str, list[Blob]] = {}
        self._unset: set[str] = set()
        self._options = ModelOptions(**options)
        source, lowered = self._lower(model, weights)
        self._options = replace(self._options, iteration=None, format=source.format)
        assert source.net is not None
        self._definition, self._files = source.net, source.files
        self.inputs: list[str] = list(lowered.graph.inputs)
        self.outputs: list[str] = list(lowered.graph.outputs)
        self._take_params(source, lowered)
        self._take_shapes(lowered)

    def _lower(self, model: Any, weights: Any) -> tuple[CaffeSource, Lowered]:
        """Raise for whatever stops a layer; missing weights do not."""
        with replace(self._options, inputs=self._shapes()).opened(model, weights) as (
            source,
            request,
        ):
            if not isinstance(source, CaffeSource):
                raise UsageError(
                    f"a Net is a Caffe net, but {source.title} is in the format {source.format}"
                )
            lowered = lower(source, request)
            if any(step.results is None for step in lowered.steps):
                lowered.checked()
            return source, lowered

    def _shapes(self) -> Mapping[str, Any] | None:
        return (
            {name: self.blobs[name].shape for name in self.inputs}
            if self.blobs
            else self._options.inputs
        )

    def _weights(self) -> dict[str, list[Array]]:
        return {
            name: [blob.data for blob in blobs]
            for name, blobs in self.params.items()
            if name not in self._unset or any(blob.data.any() for blob in blobs)
        }

    def _take_params(self, source: CaffeSource, lowered: Lowered) -> None:
        assert source.blobs is not None
        copies: dict[Tensor, Array] = {}
        for layer, tensors in source.blobs.fetched.items():
            blobs = []
            for tensor in tensors:
                stored = tensor
                while stored.producer is not None:  # layers that share a blob share its array
                    stored = stored.producer.inputs[0]
                if stored not in copies:
                    copies[stored] = np.array(native.value_of(stored), FLOAT, order="C")
                blobs.append(Blob(copies[stored].reshape(tensor.shape), False))
            if blobs and layer.message.name in self.params:
                for old, new in zip(self.params[layer.message.name], blobs):
                    old.data[...] = new.data
            elif blobs:
                self.params[layer.message.name] = blobs
        self._unset = {problem.origin.name for problem in lowered.log.problems if problem.origin}

    def _blob_tensors(self, lowered: Lowered) -> dict[str, Tensor]:
        return {**lowered.tensors, **lowered.graph.inputs}

    def _take_shapes(self, lowered: Lowered) -> None:
        for name, tensor in self._blob_tensors(lowered).items():
            blob = self.blobs.setdefault(name, Blob(np.zeros(0, FLOAT), False))
            blob.reshape(*map(int, tensor.shape))

    @property
    def workspace(self) -> Workspace:
        """The same arrays under Dragon's names: each blob's, and `<layer>/param:<i>`."""
        workspace = Workspace()
        for name, blob in self.blobs.items():
            workspace._set(name, blob.data)
        for name, blobs in self.params.items():
            for position, blob in enumerate(blobs):
                workspace._set(f"{name}/param:{position}", blob.data)
        return workspace

    def reshape(self) -> None:
        """Give every blob the shape that follows from the inputs'. `forward` does so too."""
        self._take_shapes(self._lower(self._definition, self._weights())[1])

    def forward(self, blobs: Sequence[str] = (), **inputs: npt.ArrayLike) -> dict[str, Array]:
        """Run on the inputs, or on what their blobs hold. Return the outputs, and those `blobs`."""
        for name in (*inputs, *blobs):
            if name not in (known := self.inputs if name in inputs else self.blobs):
                raise UsageError(
                    f"the net has no such blob or input as {name!r}", did_you_mean(name, known)
                )
        for name, values in inputs.items():
            self.blobs[name]._data = np.array(values, FLOAT)
        lowered = self._lower(self._definition, self._weights())[1].checked()
        tensors = self._blob_tensors(lowered)
        feeds = {tensor: self.blobs[name].data for name, tensor in lowered.graph.inputs.items()}
        results = native.run(tensors.values(), feeds)
        for name, tensor in tensors.items():
            if tensor not in feeds or name not in self.inputs:
                self.blobs[name]._data = np.array(results[tensor], order="C")
        outputs = {
            name: np.array(results[tensor]) for name, tensor in lowered.graph.outputs.items()
        }
        return {name: self.blobs[name].data for name in blobs} | outputs

    def copy_from(self, weights: PathLike) -> None:
        """Take the blobs of every layer that the file has under the same name."""
        stored = {name: blobs for name, blobs in read_stored(Path(weights)).items() if blobs}
        self._take_params(*self._lower(self._definition, self._weights() | stored))

    def save(self, path: PathLike) -> None:
        """Write a caffemodel that Caffe loads. A layer that was never given weights is left out."""
        weights = self._weights()
        layers = [
            (layer.message.SerializeToString(), weights.pop(layer.message.name, []))
            for layer in self._definition.layers
            if layer.message.name in weights or layer.message.name not in self.params
        ]
        files.check_target(Path(path), [file for file in self._files[:1] if len(self._files) > 1])
        with files.replacing(Path(path)) as scratch, scratch.open("wb") as file:
            file.write(self._definition.message.SerializeToString())
            caffemodel.write_layers(file, layers)

    def export(self, output: PathLike | None = None, **options: Any) -> Conversion:
        """Convert the net as it is now, at its inputs' shapes. It takes `convert`'s options."""
        if output is not None:
            files.check_target(Path(output), self._files)
        own = {name: value for name, value in vars(self._options).items() if value is not None}
        inputs = {**(self._shapes() or {}), **(options.pop("inputs", None) or {})}
        options = own | options | {"inputs": inputs}
        return run_conversion(self._definition, self._weights(), output, **options)
