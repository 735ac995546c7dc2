"""Protobuf's binary encoding, walked in place so that large fields are never copied."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from dragon_onnx.formats.regions import Data

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5
_WIDTHS = {FIXED64: 8, FIXED32: 4}


class WireError(ValueError):
    """The bytes are not a whole message."""


class Field(NamedTuple):
    number: int
    kind: int
    payload: Data  # without tag and length
    whole: Data

    @property
    def integer(self) -> int:
        if self.kind != VARINT:
            raise WireError(f"field {self.number} is not a number")
        return read_varint(self.payload, 0)[0]


def fields(data: Data) -> Iterator[Field]:
    position, size = 0, len(data)
    while position < size:
        head = bytes(data[position : position + 20])  # two numbers, in one read of the file
        tag, used = read_varint(head, 0)
        start = position + used
        number, kind = tag >> 3, tag & 7
        if kind == VARINT:
            end = position + read_varint(head, used)[1]
        elif kind == BYTES:
            length, used = read_varint(head, used)
            start, end = position + used, position + used + length
        elif kind in _WIDTHS:
            end = start + _WIDTHS[kind]
        else:
            raise WireError("a field has no valid type")
        if end > size or number == 0:
            raise WireError("a field runs past the end" if number else "a field has no number")
        yield Field(number, kind, data[start:end], data[position:end])
        position = end


def read_varint(data: Data | bytes, position: int) -> tuple[int, int]:
    """Return a number and the position after it."""
    number = shift = 0
    for byte in bytes(data[position : position + 10]):
        number |= (byte & 127) << shift
        position, shift = position + 1, shift + 7
        if byte < 128:
            return number, position
    raise WireError("a number runs past the end")


def varint(number: int) -> bytes:
    encoded = bytearray()
    while number > 127:
        encoded.append(number & 127 | 128)
        number >>= 7
    return bytes([*encoded, number])


def prefix(number: int, length: int) -> bytes:
    """Return what precedes `length` bytes of a field's content."""
    return varint(number << 3 | BYTES) + varint(length)


def text(data: bytes | Data) -> str:
    """Decode a name. Bytes that are not UTF-8 become escapes, so distinct names stay distinct."""
    return bytes(data).decode("utf-8", "backslashreplace")
