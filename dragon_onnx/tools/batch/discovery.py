"""Find the models in a folder."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from dragon_onnx.core import progress
from dragon_onnx.core.errors import Error
from dragon_onnx.formats.snapshots import choose_snapshot, prefix_and_iteration
from dragon_onnx.frontends.outline import DeferredOutline, NetOutline, Outline
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.tools.batch import scan
from dragon_onnx.tools.batch.classify import survey, survey_deferred, unreadable
from dragon_onnx.tools.batch.pairing import ModelFiles, models_among
from dragon_onnx.tools.batch.process_pool import ProcessPool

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
    root: Path, options: Mapping[str, Any], iteration: int | None, pool: ProcessPool
) -> tuple[list[ModelFiles], dict[Path, str]]:
    """Return the models, and the files that were skipped though they might have been models."""
    logger.info("looking for models")
    unseen: dict[Path, str] = {}
    paths = one_of_each_run(scan.candidates(root, unseen), iteration, unseen)
    found = _surveyed(paths, partial(survey, options=options), pool)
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
    return [_require_iteration(iteration, model) for model in models], dict(
        sorted((unseen | left_out).items())
    )


def _wants_more(model: ModelFiles) -> bool:
    net = model.file
    return isinstance(net, NetOutline) and (
        net.takes_examples or bool(net.required and not model.weights)
    )


def _require_iteration(iteration: int | None, model: ModelFiles) -> ModelFiles:
    """Refuse a model whose run of snapshots lacks the iteration."""
    path = (model.weights or model.file).path
    if iteration is not None and (key := prefix_and_iteration(path)) and key[1] != iteration:
        try:
            choose_snapshot(path.with_name(f"{key[0]}_iter"), iteration)
        except Error as error:
            return ModelFiles(model.file, model.weights, error)
    return model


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
