"""`convert`, whose signature and docstring are the reference for every option."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy.typing as npt
import onnx

from dragon_onnx.core.arguments import PathLike
from dragon_onnx.interop import live
from dragon_onnx.pipeline.options import split_options
from dragon_onnx.pipeline.request import DynamicAxes, Values
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.pipeline.run import run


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
    detections: str = "rows",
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
    precision: str = "float32",
    min_agreement: float | None = None,
    metric: str | Sequence[str] | Mapping[str, str] | None = None,
    verify: bool = True,
    runtimes: Sequence[str] | None = None,
    optimize: bool = True,
    external_data: bool = False,
    metadata: Mapping[str, object] | None = None,
    save_sample: PathLike | None = None,
) -> Conversion:
    """Convert a model to ONNX, verify the result, and only then replace `output`.

    For any option, None stands for its default.

    Args:
        model: A prototxt, caffemodel, solver, GraphDef or Keras file; a GraphDef message; or a
            live Keras model, which is then verified against its own prediction too.
        weights: A file; a folder or prefix of snapshots; a workspace; or a dict of arrays.
        output: The file to write. Without it, the result holds the `model`.
        inputs: Shapes by name. A size of None, or a label, is a free axis. An inner tensor's name
            cuts the model there, and its shape may be None.
        outputs: Names of any tensors; by default, the model's own outputs.
        dynamic_axes: `{name: [axes]}` or `{name: {axis: label}}`: the axes that may change.
        dtypes: Input types by name; one that the model does not compute in is cast in the graph.
        constants: Values, or .npy files, that replace tensors.
        samples: Values, .npy files, pictures or folders of those, to run on instead of random ones.
        sample_order: "RGB" or "BGR": how pictures are fed. By default the model itself sees RGB
            if it is from Keras, and otherwise BGR.
        format: "caffe", "dragon-caffe", "dragon2019", "dragon" (0.3.0) or "keras", where the
            content cannot tell.
        fork: The Caffe that the model was made for, as "owner/repo", where the files cannot tell.
        batch_norm: The statistics for a Caffe BatchNorm in training mode: "stored" for those in
            the weights, or "batch" for each batch's own.
        keras_version: The Keras that it was made with, where the files cannot tell.
        backend: The backend that Keras ran on, where the files cannot tell.
        detections: A detector's result: "rows", "padded" to a fixed shape, or "raw" boxes and
            scores with no selection.
        ignore_fields: Unknown fields or arguments that the caller knows to change nothing.
        stages: Caffe's stages, for include and exclude rules.
        level: Caffe's level, for the same.
        stateless: Vouches that every call starts afresh, so no state becomes an input or output.
        python_path: Allows Python layers to be imported, from these folders only.
        python2: Python layers that are valid in both Python 2 and 3 are Python 2.
        python3: They are Python 3.
        custom_objects: Python files that define a Keras model's custom layers and activations.
        plugins: Custom layers: files, modules, or what `dragon_onnx.plugins` returns.
        mean: Subtracted in the graph: a value per channel, or a .binaryproto or .npy image.
        scale: Multiplies the image after that.
        swap_rb: Exchanges the first and third channels before both.
        channels_first: Makes an NHWC model's image inputs and outputs NCHW.
        channels_last: Makes the image inputs NHWC.
        iteration: The snapshot to take from a folder or prefix; by default, the latest.
        max_memory: The most bytes that a run of the model may need at its estimated peak, or a
            file once it is unpacked; 16 GiB by default.
        opset_version: 9 or later; 17 by default.
        precision: "float16" or "int8" makes a smaller model from the verified float32 one. int8
            needs `samples`.
        min_agreement: The agreement with the float32 model, from 0 to 1, that it must reach; by
            default 0.99 for float16, and 0.95 for int8.
        metric: How that agreement is measured: "top-1", "labels" or "psnr", for all outputs but
            boxes, or in a dict by output. By default an output's last operator tells.
        verify: Whether to compare onnxruntime's results with our reference run of the model.
        runtimes: Further runtimes to verify in: "opencv" or "openvino".
        optimize: Whether to fold and merge operators.
        external_data: Puts the weights in `<output>.data`, as is done anyway above 2 GiB.
        metadata: Goes into the model's `metadata_props`.
        save_sample: A folder for an input and its expected outputs, in `test_data_set_0`.

    Raises:
        UsageError: An argument is wrong.
        ModelError: The model is missing or damaged, or cannot be converted exactly.
        VerificationError: The export does not give the reference run's numbers, or stays below
            `min_agreement`.
        OutputError: The output cannot be written.
    """
    keywords = {key: x for key, x in locals().items() if key not in ("model", "weights", "output")}
    reading, exporting = split_options(keywords)
    with live.opened(model, weights, reading) as (source, request):
        cross_check = live.cross_check_for(model, reading) if exporting.verify else None
        return run(source, request, exporting, output, cross_check)


def keras_graph_to_onnx_graph(
    model: Any, name: str | None = None, **options: Any
) -> onnx.GraphProto:
    """Export a live Keras model, verified against its own prediction, to a GraphProto.

    It takes the options of `convert`. A GraphProto does not record its opset, which is 17 unless
    `opset_version` is given.
    """
    exported = convert(model, None, None, **options).model
    assert exported is not None
    exported.graph.name = name or exported.graph.name
    return exported.graph
