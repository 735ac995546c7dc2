"""Choose a frontend by a model's content, and read the model with that frontend's options."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files, tensor_files
from dragon_onnx.formats.onnx_file import is_onnx
from dragon_onnx.frontends.frontend import Frontend, ModelFile, Weights
from dragon_onnx.frontends.registry import FRONTENDS, AnyFrontendOptions, is_a_default, takes
from dragon_onnx.lowering.options import ReadOptions
from dragon_onnx.lowering.source import SWAPPED_HINT, Source, only_weights
from dragon_onnx.usercode.plugins import load_plugins

_ANY_MODEL = "a model that dragon-onnx reads"

# Plugins and custom objects run once for each object of options, so each is resolved once.
_resolved: WeakKeyDictionary[ReadOptions, dict[type, ReadOptions]] = WeakKeyDictionary()


def formats() -> dict[str, Frontend[Any]]:
    """Return the frontends by the names that --format takes."""
    return {name: frontend for frontend in list(FRONTENDS)[::-1] for name in frontend.formats}


def check_format(format: str | None) -> None:
    if format not in (None, *formats()):
        raise UsageError(f"the format must be one of {', '.join(formats())}, not {format!r}")


def main_file(path: Path) -> Path:
    """Return the file that stands for a folder that is a model. Any other path stays."""
    return next(filter(None, (frontend.file_in(path) for frontend in FRONTENDS)), path)


def files_of(path: Path) -> list[Path]:
    """Return all the files of a model, or of its weights."""
    main = main_file(path)
    return list(dict.fromkeys([main, *(x for each in FRONTENDS for x in each.parts(main))]))


def options_for(frontend: Frontend[Any] | None, keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Leave out the keywords of `convert` that are for the models of other frontends."""
    specific = FRONTENDS.flags()

    def applies(key: str, value: Any) -> bool:
        if key == "format":
            return frontend is not None and value in frontend.formats
        return key not in specific or (frontend is not None and takes(frontend.options, key, value))

    return {key: value for key, value in keywords.items() if applies(key, value)}


def _own_options(frontend: Frontend[Any], options: ReadOptions) -> ReadOptions:
    if type(options) is frontend.options:
        return options
    known = _resolved.setdefault(options, {})
    if frontend.options not in known:
        known[frontend.options] = frontend.options.among(
            options_for(frontend, options.keywords()) | {"format": options.format}
        )
    return known[frontend.options]


def _require_own(frontend: Frontend[Any], options: ReadOptions, title: object) -> None:
    """Refuse an option that belongs to another frontend."""
    given = options.specific if isinstance(options, AnyFrontendOptions) else {}
    for key, value in given.items():
        if key in frontend.options.flags():
            frontend.options.checked(key, value)
            continue
        if is_a_default(key, value):
            continue
        owners = " and ".join(type(x).__name__ for x in FRONTENDS if key in x.options.flags())
        raise UsageError(
            f"{FRONTENDS.flags()[key].name} is for {owners} models, and {title} is a "
            f"{type(frontend).__name__} model",
            "Leave it out.",
        )


def load(model: Path | Any, weights: Weights, options: ReadOptions) -> Source:
    """Read a model, which is a file, a folder, or an object in memory."""
    check_format(options.format)
    model = main_file(model) if isinstance(model, Path) else model
    weights = main_file(weights) if isinstance(weights, Path) else weights
    paths = [x for x in (model, weights) if isinstance(x, Path)]
    for path in paths:
        for frontend in FRONTENDS:
            frontend.check_file(path)
    if isinstance(weights, Path):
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
    source.has_weights_in_memory = isinstance(weights, Mapping)
    folders = getattr(options, "specific", {}).get("python_path", ())
    source.runner_arguments += [f"--python-path={folder}" for folder in folders]
    source.files = [*(file for path in paths for file in files_of(path)), *source.files]
    return source


def frontend_for(file: ModelFile) -> Frontend[Any]:
    """Return the frontend that recognises the file, or say what the file is instead."""
    with files.reading(file.path, _ANY_MODEL):
        found = next((frontend for frontend in FRONTENDS if frontend.recognises(file)), None)
        if found is None:
            raise _no_model(file)
    return found


def _from_file(path: Path, weights: Weights, options: ReadOptions) -> Source:
    file = ModelFile(path)
    frontend = frontend_for(file)
    _require_own(frontend, options, path)
    load_plugins(own := _own_options(frontend, options))
    return frontend.read(file, weights, own)


def _from_object(model: Any, weights: Weights, options: ReadOptions) -> Source:
    for frontend in FRONTENDS:
        own = _own_options(frontend, options)
        if source := frontend.read_object(model, weights, own):
            _require_own(frontend, options, source.title)
            load_plugins(own)
            return source
    raise UsageError(
        f"expected a path or a GraphDef, not {type(model).__name__}",
        "load_graph_def(path) reads one.",
    )


def _require_no_text(weights: ModelFile) -> None:
    if (
        weights.is_text
        and weights.is_json
        and any(frontend.recognises(weights) for frontend in FRONTENDS)
    ):
        return  # it may list shards
    if weights.is_text and tensor_files.snapshot_format(weights.data.start) != "pickle":
        raise ModelError(
            f"{weights.path} is a text file, not weights", SWAPPED_HINT, Code.WRONG_FILE
        )


def _no_model(file: ModelFile) -> Exception:
    hint = None
    if file.is_container:
        return only_weights(file.path)
    if file.is_json and re.match(rb'\s*\{\s*"payload"\s*:\s*\{', file.data.start):
        found = "is GitHub's page for a file, not the file itself"
        hint = 'Download the raw file, with the button "Raw" on that page.'
    elif file.is_json:
        found = "is JSON, but not a model's architecture"
    elif file.is_text:
        found = "holds no layers and no operators, so it is not a model"
    elif is_onnx(file.data):
        found, hint = "is already an ONNX model", "`dragon-onnx upgrade` changes its opset."
    else:
        explained = filter(None, (frontend.explain(file) for frontend in FRONTENDS))
        return next(explained, None) or ValueError("it holds no layers")
    return ModelError(f"{file.path} {found}", hint, Code.WRONG_FILE)
