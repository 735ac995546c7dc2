"""Match stored blobs to layers: by name, through shared parameters, or from a filler."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, repeat
from math import ceil, prod
from pathlib import Path
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, did_you_mean
from dragon_onnx.core.graph import FLOAT, Array, Tensor, constant
from dragon_onnx.core.limits import check_shape
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.sizes import Shape, same_shape, same_size, show
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.formats import caffemodel, hdf5, tensor_files
from dragon_onnx.formats.caffemodel import Blob
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.formats.wire import WireError
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.lowering.source import Log
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.linear import OTHER_SIZE_HINT
from dragon_onnx.ops.reshaping import reshape

Stored = dict[str, dict[int, Blob]]  # by layer name and position
_PERMISSIVE = 1
_MOST_BLOBS = 5  # of any built-in layer
_MOST_SUGGESTIONS = 200  # each compares a name with all the others


def read_stored(path: Path) -> Stored:
    file = whole_file(path)
    if hdf5.is_hdf5(file):
        data = hdf5.read_hdf5(path, skip=("diff",)).groups.get("data")
        if data is None:
            raise ModelError(
                f"{path} is an HDF5 file without the group /data, so not Caffe's weights",
                code=Code.WRONG_FILE,
            )
        return dict(_hdf5_layers(data, ""))
    if tensor_files.snapshot_format(file.start) != "caffe":
        return stored_from_arrays(tensor_files.read_snapshot(path))
    stored: Stored = {}
    for name, blobs in caffemodel.read_layers(path):
        if blobs or name not in stored:  # as in Caffe, a later layer of the same name overwrites
            stored.pop(name, None)  # the order decides among the copies of a shared blob
            stored[name] = dict(enumerate(blobs))
    return stored


def _hdf5_layers(group: hdf5.Group, prefix: str) -> list[tuple[str, dict[int, Blob]]]:
    """List an HDF5 file's layers. A slash in a layer's name makes nested groups."""
    layers = []
    for name, inner in group.groups.items():
        layers.append(
            (prefix + name, {int(i): Blob(x) for i, x in inner.arrays.items() if i.isdecimal()})
        )
        layers += _hdf5_layers(inner, f"{prefix}{name}/")
    return layers


def stored_from_arrays(arrays: Mapping[str, Any], layers: Sequence[LayerDef] = ()) -> Stored:
    """Take pycaffe's `{layer: [blobs]}`, or Dragon's `{"layer/param:0": array}`."""
    stored: Stored = {}
    from_files: Stored = {}
    # A real Dragon's workspace lists no names, so ask it for those that the layers would have.
    likely = (f"{x.message.name}/param:{i}" for x in layers for i in range(_MOST_BLOBS))
    for name in dict.fromkeys([*arrays, *filter(arrays.__contains__, likely)]):
        value = arrays[name]
        layer, marker, index = name.rpartition("/param:")
        if marker and index.isdecimal():
            stored.setdefault(layer, {})[int(index)] = Blob(
                value if isinstance(value, StoredArray) else np.asarray(value)
            )
        elif isinstance(value, dict):  # as `read_stored` gives them
            from_files[name] = value
        elif not isinstance(value, np.ndarray | StoredArray):
            blobs = (x if isinstance(x, np.ndarray) else getattr(x, "data", x) for x in value)
            stored[name] = {i: Blob(np.asarray(x)) for i, x in enumerate(blobs)}
    return stored | from_files  # a file is copied over the arrays, also over those that it shares


class Blobs:
    """The weights of one net. `title` names where they came from; None if there are none."""

    def __init__(
        self, stored: Stored, title: str | None, layers: Sequence[LayerDef], loose: bool
    ) -> None:
        self.stored, self.title = stored, title
        self.loose = loose  # only the number of values counts, as in Dragon
        self.fetched: dict[LayerDef, list[Tensor]] = {}
        self._tensors: dict[int, Tensor] = {}
        self._order = {name: position for position, name in enumerate(stored)}
        self._inline: dict[LayerDef, dict[int, Blob]] = {}
        self._filled: dict[tuple[LayerDef, int], Blob] = {}  # shared blobs that are not stored
        self._first: dict[str, LayerDef] = {}
        self._misses = count()
        self._sharers: dict[str, list[tuple[LayerDef, int]]] = {}
        self._sources: dict[tuple[LayerDef, int], tuple[LayerDef, int]] = {}  # by a blob's owner
        for layer in layers:
            self._first.setdefault(layer.message.name, layer)
            for position, spec in enumerate(layer.message.param):
                if spec.name:
                    self._sharers.setdefault(spec.name, []).append((layer, position))

    def stored_for(self, layer: LayerDef) -> dict[int, Blob]:
        """Return the layer's blobs in the weights or, failing that, those in the prototxt."""
        if (blobs := self._in_weights(layer)) or self.loose:
            return blobs
        if layer not in self._inline:
            self._inline[layer] = dict(enumerate(map(_inline_blob, layer.blobs)))
        return self._inline[layer]

    def _in_weights(self, layer: LayerDef) -> dict[int, Blob]:
        """Return the layer's stored blobs. If the net repeats a name, only the first gets them."""
        name = layer.message.name
        return self.stored.get(name, {}) if self._first.get(name) is layer else {}

    def _place_of(self, layer: LayerDef) -> str:
        return "the prototxt" if self._inline.get(layer) or self.title is None else self.title

    def fetch(
        self, layer: LayerDef, shapes: Sequence[Shape], fillers: Sequence[Any], log: Log
    ) -> list[Tensor]:
        for shape in shapes:
            check_shape(shape)
        own = self.stored_for(layer)
        found = [self._find(layer, position) for position in range(len(shapes))]
        if own and (max(own) >= len(shapes) or None in found):
            raise ModelError(
                f"it takes {len(shapes)} blobs, but {self._place_of(layer)} holds {len(own)} "
                "for it",
                "The two files must describe the same net: compare `bias_term`.",
                code=Code.SHAPE_MISMATCH,
            )
        tensors = []
        fillers = [*fillers, *[None] * len(shapes)][: len(shapes)]
        lacking = [position for position, blob in enumerate(found) if blob is None]
        # Only its owner's filler fills a shared blob.
        fills = _fillers_suffice([fillers[i] for i in lacking]) and all(
            self._holders(layer, i)[0] == (layer, i) for i in lacking
        )
        for position, (shape, blob) in enumerate(zip(shapes, found)):
            name = f"{layer.message.name}/param:{position}"
            if blob is not None:
                tensors.append(self._tensor(layer, position, blob, shape, name))
            else:
                filler, sizes = fillers[position] if fills else None, tuple(map(int, shape))
                if warning := _doubt_about(filler, sizes):
                    log.problems.append(replace(warning, origin=layer.origin))
                values = _fill(None if warning else filler, sizes)
                tensors.append(constant(values, name=name))
                if fills and len(self._holders(layer, position)) > 1:
                    blob = self._filled.setdefault((layer, position), Blob(values))
                    self._tensors[id(blob)] = tensors[-1]
        if None in found and not fills:
            log.problems.append(self._missing(layer))
        self.fetched[layer] = tensors
        log.weights += tensors
        return tensors

    def _holders(self, layer: LayerDef, position: int) -> list[tuple[LayerDef, int]]:
        """Return the layers that have this blob, its owner first, and its position in each."""
        specs = layer.message.param
        shared = self._sharers.get(specs[position].name) if position < len(specs) else None
        return shared or [(layer, position)]

    def _source(self, layer: LayerDef, position: int) -> tuple[LayerDef, int]:
        """Return the holder whose copy of this blob counts."""
        holders = self._holders(layer, position)
        if holders[0] not in self._sources:
            copies = [(x, i) for x, i in holders if i in self._in_weights(x)]
            if not self.loose:  # Caffe reads each copy into the one array, so the last one stays
                copies.sort(key=lambda x: (self._order[x[0].message.name], x[1]), reverse=True)
            self._sources[holders[0]] = (copies or holders)[0]
        return self._sources[holders[0]]

    def _find(self, layer: LayerDef, position: int) -> Blob | None:
        holder, index = self._source(layer, position)
        blob = self.stored_for(holder).get(index)
        return blob if holder is layer else blob or self._filled.get((holder, index))

    def _is_permissive(self, layer: LayerDef, position: int) -> bool:
        """Whether this layer, or the one whose copy it got, shares the blob in another shape."""
        return any(
            index < len(x.message.param) and x.message.param[index].share_mode == _PERMISSIVE
            for x, index in ((layer, position), self._source(layer, position))
        )

    def _tensor(
        self, layer: LayerDef, position: int, blob: Blob, shape: Shape, name: str
    ) -> Tensor:
        stored = blob.shape_for(len(shape))
        complaint = f"its blob {position} is {show(stored)} in {self._place_of(layer)}, "
        complaint += f"but the layer needs {show(shape)}"
        if self.loose or self._is_permissive(layer, position) or prod(shape) == 1:
            same_size(prod(stored), prod(shape), complaint, OTHER_SIZE_HINT)
        else:
            same_shape(
                stored, shape, complaint, "Check --input, and that the two files belong together."
            )
        values = blob.values.reshape(tuple(map(int, shape)))
        if id(blob) not in self._tensors:
            self._tensors[id(blob)] = constant(values, name=name)
        return cast(reshape(self._tensors[id(blob)], values.shape), FLOAT)

    def _missing(self, layer: LayerDef) -> Finding:
        if self.title is None:
            return Finding(
                "it needs weights, and none were given",
                "Name the caffemodel after the prototxt.",
                layer.origin,
                code=Code.NO_WEIGHTS,
            )
        if self._first[layer.message.name] is not layer:
            return Finding(
                "an earlier layer has its name, and so gets its weights",
                "Rename one of them.",
                layer.origin,
                code=Code.MISSING_WEIGHTS,
            )
        hint = "Weights go to layers by name; Caffe would silently run this one untrained. "
        if next(self._misses) < _MOST_SUGGESTIONS:
            unused = (x for x, blobs in self.stored.items() if blobs and x not in self._first)
            hint += did_you_mean(layer.message.name, unused) or "The file may also be cut short."
        return Finding(
            f"{self.title} has no weights for it",
            hint.strip(),
            layer.origin,
            code=Code.MISSING_WEIGHTS,
        )


def _inline_blob(data: bytes) -> Blob:
    try:
        return caffemodel.read_blob(memoryview(data))
    except WireError as error:
        raise ModelError(f"in the prototxt, {error}") from None


def _fillers_suffice(fillers: Sequence[Any]) -> bool:
    """Whether fillers can replace weights: the first must be explicit, and none random."""
    written = [f for f in fillers if f is not None and not isinstance(f, int | float)]
    fixed = all(f.type in ("constant", "bilinear") or _is_diagonal(f) for f in written)
    return bool(written) and written[0] is fillers[0] and fixed


def _is_diagonal(filler: Any) -> bool:
    """Whether it is FlowNet's diagonal filler. Only that schema has the field."""
    return bool(filler.type == "diagonal") and hasattr(filler, "diag_val")


def _doubt_about(filler: Any, shape: Shape) -> Finding | None:
    if getattr(filler, "type", None) != "bilinear" or shape[-1] % 4 <= 1:
        return None
    return Finding(
        f"Caffe 1.0 and its master branch fill a bilinear kernel of size {shape[-1]} differently",
        "Save the net's weights from your Caffe, or set this blob with dragon_onnx.Net.",
        code=Code.AMBIGUOUS,
    )


def _fill(filler: Any, shape: Shape) -> Array:
    if filler is None or isinstance(filler, int | float):
        return np.broadcast_to(np.float32(filler or 0), shape)
    if filler.type == "constant":
        return np.broadcast_to(np.float32(filler.value), shape)
    if _is_diagonal(filler):
        if len(shape) != 4 or shape[0] > shape[1]:
            raise ModelError(f"the diagonal filler cannot fill filters of {show(shape)}")
        values = np.zeros(shape, FLOAT)
        for n, gain in zip(range(shape[0]), chain(filler.diag_val, repeat(1))):
            values[n, n] = gain / prod(shape[2:])
        return values
    if len(shape) != 4 or shape[2] != shape[3]:
        raise ModelError(f"the bilinear filler needs square filters, not {show(shape)}")
    size = shape[3]
    factor = ceil(size / 2)
    ramp = 1 - np.abs(np.arange(size) / factor - (size - 1) / (2 * factor))
    return np.broadcast_to(np.outer(ramp, ramp).astype(FLOAT), shape)
