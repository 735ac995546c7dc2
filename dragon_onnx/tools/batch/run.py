"""`convert_all`: find the models in a folder, convert them, and write the report."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from dragon_onnx.core import arguments, progress
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import Error, InternalError, ModelError, UsageError, plain
from dragon_onnx.core.problems import Code
from dragon_onnx.export.translate import check_opset
from dragon_onnx.frontends.loading import check_format, options_for
from dragon_onnx.frontends.outline import NetOutline
from dragon_onnx.pipeline.fingerprint import code_files, fingerprint
from dragon_onnx.pipeline.keywords import FolderKeywords
from dragon_onnx.pipeline.options import NAMING_TENSORS, split_options
from dragon_onnx.pipeline.target import Checks
from dragon_onnx.pipeline.witnesses import find_python
from dragon_onnx.samples.test_data import DATA_SET
from dragon_onnx.tools.batch import process_pool
from dragon_onnx.tools.batch.discovery import find_models
from dragon_onnx.tools.batch.export_names import names_of
from dragon_onnx.tools.batch.jobs import Job, Outcome, recorded_exports
from dragon_onnx.tools.batch.out_dir import held, tidied
from dragon_onnx.tools.batch.pairing import ModelFiles
from dragon_onnx.tools.batch.results import (
    CONVERTED,
    REFUSED,
    UNCHANGED,
    FolderConversion,
    ModelResult,
)
from dragon_onnx.tools.batch.settings import WEIGHTS, Settings, combined, read_settings
from dragon_onnx.tools.batch.starter import Refused, write_starter
from dragon_onnx.tools.report import page
from dragon_onnx.tools.report.entries import ReportEntry

MOST_JOBS_BY_DEFAULT = 4  # memory runs out before processors do

logger = logging.getLogger(__name__)


def convert_all(
    folder: PathLike,
    out_dir: PathLike,
    *,
    jobs: int | None = None,
    settings: PathLike | None = None,
    **options: Unpack[FolderKeywords],
) -> FolderConversion:
    """Convert every model under `folder` into the same place under `out_dir`, and write a report.

    Each model is converted in a process of its own, `jobs` at a time. One that fails raises
    nothing: see the result's `refused`. An export stays if the same files and options made it.
    The options are those of `convert` that name no tensor. `settings` is a TOML file that gives
    each model options of its own, which may be any of them; it can name code to run.

    Raises:
        UsageError: An argument is wrong.
        ModelError: `folder` is missing, or holds no model.
        OutputError: `out_dir` cannot be written, or another run is writing it.
    """
    root, out = arguments.path(folder, "folder"), arguments.path(out_dir, "out_dir")
    usual = min(process_pool.processors(), MOST_JOBS_BY_DEFAULT)
    jobs = usual if jobs is None else arguments.whole_number(jobs, "jobs", least=1)
    given: dict[str, Any] = {key: value for key, value in options.items() if value is not None}
    shared = _checked(given, has_settings=settings is not None)
    iteration = given.pop("iteration", None)
    _require_folders(root, out)
    tables = Settings(root)
    if settings is not None:
        tables = read_settings(arguments.path(settings, "settings"), root)
    with ExitStack() as after_the_workers:
        with process_pool.started(jobs) as pool:
            models, passed_over = find_models(tables, given, iteration, pool)
            _require_some(models, root, passed_over)
            tables.require_matches([x.file.path for x in models], passed_over)
            names = names_of(models, root)
            work = [_job(x, out, name, given, tables, shared) for x, name in zip(models, names)]
            after_the_workers.enter_context(held(out))
            after_the_workers.enter_context(tidied(job.path.parent for job in work))
            outcomes, results = _convert(models, work, pool)
        logger.info("writing the report")
        entries = list(map(_entry, results, work, outcomes))
        left_over = sorted(set(recorded_exports(out)) - {x.output for x in results})
        page.write(out / page.NAME, entries, root, passed_over, left_over)
        refused = _refused(models, work, results)
        starter = write_starter(out, tables, refused) if refused else None
    for result in results:
        for warning in (result.result or {}).get("warnings", ()):
            logger.warning("%s", plain(f"{result.name}: {warning}"))
    return FolderConversion(results, passed_over, left_over, out / page.NAME, starter)


def _checked(options: dict[str, Any], has_settings: bool) -> str:
    """Refuse now what would fail for every model. Return the fingerprint of the options' files."""
    if keys := options.keys() & NAMING_TENSORS:
        raise UsageError(
            f"{min(keys)} names a tensor of one model, so a folder cannot take it",
            "Give it in that model's table of a settings file.",
        )
    reading, exporting = split_options(options)
    if exporting.precision == "int8" and not has_settings:
        raise UsageError(
            "int8 needs samples of each model's input, so a folder cannot take it",
            "Give `samples` in a --settings file, or use `convert` with --sample for each model.",
        )
    for code in reading.named_files():
        if not isinstance(code, str | os.PathLike):
            raise UsageError("plugins and custom_objects must be files: other processes load them")
    check_format(reading.format)
    check_opset(exporting.opset_version)
    Checks.of(exporting)
    if exporting.against is not None:
        find_python(exporting.against)
    if exporting.expect is not None and not exporting.expect.is_dir():
        raise UsageError(
            f"for a folder of models, --expect takes a folder, and {exporting.expect} is none",
            "For each export NAME.onnx, put NAME.npz or NAME/test_data_set_0 there.",
        )
    return fingerprint([*reading.files(), *code_files(options)], {})


def _require_folders(root: Path, out: Path) -> None:
    if not root.is_dir():
        hint = "`dragon-onnx convert` takes one model." if root.exists() else None
        found = "is not a folder" if root.exists() else "does not exist"
        raise ModelError(f"{root} {found}", hint, Code.UNREADABLE_FILE)
    if out.exists() and not out.is_dir():
        raise UsageError(f"the output {out} is a file", "Name a folder.")
    if out.exists():
        page.require_own(out / page.NAME)


def _require_some(
    models: Sequence[ModelFiles], root: Path, passed_over: Mapping[Path, str]
) -> None:
    if not models:
        said = "".join(f"; {x.name}: {why}" for x, why in list(passed_over.items())[:3])
        raise ModelError(
            f"{root} holds no model that dragon-onnx reads{said}",
            "Archives are not searched: unpack them first.",
            Code.WRONG_FILE,
        )


def _job(
    model: ModelFiles,
    out: Path,
    name: Path,
    options: Mapping[str, Any],
    settings: Settings,
    shared: str,
) -> Job:
    frontend = model.file.frontend
    # Like a flag, a pattern may cover the models of several frameworks.
    tables = settings.tables_for(model.file.path)
    extra = combined(
        *(x.options if x.is_exact else options_for(frontend, x.options) for x in tables)
    )
    extra = {key: x for key, x in extra.items() if key not in (WEIGHTS, "iteration")}
    own = combined(options_for(frontend, options), extra)
    if extra:
        with suppress(Error):  # the conversion gives the same error
            shared += fingerprint([*split_options(own)[0].files(), *code_files(own)], {})
    if "save_sample" in own:
        own["save_sample"] = Path(own["save_sample"], name.with_suffix(""))
    if "expect" in own and not ("expect" in extra and _is_recording(own["expect"])):
        folder = Path(own["expect"], name.with_suffix(""))
        file = Path(own["expect"], name.with_suffix(".npz"))
        own["expect"] = folder if not file.exists() and any(folder.glob(f"{DATA_SET}/*")) else file
    weights = model.weights.path if model.weights else None
    named = sorted(model.file.stands_for) if isinstance(model.file, NetOutline) else []
    return Job(model.file.path, weights, named, out, name, own, shared)


def _is_recording(path: Path) -> bool:
    return path.is_file() or path.name == DATA_SET or (path / DATA_SET).is_dir()


def _convert(
    models: Sequence[ModelFiles], work: Sequence[Job], pool: process_pool.ProcessPool
) -> tuple[list[Outcome], list[ModelResult]]:
    logger.info("looking for changes")
    outcomes = {i: Outcome(error=x.refusal) for i, x in enumerate(models) if x.refusal}
    for position, job in enumerate(progress.tracked(work, "models")):
        if position not in outcomes and (finished := job.finished()):
            outcomes[position] = finished
    due = [position for position in range(len(work)) if position not in outcomes]
    unchanged = set(outcomes)
    logger.info("converting")
    progress.report(0, len(due), "models")
    for done, (nth, outcome) in enumerate(pool.run([work[i].run for i in due]), start=1):
        job = work[due[nth]]
        outcomes[due[nth]] = outcome or job.finished() or _crash(job)
        logger.debug("finished %s", job.model)
        progress.report(done, len(due), "models")
    ordered = [outcomes[position] for position in range(len(work))]
    return ordered, [_result(x, outcomes[i], i in unchanged) for i, x in enumerate(work)]


def _crash(job: Job) -> Outcome:
    error = InternalError(
        f"the process that converted {job.model} crashed or was killed",
        "If memory ran out, try --jobs 1. Otherwise, `convert -v` shows how far it gets.",
    )
    return Outcome(error=error)


def _result(job: Job, outcome: Outcome, is_unchanged: bool) -> ModelResult:
    status = REFUSED if outcome.error else UNCHANGED if is_unchanged else CONVERTED
    name, output = job.name.as_posix().removesuffix(".onnx"), None if outcome.error else job.path
    return ModelResult(name, job.model, job.weights, status, output, outcome.result, outcome.error)


def _refused(
    models: Sequence[ModelFiles], work: Sequence[Job], results: Sequence[ModelResult]
) -> dict[Path, Refused]:
    """Gather the problems by model, since a net has one table for all of its weights."""
    refused: dict[Path, Refused] = {}
    for model, job, result in zip(models, work, results):
        if result.error:
            known = refused.setdefault(job.model, Refused(job.options, model.choices)).problems
            known += [x for x in result.problems if x not in known]
    return refused


def _entry(result: ModelResult, job: Job, outcome: Outcome) -> ReportEntry:
    return ReportEntry(
        result.name,
        job.model,
        job.weights,
        job.options if outcome.options is None else outcome.options,
        result.result,
        outcome.details or {},
        result.problems,
    )
