"""Zip archives and NumPy's files. Uncompressed members are read in place."""

from __future__ import annotations

import io
import struct
import zipfile
from math import prod
from pathlib import Path

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.core.stored import StoredArray
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import Data, DataFile, array_in, whole_file

ZIP_SIGNATURE = b"PK"
KERAS_CONFIG = "config.json"
_LOCAL_HEADER = struct.Struct("<26xHH")
_LONGEST_NPY_HEADER = 1 << 14
_BYTES_PER_CHECK = 1 << 20


def read_members(path: Path, content: Data | None = None) -> dict[str, Data]:
    """Return each member's bytes. Nothing is extracted, so names cannot reach any folder."""
    data = whole_file(path) if content is None else content
    file = path if content is None else DataFile(content)
    with files.reading(path, "a zip archive"), zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        _require_one_model(path, [member.filename for member in members])
        packed = sum(m.file_size for m in members if m.compress_type != zipfile.ZIP_STORED)
        limits.check_bytes(packed, f"unpacking {path}")
        return {member.filename: _content(archive, member, data) for member in members}


def _require_one_model(path: Path, names: list[str]) -> None:
    """Refuse an ordinary zip of a model's files, as opposed to NumPy's or Keras's format."""
    is_numpys = all(name.endswith(".npy") for name in names)
    if KERAS_CONFIG not in names and not is_numpys:
        raise ModelError(
            f"{path} is a zip archive that holds {quoted(names)}, not a model's file",
            "Unpack it first.",
            Code.WRONG_FILE,
        )


def _content(archive: zipfile.ZipFile, member: zipfile.ZipInfo, data: Data) -> Data:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{member.filename!r} is compressed by a method other than deflate")
    with archive.open(member) as file:
        if member.compress_type == zipfile.ZIP_DEFLATED:
            # Asking for the claimed size bounds the work, whatever the member really holds.
            return memoryview(file.read(member.file_size))
        while file.read(_BYTES_PER_CHECK):  # at the end, zipfile compares the checksum
            pass
    lengths = _LOCAL_HEADER.unpack(bytes(data[member.header_offset :][: _LOCAL_HEADER.size]))
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    return data[start : start + member.file_size]


def read_npz(path: Path) -> dict[str, Array | StoredArray]:
    members = read_members(path)
    with files.reading(path, "an .npz file"):
        return {name.removesuffix(".npy"): _array(data) for name, data in members.items()}


def read_npy(path: Path) -> Array:
    data = whole_file(path)
    with files.reading(path, "an .npy file"):
        return np.asarray(_array(data))


def _array(data: Data) -> Array | StoredArray:
    header, npy = io.BytesIO(bytes(data[:_LONGEST_NPY_HEADER])), np.lib.format
    read_header = (
        npy.read_array_header_1_0 if npy.read_magic(header)[0] == 1 else npy.read_array_header_2_0
    )
    shape, fortran, dtype = read_header(header)
    if dtype.kind not in "biuf":
        raise ValueError(f"an array has the type {dtype}, which is not a number")
    values = array_in(data[header.tell() :][: prod(shape) * dtype.itemsize], dtype)
    return np.asarray(values).reshape(shape, order="F") if fortran else values.reshape(shape)


def write_npz(path: Path, arrays: dict[str, Array]) -> None:
    # numpy.savez takes names as keywords, so it cannot store one called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
