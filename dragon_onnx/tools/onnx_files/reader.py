"""Read an ONNX file whose external data must lie in its own folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from math import prod
from pathlib import Path
from typing import Any

import onnx
from onnx import external_data_helper

from dragon_onnx.core.errors import ModelError, VerificationError
from dragon_onnx.core.graph import TYPES, DType
from dragon_onnx.core.problems import Code
from dragon_onnx.export.writer import SMALLEST_EXTERNAL_WEIGHT
from dragon_onnx.formats import files
from dragon_onnx.formats.regions import whole_file
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME, Run, Runtime


@dataclass
class OnnxFile:
    path: Path
    model: onnx.ModelProto  # large external initializers stay in their files
    files: list[Path]

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """The real inputs, without the weights that old files also list as inputs."""
        weights = {tensor.name for tensor in self.model.graph.initializer}
        return [info for info in self.model.graph.input if info.name not in weights]

    def recorded(self, key: str) -> str | None:
        """Return the metadata that our exporter wrote into the file."""
        found = (x.value for x in self.model.metadata_props if x.key == f"dragon_onnx.{key}")
        return next(map(str, found), None)

    @contextmanager
    def opened(
        self, probes: Sequence[str] = (), runtime: Runtime = DEFAULT_RUNTIME
    ) -> Iterator[Run]:
        """Load it, with those tensors as further outputs."""
        outputs = {output.name for output in self.model.graph.output}
        extra = [
            onnx.ValueInfoProto(name=name) for name in dict.fromkeys(probes) if name not in outputs
        ]
        with ExitStack() as stack:
            with blaming(
                str(self.path), f"Only a file that runs in {runtime.name} can be checked."
            ):
                run = stack.enter_context(runtime.opened(ProbedModel(self.path, extra)))
            yield run


@contextmanager
def blaming(title: str, hint: str) -> Iterator[None]:
    """Reword the checker's and runtime's errors to name the file, without `convert`'s flags."""
    try:
        yield
    except VerificationError as error:
        raise VerificationError(
            f"{title}: {error.args[0]}", hint, Code(error.problems[0].code)
        ) from error


def read_onnx(path: Path) -> OnnxFile:
    data = whole_file(path)
    with files.reading(path, "an ONNX model"):
        file = OnnxFile(path, onnx.ModelProto.FromString(bytes(data)), [path])
        if not file.model.graph.output or not file.model.opset_import:
            raise ValueError("it has no graph, or no opset")
        graph = file.model.graph
        names = [info.name for info in (*graph.input, *graph.output)]
        names += [name for node in graph.node for name in node.output]
        if any(isinstance(name, bytes) for name in names):
            raise ValueError("a tensor's name is not UTF-8")
        large = {t.name for t in file.model.graph.initializer if _stays_external(t)}
        for tensor in _tensors(file.model):
            if not external_data_helper.uses_external_data(tensor):
                continue
            for location in (
                entry.value for entry in tensor.external_data if entry.key == "location"
            ):
                if not (file.folder / location).resolve().is_relative_to(file.folder.resolve()):
                    raise ModelError(
                        f"{path} keeps {tensor.name!r} in {location!r}, outside its own folder"
                    )
                if not (file.folder / location).is_file():
                    raise ModelError(
                        f"{path} keeps {tensor.name!r} in {location!r}, which is missing"
                    )
                file.files.append(file.folder / location)
            if tensor.name not in large:  # shape inference reads the small ones
                external_data_helper.load_external_data_for_tensor(tensor, str(file.folder))
                tensor.data_location = onnx.TensorProto.DEFAULT
                del tensor.external_data[:]
    return file


def is_plain(tensor: onnx.TensorProto) -> bool:
    return onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type).name in TYPES


def _stays_external(tensor: onnx.TensorProto) -> bool:
    return is_plain(tensor) and prod(tensor.dims) >= SMALLEST_EXTERNAL_WEIGHT


def _tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Yield every TensorProto, also in subgraphs, attributes and functions."""
    pending: list[Any] = [model]
    while pending:
        message = pending.pop()
        if isinstance(message, onnx.TensorProto):
            yield message
            continue
        for field, value in message.ListFields():
            if field.message_type:
                pending += [value] if hasattr(value, "ListFields") else value


def declared_type(info: onnx.ValueInfoProto) -> tuple[tuple[int | None, ...] | None, DType]:
    """Return an input's shape, with None for a dynamic axis, and its type."""
    kind = info.type.tensor_type
    known = kind.elem_type in onnx.helper.get_all_tensor_dtypes()
    if (
        not known
        or (dtype := onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type)).name not in TYPES
    ):
        raise ModelError(f"the input {info.name!r} is not a tensor of plain numbers")
    sizes = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in kind.shape.dim)
    return sizes if kind.HasField("shape") else None, dtype
