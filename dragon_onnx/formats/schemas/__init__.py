"""The messages of proto/, in a pool of their own, so that they load beside the real frameworks'."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

from google.protobuf import descriptor_pb2, message_factory

_described = descriptor_pb2.FileDescriptorSet.FromString(
    files(__name__).joinpath("messages.binpb").read_bytes()
)
_classes: dict[str, Any] = message_factory.GetMessages(list(_described.file))


def message_class(name: str) -> Any:
    """Return a class by its name below the package `dragon_onnx`, such as "caffe.BlobProto"."""
    return _classes[f"dragon_onnx.{name}"]


GraphDef = message_class("dragon.GraphDef")
OperatorDef = message_class("dragon.OperatorDef")
EarlyGraphDef = message_class("dragon.EarlyGraphDef")
GraphDef030 = message_class("dragon.GraphDef030")
