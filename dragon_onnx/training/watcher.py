"""Follow a solver that runs in another process, and export each snapshot once it is whole."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from dragon_onnx import files
from dragon_onnx.api import arguments
from dragon_onnx.api.options import ModelOptions
from dragon_onnx.errors import Error, ModelError, refusal
from dragon_onnx.files import PathLike
from dragon_onnx.formats import checkpoints, textproto
from dragon_onnx.frontends.caffe import solver as solvers
from dragon_onnx.frontends.caffe.blobs import read_stored
from dragon_onnx.frontends.caffe.source import CaffeSource
from dragon_onnx.frontends.lowering import lower
from dragon_onnx.training.hook import Signature, SnapshotHook, signature_of

POLL_SECONDS = 0.5
SETTLE_SECONDS = 2.0  # how long a snapshot without a solver state must have been left alone

logger = logging.getLogger(__name__)


def watch(
    solver: PathLike,
    out_dir: PathLike,
    *,
    deploy: PathLike | None = None,
    once: bool = False,
    **options: Any,
) -> Iterator[Path]:
    """Export a Caffe solver's snapshots as they appear, and yield each file that is written.

    Snapshots whose export is already in `out_dir` are passed over. `deploy` is the net to export;
    by default, the solver's own. A failed export is logged. With `once`, it ends when nothing is
    left to do, and then raises the first such failure. The options are `SnapshotHook`'s.
    """
    paths = arguments.path(solver, "solver"), arguments.path(out_dir, "out_dir")
    return _Watcher(*paths, deploy, options).run(once)


class _Watcher:
    def __init__(
        self, solver: Path, folder: Path, deploy: PathLike | None, options: dict[str, Any]
    ) -> None:
        entries = textproto.parse(files.map_file(solver)[:], str(solver))
        if not solvers.is_solver(entries):
            raise ModelError(
                f"{solver} is not a solver's file", "Name the net with --deploy, after the solver."
            )
        written = str(textproto.to_plain(entries).get("snapshot_prefix", solver.stem))
        # Given a folder, Caffe's master branch names the snapshots after the solver's file.
        prefixes = [Path(written), Path(written, solver.stem)]
        self.places = [
            (place.parent, place.name)
            for prefix in prefixes
            for place in solvers.places(prefix, solver)
        ]
        self.places += [
            (place, "") for place in solvers.places(Path(written), solver) if written.endswith("/")
        ]
        self.strict = options.pop("strict", False)
        self.hook = SnapshotHook(deploy or solver, folder, strict=True, **options)
        _check_net(deploy or solver, options)
        with files.writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
        self.prefix = written
        self.tried: dict[Path, Signature | None] = {}
        self.failures: list[Error] = []

    def run(self, once: bool) -> Iterator[Path]:
        deadline = time.monotonic() + 2 * SETTLE_SECONDS
        snapshots = self._snapshots()
        if once and not snapshots:
            logger.warning("no snapshots with the prefix %r were found", self.prefix)
        # Their exports would be deleted at once. Later ones count whatever their iteration,
        # since training may start again from 0.
        for _, path in snapshots[: -(self.hook._keep_last or 0)]:
            self.tried[path] = signature_of(path)
        while True:
            is_waiting = False
            for iteration, snapshot in self._due():
                if not _is_left_alone(snapshot):
                    is_waiting = True
                elif target := self._export(iteration, snapshot):
                    yield target
            if once and (not is_waiting or time.monotonic() > deadline):
                break
            logger.info("waiting for snapshots with the prefix %r", self.prefix)
            time.sleep(POLL_SECONDS)
        if self.failures:
            raise self.failures[0]

    def _snapshots(self) -> list[tuple[int, Path]]:
        found = (
            checkpoints.snapshots_in(folder).get(prefix)
            for folder, prefix in dict.fromkeys(self.places)
        )
        return [
            (n, path)
            for n, path in next(filter(None, found), {}).items()
            if n % self.hook._every == 0
        ]

    def _due(self) -> Iterator[tuple[int, Path]]:
        for iteration, snapshot in self._snapshots():
            now, exported = (
                signature_of(snapshot),
                signature_of(self.hook._target(iteration, snapshot)),
            )
            if (
                now is not None
                and now != self.tried.get(snapshot)
                and (exported is None or exported[2] < now[2])
            ):
                yield iteration, snapshot

    def _export(self, iteration: int, snapshot: Path) -> Path | None:
        self.tried[snapshot] = signature_of(snapshot)
        is_announced = _is_announced(snapshot)
        try:
            if not is_announced:
                read_stored(snapshot)
        except ModelError:
            logger.warning("%s is not whole; it is exported if it grows", snapshot)
            return None
        try:
            return self.hook(iteration, snapshot)
        except Error as error:
            if self.strict:
                raise
            logger.error("%s was not exported: %s", snapshot, error)
            self.failures = self.failures or [error]
            return None


def _check_net(net: PathLike, options: dict[str, Any]) -> None:
    """Say now what no snapshot could mend, since the first may be hours away."""
    own = {x.name: options[x.name] for x in fields(ModelOptions) if x.name in options}
    with ModelOptions(**own).opened(net, None) as (source, request):
        if not isinstance(source, CaffeSource):
            return  # a graph needs its weights to find its shapes
        lowered = lower(source, request)
    if general := [problem for problem in lowered.log.problems if problem.origin is None]:
        raise refusal(f"cannot convert {source.title}", general)
    # A layer may yet work with its weights, as one with an unknown filler does.
    if refused := [problem for step in lowered.steps for problem in step.refusals]:
        logger.warning("%s", refusal("the exports will probably fail", refused))


def _is_announced(snapshot: Path) -> bool:
    """Caffe starts on the solver state only when it has closed the weights."""
    weights = signature_of(snapshot)
    state = signature_of(
        snapshot.with_name(".solverstate".join(snapshot.name.rsplit(".caffemodel", 1)))
    )
    return ".caffemodel" in snapshot.name and bool(weights and state and state[2] >= weights[2])


def _is_left_alone(snapshot: Path) -> bool:
    signature = signature_of(snapshot)
    return _is_announced(snapshot) or bool(
        signature and abs(time.time() - signature[2] / 1e9) > SETTLE_SECONDS
    )
