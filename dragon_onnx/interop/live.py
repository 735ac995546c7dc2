"""Open whatever a public call was given: files, a live framework's objects, or a builder."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import ModelError, VerificationError
from dragon_onnx.interop import keras, keras_builders
from dragon_onnx.interop.workspaces import WorkspaceWeights, is_workspace
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline import reading
from dragon_onnx.pipeline.answers import Opener, answering
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.fixes import offering_fixes
from dragon_onnx.pipeline.options import ExportOptions, ModelOptions
from dragon_onnx.pipeline.result import Conversion
from dragon_onnx.pipeline.run import run
from dragon_onnx.pipeline.witnesses import Interpreter, Witness, witness_for

Opened = tuple[Source, Request]


@contextmanager
def opened(model: Any, weights: Any, options: ModelOptions) -> Iterator[Opened]:
    weights = WorkspaceWeights(weights) if is_workspace(weights) else weights
    with ExitStack() as stack:
        if not keras.is_keras_model(model):
            yield stack.enter_context(reading.opened(model, weights, options))
            return
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dragon-onnx-"))
        saved = keras.save_model(model, Path(folder))
        source, request = stack.enter_context(reading.opened(saved, weights, options))
        yield replace(source, title=f"the Keras model {model.name!r}"), request


def opener_of(model: Any, weights: Any, witness: Witness | None) -> Opener:
    """Return what opens the model with given options. A builder runs now, and only once."""
    if isinstance(witness, Interpreter) and keras_builders.is_builder(model):
        return keras_builders.built(Path(model), weights, witness)
    return partial(opened, model, weights)


def export(
    model: Any,
    weights: Any,
    output: PathLike | None,
    options: ModelOptions,
    exporting: ExportOptions,
    report: Callable[[Export], None] | None = None,
    refused: Callable[[Source, Request], None] | None = None,
) -> Conversion:
    """Convert. `report` gets the finished export, and `refused` a model that is not exported."""

    def work(chosen: ModelOptions) -> Conversion:
        is_live = exporting.verify and keras.is_keras_model(model)
        live = partial(keras.prediction_of, model, chosen) if is_live else None
        with opener(chosen) as (source, request):
            try:
                return run(source, request, exporting, output, live, report, witness)
            except (ModelError, VerificationError):
                if refused is not None:
                    refused(source, request)
                raise

    with witness_for(exporting) as witness:
        opener = opener_of(model, weights, witness)
        with offering_fixes(opener, options, exporting):
            result, answers = answering(work, opener, options, witness)
    if answers and result.verification and result.verification.against:
        against = replace(result.verification.against, answers=answers)
        return replace(result, verification=replace(result.verification, against=against))
    return result
