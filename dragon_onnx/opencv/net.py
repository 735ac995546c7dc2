"""A net that answers as OpenCV 4's did, and runs exports in OpenCV 5."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, UsageError, did_you_mean
from dragon_onnx.core.graph import FLOAT, Array
from dragon_onnx.core.problems import Code
from dragon_onnx.opencv import cache
from dragon_onnx.opencv.library import as_opencv_errors, opencv, registers_centre_crop
from dragon_onnx.opencv.model import CAFFE, Model

# A script may still supply these, through a layer's `blobs` or `setInput`.
_SUPPLIED_LATER = (Code.NO_WEIGHTS, Code.MISSING_WEIGHTS, Code.MISSING_SHAPE)
_SETTINGS = ("setPreferableBackend", "setPreferableTarget", "enableFusion", "enableWinograd")
MOST_LOADED = 8  # exports of one net, each with its own copy of the weights


def _exports() -> Any:
    """The converter takes longer to import than a cached net to load."""
    return import_module("dragon_onnx.opencv.exports")


def _cached(key: str, make: Callable[[], cache.Entry]) -> cache.Entry:
    if (entry := cache.load(key)) is None:
        cache.store(key, entry := make())
    return entry


@dataclass(eq=False)
class _Loaded:
    net: Any
    layers: Sequence[str]  # whose results are its outputs
    shapes: Mapping[str, Sequence[int | str | None]]  # of its inputs

    def takes(self, inputs: Mapping[str, Array]) -> bool:
        return all(
            name in inputs
            and len(shape) == inputs[name].ndim
            and all(n == m or not isinstance(n, int) for n, m in zip(shape, inputs[name].shape))
            for name, shape in self.shapes.items()
        )

    def run(self, inputs: Mapping[str, Array], layers: Sequence[str]) -> list[Array]:
        for name in self.shapes:
            self.net.setInput(inputs[name], name)
        names = self.net.getUnconnectedOutLayersNames()
        results = dict(zip(self.layers, self.net.forward(names)))
        return [np.array(results[name]) for name in layers]  # the next run reuses the memory


class Net:
    """Stands in for a `cv2.dnn.Net`, and passes `isinstance` as one.

    It is no subclass, because OpenCV crashes when it frees an instance of one.
    """

    def __init__(self, model: Model) -> None:
        outline = _cached(model.key("outline"), lambda: _exports().outline(model)).facts
        self._input_names: list[str] = outline["inputs"]
        self._types: dict[str, str] = outline["types"]
        self._outputs: list[str] = outline["outputs"]
        self._own_names: dict[str, str] = outline["own_names"]  # in the model's files
        self._suppresses: bool = outline["suppresses"]
        if model.format == CAFFE and registers_centre_crop(self._types.values()):
            model = replace(model, fork="opencv/edge_detection")
        self._model = model
        self._inputs: dict[str, Array] = {}
        self._settings: dict[str, Callable[[Any], object]] = {}
        self._loaded: list[_Loaded] = []  # the last one used comes first
        try:
            self._load(self._outputs)
        except ModelError as error:
            if any(problem.code not in _SUPPLIED_LATER for problem in error.problems):
                raise

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return opencv().dnn.Net

    def __getattr__(self, name: str) -> Any:
        """Other methods, such as `getPerfProfile`, are those of the export that ran last."""
        if name.startswith("_") or not hasattr(opencv().dnn.Net, name):
            raise AttributeError(f"'cv2.dnn.Net' object has no attribute {name!r}")

        def call(*arguments: Any, **keywords: Any) -> Any:
            def on(net: Any) -> Any:
                return getattr(net, name)(*arguments, **keywords)

            if name not in _SETTINGS:
                with as_opencv_errors():
                    return on((self._loaded or [self._load(self._outputs)])[0].net)
            for loaded in self._loaded:
                on(loaded.net)
            self._settings[name] = on
            return None

        return call

    def __fspath__(self) -> str:
        """`cv2.dnn.Model` and its subclasses take only a true net or a path, so give them that."""
        path = Path(self._folder.name, "model.onnx")
        with as_opencv_errors():
            path.write_bytes(self._export(self._outputs).model)
        return str(path)

    @cached_property
    def _folder(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="dragon-onnx-")

    def empty(self) -> bool:
        return False

    def getLayerNames(self) -> tuple[str, ...]:
        return tuple(self._types)

    def getLayerId(self, layer: str) -> int:
        names = ["_input", *self._types]
        return names.index(name) if (name := self._listed(layer)) in names else -1

    def getLayerTypes(self) -> tuple[str, ...]:
        return tuple(sorted({*self._types.values(), "__NetInputLayer__"}))

    def getLayersCount(self, layerType: str) -> int:
        return ["__NetInputLayer__", *self._types.values()].count(layerType)

    def getUnconnectedOutLayersNames(self) -> tuple[str, ...]:
        return tuple(self._outputs)

    def getUnconnectedOutLayers(self) -> Array:
        return np.array(list(map(self.getLayerId, self._outputs)), np.int32)

    def getLayer(self, layerId: int | str | None = None, layerName: str | None = None) -> Layer:
        names = ["_input", *self._types]
        name = dict[Any, Any](enumerate(names)).get(layerId, layerId or layerName)
        if name == "_input":
            return Layer(self, name, "__NetInputLayer__")
        with as_opencv_errors():
            return Layer(self, name := self._known(name), self._types[name])

    def getParam(self, layer: int | str, numParam: int = 0) -> Array:
        return self.getLayer(layer).blobs[numParam]

    def setParam(self, layer: int | str, numParam: int, blob: Array) -> None:
        blobs = list(self.getLayer(layer).blobs)
        blobs[numParam] = blob
        self.getLayer(layer).blobs = blobs

    def setInput(
        self, blob: Any, name: str = "", scalefactor: float = 1.0, mean: Any = 0.0
    ) -> None:
        with as_opencv_errors():
            name = name or next(iter(self._input_names), "")
            if name not in self._input_names:
                hint = did_you_mean(name, self._input_names)
                raise UsageError(f"the net has no input named {name!r}", hint)
        values = np.array(blob.get() if hasattr(blob, "get") else blob, FLOAT, order="C")  # a UMat
        if np.any(mean):  # a lone number is the first channel's
            for channel, value in zip(range(values.shape[1]), np.ravel(mean)):
                values[:, channel] -= value
        if scalefactor != 1:
            values *= scalefactor
        self._inputs[name] = values

    def forward(
        self, outputName: Any = None, outputBlobs: Any = None, outBlobNames: Any = None
    ) -> Any:
        """Return a layer's result, by default the last one's; or a tuple, for a list of names."""
        asked = outputName if outBlobNames is None else outBlobNames
        is_one = asked is None or isinstance(asked, str)
        with as_opencv_errors():
            last = self.getLayerNames()[-1]
            names = [asked or last] if is_one else list(asked) or [last]
            layers = [self._known(name) for name in names]
            results = tuple(map(self._in_old_shape, layers, self._run(layers)))
        return results[0] if is_one else results

    def _in_old_shape(self, layer: str, result: Array) -> Array:
        if self._types[layer] == "Region" and len(result) == 1 and result.ndim == 3:
            return result[0]
        return result.reshape(-1, 1) if result.ndim < 2 else result

    def _listed(self, layer: Any) -> Any:
        """Early releases of OpenCV 4 knew a Caffe convolution by its name, and not by its top."""
        if layer in self._types or self._model.format != CAFFE:
            return layer
        return next((name for name, own in self._own_names.items() if own == layer), layer)

    def _known(self, layer: Any) -> str:
        if (name := self._listed(layer)) not in self._types:
            hint = did_you_mean(str(layer), self._types)
            raise UsageError(f"the net has no layer {layer!r}", hint)
        return name

    def _run(self, layers: Sequence[str]) -> list[Array]:
        """Take an export that fits. Make one for other layers, and then one for these sizes."""
        if not self._inputs:
            raise UsageError("the net has no input yet", "Call setInput before forward.")
        wanted = self._outputs if set(layers) <= set(self._outputs) else list(dict.fromkeys(layers))
        if not any(x.layers == wanted for x in self._loaded):
            with suppress(ModelError):  # it is raised again below, unless the sizes were lacking
                self._load(wanted)
        for loaded in self._loaded:
            if loaded.layers == wanted and loaded.takes(self._inputs):
                with suppress(opencv().error):  # converting for these sizes helps, or says why not
                    results = loaded.run(self._inputs, layers)
                    self._loaded.sort(key=lambda x: x is not loaded)
                    return results
        loaded = self._load(wanted, {name: x.shape for name, x in self._inputs.items()})
        if not loaded.takes(self._inputs):
            lacking = next(name for name in loaded.shapes if name not in self._inputs)
            raise UsageError(f"the input {lacking!r} is not set", "Name it in a call of setInput.")
        return loaded.run(self._inputs, layers)

    def _export(
        self, layers: Sequence[str], shapes: Mapping[str, Sequence[int]] | None = None
    ) -> cache.Entry:
        model = self._model
        return _cached(model.key(layers, shapes), lambda: _exports().export(model, layers, shapes))

    def _load(
        self, layers: Sequence[str], shapes: Mapping[str, Sequence[int]] | None = None
    ) -> _Loaded:
        entry = self._export(layers, shapes)
        net = opencv().dnn.readNetFromONNX(np.frombuffer(entry.model, np.uint8))
        for setting in self._settings.values():
            setting(net)
        self._loaded = [_Loaded(net, layers, entry.facts), *self._loaded][:MOST_LOADED]
        return self._loaded[0]

    def _stop_suppressing(self) -> None:
        if self._suppresses and self._model.suppresses:
            self._change(suppresses=False)

    def _change(self, **changes: Any) -> None:
        self._model, self._loaded = replace(self._model, **changes), []


class Layer:
    """What `getLayer` returns. Setting a Caffe layer's `blobs` changes the net."""

    def __init__(self, net: Net, name: str, type: str) -> None:
        self._net, self.name, self.type = net, name, type

    def outputNameToIndex(self, outputName: str) -> int:
        names = self._net._input_names
        if self.name != "_input":
            return 0
        return names.index(outputName) if outputName in names else -1

    @property
    def blobs(self) -> Sequence[Array]:
        if self.name == "_input":
            return ()
        return tuple(_exports().blobs_of(self._caffe_model(), self.name))

    @blobs.setter
    def blobs(self, arrays: Sequence[Array]) -> None:
        copies = [np.array(x, FLOAT, order="C") for x in arrays]
        name = self._net._own_names[self.name]
        self._net._change(blobs={**self._caffe_model().blobs, name: copies})

    def _caffe_model(self) -> Model:
        if self._net._model.format != CAFFE:
            with as_opencv_errors():
                raise UsageError("only a Caffe layer has `blobs`", "Edit the weights file.")
        return self._net._model
