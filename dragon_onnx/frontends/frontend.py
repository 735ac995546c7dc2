"""What a frontend offers: to recognise a model, to read it, and to list its layers."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from dragon_onnx.formats import archives, hdf5, textproto, wire
from dragon_onnx.formats.regions import Region, whole_file
from dragon_onnx.formats.textproto import Entry
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import Source

Weights = Path | Mapping[str, Any] | None
Own = TypeVar("Own", bound=ReadOptions)

_COMMENT = re.compile(rb"(?<!\S)#[^\n]*")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_PICKLE, _CAFFE_LAYER = b"\x80", b"\xa2\x06"


@dataclass(frozen=True)
class SupportedLayer:
    """A type that can be converted, with any limit or quirk in its `note`."""

    format: str
    type: str
    source: str  # for Caffe: BVLC, or the fork whose rule is followed; for Keras: the package
    note: str


def note_of(handler: Callable[..., Any]) -> str:
    return (inspect.getdoc(handler) or "").partition("\n")[0]


class ModelFile:
    """A file, and what frontends go by. Each of those is worked out once, if it is asked for."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @cached_property
    def data(self) -> Region:
        return whole_file(self.path)

    @cached_property
    def is_container(self) -> bool:
        """Whether it is a pickle, a zip archive or an HDF5 file."""
        start = self.data.start
        return start.startswith((_PICKLE, archives.ZIP_SIGNATURE)) or hdf5.is_hdf5(self.data)

    @cached_property
    def is_text(self) -> bool:
        start = self.data.start
        has_controls = _CONTROL.search(_COMMENT.sub(b"", start))  # a comment may hold any bytes
        is_binary = has_controls or start.startswith((_PICKLE, _CAFFE_LAYER))
        return not (is_binary or hdf5.is_hdf5(self.data))

    @cached_property
    def is_json(self) -> bool:
        return self.data.start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{")

    @cached_property
    def entries(self) -> list[Entry]:
        """Its fields as a text protobuf; none if it is no such text."""
        if self.is_json or self.is_container or not self.is_text:
            return []
        return textproto.parse(bytes(self.data), str(self.path))

    @cached_property
    def numbers(self) -> set[int]:
        """The numbers of its messages and strings as a binary protobuf; none if it is text."""
        if self.is_text or self.is_container:
            return set()
        return {field.number for field in wire.fields(self.data) if field.kind == wire.BYTES}

    def has_entry(self, *names: str) -> bool:
        return any(entry.name in names for entry in self.entries)


class Frontend(ABC, Generic[Own]):
    formats: ClassVar[Mapping[str, str]]  # the names that --format takes, and their titles
    options: type[Own]  # all that its models take; reading refuses any other

    @abstractmethod
    def recognises(self, file: ModelFile) -> bool:
        """Whether the content shows it to be a model of this frontend's."""

    @abstractmethod
    def read(self, file: ModelFile, weights: Weights, options: Own) -> Source: ...

    def read_object(self, model: Any, weights: Weights, options: Own) -> Source | None:
        """Read a model that is in memory, if it is of this frontend's kind."""
        return None

    @abstractmethod
    def layers(self, format: str) -> Iterable[SupportedLayer]: ...


def title_of(weights: Weights) -> str | None:
    if weights is None:
        return None
    return str(weights) if isinstance(weights, Path) else "the given weights"
