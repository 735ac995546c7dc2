"""Fill a protobuf message from parsed text, setting aside whatever its schema does not know."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from dragon_onnx.core.errors import unknown_field_hint
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.formats import textproto, wire
from dragon_onnx.formats.textproto import Entry


@dataclass(frozen=True)
class UnknownField:
    """A field that is unknown, or whose value does not fit it."""

    path: tuple[str, ...]
    line: int | None = None
    complaint: str | None = None  # None for an unknown field
    siblings: tuple[str, ...] = ()  # the fields that its message does have

    def is_among(self, names: frozenset[str]) -> bool:
        """Whether the names include this field's name, its full path, or an enclosing message."""
        return ".".join(self.path) in names or not names.isdisjoint(self.path)

    def problem(self, origin: Origin | None = None) -> Finding:
        where = f"{'.'.join(self.path)!r}" + (f" on line {self.line}" if self.line else "")
        found = f"the field {where} {self.complaint or 'is unknown, and may change the result'}"
        return Finding(
            found,
            unknown_field_hint(self.path[-1], self.siblings),
            origin,
            Code.UNKNOWN_FIELD,
            self.line,
        )


def bind(entries: list[Entry], message: Any, path: tuple[str, ...] = ()) -> list[UnknownField]:
    """Set the message's fields, and return the entries that could not be set."""
    unknown_fields: list[UnknownField] = []
    known, seen = _fields(message.DESCRIPTOR), set()
    for entry in entries:
        here = (*path, entry.name)
        if entry.name not in known:
            unknown_fields.append(UnknownField(here, entry.line, siblings=tuple(known)))
            continue
        field, repeated = known[entry.name]
        if entry.name in seen and not repeated:
            unknown_fields.append(UnknownField(here, entry.line, "is given twice"))
        seen.add(entry.name)
        if field.message_type and isinstance(entry.value, list):
            inner = getattr(message, entry.name)
            inner = inner.add() if repeated else inner
            inner.SetInParent()
            unknown_fields += bind(entry.value, inner, here)
            continue
        try:
            value = _scalar(field, entry.value)
            if repeated:
                getattr(message, entry.name).append(value)
            else:
                setattr(message, entry.name, value)
        except (ValueError, TypeError, KeyError, OverflowError):
            shown = (
                "{...}" if isinstance(entry.value, list) else repr(textproto.to_plain(entry.value))
            )
            unknown_fields.append(
                UnknownField(here, entry.line, f"cannot be {shown[:60]}: {_expected(field)}")
            )
    return unknown_fields


@cache
def _fields(descriptor: Any) -> dict[str, tuple[Any, bool]]:
    return {field.name: (field, is_repeated(field)) for field in descriptor.fields}


def is_repeated(field: Any) -> bool:
    if hasattr(field, "is_repeated"):  # protobuf 7 replaced `label` with it
        return bool(field.is_repeated)
    return bool(field.label == field.LABEL_REPEATED)


def _scalar(field: Any, value: str | bytes | list[Entry]) -> Any:
    if field.cpp_type == FieldDescriptor.CPPTYPE_STRING and isinstance(value, bytes):
        return value if field.type == FieldDescriptor.TYPE_BYTES else wire.text(value)
    if field.message_type or field.cpp_type == FieldDescriptor.CPPTYPE_STRING:
        raise TypeError(value)
    if not isinstance(value, str):
        raise TypeError(value)
    if field.enum_type:
        named = field.enum_type.values_by_name.get(value)
        return (named or field.enum_type.values_by_number[textproto.integer(value)]).number
    if field.cpp_type == FieldDescriptor.CPPTYPE_BOOL:
        return textproto.boolean(value)
    if field.cpp_type in (FieldDescriptor.CPPTYPE_FLOAT, FieldDescriptor.CPPTYPE_DOUBLE):
        return textproto.real(value)
    return textproto.integer(value)


def _expected(field: Any) -> str:
    if field.enum_type:
        names = [value.name for value in field.enum_type.values]
        return f"the known values are {', '.join(names[:8])}{', ...' if names[8:] else ''}"
    return "it takes " + {
        FieldDescriptor.CPPTYPE_MESSAGE: "fields in braces",
        FieldDescriptor.CPPTYPE_STRING: "a quoted string",
        FieldDescriptor.CPPTYPE_BOOL: "true or false",
        FieldDescriptor.CPPTYPE_FLOAT: "a number",
        FieldDescriptor.CPPTYPE_DOUBLE: "a number",
        FieldDescriptor.CPPTYPE_UINT32: "a whole number from 0 to 4294967295",
    }.get(field.cpp_type, "a whole number in its type's range")


def enum_name(message: Any, field: str) -> str:
    """Return the name of an enum field's value."""
    values = message.DESCRIPTOR.fields_by_name[field].enum_type.values_by_number
    return values[getattr(message, field)].name
