"""Look at an ONNX file's outline without loading its weights."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from dragon_onnx.formats import files, wire
from dragon_onnx.formats.regions import Data, whole_file

_IR_VERSION, _GRAPH, _METADATA = 1, 7, 14
_INITIALIZER, _EXTERNAL_DATA = 5, 13


def is_onnx(data: Data) -> bool:
    found = {(field.number, field.kind) for field in wire.fields(data)}
    return {(_IR_VERSION, wire.VARINT), (_GRAPH, wire.BYTES)} <= found


ONNX_FILE = files.Kind("an ONNX model", (".onnx",), lambda path: is_onnx(whole_file(path)))


def metadata_of(path: Path) -> dict[str, str]:
    with files.reading(path, "an ONNX model"):
        return dict(map(_pair, _inner(whole_file(path), _METADATA)))


def refers_to(path: Path, data_file: str) -> bool:
    """Whether the model keeps weights in the file of that name."""
    entries = _inner(whole_file(path), _GRAPH, _INITIALIZER, _EXTERNAL_DATA)
    return ("location", data_file) in map(_pair, entries)


def _inner(data: Data, number: int, *deeper: int) -> Iterator[Data]:
    for field in wire.fields(data):
        if (field.number, field.kind) == (number, wire.BYTES):
            yield from _inner(field.payload, *deeper) if deeper else [field.payload]


def _pair(entry: Data) -> tuple[str, str]:
    texts = {field.number: wire.text(field.payload) for field in wire.fields(entry)}
    return texts.get(1, ""), texts.get(2, "")
