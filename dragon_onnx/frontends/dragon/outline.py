"""Outline Dragon's graphs, and the pickles and .npz files that hold their tensors by name."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.formats import archives, tensor_files
from dragon_onnx.frontends.frontend import ModelFile
from dragon_onnx.frontends.outline import (
    DeferredOutline,
    NetOutline,
    Outline,
    Reader,
    WeightsOutline,
    squeezed,
    unread_net,
)
from dragon_onnx.lowering.ssa import Program

_BLOB = "/param:"


def graph(file: ModelFile, read: Reader) -> NetOutline:
    try:
        with read() as (source, _):
            leaves = Program(source.steps).leaves
    except Error:
        net = unread_net(file.path, bytes(file.data) if file.is_text else b"")
    else:
        required = frozenset(_holder(name) for name in leaves if name not in source.inputs)
        net = NetOutline(file.path, needs=dict.fromkeys(map(_holder, leaves)), required=required)
    net.takes_examples = True
    return net


def snapshot(file: ModelFile) -> Outline | None:
    path, format = file.path, tensor_files.snapshot_format(file.data.start)
    if format == "pickle":  # which must be read whole, and is mostly a data set
        return DeferredOutline(path, outline=partial(_pickle, path))
    if format != "npz":
        return None
    with zipfile.ZipFile(path) as archive:
        members = archive.namelist()
    if not members or not all(name.endswith(".npy") for name in members):
        return None
    if any(_BLOB in name for name in members):
        return _arrays(path, archives.read_npz(path))
    return WeightsOutline(
        path, holds={x.removesuffix(".npy"): None for x in members}, may_be_data=True
    )


def _pickle(path: Path) -> WeightsOutline:
    return _arrays(path, tensor_files.read_snapshot(path))


def _arrays(path: Path, arrays: Mapping[str, Any]) -> WeightsOutline:
    shapes: dict[str, list[Iterable[int]]] = {}
    for name in sorted(arrays):
        shapes.setdefault(_holder(name), []).append(arrays[name].shape)
    return WeightsOutline(
        path, holds={name: squeezed(x) for name, x in shapes.items()}, may_be_data=True
    )


def _holder(tensor: str) -> str:
    """Return the layer that a tensor belongs to: Dragon calls L's blobs `L/param:0` and so on."""
    return tensor.rpartition(_BLOB)[0] or tensor
