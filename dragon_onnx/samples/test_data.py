"""Save an input and the expected outputs in the layout of ONNX's own test data."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from onnx import numpy_helper

from dragon_onnx.core.errors import OutputError, UsageError
from dragon_onnx.core.graph import Array
from dragon_onnx.formats import files

DATA_SET = "test_data_set_0"


def check_folder(folder: Path, model: Path | None) -> None:
    """Refuse, before the model is replaced, a folder that cannot be made."""
    with files.writing(folder):
        places = Path(os.path.realpath(folder / DATA_SET / "file")).parents
        if model is not None and model.resolve() in places:
            raise UsageError(f"the sample needs a folder of its own, but {model} is the output")
        existing = next(filter(os.path.lexists, places))
        if not existing.is_dir():
            raise OutputError(f"cannot write the sample into {folder}: {existing} is not a folder")
        tempfile.TemporaryFile(dir=existing).close()


def save_sample(folder: Path, inputs: Mapping[str, Array], outputs: Mapping[str, Array]) -> None:
    data_set = folder / DATA_SET
    tensors = {
        f"{role}_{position}.pb": numpy_helper.from_array(array, name)
        for role, arrays in (("input", inputs), ("output", outputs))
        for position, (name, array) in enumerate(arrays.items())
    }
    with files.writing(data_set):
        data_set.mkdir(parents=True, exist_ok=True)
        with ExitStack() as staged:  # a full disk must not leave a new input with an old output
            for name, tensor in tensors.items():
                scratch = staged.enter_context(files.replacing(data_set / name))
                scratch.write_bytes(tensor.SerializeToString())
        for path in data_set.iterdir():  # a runner would feed an earlier sample's extra tensors too
            if re.fullmatch(r"(in|out)put_\d+\.pb", path.name) and path.name not in tensors:
                path.unlink()
