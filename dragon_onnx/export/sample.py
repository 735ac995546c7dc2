"""Save an input and the expected outputs in the layout of ONNX's own test data."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from onnx import numpy_helper

from dragon_onnx import files
from dragon_onnx.errors import OutputError
from dragon_onnx.graph import Array

DATA_SET = "test_data_set_0"


def check_folder(folder: Path) -> None:
    """Refuse, before the model is replaced, a folder that cannot be made."""
    with files.writing(folder):
        existing = next(
            path for path in (folder / DATA_SET / "file").resolve().parents if path.exists()
        )
        if not existing.is_dir():
            raise OutputError(f"cannot write the sample into {folder}: {existing} is a file")


def save_sample(folder: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
    data_set = folder / DATA_SET
    tensors = {
        f"{role}_{position}.pb": numpy_helper.from_array(array, name)
        for role, arrays in (("input", inputs), ("output", outputs))
        for position, (name, array) in enumerate(arrays.items())
    }
    with files.writing(data_set):
        data_set.mkdir(parents=True, exist_ok=True)
        for name, tensor in tensors.items():
            with files.replacing(data_set / name) as scratch:
                scratch.write_bytes(tensor.SerializeToString())
        for path in data_set.iterdir():  # a runner would feed an earlier sample's extra tensors too
            if re.fullmatch(r"(in|out)put_\d+\.pb", path.name) and path.name not in tensors:
                path.unlink()
