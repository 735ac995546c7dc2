"""The messages of proto/, in a pool of their own, so that they load beside the real frameworks'."""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from itertools import count
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

FIRST_SPARE_NUMBER = 9000
_CAFFE = "dragon_onnx.caffe"


def _described(*path: str) -> list[Any]:
    resource = files(__name__)
    for part in path:
        resource = resource / part
    return list(descriptor_pb2.FileDescriptorSet.FromString(resource.read_bytes()).file)


def _classes_of(schemas: list[Any]) -> dict[str, Any]:
    pool, names = descriptor_pool.DescriptorPool(), [schema.name for schema in schemas]
    for schema in schemas:
        pool.Add(schema)
    factory: Any = message_factory
    if hasattr(factory, "GetMessageClassesForFiles"):  # since protobuf 4.22
        return factory.GetMessageClassesForFiles(names, pool)
    return factory.MessageFactory(pool).GetMessages(names)


_classes = _classes_of(_described("messages.binpb"))


def message_class(name: str) -> Any:
    """Return a class by its name below the package `dragon_onnx`, such as "caffe.BlobProto"."""
    return _classes[f"dragon_onnx.{name}"]


@cache
def caffe_layer_class(*overlays: str) -> Any:
    """Return Caffe's LayerParameter, extended in turn by these files of proto/forks/."""
    if not overlays:
        return message_class("caffe.LayerParameter")
    [schema] = (file for file in _described("messages.binpb") if file.package == _CAFFE)
    messages = {message.name: message for message in schema.message_type}
    for name in overlays:
        [overlay] = _described("forks", f"{name}.binpb")
        schema.enum_type.extend(overlay.enum_type)
        for added in overlay.message_type:
            for field in added.field:
                if field.type_name.startswith(f".{overlay.package}."):
                    field.type_name = field.type_name.replace(overlay.package, _CAFFE, 1)
            if added.name not in messages:
                messages[added.name] = schema.message_type.add(name=added.name)
            _lay_over(messages[added.name], added)
    return _classes_of([schema])[f"{_CAFFE}.LayerParameter"]


def _lay_over(message: Any, added: Any) -> None:
    """Merge a fork's schema in. Same-named fields are replaced; a displaced one is renumbered."""
    for mine, theirs in ((message.field, added.field), (message.enum_type, added.enum_type)):
        names = {x.name for x in theirs}
        for position in reversed(range(len(mine))):
            if mine[position].name in names:
                del mine[position]
    taken = {field.number for field in added.field}
    used = taken | {field.number for field in message.field}
    spare = (number for number in count(FIRST_SPARE_NUMBER) if number not in used)
    for field in message.field:
        if field.number in taken:
            field.number = next(spare)
    message.field.extend(added.field)
    message.enum_type.extend(added.enum_type)


GraphDef = message_class("dragon.GraphDef")
EarlyGraphDef = message_class("dragon.EarlyGraphDef")
GraphDef030 = message_class("dragon.GraphDef030")
