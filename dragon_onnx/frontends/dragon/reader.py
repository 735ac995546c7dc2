"""Read a GraphDef from text, from bytes or from a framework's message, and tell its generation."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from dragon_onnx.core.errors import ModelError, refusal
from dragon_onnx.formats import schemas, wire
from dragon_onnx.formats.binding import UnknownField, bind
from dragon_onnx.formats.regions import Data
from dragon_onnx.formats.textproto import Entry
from dragon_onnx.frontends.dragon.generations import generations_of
from dragon_onnx.frontends.dragon.options import DRAGON_030, DRAGON_2019

_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*")
# A graph argument, so that a message that is loaded now and exported later stays ambiguous.
_FITS_BOTH = "fits_both_generations"


@dataclass
class GraphFile:
    """A GraphDef, and what its text said beyond the schema."""

    graph: Any
    generation: str
    lines: dict[int, int] = field(default_factory=dict)  # by the operator's position
    unknown_fields: dict[int, list[UnknownField]] = field(default_factory=dict)

    @property
    def fits_both(self) -> bool:
        """Whether `generation` is only a guess, so that lowering must compare the two readings."""
        return any(argument.name == _FITS_BOTH for argument in self.graph.arg)


def from_text(
    entries: list[Entry], title: str, generation: str | None, ignored: frozenset[str]
) -> GraphFile:
    generation, *others = [generation] if generation else generations_of(entries, title)
    graph = schemas.GraphDef() if generation == DRAGON_2019 else schemas.GraphDef030()
    result = GraphFile(graph, generation)
    rest = []
    for entry in entries:
        if entry.name == "op" and isinstance(entry.value, list):
            result.lines[len(graph.op)] = entry.line
            unknown_fields = bind(entry.value, graph.op.add())
            result.unknown_fields[len(graph.op) - 1] = unknown_fields
        elif entry.name != "updater":
            rest.append(entry)
    if problems := [
        unknown.problem() for unknown in bind(rest, graph) if not unknown.is_among(ignored)
    ]:
        raise refusal(f"{title} is not a graph of {generation}", problems)
    if others and not result.fits_both:
        graph.arg.add(name=_FITS_BOTH, i=1)
    return result


def binary_schema(data: Data) -> Any:
    """Return the message class that the bytes fit, or None. Every class would parse them."""
    for outer in wire.fields(data):
        if outer.kind != wire.BYTES or outer.number > 2:
            continue
        try:
            inner = {f.number: f for f in wire.fields(outer.payload)}
        except wire.WireError:
            continue  # the graph's name
        types = {
            n
            for n, f in inner.items()
            if f.kind == wire.BYTES and _IDENTIFIER.fullmatch(bytes(f.payload))
        }
        if outer.number == 2 and 5 in types:
            return schemas.GraphDef
        if 4 in types and (5 not in inner or inner[5].kind == wire.BYTES):
            return schemas.EarlyGraphDef if outer.number == 2 else schemas.GraphDef030
    return None


def from_bytes(data: bytes, schema: Any) -> GraphFile:
    graph = schema.FromString(data)
    if schema is schemas.GraphDef030:
        return GraphFile(graph, DRAGON_030)
    if schema is schemas.EarlyGraphDef:
        early, graph = (
            graph,
            schemas.GraphDef(
                name=graph.name, arg=graph.arg, input=graph.input, output=graph.output
            ),
        )
        for op in early.op:
            graph.op.add(input=op.input, output=op.output, name=op.name, type=op.type, arg=op.arg)
    return GraphFile(graph, DRAGON_2019)


def from_message(message: Any) -> GraphFile | None:
    """Copy a GraphDef of ours or of a real Dragon, whose class says how its fields are numbered."""
    fields = getattr(getattr(message, "DESCRIPTOR", None), "fields_by_name", {})
    if "op" not in fields:
        return None
    if fields["op"].number == 1:
        schema = schemas.GraphDef030
    elif "target" in fields:
        raise ModelError("this is a graph of Dragon 2018, which is not supported")
    else:
        numbered_early = fields["op"].message_type.fields_by_name["type"].number == 4
        schema = schemas.EarlyGraphDef if numbered_early else schemas.GraphDef
    return from_bytes(message.SerializeToString(), schema)
