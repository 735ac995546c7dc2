"""Write a changed ONNX model, if it still gives the original's numbers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import zip_longest
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from dragon_onnx import files, limits, samples
from dragon_onnx.errors import UsageError, VerificationError, did_you_mean
from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly, Weight
from dragon_onnx.export.check import check
from dragon_onnx.frontends.inputs import OPEN_SIZES
from dragon_onnx.graph import Array, Tensor
from dragon_onnx.onnx_files.reading import OnnxFile, blaming, declared_type, is_plain
from dragon_onnx.verify.compare import error_of, tolerance_for
from dragon_onnx.verify.runtime import Session


@dataclass(frozen=True)
class Rewritten:
    """An ONNX file that was made from another. Errors are as in `Verification`."""

    output: Path
    opset_version: int
    inputs: list[str]
    outputs: list[str]
    nodes: int
    max_error: float

    def as_dict(self) -> dict[str, Any]:
        """Return what `--json` prints."""
        return asdict(self) | {"output": str(self.output)}


def opset_of(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=0)


def run_original(
    file: OnnxFile, probes: Sequence[str], given: Mapping[str, Array]
) -> dict[str, Array]:
    """Return inputs, outputs and probes, for the first random inputs that run and give no NaN."""
    names = [info.name for info in file.inputs]
    for name in given.keys() - names:
        raise UsageError(f"{name!r} is not an input of {file.path}", did_you_mean(name, names))
    session, runs, failures = file.open([name for name in probes if name not in names]), [], []
    is_open = any(None in (declared_type(info)[0] or ()) for info in file.inputs)
    for size in (*OPEN_SIZES, 224, 1) if is_open else (1,):
        for spread in samples.SPREADS:
            feeds = {
                i.name: samples.draw(_input(i, size, given.get(i.name)), 0, spread)
                for i in file.inputs
            }
            try:
                runs.append(feeds | session.run(feeds))
            except VerificationError as error:
                failures.append(error)
                continue
            if not any(x.dtype.kind == "f" and np.isnan(x).any() for x in _arrays(runs[-1])):
                return runs[-1]
        if runs:
            return runs[0]
    raise VerificationError(
        f"{file.path} does not run on {'the samples' if given else 'random inputs'}, "
        f"so a result cannot be checked: {failures[0].args[0]}",
        "Give inputs that suit it with --sample NAME=FILE.npy.",
    )


def _arrays(value: Any) -> Iterator[Array]:
    """Besides tensors, ONNX has sequences, maps and optional values."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _arrays(item)
    elif value is not None:
        yield np.asarray(value)


def _input(info: onnx.ValueInfoProto, open_size: int, sample: Array | None) -> Tensor:
    shape, dtype = declared_type(info)
    if sample is not None:
        return Tensor(sample.shape, dtype, info.name, sample=np.asarray(sample, dtype))
    if shape is None:
        raise UsageError(
            f"the input {info.name!r} has no shape", f"Give --sample {info.name}=FILE.npy."
        )
    sizes = tuple(size or (open_size if axis else 1) for axis, size in enumerate(shape))
    limits.check_shape(sizes, dtype.itemsize)
    return Tensor(sizes, dtype, info.name)


def write_checked(
    model: onnx.ModelProto, original: OnnxFile, values: Mapping[str, Array], target: Path
) -> Rewritten:
    """`values` holds the original's tensors for one input: the new model's inputs and outputs."""
    external = any(map(external_data_helper.uses_external_data, model.graph.initializer))
    assembly = _assembly(model, original.folder)
    if external:
        files.check_target(writer.data_file_of(target), original.files)
    inputs, outputs = (
        [info.name for info in side] for side in (assembly.model.graph.input, model.graph.output)
    )
    title = f"what onnx made of {original.path}"
    hint = (
        "Try another opset. If you have the source model, `convert` can cut it and set its opset."
    )
    with blaming(title, hint):
        check(assembly)
    with writer.staged(assembly, target, external) as staged:
        with blaming(title, hint):
            actual = Session(staged).run({name: values[name] for name in inputs})
        errors = [_checked_error(name, values[name], actual[name], hint) for name in outputs]
    return Rewritten(target, opset_of(model), inputs, outputs, len(model.graph.node), max(errors))


def _checked_error(name: str, original: Any, result: Any, hint: str) -> float:
    largest = 0.0
    for expected, actual in zip_longest(_arrays(original), _arrays(result)):
        if expected is None or actual is None:
            raise VerificationError(f"verification failed: {name!r} has another length", hint)
        if expected.size and expected.dtype.kind == "f" and np.isnan(expected).all():
            raise VerificationError(
                f"nothing can be compared: {name!r} is NaN throughout", "Give inputs with --sample."
            )
        is_text = expected.dtype.kind in "OU"
        error = (
            inf if is_text and not np.array_equal(expected, actual) else error_of(expected, actual)
        )
        if error > tolerance_for(expected.dtype):
            raise VerificationError(
                f"verification failed: {name!r} differs from the original's by "
                f"{error:.2g} of its largest value",
                hint,
            )
        largest = max(largest, error)
    return largest


def _assembly(model: onnx.ModelProto, folder: Path) -> Assembly:
    """Set the weights apart for the writer, and stop listing them as inputs."""
    shell = onnx.ModelProto()
    shell.CopyFrom(model)
    shell.ir_version = max(
        model.ir_version, 4, onnx.helper.find_min_ir_version_for(list(model.opset_import), True)
    )
    stored = {tensor.name for tensor in model.graph.initializer}
    del shell.graph.initializer[:], shell.graph.input[:]
    shell.graph.initializer.extend(t for t in model.graph.initializer if not is_plain(t))
    shell.graph.input.extend(info for info in model.graph.input if info.name not in stored)
    weights = [
        Weight(
            t.name,
            onnx.helper.tensor_dtype_to_np_dtype(t.data_type),
            tuple(t.dims),
            partial(_values, t, folder),
        )
        for t in filter(is_plain, model.graph.initializer)
    ]
    return Assembly(shell, weights, {})


def _values(stored: onnx.TensorProto, folder: Path) -> Array:
    tensor = onnx.TensorProto()  # a copy, since loading external data keeps it in the proto
    tensor.CopyFrom(stored)
    with files.reading(folder / stored.name, "a whole tensor"):
        return numpy_helper.to_array(tensor, str(folder))
