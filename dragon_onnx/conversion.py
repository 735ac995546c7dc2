"""`convert`, whose docstring lists the options as their fields declare them."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy.typing as npt
import onnx
from typing_extensions import Unpack

from dragon_onnx.core.arguments import PathLike
from dragon_onnx.interop import live
from dragon_onnx.pipeline.keywords import ConvertKeywords
from dragon_onnx.pipeline.options import all_flags, split_options
from dragon_onnx.pipeline.request import DynamicAxes, Values
from dragon_onnx.pipeline.result import Conversion


def convert(
    model: Any,
    weights: PathLike | Mapping[str, Any] | Any | None = None,
    output: PathLike | None = None,
    *,
    inputs: Mapping[str, Sequence[int | str | None] | None] | None = None,
    outputs: Sequence[str] | None = None,
    dynamic_axes: DynamicAxes | None = None,
    dtypes: Mapping[str, npt.DTypeLike] | None = None,
    constants: Mapping[str, Values] | None = None,
    samples: Mapping[str, Values] | None = None,
    sample_order: str | None = None,
    format: str | None = None,
    fork: str | None = None,
    batch_norm: str | None = None,
    keras_version: str | None = None,
    backend: str | None = None,
    detections: str | None = None,
    ignore_fields: Sequence[str] | None = None,
    stages: Sequence[str] | None = None,
    level: int | None = None,
    stateless: bool = False,
    python_path: PathLike | Sequence[PathLike] | None = None,
    python2: bool = False,
    python3: bool = False,
    custom_objects: PathLike | Sequence[PathLike] | None = None,
    plugins: Sequence[Any] | None = None,
    mean: Values | None = None,
    scale: float | None = None,
    swap_rb: bool = False,
    channels_first: bool = False,
    channels_last: bool = False,
    iteration: int | None = None,
    max_memory: int | None = None,
    opset_version: int | None = None,
    target: str | None = None,
    target_python: PathLike | None = None,
    precision: str = "float32",
    min_agreement: float | None = None,
    metric: str | Sequence[str] | Mapping[str, str] | None = None,
    verify: bool = True,
    runtimes: Sequence[str] | None = None,
    against: PathLike | None = None,
    against_timeout: float | None = None,
    expect: PathLike | None = None,
    optimize: bool = True,
    external_data: bool = False,
    metadata: Mapping[str, object] | None = None,
    save_sample: PathLike | None = None,
    **options: Any,
) -> Conversion:
    """Convert a model to ONNX, verify the result, and only then replace `output`.

    Each option does what its flag does, and None stands for its default. A flag that takes
    NAME=VALUE is a dict here, and one that can be repeated is a list. In a shape, None or a label
    is a dynamic axis. `dynamic_axes` is `{name: [axes]}` or `{name: {axis: label}}`. Arrays can
    stand for files of values, and modules for plugins. `options` takes the keywords of the flags
    that are not named above, such as Darknet's `score_threshold`.

    Args:
        model: A prototxt, caffemodel, solver, cfg, GraphDef or Keras file; a GraphDef message; or
            a live Keras model, which is then verified against its own prediction too. With
            `against`, also "net.py:build", a function that returns a Keras model.
        weights: A file; a folder or prefix of snapshots; a workspace; or a dict of arrays.
        output: The file to write. Without it, the result holds the `model`.
        {options}

    Raises:
        UsageError: An argument is wrong.
        ModelError: The model is missing or damaged, or cannot be converted exactly.
        VerificationError: The export does not give the reference run's numbers, or stays below
            `min_agreement`.
        OutputError: The output cannot be written.
    """
    given = locals()
    keywords = {key: given[key] for key in all_flags() if key in given}
    reading, exporting = split_options(keywords | options)
    return live.export(model, weights, output, reading, exporting)


def _documented_options() -> str:
    lines = (f"{key}: `{flag.name}`. {flag.plain_help}" for key, flag in all_flags().items())
    return "\n".join(
        textwrap.fill(line, 96, initial_indent=" " * 4, subsequent_indent=" " * 8) for line in lines
    )


convert.__doc__ = inspect.cleandoc(convert.__doc__ or "").replace(
    "    {options}", _documented_options()
)


def keras_graph_to_onnx_graph(
    model: Any, name: str | None = None, **options: Unpack[ConvertKeywords]
) -> onnx.GraphProto:
    """Export a live Keras model, verified against its own prediction, to a GraphProto.

    It takes the options of `convert`. A GraphProto does not record its opset, which is 17 unless
    `opset_version` is given.
    """
    exported = convert(model, None, None, **options).model
    assert exported is not None
    exported.graph.name = name or exported.graph.name
    return exported.graph
