"""The calls that work on an existing ONNX file."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from numbers import Real
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import UsageError, did_you_mean, quoted
from dragon_onnx.core.graph import Array
from dragon_onnx.core.sizes import IMAGE_CHANNELS
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import ONNX_FILE
from dragon_onnx.interop.live import opener_of
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.answers import answering
from dragon_onnx.pipeline.keywords import ModelKeywords
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions
from dragon_onnx.pipeline.reading import ready_to_feed, with_image_steps
from dragon_onnx.pipeline.request import Values, pictures_and_folders, request_of
from dragon_onnx.pipeline.witnesses import witness_for
from dragon_onnx.samples.files import Slot, sample_set
from dragon_onnx.tools.onnx_files import built_in, comparison, error_plot
from dragon_onnx.tools.onnx_files.comparison import Comparison
from dragon_onnx.tools.onnx_files.extraction import extract
from dragon_onnx.tools.onnx_files.opset_upgrade import upgrade
from dragon_onnx.tools.onnx_files.reader import OnnxFile, declared_type, read_onnx
from dragon_onnx.tools.onnx_files.rewrite import Rewritten
from dragon_onnx.verify.runtimes import runtimes_named

logger = logging.getLogger(__name__)


def verify_onnx(
    model: Any,
    weights: Any = None,
    *,
    onnx: PathLike,
    plot: PathLike | None = None,
    tolerance: float | None = None,
    runtimes: Sequence[str] | None = None,
    against: PathLike | None = None,
    against_timeout: float | None = None,
    expect: PathLike | None = None,
    **options: Unpack[ModelKeywords],
) -> Comparison:
    """Compare an ONNX file, whoever wrote it, with our reference run of its source model.

    Tensors are matched by name. A difference raises nothing: read the result's `passed`.

    Args:
        model: The source model, as for `convert`.
        weights: Its weights, as for `convert`.
        onnx: The file to check.
        plot: An image file to draw the errors into.
        tolerance: The largest error to accept, as a fraction of a tensor's largest value. By
            default, only rounding is accepted.
        runtimes: The runtimes to run the file in, besides onnxruntime.
        against: An interpreter with the real framework, whose numbers then take the place of the
            reference run's.
        against_timeout: How many seconds that may take.
        expect: A recording, whose numbers then take the place of the reference run's.
        **options: Those of `convert` that describe the model, such as `inputs` and `fork`.

    Raises:
        VerificationError: Nothing could be compared.
    """
    figure = None if plot is None else error_plot.new_figure(arguments.file_path(plot, "plot"))
    chosen = runtimes_named(arguments.names(runtimes, "runtimes"))
    tolerance = None if tolerance is None else _tolerance(tolerance)
    given = ModelOptions(**options)
    file = read_onnx(arguments.path(onnx, "onnx"))
    evidence = {"against": against, "against_timeout": against_timeout, "expect": expect}

    def work(options: ModelOptions) -> tuple[Comparison, str]:
        with opened(options) as (source, request):
            if plot is not None:
                read = source.files + options.files() + file.files
                files.check_target(Path(plot), read, error_plot.PLOT_FILE)
            logger.info("running both models")
            model = file, source, request, ends[-1]
            return comparison.compare(*model, chosen, tolerance, witness), source.title

    @contextmanager
    def opened(options: ModelOptions) -> Iterator[tuple[Source, Request]]:
        """Open the part of the model that the file holds, with the steps that it has built in."""
        with opener(built_in.for_reading(file, options)) as (source, _):
            options = built_in.as_built(file, source, options)
            asked = request_of(options)
            # A file that was cut has its own inputs and outputs in the other layout.
            last = [*asked.outputs, *comparison.matched_outputs(file, source).values()]
            source, request = with_image_steps(source, replace(asked, outputs=last), options)
            request = replace(request, outputs=asked.outputs)
            request, matched = comparison.request_for(file, source, request)
            ends.append(matched)
            yield ready_to_feed(source, request, options)

    ends: list[comparison.Ends] = []
    with witness_for(ExportOptions.among(evidence)) as witness:
        opener = opener_of(model, weights, witness)
        (result, title), answers = answering(work, opened, given, witness)
    if result.against is not None:
        result = replace(result, against=replace(result.against, answers=answers))
    if result.unmatched_outputs:
        logger.warning("cannot match the outputs %s by name", quoted(result.unmatched_outputs))
    if plot is not None:
        error_plot.draw(figure, result, f"{file.path.name} against {Path(title).name}", Path(plot))
    return result


def _tolerance(value: Any) -> float:
    if not (isinstance(value, Real) and 0 <= float(value) < inf):
        raise UsageError(f"the tolerance must be a finite number of 0 or more, not {value!r}")
    return float(value)


def extract_onnx(
    model: PathLike,
    output: PathLike,
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    samples: Mapping[str, Values] | None = None,
) -> Rewritten:
    """Cut a part out of an ONNX file. It is written only if it gives the original's numbers.

    Args:
        model: The ONNX file to cut.
        output: The file to write.
        inputs: The tensors to start from. The model's own inputs stay where they are still needed.
        outputs: The tensors to end at; by default, the model's own outputs.
        samples: Inputs of the whole model to check on, instead of random ones.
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
    """Move an ONNX file to another opset. It is written only if it gives the original's numbers.

    `samples` are inputs to check on, instead of random ones.
    """
    file, given = _opened(model, output, samples)
    return upgrade(file, arguments.whole_number(opset_version, "the opset"), given, Path(output))


def _opened(
    model: PathLike, output: PathLike, samples: Mapping[str, Values] | None
) -> tuple[OnnxFile, Mapping[str, Array]]:
    file, options = (
        read_onnx(arguments.path(model, "model")),
        ModelOptions.among({"samples": samples}),
    )
    given = dict(request_of(options).samples)
    for name, path in pictures_and_folders(options).items():
        given[name] = sample_set(path, _slot(file, name)).feed([0])
    file.files += options.files()
    files.check_target(arguments.file_path(output, "output"), file.files, ONNX_FILE)
    return file, given


def _slot(file: OnnxFile, name: str) -> Slot:
    infos = {info.name: info for info in file.inputs}
    if name not in infos:
        raise UsageError(f"{name!r} is not an input of {file.path}", did_you_mean(name, infos))
    shape, dtype = declared_type(infos[name])
    return Slot(name, shape, dtype, channels_last=bool(shape and shape[-1] in IMAGE_CHANNELS))
