"""Ask the frontends what each file is. That parses untrusted files, so it runs in a worker."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import Error
from dragon_onnx.core.options import Group
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files, hdf5
from dragon_onnx.frontends.frontend import Frontend, ModelFile
from dragon_onnx.frontends.loading import main_file, options_for
from dragon_onnx.frontends.outline import DeferredOutline, ModelOutline, Outline, WeightsOutline
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.lowering.source import Request, Source
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.reading import ignoring_inapplicable_options, opened
from dragon_onnx.tools.batch.settings import Settings, combined


def survey(paths: Sequence[Path], options: Mapping[str, Any], settings: Settings) -> list[Outline]:
    found = (
        _or_unreadable(x, partial(_outline, x, combined(options, settings.options_of(x))))
        for x in paths
    )
    return list(filter(None, found))


def survey_deferred(
    paths: Sequence[Path], deferred: Mapping[Path, DeferredOutline]
) -> list[Outline]:
    def outline(file: DeferredOutline) -> Outline:
        return _completed(file.outline(), file.frontend)

    return list(filter(None, (_or_unreadable(x, partial(outline, deferred[x])) for x in paths)))


def _or_unreadable(path: Path, outline: Callable[[], Outline | None]) -> Outline | None:
    try:
        with files.reading(path, "a model"):
            return outline()
    except Error as error:
        if any(problem.code == Code.MISSING_PACKAGE for problem in error.problems):
            return _completed(
                WeightsOutline(path, is_damaged=True)
            )  # converting it names the package
        return unreadable(path)


def unreadable(path: Path) -> Outline | None:
    """Classify an unreadable file by its name. Converting it will say what is wrong."""
    name = path.name.lower()
    owners = [(len(s), x) for x in FRONTENDS for s in x.weights_suffixes if name.endswith(s)]
    if not owners:
        return _completed(ModelOutline(path)) if _is_named_as_model(path) else None
    longest, weights = max(length for length, _ in owners), WeightsOutline(path, is_damaged=True)
    weights.kinds = frozenset(x.weights_kind for length, x in owners if length == longest)
    return _completed(weights)


def _is_named_as_model(path: Path) -> bool:
    return any(path.name.lower().endswith(x.model_suffixes) for x in FRONTENDS)


def _outline(path: Path, options: Mapping[str, Any]) -> Outline | None:
    file = ModelFile(main_file(path))
    for frontend in FRONTENDS:
        if found := frontend.outline(file, partial(_read, file.path, frontend, options)):
            found.path = path
            return _completed(found, frontend)
    if hdf5.is_hdf5(file.data):
        return None  # a data set
    if file.is_text and _is_named_as_model(path):
        _ = file.entries  # if it parses, it holds settings or labels
        return None
    return unreadable(path)


@contextmanager
def _read(
    path: Path, frontend: Frontend[Any], options: Mapping[str, Any]
) -> Iterator[tuple[Source, Request]]:
    """Read a model with the options that can change its layers, except those that run code."""
    safe = {key for key, flag in frontend.options.flags().items() if flag.group is not Group.CODE}
    own = {key: x for key, x in options_for(frontend, options).items() if key in safe}
    with ignoring_inapplicable_options(), opened(path, None, ModelOptions(**own)) as reading:
        yield reading


def _completed(found: Outline, frontend: Frontend[Any] | None = None) -> Outline:
    found.frontend = frontend
    found.stem = found.path.name if found.path.is_dir() else found.path.stem
    inner = Path(found.stem).suffix  # as in model.weights.h5
    if inner == ".weights" or any(inner in x.weights_suffixes for x in FRONTENDS):
        found.stem = found.stem.removesuffix(inner)
    if frontend and isinstance(found, WeightsOutline):
        found.kinds = frozenset([frontend.weights_kind])
    return found
