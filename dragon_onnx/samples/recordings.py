"""Read recorded numbers: an .npz file, or folders in the layout of ONNX's test data."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import archives, files
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.recorder.script import ABOUT
from dragon_onnx.samples.test_data import DATA_SET

_TENSOR_FILE = re.compile(r"(in|out)put_(\d+)\.pb")


@dataclass
class Recording:
    """One run's tensors by name."""

    values: dict[str, Array]
    framework: str | None = None  # if our script made it, and so it holds the model's own tensors
    # The names that stand for the inputs and the outputs by their position, or None for the others.
    inputs: Sequence[str | None] = field(default_factory=list)
    outputs: Sequence[str | None] = field(default_factory=list)

    def renamed(self, inputs: Sequence[str], outputs: Sequence[str]) -> dict[str, Array]:
        pairs = [*zip(self.inputs, inputs), *zip(self.outputs, outputs)]
        moved = {new: self.values[old] for old, new in pairs if old and old in self.values}
        positional = {old for old, _ in pairs}
        return {k: x for k, x in self.values.items() if k not in positional} | moved


def runs_in(path: Path) -> list[Path]:
    """Return the file itself, or the folders that hold a run each."""
    if not path.is_dir():
        whole_file(path)  # it says what is wrong with the path
        return [path]
    found = [x for x in (path, *sorted(path.glob("test_data_set_*"))) if _tensor_files(x)]
    if not found:
        raise UsageError(
            f"{path} holds no {DATA_SET}, and no output_0.pb",
            "Name such a folder, or an .npz file.",
        )
    return found


def files_of(path: Path) -> list[Path]:
    return [x for run in runs_in(path) for x in (_tensor_files(run) if run.is_dir() else [run])]


def _tensor_files(folder: Path) -> list[Path]:
    return sorted(x for x in folder.glob("*.pb") if _TENSOR_FILE.fullmatch(x.name))


def read_recording(path: Path, names: Sequence[str] = ()) -> Recording:
    """A tensor of a folder that has none of the `names` goes by its position."""
    if path.is_dir():
        inputs, outputs = (dict(_tensors(path, role)) for role in ("input", "output"))
        ends = ([None if x in names else x for x in own] for own in (inputs, outputs))
        return Recording(inputs | outputs, None, *ends)
    if not whole_file(path).start.startswith(archives.ZIP_SIGNATURE):
        raise ModelError(
            f"{path} is not an .npz file",
            "Save the inputs and outputs under their names, with numpy.savez.",
            Code.WRONG_FILE,
        )
    values = {name: np.array(x) for name, x in archives.read_npz(path).items()}
    if ABOUT not in values:
        return Recording(values)
    with files.reading(path, "a recording"):
        about = json.loads(values.pop(ABOUT).tobytes())
        ends = (list(map(str, about.get(key, ()))) for key in ("inputs", "outputs"))
        return Recording(values, str(about["framework"]), *ends)


def _tensors(folder: Path, role: str) -> Iterator[tuple[str, Array]]:
    paths = [x for x in _tensor_files(folder) if x.name.startswith(role)]
    for path in sorted(paths, key=lambda x: (len(x.name), x.name)):
        with files.reading(path, "an ONNX tensor"):
            tensor = onnx.TensorProto.FromString(bytes(whole_file(path)))
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                raise ValueError("its values are in another file")
            values = numpy_helper.to_array(tensor)
            if values.dtype.kind not in "biuf":
                raise ValueError("it holds no numbers")
        yield tensor.name or path.stem, values
