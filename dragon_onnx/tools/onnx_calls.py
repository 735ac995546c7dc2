"""The calls that work on an existing ONNX file."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import quoted
from dragon_onnx.core.graph import Array
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import ONNX_FILE
from dragon_onnx.interop.live import opened
from dragon_onnx.lowering.lower import lower
from dragon_onnx.lowering.other_sizes import lower_at_smaller_size
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.request import Values, request_of
from dragon_onnx.tools.onnx_files import comparing, plotting
from dragon_onnx.tools.onnx_files.comparing import Comparison
from dragon_onnx.tools.onnx_files.extracting import extract
from dragon_onnx.tools.onnx_files.reading import OnnxFile, read_onnx
from dragon_onnx.tools.onnx_files.rewriting import Rewritten
from dragon_onnx.tools.onnx_files.upgrading import upgrade

logger = logging.getLogger(__name__)


def verify_onnx(
    model: Any, weights: Any = None, *, onnx: PathLike, plot: PathLike | None = None, **options: Any
) -> Comparison:
    """Compare an ONNX file, whoever wrote it, with the source model's native run.

    Tensors are matched by name. A difference is reported in the result's `passed`; if nothing can
    be compared, VerificationError is raised. `plot` is an image to draw the errors into. The
    options are those of `convert` that describe the model.
    """
    figure = None if plot is None else plotting.new_figure(arguments.file_path(plot, "plot"))
    with opened(model, weights, ModelOptions(**options)) as (source, request):
        file = read_onnx(arguments.path(onnx, "onnx"))
        if plot is not None:
            files.check_target(Path(plot), source.files + file.files, plotting.PLOT_FILE)
        request, inputs, outputs = comparing.request_for(file, source, request)
        logger.info("running both models")
        first = lower(source, request).checked()
        sizes = [first, lower_at_smaller_size(source, request, first)]
        comparison = comparing.compare(file, list(filter(None, sizes)), inputs, outputs)
    if comparison.unmatched_outputs:
        logger.warning("cannot match the outputs %s by name", quoted(comparison.unmatched_outputs))
    if plot is not None:
        plotting.draw(
            figure, comparison, f"{file.path.name} against {Path(source.title).name}", Path(plot)
        )
    return comparison


def extract_onnx(
    model: PathLike,
    output: PathLike,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    samples: Mapping[str, Values] | None = None,
) -> Rewritten:
    """Write the subgraph between two lists of tensors, if it gives the original's numbers.

    The model's own inputs are added where the outputs still need them. `samples` are inputs of
    the whole model to check on, instead of random ones.
    """
    file, given = _opened(model, output, samples)
    first, last = arguments.names(inputs, "inputs"), arguments.names(outputs, "outputs")
    return extract(file, first, last, given, Path(output))


def upgrade_onnx(
    model: PathLike,
    output: PathLike,
    *,
    opset_version: int,
    samples: Mapping[str, Values] | None = None,
) -> Rewritten:
    """Write the model at another opset, if it then gives the original's numbers."""
    file, given = _opened(model, output, samples)
    return upgrade(file, arguments.whole_number(opset_version, "the opset"), given, Path(output))


def _opened(
    model: PathLike, output: PathLike, samples: Mapping[str, Values] | None
) -> tuple[OnnxFile, Mapping[str, Array]]:
    file, options = (
        read_onnx(arguments.path(model, "model")),
        ModelOptions.among({"samples": samples}),
    )
    given = request_of(options).samples
    file.files += options.files()
    files.check_target(arguments.file_path(output, "output"), file.files, ONNX_FILE)
    return file, given
