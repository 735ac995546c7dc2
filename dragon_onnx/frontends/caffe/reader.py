"""Read a net's definition from a prototxt, or from a caffemodel alone."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from google.protobuf.message import DecodeError

from dragon_onnx.core.errors import refusal
from dragon_onnx.core.problems import Finding, Origin
from dragon_onnx.formats import caffemodel, schemas, wire
from dragon_onnx.formats.binding import UnknownField, bind, is_repeated
from dragon_onnx.formats.caffemodel import TEST, TRAIN
from dragon_onnx.formats.regions import Data
from dragon_onnx.formats.textproto import PLACEHOLDER, Entry, to_plain
from dragon_onnx.frontends.caffe import upgrade

if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.options import CaffeOptions

CAFFE, DRAGON_CAFFE = "caffe", "dragon-caffe"
NetParameter = schemas.message_class("caffe.NetParameter")
_V1_LAYER = schemas.message_class("caffe.V1LayerParameter")
LAYER_CLASSES = {
    CAFFE: schemas.message_class("caffe.LayerParameter"),
    DRAGON_CAFFE: schemas.message_class("dragon_caffe.LayerParameter"),
}
_LAST_COMMON_FIELD = 11  # name, type, bottom, top and the like, on which all forks agree
# BVLC's round_mode has this number, and so has ceil_mode, with the opposite sense, in many forks.
ROUND_MODE = ("pooling_param", "13")
# NVCaffe writes these plain numbers on every layer, where other forks have messages.
_NVCAFFE_FIELDS = {
    145: "forward_type",
    146: "backward_type",
    147: "forward_math",
    148: "backward_math",
    149: "debug",
    150: "cudnn_math_override",
}


@dataclass(eq=False)
class LayerDef:
    message: Any
    line: int | None = None
    unknown_fields: list[UnknownField] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    blobs: list[bytes] = field(default_factory=list)  # BlobProtos that the prototxt itself holds
    numbered: bytes = b""  # in a caffemodel: its fields beyond those that all forks agree on
    plain: LayerDef | None = None  # the layer as it was first read, if this is a fork's view of it
    was_saved: bool = False  # Caffe wrote it, with the settings that it had in training

    @property
    def origin(self) -> Origin:
        return Origin("layer", self.message.name, self.message.type, self.line)

    @property
    def has_bare_type(self) -> bool:
        """Whether the prototxt gives its type without quotes, as the old format does."""
        return any(x.name == "type" and isinstance(x.value, str) for x in self.entries)

    def plain_parameters(self) -> dict[str, Any]:
        """Return the `*_param` messages as they were written, known or not."""
        return to_plain([entry for entry in self.entries if entry.name.endswith("_param")])

    def in_schema(self, layer_class: Any) -> LayerDef:
        """Return the layer as a fork's LayerParameter has it."""
        if isinstance(self.message, layer_class):
            return self
        if self.plain is not None:
            return self.plain.in_schema(layer_class)
        known = layer_class.DESCRIPTOR.fields_by_name
        entries = [x for x in self.entries if x.name in known and not _is_common(known[x.name])]
        again = {entry.name for entry in entries}
        layer = replace(self, message=layer_class(), plain=self)
        for old, value in self.message.ListFields():
            if _is_common(old) or not (self.numbered or old.name in again):
                _copy_field(old.name, value, layer.message)
        layer.unknown_fields = [x for x in self.unknown_fields if x.path[0] not in again]
        layer.unknown_fields += bind(entries, layer.message)
        if self.numbered:
            layer.unknown_fields = [
                x for x in self.unknown_fields if x.path[0] in ("include", "exclude")
            ]
            try:
                _read_numbered(layer)
            except (DecodeError, wire.WireError):  # the number is another fork's message
                layer.unknown_fields += self.unknown_fields
        return layer


def _is_common(known: Any) -> bool:
    return bool(known.number <= _LAST_COMMON_FIELD)


def _copy_field(name: str, value: Any, message: Any) -> None:
    """Copy between schemas, whose classes differ even where their fields agree."""
    if isinstance(value, str | int):
        setattr(message, name, value)
    elif hasattr(value, "SerializeToString"):
        getattr(message, name).MergeFromString(value.SerializeToString())
    elif message.DESCRIPTOR.fields_by_name[name].message_type:
        for item in value:
            getattr(message, name).add().MergeFromString(item.SerializeToString())
    else:
        getattr(message, name).extend(value)


@dataclass
class NetDef:
    message: Any  # a NetParameter without its layers
    layers: list[LayerDef]
    level: int = 0  # a solver's; Caffe's other callers replace the one in the file
    unknown_fields: list[UnknownField] = field(default_factory=list)  # among the net's own fields


def dialect_of(options: CaffeOptions) -> str:
    return DRAGON_CAFFE if options.format == DRAGON_CAFFE else CAFFE


def from_text(entries: list[Entry], title: str, dialect: str, ignored: frozenset[str]) -> NetDef:
    net, rest = NetDef(NetParameter(), []), []
    for entry in entries:
        if entry.name in ("layer", "layers") and isinstance(entry.value, list):
            net.layers.append(_text_layer(entry.name, entry.value, entry.line, dialect))
        else:
            rest.append(entry)
    net.unknown_fields = bind(rest, net.message)
    unknown_fields = [x for x in net.unknown_fields if not x.is_among(ignored | {"engine"})]
    # A fork's own net-level message, such as `mem_param`, cannot change what a layer computes.
    unknown_fields = [x for x in unknown_fields if x.complaint or not x.path[0].endswith("_param")]
    # Without its bottoms and tops, we cannot tell whether a layer is in the exported part.
    unknown_fields += (
        x for layer in net.layers for x in layer.unknown_fields if x.path in (("bottom",), ("top",))
    )
    if unknown_fields:
        raise refusal(f"cannot read {title}", list(map(field_problem, unknown_fields)))
    if any(isinstance(layer.message, _V1_LAYER) for layer in net.layers):
        return _upgraded(net, dialect)
    was_saved = len(net.layers) > 1 and all(x.message.HasField("phase") for x in net.layers)
    return _without_phases(net) if was_saved else net


def field_problem(unknown: UnknownField, origin: Origin | None = None) -> Finding:
    """Return a field's problem. An invalid value of a known field can never be ignored."""
    problem = unknown.problem(origin)
    if unknown.complaint is None:
        return problem
    is_open = PLACEHOLDER in unknown.complaint
    return replace(problem, hint="Fill in the template's placeholders." if is_open else None)


def _text_layer(keyword: str, fields: list[Entry], line: int, dialect: str) -> LayerDef:
    """Read a layer in the format that its type implies, since files mix the old and new."""
    written = next((to_plain(x.value) for x in fields if x.name == "type"), None)
    is_old = keyword == "layers" and (not isinstance(written, str) or written in upgrade.OLD_TYPES)
    message = _V1_LAYER() if is_old else LAYER_CLASSES[dialect]()
    unknown_fields = bind([_in_format(entry, is_old) for entry in fields], message)
    holder = message.layer if is_old and not message.blobs else message
    blobs = [blob.SerializeToString() for blob in holder.blobs]
    message.ClearField("blobs")
    return LayerDef(message, line, unknown_fields, fields, blobs)


def _in_format(entry: Entry, is_old: bool) -> Entry:
    """The old format has a bare word as a layer's type, and a string as a shared blob's name."""
    if entry.name == "type" and isinstance(text := to_plain(entry.value), str):
        if is_old:
            return replace(entry, value=text)
        if isinstance(entry.value, str) and text.isidentifier():
            return replace(entry, value=upgrade.OLD_TYPES.get(text, text).encode())
    if entry.name == "param" and isinstance(entry.value, bytes) and not is_old:
        return replace(entry, value=[replace(entry, name="name")])
    return entry


def from_binary(data: Data, dialect: str) -> NetDef:
    net, is_old, trained = NetDef(NetParameter(), []), False, []
    for outer in wire.fields(data):
        if not caffemodel.is_layer(outer):
            net.message.MergeFromString(bytes(outer.whole))
        elif outer.number == caffemodel.V1_LAYER:
            is_old = True
            message = _V1_LAYER.FromString(_without_blobs(outer.payload, outer.number))
            net.layers.append(
                LayerDef(
                    message, unknown_fields=_unknown_numbers(outer.payload, message.DESCRIPTOR)
                )
            )
        else:
            net.layers.append(_binary_layer(outer.payload, dialect))
            if _has_blobs(outer.payload):
                trained.append(net.layers[-1])
    if not is_old and _was_saved_in_test_phase(net.layers):
        # Caffe saves only the layers that met their rules, and not the stages that they met.
        for layer in net.layers:
            layer.message.ClearField("include")
            layer.message.ClearField("exclude")
    for layer in trained:
        _mark_missing_test_layer(layer, net.layers)
    return _upgraded(net, dialect) if is_old else _without_phases(net)


def _was_saved_in_test_phase(layers: list[LayerDef]) -> bool:
    has_phases = bool(layers) and all(x.message.HasField("phase") for x in layers)
    return has_phases and layers[0].message.phase == TEST


def _has_blobs(layer: Data) -> bool:
    number = caffemodel.NAME_AND_BLOBS[caffemodel.LAYER][1]
    return any(inner.number == number for inner in wire.fields(layer))


def _mark_missing_test_layer(layer: LayerDef, layers: list[LayerDef]) -> None:
    """Flag a TRAIN layer whose in-place TEST counterpart is missing from a snapshot."""
    message = layer.message
    is_for_training = (
        message.include and all(x.HasField("phase") and x.phase == TRAIN for x in message.include)
    ) or any(x.ListFields() == type(x)(phase=TEST).ListFields() for x in message.exclude)
    if (
        is_for_training
        and message.top == message.bottom
        and not any(x is not layer and x.message.name == message.name for x in layers)
    ):
        rule = "include" if message.include else "exclude"
        message.ClearField(rule)
        complaint = "is for training, and a snapshot lacks the TEST twin: give the prototxt as well"
        layer.unknown_fields.append(UnknownField((rule,), None, complaint))


def _without_phases(net: NetDef) -> NetDef:
    """Remove the phase that Caffe writes on every layer of a net saved in training."""
    first = net.layers[0].message if net.layers else None
    was_testing = first is not None and first.HasField("phase") and first.phase == TEST
    for layer in net.layers:
        layer.was_saved = True
        if not was_testing:
            layer.message.ClearField("phase")
    return net


def _without_blobs(data: Data, generation: int) -> bytes:
    parts = []
    for inner in wire.fields(data):
        if generation == caffemodel.V1_LAYER and inner.number == caffemodel.V0_INSIDE_V1:
            content = _without_blobs(inner.payload, inner.number)
            parts.append(wire.prefix(inner.number, len(content)) + content)
        elif inner.number != caffemodel.NAME_AND_BLOBS[generation][1]:
            parts.append(bytes(inner.whole))
    return b"".join(parts)


def _binary_layer(data: Data, dialect: str) -> LayerDef:
    """Read a binary layer. Forks reuse numbers, so only its own type's messages are trusted."""
    layer = LayerDef(LAYER_CLASSES[dialect]())
    for inner in wire.fields(memoryview(_without_blobs(data, caffemodel.LAYER))):
        if inner.number <= _LAST_COMMON_FIELD:
            layer.message.MergeFromString(bytes(inner.whole))
        else:
            layer.numbered += bytes(inner.whole)
    for text in (layer.message.name, layer.message.type, *layer.message.bottom, *layer.message.top):
        if not isinstance(text, str):
            raise DecodeError("a name is not UTF-8")
    _read_numbered(layer)
    return layer


def _read_numbered(layer: LayerDef) -> None:
    for inner in wire.fields(memoryview(layer.numbered)):
        known = layer.message.DESCRIPTOR.fields_by_number.get(inner.number)
        if inner.kind == wire.VARINT and inner.number in _NVCAFFE_FIELDS:
            layer.unknown_fields.append(UnknownField((_NVCAFFE_FIELDS[inner.number],)))
        elif not (known and _fits(inner, known) and _belongs(known.name, layer.message.type)):
            layer.unknown_fields.append(_unknown_number((), inner.number))
        else:
            layer.message.MergeFromString(bytes(inner.whole))
            if known.message_type:
                layer.unknown_fields += _unknown_numbers(
                    inner.payload, known.message_type, (known.name,)
                )


def _belongs(field_name: str, layer_type: str) -> bool:
    stem = field_name.removesuffix("_param").replace("_", "")
    # These two numbers are `interp_param` and `upsample_param` in common forks.
    ambiguous = stem in ("input", "embed") or layer_type in ("BN", "Upsample", "Interp")
    return stem == layer_type.lower() or not ambiguous


def _fits(found: wire.Field, known: Any) -> bool:
    """Whether a field is encoded as its type would be. A list of numbers may also be packed."""
    if known.type in (known.TYPE_MESSAGE, known.TYPE_STRING, known.TYPE_BYTES):
        return found.kind == wire.BYTES
    if found.kind == wire.BYTES:
        return is_repeated(known)
    return (found.kind == wire.VARINT) != (known.type in (known.TYPE_FLOAT, known.TYPE_DOUBLE))


def _unknown_numbers(data: Data, descriptor: Any, path: tuple[str, ...] = ()) -> list[UnknownField]:
    unknown_fields = []
    for inner in wire.fields(data):
        known = descriptor.fields_by_number.get(inner.number)
        if (
            known is None
            or known.name == "round_mode"
            or not _fits(inner, known)
            or (known.type == known.TYPE_BOOL and inner.kind == wire.VARINT and inner.integer > 1)
            or (
                known.enum_type
                and inner.kind == wire.VARINT
                and inner.integer not in known.enum_type.values_by_number
            )
        ):
            unknown_fields.append(_unknown_number(path, inner.number))
        elif known.message_type and known.name != "blobs" and inner.kind == wire.BYTES:
            unknown_fields += _unknown_numbers(
                inner.payload, known.message_type, (*path, known.name)
            )
    return unknown_fields


def _unknown_number(path: tuple[str, ...], number: int) -> UnknownField:
    complaint = "is a fork's, and a caffemodel does not say which: give the prototxt as well"
    return UnknownField((*path, str(number)), None, complaint)


def _upgraded(net: NetDef, dialect: str) -> NetDef:
    for layer in net.layers:
        if not isinstance(layer.message, _V1_LAYER):  # a file may mix the two formats
            continue
        old, layer.message = layer.message, LAYER_CLASSES[dialect]()
        upgrade.upgrade_layer(old, layer.message)
        if not layer.message.type:  # a fork's own enum value
            written = to_plain(layer.entries).get("type", "unknown") if layer.entries else "unknown"
            layer.message.type = str(written)
    kept = {
        id(message) for message in upgrade.without_padding_layers([x.message for x in net.layers])
    }
    return replace(net, layers=[layer for layer in net.layers if id(layer.message) in kept])
