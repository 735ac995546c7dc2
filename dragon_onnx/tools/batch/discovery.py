"""Find the models in a folder."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.core import progress
from dragon_onnx.core.errors import Error, UsageError
from dragon_onnx.formats.snapshots import choose_snapshot, prefix_and_iteration
from dragon_onnx.frontends.loading import main_file
from dragon_onnx.frontends.outline import DeferredOutline, NetOutline, Outline, WeightsOutline
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.tools.batch import scan
from dragon_onnx.tools.batch.classify import survey, survey_deferred, unreadable
from dragon_onnx.tools.batch.pairing import ModelFiles, models_among
from dragon_onnx.tools.batch.process_pool import ProcessPool
from dragon_onnx.tools.batch.settings import WEIGHTS, Settings

FILES_PER_PROCESS = 100
logger = logging.getLogger(__name__)


def one_of_each_run(
    paths: Iterable[Path], iteration: int | None, passed_over: dict[Path, str]
) -> list[Path]:
    """Keep the snapshot of that iteration, or else the latest, and every other kind of file."""
    kept: list[Path] = []
    runs: dict[tuple[Path, str], dict[Path, int]] = {}
    for path in paths:
        if place := _place_in_run(path):
            runs.setdefault((path.parent, place[0]), {})[path] = place[1]
        else:
            kept.append(path)
    for run in runs.values():
        wanted = iteration if iteration in run.values() else max(run.values())
        taken = [path for path in run if run[path] == wanted]
        kept += taken
        if others := sorted(run.keys() - set(taken), key=lambda path: (run[path], path)):
            more = f"this snapshot and {len(others) - 1} more" if others[1:] else "this snapshot"
            passed_over[others[0]] = f"{taken[0].name} was taken instead of {more}"
    return kept


def _place_in_run(path: Path) -> tuple[str, int] | None:
    """Return the common prefix of a training run's files, and this one's iteration or epoch."""
    if key := prefix_and_iteration(path):
        return f"{key[0]}/{path.suffix}", key[1]
    return next(filter(None, (frontend.place_in_run(path) for frontend in FRONTENDS)), None)


def find_models(
    settings: Settings, options: Mapping[str, Any], iteration: int | None, pool: ProcessPool
) -> tuple[list[ModelFiles], dict[Path, str]]:
    """Return the models, and the files that were skipped though they might have been models."""
    logger.info("looking for models")
    unseen: dict[Path, str] = {}
    candidates = list(scan.candidates(settings.root, unseen))
    named = [x for x in candidates if any(table.is_exact for table in settings.tables_for(x))]
    paths = list(dict.fromkeys(one_of_each_run(candidates, iteration, unseen) + named))
    found = _surveyed(paths, partial(survey, options=options, settings=settings), pool)
    models = models_among(found, left_out := dict[Path, str]())
    wanted = {x.file.frontend.weights_kind for x in models if x.file.frontend and _wants_more(x)}
    deferred = {
        x.path: x
        for x in found
        if isinstance(x, DeferredOutline) and x.frontend and x.frontend.weights_kind in wanted
    }
    if deferred:
        found += _surveyed(list(deferred), partial(survey_deferred, deferred=deferred), pool)
        models = models_among(found, left_out := dict[Path, str]())
    models = _with_named_weights(models, found, settings, iteration)
    models = [
        _at_iteration(settings.options_of(x.file.path), iteration, x) if not x.refusal else x
        for x in models
    ]
    used = {file.path for x in models for file in (x.file, x.weights) if file}
    return models, {x: why for x, why in sorted((unseen | left_out).items()) if x not in used}


def _with_named_weights(
    models: list[ModelFiles], found: Sequence[Outline], settings: Settings, iteration: int | None
) -> list[ModelFiles]:
    """Replace the pairs of each model whose settings name its weights."""
    paired = {x.file for x in models if not isinstance(x.file, WeightsOutline)}
    named: list[ModelFiles] = []
    for file in found:
        options = settings.options_of(file.path)
        is_named = any(x.is_exact for x in settings.tables_for(file.path))
        if WEIGHTS in options and (file in paired or is_named):
            wanted = options.get("iteration", iteration)
            weights = [_named_weights(path, wanted) for path in options[WEIGHTS]]
            named += [ModelFiles(file, x) for x in weights] or [ModelFiles(file)]
    done = {x.file for x in named}
    used = {x.weights.path.resolve() for x in named if x.weights}
    rest = [x for x in models if x.file not in done and x.file.path.resolve() not in used]
    return sorted(named + rest, key=lambda x: (x.file.path, (x.weights or x.file).path))


def _named_weights(path: Path, iteration: int | None) -> Outline:
    if not main_file(path).is_file():
        with suppress(Error):  # the conversion says what is wrong
            path = choose_snapshot(path, iteration)
    weights = WeightsOutline(path)
    weights.stem = path.stem
    return weights


def _wants_more(model: ModelFiles) -> bool:
    net = model.file
    return isinstance(net, NetOutline) and (
        net.takes_examples or bool(net.required and not model.weights)
    )


def _at_iteration(own: Mapping[str, Any], iteration: int | None, model: ModelFiles) -> ModelFiles:
    """Take the snapshot of the model's iteration, or refuse the model if its run lacks that."""
    file = copy(model.weights or model.file)
    iteration = own.get("iteration", None if WEIGHTS in own else iteration)
    key = prefix_and_iteration(file.path)
    place = _place_in_run(file.path)
    if "iteration" in own and not key and place and place[1] != iteration:
        message = f"`iteration` chooses among files named PREFIX_iter_N, and {file.path} is none"
        hint = "Name the file instead: with the key `weights`, or as a table if it is a model."
        return ModelFiles(model.file, model.weights, UsageError(message, hint))
    if iteration is None or not key or key[1] == iteration:
        return model
    try:
        file.path = choose_snapshot(file.path.with_name(f"{key[0]}_iter"), iteration)
    except Error as error:
        return ModelFiles(model.file, model.weights, error)
    return ModelFiles(model.file, file) if model.weights else ModelFiles(file)


def _surveyed(paths: Sequence[Path], call: Any, pool: ProcessPool) -> list[Outline]:
    """Classify the files in batches, as processes are costly. A batch that crashes is halved."""
    found: list[Outline] = []
    batches = [paths[i : i + FILES_PER_PROCESS] for i in range(0, len(paths), FILES_PER_PROCESS)]
    done = 0
    while batches:
        halves = []
        for position, outlines in pool.run([partial(call, batch) for batch in batches]):
            batch = batches[position]
            if outlines is None and len(batch) > 1:
                halves += [batch[::2], batch[1::2]]
                continue
            found += filter(None, map(unreadable, batch)) if outlines is None else outlines
            progress.report(done := done + len(batch), len(paths), "files")
        batches = halves
    return sorted(found, key=lambda x: x.path)
