"""Follow a solver that runs in another process, and export each snapshot once it is whole."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import Error, ModelError, refusal
from dragon_onnx.formats import files, snapshots, textproto
from dragon_onnx.formats.regions import Signature, signature_of, whole_file
from dragon_onnx.frontends.caffe.blobs import read_stored
from dragon_onnx.frontends.caffe.solver import Solver, is_solver
from dragon_onnx.frontends.caffe.source import CaffeSource
from dragon_onnx.lowering.lower import lower
from dragon_onnx.pipeline.dependencies import Reads
from dragon_onnx.pipeline.fingerprint import KEY, code_files, fingerprint, is_current
from dragon_onnx.pipeline.keywords import ConvertKeywords
from dragon_onnx.pipeline.options import ModelOptions
from dragon_onnx.pipeline.reading import opened
from dragon_onnx.training.hook import SnapshotHook

POLL_SECONDS = 0.5
SETTLE_SECONDS = 2.0  # how long a snapshot without a solver state must be unchanged

logger = logging.getLogger(__name__)


def watch(
    solver: PathLike,
    out_dir: PathLike,
    *,
    deploy: PathLike | None = None,
    once: bool = False,
    **options: Unpack[ConvertKeywords],
) -> Iterator[Path]:
    """Export a Caffe solver's snapshots as they appear, and yield each file that is written.

    A failed export is logged, and the watching goes on.

    Args:
        solver: The file that `caffe train` was given.
        out_dir: The folder to write to. An export there stays if the same files and options
            made it.
        deploy: The net to export; by default, the solver's own.
        once: Exports the snapshots that exist, stops, and then raises the first failure.
        **options: Those of `SnapshotHook`, such as `every` and `keep_last`, and of `convert`.
    """
    paths = arguments.path(solver, "solver"), arguments.path(out_dir, "out_dir")
    once = arguments.switch(once, "once", False)
    return _Watcher(*paths, deploy, dict(options)).run(once)


class _Watcher:
    def __init__(
        self, solver: Path, folder: Path, deploy: PathLike | None, options: dict[str, Any]
    ) -> None:
        entries = textproto.parse(bytes(whole_file(solver)), str(solver))
        if not is_solver(entries):
            raise ModelError(
                f"{solver} is not a solver's file", "Name the net with --deploy, after the solver."
            )
        written = str(textproto.to_plain(entries).get("snapshot_prefix", solver.stem))
        # Given a folder, Caffe's master branch names the snapshots after the solver's file.
        self.places = [
            place
            for path in Solver(solver, entries).places_of(Path(written))
            for place in ((path.parent, path.name), (path, solver.stem), (path, ""))
            if place[1] or written.endswith(("/", "\\"))
        ]
        self.strict = arguments.switch(options.pop("strict", None), "strict", False)
        self.hook = SnapshotHook(deploy or solver, folder, strict=True, **options)
        self.net = Path(deploy or solver)
        self.options = {k: v for k, v in self.hook._options.items() if v is not None}
        code = list(code_files(options))
        with Reads(code) as reads:
            self.files = [*_check_net(self.net, options), *code]
        if code:  # it may have read files of its own
            read = sorted(Path(name) for name, state in reads.states.items() if state)
            self.files += [x for x in read if x not in map(Path.absolute, self.files)]
        with files.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        self.prefix = written
        self.tried: dict[Path, list[Signature | None]] = {}
        self.partial: set[Path] = set()
        self.failures: list[Error] = []

    def run(self, once: bool) -> Iterator[Path]:
        deadline = time.monotonic() + 2 * SETTLE_SECONDS
        snapshots = self._snapshots()
        if once and not snapshots:
            logger.warning("no snapshots with the prefix %r were found", self.prefix)
        # Their exports would be deleted at once. Later ones count whatever their iteration,
        # since training may start again from 0.
        for iteration, path in snapshots[: -(self.hook._keep_last or 0)]:
            if not self.hook._target(iteration, path).exists():
                self.tried[path] = self._signatures(path)
        while True:
            # Asked before the pass: a snapshot may come to rest while others are exported.
            is_late = time.monotonic() > deadline
            waiting = []
            for iteration, snapshot in self._due():
                if not _is_left_alone(snapshot):
                    waiting.append(snapshot)
                elif target := self._export(iteration, snapshot):
                    yield target
            if once and (is_late or not waiting):
                break
            logger.info("waiting for snapshots with the prefix %r", self.prefix)
            time.sleep(POLL_SECONDS)
        if self.failures:
            raise self.failures[0]
        if unfinished := sorted({*self.partial, *waiting}):
            raise ModelError(
                f"{unfinished[0]} is not whole, so it was not exported",
                "If the solver is still writing it, try again. Otherwise it was cut short.",
            )

    def _snapshots(self) -> list[tuple[int, Path]]:
        found = (
            snapshots.snapshots_in(folder).get(prefix)
            for folder, prefix in dict.fromkeys(self.places)
        )
        return [
            (n, path)
            for n, path in next(filter(None, found), {}).items()
            if n % self.hook._every == 0
        ]

    def _signatures(self, snapshot: Path) -> list[Signature | None]:
        return list(map(signature_of, (snapshot, *self.files)))

    def _due(self) -> Iterator[tuple[int, Path]]:
        for iteration, snapshot in self._snapshots():
            if snapshot.exists() and self._signatures(snapshot) != self.tried.get(snapshot):
                yield iteration, snapshot

    def _export(self, iteration: int, snapshot: Path) -> Path | None:
        self.tried[snapshot] = self._signatures(snapshot)
        self.partial.discard(snapshot)
        try:
            if not _has_solver_state(snapshot):
                read_stored(snapshot)
        except ModelError:
            logger.warning("%s is not whole; it is exported if it grows", snapshot)
            self.partial.add(snapshot)
            return None
        try:
            stamp = fingerprint([snapshot, *self.files], self.options)
            if is_current(self.hook._target(iteration, snapshot), stamp):
                return None
            return self.hook._export(iteration, snapshot, None, **{KEY: stamp})
        except Error as error:
            if self.strict:
                raise
            logger.error("%s was not exported: %s", snapshot, error)
            self.failures = self.failures or [error]
            return None


def _check_net(net: PathLike, options: dict[str, Any]) -> list[Path]:
    """Check the net before the first snapshot, which may be hours away. Return its files."""
    with opened(net, None, ModelOptions.among(options)) as (source, request):
        if not isinstance(source, CaffeSource):
            return source.files  # a graph needs its weights to find its shapes
        lowered = lower(source, request)
    if general := [problem for problem in lowered.log.problems if problem.origin is None]:
        raise refusal(f"cannot convert {source.title}", general)
    # A layer may yet work with its weights, as one with an unknown filler does.
    if refused := [problem for step in lowered.steps for problem in step.refusals]:
        logger.warning("%s", refusal("the exports will probably fail", refused))
    return source.files


def _has_solver_state(snapshot: Path) -> bool:
    """Whether the solver state exists. Caffe writes it only after closing the weights."""
    weights = signature_of(snapshot)
    state = signature_of(
        snapshot.with_name(".solverstate".join(snapshot.name.rsplit(".caffemodel", 1)))
    )
    return ".caffemodel" in snapshot.name and bool(weights and state and state[2] >= weights[2])


def _is_left_alone(snapshot: Path) -> bool:
    signature = signature_of(snapshot)
    return _has_solver_state(snapshot) or bool(
        signature and abs(time.time() - signature[2] / 1e9) > SETTLE_SECONDS
    )
