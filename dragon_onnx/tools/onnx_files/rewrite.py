"""Write a changed ONNX model, if it still gives the original's numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from dragon_onnx.core import limits
from dragon_onnx.core.errors import UsageError, VerificationError, did_you_mean
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.tolerance import nan_share
from dragon_onnx.export.assemble import Assembly, Initializer
from dragon_onnx.formats import files
from dragon_onnx.lowering.inputs import OPEN_SIZES
from dragon_onnx.pipeline.output import Destination, deliver
from dragon_onnx.tools.onnx_files.reader import OnnxFile, blaming, declared_type, is_plain
from dragon_onnx.verify.compare import judge
from dragon_onnx.verify.input_search import Feeds, arrays_in, search, search_large
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes import DEFAULT_RUNTIME


@dataclass(frozen=True)
class Rewritten:
    """The ONNX file that `extract_onnx` or `upgrade_onnx` wrote.

    Attributes:
        output: Its path.
        opset_version: The version of ONNX's operators in it.
        inputs: Its inputs' names.
        outputs: Its outputs' names.
        nodes: The number of its nodes.
        max_error: The largest difference from the original's results, as a fraction of the tensor's
            largest value.
    """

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
) -> list[dict[str, Array]]:
    """Return inputs, outputs and probes: for small values, and for large ones if it takes them."""
    names = [info.name for info in file.inputs]
    for name in given:
        if name not in names:
            raise UsageError(f"{name!r} is not an input of {file.path}", did_you_mean(name, names))
    is_open = any(None in (declared_type(info)[0] or ()) for info in file.inputs)
    failures = []
    with file.opened([name for name in probes if name not in names]) as run:

        def results(feeds: Feeds) -> dict[str, Array]:
            named = {x.name: values for x, values in feeds.items()}
            return named | run(named)

        for size in (*OPEN_SIZES, 224, 1) if is_open else (1,):
            inputs = [_input(info, size, given.get(info.name)) for info in file.inputs]
            try:
                usual = search(inputs, results)
            except VerificationError as error:
                failures.append(error)
            else:
                return [dict(x.results) for x in (usual, search_large(inputs, results, usual)) if x]
    raise VerificationError(
        f"{file.path} does not run on {'the samples' if given else 'random inputs'}, "
        f"so a result cannot be checked: {failures[0].args[0]}",
        "Give inputs that suit it with --sample NAME=FILE.npy.",
    )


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
    model: onnx.ModelProto, original: OnnxFile, runs: Sequence[Mapping[str, Array]], target: Path
) -> Rewritten:
    """Write the model if it reproduces `runs`, the original's tensors for each test input."""
    external = any(map(external_data_helper.uses_external_data, model.graph.initializer))
    assembly = _assembly(model, original.folder)
    inputs, outputs = (
        [info.name for info in side] for side in (assembly.model.graph.input, model.graph.output)
    )
    title = f"what onnx made of {original.path}"
    hint = (
        "Try another opset. If you have the source model, `convert` can cut it and set its opset."
    )

    def largest_error(staged: Path) -> float:
        with DEFAULT_RUNTIME.opened(ProbedModel(staged)) as run:
            results = [run({name: values[name] for name in inputs}) for values in runs]
        pairs = zip(runs, results)
        return max(
            _checked_error(name, old[name], new[name]) for old, new in pairs for name in outputs
        )

    with blaming(title, hint):
        error = deliver(
            assembly, Destination.checked(target, external, original.files), largest_error
        )
    return Rewritten(target, opset_of(model), inputs, outputs, len(model.graph.node), error or 0.0)


def _checked_error(name: str, original: Any, result: Any) -> float:
    largest = 0.0
    for expected, actual in zip_longest(arrays_in(original), arrays_in(result)):
        if expected is None or actual is None:
            raise VerificationError(f"verification failed: {name!r} has another length")
        if nan_share(expected) == 1:
            raise VerificationError(
                f"nothing can be compared: {name!r} is NaN throughout, so give inputs with --sample"
            )
        if not (difference := judge(expected, actual)).agrees:
            raise VerificationError(
                f"verification failed: {name!r} differs from the original's {difference.how()}"
            )
        largest = max(largest, difference.error)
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
        Initializer(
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
