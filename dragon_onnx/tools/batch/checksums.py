"""Store a checksum inside an export, to detect edits even if the records are lost."""

from __future__ import annotations

import hashlib
from contextlib import suppress
from pathlib import Path

from onnx import ModelProto

from dragon_onnx.export.writer import BYTES_PER_COPY, data_file_of
from dragon_onnx.formats import wire
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.pipeline.fingerprint import digest_of

KEY = "dragon_onnx.checksum"
_DIGITS = 32  # for the model, and as many for its external data
BLANK = "0" * (2 * _DIGITS)  # the value that an export is written with
_ENTRY_START = wire.prefix(1, len(KEY)) + KEY.encode() + wire.prefix(2, len(BLANK))


def fill_in(export: Path) -> None:
    offset = _offset(export)
    assert offset is not None
    checksum = _of_model(export, offset) + _of_data(export)
    # A read-only export stays blank, as one does whose run is interrupted here.
    with suppress(PermissionError), export.open("r+b") as file:
        file.seek(offset)
        file.write(checksum.encode())


def is_unedited(export: Path) -> bool:
    """Whether the file has a checksum, and replacing it would lose no edit.

    A file that is truncated, or whose external data is gone, also counts as unedited.
    """
    if (offset := _offset(export)) is None:
        return False
    content, numbers = whole_file(export), []
    try:
        for field in wire.fields(content):
            numbers.append(field.number)
    except wire.WireError:
        return ModelProto.GRAPH_FIELD_NUMBER not in numbers
    stored = bytes(content[offset : offset + len(BLANK)]).decode(errors="replace")
    if stored == BLANK:  # Our writer puts the graph last, and protobuf's does not.
        return numbers[-1] == ModelProto.GRAPH_FIELD_NUMBER
    return stored[:_DIGITS] == _of_model(export, offset) and (
        not data_file_of(export).exists() or stored[_DIGITS:] == _of_data(export)
    )


def _offset(export: Path) -> int | None:
    end = 0
    with suppress(wire.WireError):
        for field in wire.fields(whole_file(export)):
            end += len(field.whole)
            is_entry = field.number == ModelProto.METADATA_PROPS_FIELD_NUMBER
            if is_entry and bytes(field.payload)[: -len(BLANK)] == _ENTRY_START:
                return end - len(BLANK)
    return None


def _of_model(export: Path, offset: int) -> str:
    with export.open("rb") as file:
        digest = hashlib.sha256(file.read(offset))
        file.seek(offset + len(BLANK))
        while part := file.read(BYTES_PER_COPY):
            digest.update(part)
    return digest.hexdigest()[:_DIGITS]


def _of_data(export: Path) -> str:
    return digest_of([x for x in [data_file_of(export)] if x.exists()])[:_DIGITS]
