"""Find the `.keras` archive in a pickled model. The opcodes are listed, and none is run."""

from __future__ import annotations

import io
import pickletools
import re
from pathlib import Path

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files
from dragon_onnx.formats.pickles import BoundedReader
from dragon_onnx.formats.regions import Data, whole_file

_ZIP = b"PK\x03\x04"
_LOADER = re.compile(rb"_unpickle_model|deserialize_model_from_bytecode")
_OLD_MODEL = rb"[\w.]*keras\.engine\.(sequential|training|functional)\b"
_BEGINNING = re.compile(
    rb"\x80.(\x95.{8})?(\x8c.|c)"
    rb"((builtins|__builtin__).{1,3}getattr.{1,300}_unpickle_model|[\w.]*keras[\w.]*pickle_utils|"
    + _OLD_MODEL
    + rb")",
    re.DOTALL,
)
# All the text in the pickle of one model: Keras 3's, and Keras 2's. Protocol 2 encodes bytes.
_WORDS = re.compile(
    r"((builtins|__builtin__) getattr \S+ \S+ _unpickle_model _io BytesIO"
    r"|\S+\.pickle_utils deserialize_model_from_bytecode)( _codecs encode latin1)?"
)
_BOOKKEEPING = ("MEMOIZE", "PUT", "FRAME", "STOP")


def begins_as_model(start: bytes) -> bool:
    return bool(_BEGINNING.match(start))


def mentions_model(start: bytes) -> bool:
    """Whether a file is a pickle of a model, or of something that holds one."""
    return begins_as_model(start) or (start.startswith(b"\x80") and bool(_LOADER.search(start)))


def archive_in(path: Path) -> Data:
    data = whole_file(path)
    archives: list[Data] = []
    words, last = [], ""
    with files.reading(path, "a pickled model"), BoundedReader(io.FileIO(path), len(data)) as file:
        for opcode, value, _ in pickletools.genops(file) if begins_as_model(data.start) else ():
            if isinstance(value, bytes) and value.startswith(_ZIP):
                archives.append(data[file.tell() - len(value) : file.tell()])
            elif isinstance(value, str) and value.startswith(_ZIP.decode()):
                archives.append(memoryview(value.encode("latin-1")))
            elif isinstance(value, str):
                words.append(value[:200])
            last = last if opcode.name.endswith(_BOOKKEEPING) else opcode.name
    if len(archives) == 1 and last == "REDUCE" and _WORDS.fullmatch(" ".join(words)):
        return archives[0]
    is_old = begins_as_model(data.start) and not archives
    raise ModelError(
        f"{path} is a pickle from before Keras 2.13, which holds no .keras archive"
        if is_old
        else f"{path} is a pickle that holds other objects besides a Keras model",
        "If you trust it, load it in Python, and save the model with `model.save`.",
        Code.WRONG_FILE,
    )
