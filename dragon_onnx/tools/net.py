"""pycaffe's `Net`, for checking and surgery without Caffe."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import numpy.typing as npt
from typing_extensions import Unpack

from dragon_onnx.conversion import convert
from dragon_onnx.core import arguments, reference
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import UsageError, did_you_mean
from dragon_onnx.core.graph import FLOAT, Array, Tensor, ancestors
from dragon_onnx.core.store import Workspace
from dragon_onnx.formats import caffemodel, files
from dragon_onnx.formats.caffemodel import TEST
from dragon_onnx.formats.onnx_file import ONNX_FILE
from dragon_onnx.frontends.caffe.blobs import read_stored
from dragon_onnx.frontends.caffe.source import CaffeSource
from dragon_onnx.interop.live import opened
from dragon_onnx.lowering.lower import Lowered, lower
from dragon_onnx.pipeline.keywords import ConvertKeywords, ModelKeywords
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.request import values_of
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.usercode.stubs import CaffeBlob

_WHOLE_NET = "`forward` runs the whole net. For a part, make a Net with `inputs` or `outputs`."


class Net:
    """A stand-in for pycaffe's `Net`: run a Caffe net, edit its weights, and export it.

    `blobs[name]` and `params[layer][i]` have a writable `data`, a `shape` and `reshape(*dims)`.
    `inputs` and `outputs` list the names of those blobs. A layer that the weights lack has zeros,
    and `forward` and `export` refuse it until it is set.

    The net is always in the TEST phase. The options are those of `convert` that describe the model.
    """

    def __init__(
        self,
        model: PathLike,
        *weights_and_phase: Any,
        weights: Any = None,
        phase: int | str = "TEST",
        **options: Unpack[ModelKeywords],
    ) -> None:
        if len(weights_and_phase) > 2:
            raise UsageError("a Net takes the model, its weights and the phase, then only keywords")
        # pycaffe has both Net(model, weights, phase) and Net(model, phase, weights=...).
        for value in weights_and_phase:
            if isinstance(value, int) or (isinstance(value, str) and value in ("TEST", "TRAIN")):
                phase = value
            elif weights is None:
                weights = value
            else:
                raise UsageError("a Net takes one set of weights", "Add others with copy_from().")
        if phase not in ("TEST", TEST):
            raise UsageError("a Net can only be in the TEST phase")
        self.blobs: dict[str, CaffeBlob] = {}
        self.params: dict[str, list[CaffeBlob]] = {}
        self._unset: set[str] = set()
        self._options = ModelOptions(**options)
        source, lowered = self._lower(model, weights)
        self._options = replace(self._options, iteration=None, format=source.format)
        assert source.net is not None
        assert source.blobs is not None
        self._definition, self._files = source.net, list(source.files)
        # The weights are copied, so `save` may replace the file that they came from.
        self._kept = [file for file in source.files if str(file) != source.blobs.title]
        self._states: dict[str, Array] = {}  # as in Caffe, they go from one `forward` to the next
        self.inputs = [name for name in lowered.graph.inputs if name not in lowered.states]
        self.outputs = [x for x in lowered.graph.outputs if x not in lowered.states.values()]
        self._take_params(source, lowered)
        self._take_shapes(lowered)

    def _lower(self, model: Any, weights: Any, **changes: Any) -> tuple[CaffeSource, Lowered]:
        """Lower the net, raising for any problem except missing weights."""
        if self.blobs:  # their shapes now count, not those that the options gave
            changes = {"inputs": self._shapes(), "samples": None} | changes
        options = replace(self._options, **changes)
        with opened(model, weights, options) as (source, request):
            if not isinstance(source, CaffeSource):
                raise UsageError(
                    f"a Net is a Caffe net, but {source.title} is in the format {source.format}"
                )
            lowered = lower(source, request)
            if any(step.results is None for step in lowered.steps):
                lowered.checked()
            return source, lowered

    def _shapes(self) -> dict[str, Any]:
        return {name: self.blobs[name].shape for name in self.inputs}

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
                    copies[stored] = np.array(reference.value_of(stored), FLOAT, order="C")
                blobs.append(CaffeBlob(copies[stored].reshape(tensor.shape), False))
            if blobs and layer.message.name in self.params:
                for old, new in zip(self.params[layer.message.name], blobs):
                    old.data[...] = new.data
            elif blobs:
                self.params[layer.message.name] = blobs
        self._unset = {problem.origin.name for problem in lowered.log.problems if problem.origin}

    def _blob_tensors(self, lowered: Lowered) -> dict[str, Tensor]:
        return {**lowered.tensors, **{name: lowered.graph.inputs[name] for name in self.inputs}}

    def _take_shapes(self, lowered: Lowered) -> None:
        for name, tensor in self._blob_tensors(lowered).items():
            blob = self.blobs.setdefault(name, CaffeBlob(np.zeros(0, FLOAT), False))
            blob.reshape(*map(int, tensor.shape))

    @property
    def workspace(self) -> Workspace:
        """The blobs as a Dragon workspace, in which weights are named `<layer>/param:<i>`."""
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

    def forward(
        self, blobs: Sequence[str] | None = (), **inputs: npt.ArrayLike
    ) -> dict[str, Array]:
        """Run the net, and return its outputs by name, with any inner blobs that `blobs` names.

        An input that is left out keeps what its blob holds.
        """
        blobs = arguments.names(blobs, "blobs")
        for name in inputs:
            if name not in self.inputs:
                hint = _WHOLE_NET if name in ("start", "end") else did_you_mean(name, self.inputs)
                raise UsageError(f"the net has no input named {name!r}", hint)
        for name in blobs:
            if name not in self.blobs:
                raise UsageError(
                    f"the net has no blob named {name!r}", did_you_mean(name, self.blobs)
                )
        for name, values in inputs.items():
            _fill(self.blobs[name], np.asarray(values_of(name, values), FLOAT))
        lowered = self._lower(self._definition, self._weights())[1].checked()
        tensors = self._blob_tensors(lowered)
        feeds = {x: self._fed(name, x) for name, x in lowered.graph.inputs.items()}
        results = reference.run([*tensors.values(), *lowered.graph.outputs.values()], feeds)
        for name, tensor in tensors.items():
            if tensor not in feeds or name not in self.inputs:
                _fill(self.blobs[name], results[tensor])
        outputs = {name: results[tensor] for name, tensor in lowered.graph.outputs.items()}
        self._states = {name: outputs.pop(output) for name, output in lowered.states.items()}
        wanted = {name: self.blobs[name].data for name in blobs} | outputs
        return {name: np.array(values) for name, values in wanted.items()}

    def _fed(self, name: str, x: Tensor) -> Array:
        if name in self.inputs:
            return self.blobs[name].data
        state = self._states.get(name)
        return state if state is not None and state.shape == x.shape else np.zeros(x.shape, FLOAT)

    def copy_from(self, weights: PathLike) -> None:
        """Load weights from a file, for the layers that it has under the same names."""
        path = arguments.path(weights, "weights")
        stored = {name: blobs for name, blobs in read_stored(path).items() if blobs}
        self._take_params(*self._lower(self._definition, self._weights() | stored))
        self._files.append(path)

    def save(self, path: PathLike) -> None:
        """Write a caffemodel that Caffe loads. A layer that was never given weights is left out."""
        weights = self._weights()
        layers = [
            (layer.message.SerializeToString(), weights.pop(layer.message.name, []))
            for layer in self._definition.layers
            if layer.message.name in weights or layer.message.name not in self.params
        ]
        target = arguments.file_path(path, "path")
        files.check_target(target, self._kept, caffemodel.CAFFEMODEL_FILE)
        with files.replacing(target) as scratch, scratch.open("wb") as file:
            file.write(self._definition.message.SerializeToString())
            caffemodel.write_layers(file, layers)

    def export(
        self, output: PathLike | None = None, **options: Unpack[ConvertKeywords]
    ) -> Conversion:
        """Convert the net as it is now, at its inputs' shapes. It takes `convert`'s options."""
        if output is not None:
            files.check_target(arguments.file_path(output, "output"), self._files, ONNX_FILE)
        own = self._options.keywords()
        given = {**own, **options, "inputs": self._exported_inputs(options)}
        return convert(self._definition, self._weights(), output, **given)

    def _exported_inputs(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return only the inputs that the cut needs, since naming one keeps it in the export."""
        given = arguments.by_name(options.get("inputs"), "inputs")
        shapes = {**self._shapes(), **given}
        outputs = options.get("outputs") or self._options.outputs
        _, lowered = self._lower(self._definition, self._weights(), inputs=shapes, outputs=outputs)
        graph = lowered.graph
        results = list(graph.outputs.values())
        used = {*results, *(x for node in ancestors(results) for x in node.inputs)}
        samples = arguments.by_name(options.get("samples", self._options.samples), "samples")
        inputs: dict[str, Any] = {}
        for name, x in graph.inputs.items():
            if name in lowered.states:
                continue
            if given.get(name) is not None:
                inputs[name] = given[name]
            elif x in used and name in samples:
                inputs[name] = None
            elif x in used:
                inputs[name] = _with_dynamic_axes(x, self._options.inputs.get(name))
        return inputs


def _with_dynamic_axes(x: Tensor, declared: Sequence[int | str | None] | None) -> list[Any]:
    """Return an input's current shape, keeping the axes that were declared dynamic."""
    sizes = list(map(int, x.shape))
    if declared is None or len(declared) != len(sizes):
        return sizes
    return [old if old is None or isinstance(old, str) else n for old, n in zip(declared, sizes)]


def _fill(blob: CaffeBlob, values: Array) -> None:
    """Set a blob's values. As in pycaffe, its array is reused if the shape is the same."""
    if (blob.shape, blob.data.dtype) == (values.shape, values.dtype):
        blob.data[...] = values
    else:
        blob._data = np.array(values, order="C")
