"""Expose inner tensors of any ONNX file as extra outputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import onnx

from dragon_onnx.formats import files, wire
from dragon_onnx.formats.regions import Data, Region, whole_file


@dataclass(frozen=True)
class ProbedModel:
    path: Path
    probes: Sequence[onnx.ValueInfoProto] = ()

    @property
    def folder(self) -> Path:
        """Where the outline's external data is."""
        return self.path.absolute().parent

    def outline(self) -> bytes:
        """Serialise the model with its probes, replacing large weights by references into the file.

        A runtime then memory-maps the weights; parsing the file would copy them twice.
        """
        data = whole_file(self.path)
        # Protobuf merges messages that follow each other.
        more = onnx.ModelProto(graph=onnx.GraphProto(output=self.probes)).SerializeToString()
        if self.path.is_symlink() or not files.is_utf8(self.path.name):
            return bytes(data) + more
        return _rewritten(data, onnx.ModelProto.GRAPH_FIELD_NUMBER, self._graph) + more

    def _graph(self, graph: Data) -> bytes:
        return _rewritten(graph, onnx.GraphProto.INITIALIZER_FIELD_NUMBER, self._initializer)

    def _initializer(self, tensor: Data) -> bytes:
        parts, place = [], onnx.TensorProto()
        for field in wire.fields(tensor):
            values = field.payload
            if field.number == onnx.TensorProto.RAW_DATA_FIELD_NUMBER and isinstance(
                values, Region
            ):
                place.data_location = onnx.TensorProto.EXTERNAL
                keys = {"location": self.path.name, "offset": values.offset, "length": len(values)}
                for key, value in keys.items():
                    place.external_data.add(key=key, value=str(value))
            else:
                parts.append(bytes(field.whole))
        return b"".join(parts) + place.SerializeToString()


def _rewritten(message: Data, number: int, change: Callable[[Data], bytes]) -> bytes:
    """Copy a message, changing those fields of that number that are large."""
    if not isinstance(message, Region):
        return bytes(message)
    parts = []
    for field in wire.fields(message):
        if field.number == number and isinstance(field.payload, Region):
            content = change(field.payload)
            parts += [wire.prefix(number, len(content)), content]
        else:
            parts.append(bytes(field.whole))
    return b"".join(parts)
