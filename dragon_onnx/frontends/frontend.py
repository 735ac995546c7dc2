"""The `Frontend` interface: recognise files, read a model, and list supported layers."""

from __future__ import annotations

import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

from dragon_onnx.core.errors import Error
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import archives, hdf5, textproto, wire
from dragon_onnx.formats.regions import Region, whole_file
from dragon_onnx.formats.textproto import Entry
from dragon_onnx.frontends.outline import Outline, Reader
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import Source

Weights = Path | Mapping[str, Any] | None
Own = TypeVar("Own", bound=ReadOptions)

_COMMENT = re.compile(rb"(?<!\S)#[^\n]*")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_PICKLE = b"\x80"
_TEXT_PROTOBUF = re.compile(rb"\s*[a-z_]+\s*[:{<]")
_BINARY_PROTOBUF = re.compile(rb"[\n\x12\x1a\x22\x28\x32\x38\x42]|\xa2\x06")  # the usual first tags
_LONGEST_PREAMBLE = 1 << 16  # bytes of comments and inputs before a text's first layer


@dataclass(frozen=True)
class SupportedLayer:
    """A type of layer, operator or function that can be converted.

    Attributes:
        format: The format that it belongs to, such as "caffe".
        type: Its name there.
        source: For Caffe, BVLC or the fork whose rule is followed; for Keras, the package.
        note: Any limit or quirk.
    """

    format: str
    type: str
    source: str
    note: str


def note_of(handler: Callable[..., Any]) -> str:
    return (inspect.getdoc(handler) or "").partition("\n")[0]


class ModelFile:
    """A file, with the cached properties that frontends recognise it by."""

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
        is_binary = has_controls or start.startswith(_PICKLE)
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


def is_binary_protobuf(start: bytes) -> bool:
    return bool(_BINARY_PROTOBUF.match(start) and re.search(rb"[\x00-\x08\x0e-\x1f]", start))


def opens_message(path: Path, start: bytes, name: bytes) -> bool:
    """Whether a file begins as a text protobuf and opens that message, valid or not."""

    def bare(text: bytes) -> bytes:
        return re.sub(rb"#[^\n]*", b"", text.removeprefix(b"\xef\xbb\xbf")).strip()

    if bare(start) and not _TEXT_PROTOBUF.match(bare(start)):
        return False
    with path.open("rb") as file:
        text = bare(file.read(len(start) + _LONGEST_PREAMBLE))
    return bool(
        _TEXT_PROTOBUF.match(text) and re.search(rb"\b%s\s*(:\s*(\[\s*)?)?[{<]" % name, text)
    )


class Frontend(ABC, Generic[Own]):
    formats: ClassVar[Mapping[str, str]]  # the names that --format takes, and their titles
    options: type[Own]  # all that its models take; reading refuses any other
    # In a folder, a file with such a name is reported even if it cannot be read.
    model_suffixes: ClassVar[tuple[str, ...]] = ()
    weights_suffixes: ClassVar[tuple[str, ...]] = ()
    weights_kind: ClassVar[str] = ""  # frontends of one kind read each other's files of weights
    mending_flags: ClassVar[Mapping[Code, list[str]]] = {}  # that a report offers for a problem

    @abstractmethod
    def recognises(self, file: ModelFile) -> bool:
        """Whether the content shows it to be a model of this frontend's."""

    @abstractmethod
    def read(self, file: ModelFile, weights: Weights, options: Own) -> Source: ...

    def read_object(self, model: Any, weights: Weights, options: Own) -> Source | None:
        """Read a model that is in memory, if it is of this frontend's kind."""
        return None

    def sniff(self, path: Path, start: bytes) -> bool:
        """Whether a file without the suffixes is worth outlining. It must be quick and safe."""
        return False

    def outline(self, file: ModelFile, read: Reader) -> Outline | None:
        """Describe what the file needs or holds, if it is this frontend's model or weights."""
        return None

    def place_in_run(self, path: Path) -> tuple[str, int] | None:
        """If it is named as a snapshot or checkpoint, return its run's name and its number."""
        return None

    def file_in(self, folder: Path) -> Path | None:
        """Return the file that stands for the folder, if that is a model."""
        return None

    def parts(self, path: Path) -> list[Path]:
        """Return the files that belong with this one, such as shards. It never raises."""
        return []

    def check_file(self, path: Path) -> None:
        """Refuse a file of this framework's that can serve neither as a model nor as weights."""

    def explain(self, file: ModelFile) -> Error | None:
        """Say what a file is that no frontend recognises."""
        return None

    def forks(self, format: str) -> list[dict[str, Any]]:
        """List what `--fork` takes: each `name`, what it is `about`, and its own `layers`."""
        return []

    @abstractmethod
    def layers(self, format: str) -> Iterable[SupportedLayer]: ...


def title_of(weights: Weights) -> str | None:
    if weights is None:
        return None
    return str(weights) if isinstance(weights, Path) else "the given weights"
