"""Write a model, streaming each weight from wherever it is into the file.

Protobuf's serialiser would hold three more copies of the weights, so the length prefixes around
them are written here.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

from dragon_onnx.core import progress
from dragon_onnx.core.errors import UsageError, VerificationError
from dragon_onnx.export.assemble import Assembly, Initializer
from dragon_onnx.formats import files, wire
from dragon_onnx.formats.onnx_file import refers_to
from dragon_onnx.ops.schema import element_type

LARGEST_SINGLE_FILE = (1 << 31) - (1 << 24)  # protobuf's limit, less room for verification's probes
SMALLEST_EXTERNAL_WEIGHT = 1024  # bytes; shape inference must see the small ones
DATA_ALIGNMENT = 1 << 12  # a runtime can map a weight that starts on a page
BYTES_PER_COPY = 1 << 22

_GRAPH = onnx.ModelProto.GRAPH_FIELD_NUMBER
_INITIALIZER = onnx.GraphProto.INITIALIZER_FIELD_NUMBER
_RAW_DATA = onnx.TensorProto.RAW_DATA_FIELD_NUMBER


def data_file_of(target: Path) -> Path:
    return target.resolve().with_name(f"{target.resolve().name}.data")


def check_data_file(target: Path, sources: Sequence[Path]) -> None:
    """Refuse a target whose external data could not be found, or would replace something else."""
    real, data = target.resolve(), data_file_of(target)
    if real.parent != target.parent.resolve():
        raise UsageError(
            f"{target} is a link into another folder, where runtimes would not find its weights",
            f"Write to {real} itself.",
        )
    if data.is_symlink():
        raise UsageError(
            f"{data} is a link, and runtimes refuse external data behind one",
            "Delete the link, or choose another name.",
        )
    if not files.is_utf8(data.name):
        raise UsageError(
            f"ONNX can refer to external data only by a UTF-8 name, which {data.name} is not",
            "Choose another name.",
        )
    kind = files.Kind(
        "an ONNX model's weights",
        (".onnx.data",),
        lambda _: target.exists() and refers_to(target, data.name),
    )
    files.check_target(data, sources, kind)


def needs_external_data(assembly: Assembly) -> bool:
    return assembly.nbytes > LARGEST_SINGLE_FILE


@contextmanager
def staged(assembly: Assembly, target: Path, external: bool) -> Iterator[Path]:
    """Write the model beside its target and yield that file. It is moved if the block succeeds."""
    if not external:
        with files.replacing(target) as scratch:
            write_model(assembly, scratch)
            yield scratch
        return
    final = data_file_of(target)
    with files.scratch_beside(final, target) as data, files.scratch_beside(target) as scratch:
        offsets = _write_data(assembly, data)
        write_model(assembly, scratch, offsets, data.name)
        yield scratch
        # Two files cannot be replaced atomically. So that the target never refers to the wrong
        # data, it first refers to the new data under a temporary name, which is removed at the end.
        bridge = data.with_suffix(".data")
        with files.scratch_beside(target) as last, files.scratch_beside(final, target) as twin:
            write_model(assembly, last, offsets, final.name)
            write_model(assembly, scratch, offsets, bridge.name)
            _link(data, twin)
            with files.locked(target):
                data.replace(bridge)
                files.put_in_place(scratch, target)
                files.put_in_place(twin, final)
                files.put_in_place(last, target)
        bridge.unlink()


def _link(source: Path, twin: Path) -> None:
    twin.unlink()
    try:
        os.link(source, twin)
    except OSError:  # the file system has no hard links
        shutil.copy(source, twin)


def _write_data(assembly: Assembly, path: Path) -> dict[str, int]:
    offsets, total = {}, assembly.nbytes
    with path.open("wb") as file:
        for weight in assembly.weights:
            if weight.nbytes >= SMALLEST_EXTERNAL_WEIGHT:
                file.write(bytes(-file.tell() % DATA_ALIGNMENT))
                offsets[weight.name] = file.tell()
                _write_values(file, weight, total)
    return offsets


def write_model(
    assembly: Assembly, path: Path, offsets: dict[str, int] | None = None, location: str = ""
) -> None:
    """Write a model. With `offsets`, weights refer to the external file named `location`."""
    offsets, total = offsets or {}, assembly.nbytes
    heads = [_head(weight, offsets.get(weight.name), location) for weight in assembly.weights]
    inline = sum(weight.nbytes for weight in assembly.weights if weight.name not in offsets)
    graph = assembly.model.graph.SerializeToString()
    shell = onnx.ModelProto()
    shell.CopyFrom(assembly.model)
    shell.ClearField("graph")
    with path.open("wb") as file:
        file.write(shell.SerializeToString())
        file.write(wire.prefix(_GRAPH, len(graph) + sum(map(len, heads)) + inline) + graph)
        for head, weight in zip(heads, assembly.weights):
            file.write(head)
            if weight.name not in offsets:
                _write_values(file, weight, total)


def _head(weight: Initializer, offset: int | None, location: str) -> bytes:
    """Return an initializer's bytes up to its values."""
    tensor = weight.header()
    if offset is None:
        head = tensor.SerializeToString() + wire.prefix(_RAW_DATA, weight.nbytes)
        return wire.prefix(_INITIALIZER, len(head) + weight.nbytes) + head
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", weight.nbytes)):
        tensor.external_data.add(key=key, value=str(value))
    return wire.prefix(_INITIALIZER, tensor.ByteSize()) + tensor.SerializeToString()


def _write_values(file: BinaryIO, weight: Initializer, total: int) -> None:
    for part in [weight.load()] if weight.stored is None else weight.stored.parts(BYTES_PER_COPY):
        values = np.ascontiguousarray(part, weight.dtype.newbyteorder("<"))
        file.write(values.reshape(-1).view(np.uint8).data)
        progress.report(file.tell(), total, progress.BYTES)


def check(assembly: Assembly) -> None:
    model = onnx.ModelProto()
    model.CopyFrom(assembly.model)
    for weight in assembly.weights:
        if (
            weight.nbytes < SMALLEST_EXTERNAL_WEIGHT and weight.dtype.kind != "f"
        ) or weight.nbytes <= 64:
            model.graph.initializer.append(numpy_helper.from_array(weight.load(), weight.name))
        else:  # only its shape and type matter
            info = helper.make_tensor_value_info(
                weight.name, element_type(weight.dtype), weight.shape
            )
            model.graph.input.append(info)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise VerificationError(
            f"ONNX's checker rejects the model: {' '.join(str(error).split())}"
        ) from error
