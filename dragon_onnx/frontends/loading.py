"""The list of frontends, and the choice among them by a model's content."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files, saved_model, snapshots
from dragon_onnx.formats.onnx_file import is_onnx
from dragon_onnx.frontends.caffe.frontend import Caffe
from dragon_onnx.frontends.dragon.frontend import Dragon
from dragon_onnx.frontends.frontend import Frontend, ModelFile, Weights
from dragon_onnx.frontends.keras.frontend import Keras
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import SWAPPED_HINT, Source, only_weights

# The first that recognises a file reads it.
FRONTENDS: list[Frontend] = [Keras(), Dragon(), Caffe()]
FORMATS = {name: frontend for frontend in FRONTENDS[::-1] for name in frontend.formats}

_ANY_MODEL = "a model that dragon-onnx reads"


def check_format(format: str | None) -> None:
    if format not in (None, *FORMATS):
        raise UsageError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")


def load(model: Path | Any, weights: Weights, options: ReadOptions) -> Source:
    """`model` is a file, a SavedModel's folder, or an object such as a GraphDef message."""
    check_format(options.format)
    if isinstance(model, Path):
        model = saved_model.saved_model_in(model) or model
        saved_model.require_no_checkpoint(model)
    if isinstance(weights, Path):
        saved_model.require_no_checkpoint(weights)
        _require_no_text(ModelFile(weights))
    source = (
        _from_file(model, weights, options)
        if isinstance(model, Path)
        else _from_object(model, weights, options)
    )
    if options.format not in (None, source.format):
        raise ModelError(
            f"{source.title} is in the format {source.format}, not {options.format}",
            "Leave out --format.",
            Code.WRONG_FILE,
        )
    source.model_file = model if isinstance(model, Path) else None
    source.weights_file = weights if isinstance(weights, Path) else None
    source.files = [*filter(None, (source.model_file, source.weights_file)), *source.files]
    if isinstance(model, Path) and saved_model.is_saved_model(model):
        source.files += saved_model.files_of(model.parent)
    return source


def frontend_for(file: ModelFile) -> Frontend:
    """Return the frontend that recognises the file, or say what the file is instead."""
    with files.reading(file.path, _ANY_MODEL):
        found = next((frontend for frontend in FRONTENDS if frontend.recognises(file)), None)
        if found is None:
            raise _no_model(file)
    return found


def _from_file(path: Path, weights: Weights, options: ReadOptions) -> Source:
    file = ModelFile(path)
    return frontend_for(file).read(file, weights, options)


def _from_object(model: Any, weights: Weights, options: ReadOptions) -> Source:
    for frontend in FRONTENDS:
        if source := frontend.read_object(model, weights, options):
            return source
    raise UsageError(
        f"expected a path or a GraphDef, not {type(model).__name__}",
        "load_graph_def(path) reads one.",
    )


def _require_no_text(weights: ModelFile) -> None:
    if weights.is_text and snapshots.snapshot_format(weights.data.start) != "pickle":
        raise ModelError(
            f"{weights.path} is a text file, not weights", SWAPPED_HINT, Code.WRONG_FILE
        )


def _no_model(file: ModelFile) -> Exception:
    hint = None
    if file.is_container:
        return only_weights(file.path)
    if file.is_json:
        found = "is JSON, but not a model's architecture"
    elif file.is_text:
        found = "holds no layers and no operators, so it is not a model"
    elif is_onnx(file.data):
        found, hint = "is already an ONNX model", "`dragon-onnx upgrade` changes its opset."
    elif file.data.start[0] == 8 and 2 in file.numbers:
        found, hint = "is a solver's state", "Use the caffemodel of the same iteration."
    else:
        return ValueError("it holds no layers")
    return ModelError(f"{file.path} {found}", hint, Code.WRONG_FILE)
