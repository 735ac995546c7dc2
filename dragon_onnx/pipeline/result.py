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
    """An input or output. A dynamic axis is its label, or None if it has none."""

    shape: tuple[int | str | None, ...]
    dtype: str


@dataclass(frozen=True)
class Conversion:
    """What was exported, and how well it agreed with our reference run of the model."""

    output: Path | None
    format: str
    opset_version: int
    inputs: dict[str, TensorInfo]
    outputs: dict[str, TensorInfo]
    nodes: int
    size: int  # in bytes, with any external data
    external_data: Path | None
    weights: Path | None  # the file that was read, which matters if a folder or prefix was given
    folded: list[str]  # layers whose results are stored as constants
    warnings: list[str]
    verification: Verification | None
    model: onnx.ModelProto | None = field(default=None, repr=False)  # if there is no `output`
    files: list[Path] = field(default_factory=list)  # all that were read
    states: dict[str, str] = field(default_factory=dict)  # inputs, and the outputs to feed them
    reading: dict[str, str] = field(default_factory=dict)  # how the files were understood
    built_in: dict[str, str] = field(default_factory=dict)  # preprocessing, layout and casts
    samples: dict[str, SampleInfo] = field(default_factory=dict)  # by input
    precision: Reduction | None = None  # `verification` is then that of the float32 model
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
