"""What a conversion returns."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import onnx

from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.output import Destination
from dragon_onnx.precision.result import Reduction
from dragon_onnx.samples.sets import SampleInfo
from dragon_onnx.verify.toolchain import TargetResult
from dragon_onnx.verify.verification import Verification


@dataclass(frozen=True)
class TensorInfo:
    """An input or output of a model.

    Attributes:
        shape: A dynamic axis is its label, or None if it has none.
        dtype: NumPy's name for the type, such as "float32".
    """

    shape: tuple[int | str | None, ...]
    dtype: str


@dataclass(frozen=True)
class Conversion:
    """What was exported, and how well it agreed with our reference run of the model.

    Attributes:
        output: The file that was written; None if no path was given.
        format: The source's format, as `--format` names it.
        opset_version: The version of ONNX's operators in the export.
        inputs: The export's inputs, by name.
        outputs: The export's outputs, by name.
        nodes: The number of ONNX nodes.
        size: In bytes, with any external data.
        external_data: The file that holds the weights, if they are not in `output`.
        weights: The file of weights that was read, which matters if a folder or prefix was given.
        folded: The layers whose results are stored as constants.
        warnings: The warnings, as they were logged.
        verification: What was compared; None with `verify=False`. With `precision`, it describes
            the float32 model.
        model: The export itself, if there is no `output`.
        files: All the files that were read.
        states: For each input that carries a state, the output to feed it from.
        reading: How the files were understood, such as the `fork`.
        built_in: The steps that were added to the graph, such as a mean or a cast.
        samples: For each input that had samples, how they were fed.
        precision: How well a float16 or int8 model agrees with float32; otherwise None.
        target: With the option `target`, how the export ran in that program.
    """

    output: Path | None
    format: str
    opset_version: int
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    nodes: int
    size: int
    external_data: Path | None
    weights: Path | None
    folded: list[str]
    warnings: list[str]
    verification: Verification | None
    model: onnx.ModelProto | None = field(default=None, repr=False)
    files: list[Path] = field(default_factory=list)
    states: dict[str, str] = field(default_factory=dict)
    reading: dict[str, str] = field(default_factory=dict)
    built_in: dict[str, str] = field(default_factory=dict)
    samples: dict[str, SampleInfo] = field(default_factory=dict)
    precision: Reduction | None = None
    target: TargetResult | None = None

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints: all but the model."""
        data = {f.name: getattr(self, f.name) for f in fields(self) if f.name != "model"}
        data |= {key: str(value) for key, value in data.items() if isinstance(value, Path)}
        data["files"] = list(map(str, self.files))
        data |= {
            key: {name: asdict(x) for name, x in data[key].items()}
            for key in ("inputs", "outputs", "samples")
        }
        return data | {
            key: data[key] and asdict(data[key]) for key in ("verification", "precision", "target")
        }


def conversion_of(
    export: Export,
    destination: Destination,
    verification: Verification | None,
    reduction: Reduction | None,
    target: TargetResult | None,
) -> Conversion:
    source, assembly, graph = export.source, export.assembly, export.assembly.model.graph
    whole = assembly.whole() if destination.path is None else None
    if whole is None:
        size = sum(
            path.stat().st_size for path in (destination.path, destination.data_file) if path
        )
    else:  # protobuf cannot count beyond 2 GiB
        size = assembly.nbytes if destination.external else whole.ByteSize()
    return Conversion(
        output=destination.path,
        format=source.format,
        opset_version=assembly.model.opset_import[0].version,
        inputs=tensor_infos(graph.input),
        outputs=tensor_infos(graph.output),
        nodes=len(graph.node),
        size=size,
        external_data=destination.data_file,
        weights=source.weights_file,
        folded=[step.origin.name for step in export.lowered.steps if step.is_folded],
        warnings=export.warnings,
        verification=verification,
        model=whole,
        files=list(dict.fromkeys(source.files)),
        states=export.lowered.states,
        reading=source.reading,
        built_in=source.built_in,
        samples={name: x.info for name, x in export.request.sample_sets.items()},
        precision=reduction,
        target=target,
    )


def tensor_infos(infos: Iterable[onnx.ValueInfoProto]) -> dict[str, TensorInfo]:
    return {
        info.name: TensorInfo(
            tuple(
                d.dim_value if d.HasField("dim_value") else d.dim_param or None
                for d in info.type.tensor_type.shape.dim
            ),
            onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type).name,
        )
        for info in infos
    }
