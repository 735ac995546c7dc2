"""A callable that exports a model from inside a training loop."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from typing_extensions import Unpack

from dragon_onnx.conversion import convert
from dragon_onnx.core import arguments
from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import UsageError
from dragon_onnx.export.translate import check_opset
from dragon_onnx.formats import files, snapshots
from dragon_onnx.formats.regions import Signature, signature_of
from dragon_onnx.pipeline.keywords import ConvertKeywords
from dragon_onnx.pipeline.options import split_options
from dragon_onnx.pipeline.target import Checks, kept_files

logger = logging.getLogger(__name__)

Solver = TypeVar("Solver")


class SnapshotHook:
    """Exports a model from a training loop.

    Call it with an iteration and the weights, to write `<out_dir>/<prefix>_iter_<N>.onnx`.

    Args:
        model: The net or graph to export, as for `convert`.
        out_dir: The folder to write to, which is made if need be.
        prefix: The start of each file's name. By default the snapshot's, or else the model's name.
        every: Exports only iterations that are multiples of this.
        keep_last: Keeps this many of the exports that the hook wrote, and deletes earlier ones.
        strict: Raises if an export fails. Otherwise that is logged, and training goes on.
        **options: Those of `convert`.
    """

    def __init__(
        self,
        model: Any,
        out_dir: PathLike,
        *,
        prefix: str | None = None,
        every: int = 1,
        keep_last: int | None = None,
        strict: bool = False,
        **options: Unpack[ConvertKeywords],
    ) -> None:
        # Check the options now, rather than at the first snapshot.
        exporting = split_options(options)[1]
        check_opset(exporting.opset_version)
        Checks.of(exporting)
        arguments.whole_number(every, "`every`", 1)
        strict = arguments.switch(strict, "strict", False)
        if keep_last is not None:
            arguments.whole_number(keep_last, "`keep_last`", 1)
        if prefix is not None and Path(prefix).name != prefix:
            raise UsageError(f"the prefix {prefix!r} must be a plain name; the folder is `out_dir`")
        self._model, self._folder = model, arguments.path(out_dir, "out_dir")
        self._prefix = prefix
        self._options: dict[str, Any] = dict(options)
        self._every, self._keep_last, self._strict = every, keep_last, strict
        self._written: dict[Path, dict[Path, Signature | None]] = {}  # oldest first

    def __call__(self, iteration: int, weights: Any = None) -> Path | None:
        """Export one iteration. `weights` is a snapshot's path, a workspace, or a dict of arrays.

        Returns the file that was written; None if the iteration was skipped or the export failed.
        """
        return self._guarded(iteration, lambda _: (weights, None))

    def attach(self, solver: Solver) -> Solver:
        """Export after each call of a pycaffe- or Dragon-style solver's `snapshot()`."""
        if not (hasattr(solver, "snapshot") and hasattr(solver, "iter")):
            raise UsageError(
                f"a solver has `snapshot()` and `iter`, but this {type(solver).__name__} has not",
                "Call the hook yourself, with the iteration and the weights.",
            )
        snapshot = solver.snapshot

        @wraps(snapshot)
        def snapshot_and_export(*words: Any, **keywords: Any) -> Any:
            result = snapshot(*words, **keywords)
            iteration = solver.iter() if callable(solver.iter) else solver.iter
            self._guarded(iteration, lambda number: _weights_of(solver, number, result))
            return result

        solver.snapshot = snapshot_and_export
        return solver

    def _guarded(
        self, iteration: Any, find_weights: Callable[[int], tuple[Any, str | None]]
    ) -> Path | None:
        try:
            number = arguments.whole_number(iteration, "the iteration", 0)
            return None if number % self._every else self._export(number, *find_weights(number))
        except Exception as error:
            if self._strict:
                raise
            logger.error("iteration %s was not exported: %s", iteration, error)
            return None

    def _target(self, iteration: int, weights: Any, prefix: str | None = None) -> Path:
        is_file = isinstance(weights, str | os.PathLike)
        stored = snapshots.prefix_and_iteration(Path(weights)) if is_file else None
        own = (
            Path(self._model).name.partition(".")[0]
            if isinstance(self._model, str | os.PathLike)
            else ""
        )
        prefix = self._prefix or prefix or (stored and stored[0]) or own or "model"
        return self._folder / f"{prefix}_iter_{iteration}.onnx"

    def _export(self, iteration: int, weights: Any, prefix: str | None, **stamps: str) -> Path:
        target = self._target(iteration, weights, prefix)
        with files.writing(self._folder):
            self._folder.mkdir(parents=True, exist_ok=True)
        metadata = {
            "dragon_onnx.iteration": iteration,
            **stamps,
            **(self._options.get("metadata") or {}),
        }
        options: dict[str, Any] = self._options | {"metadata": metadata}
        result = convert(self._model, weights, target, **options)
        self._written.pop(target, None)
        written = target, result.external_data, *kept_files(target)
        self._written[target] = {path: signature_of(path) for path in written if path}
        while self._keep_last is not None and len(self._written) > self._keep_last:
            old = self._written.pop(next(iter(self._written)))
            # If someone has replaced a file since, it is no longer ours.
            if all(signature_of(path) == signature for path, signature in old.items()):
                for path in old:
                    try:
                        path.unlink(missing_ok=True)
                    except OSError as error:  # the new export is there all the same
                        logger.warning("cannot delete %s: %s", path, error.strerror)
        return target


def _weights_of(solver: Any, iteration: int, returned: Any) -> tuple[Any, str | None]:
    """Prefer the file that the solver has just written to its live parameters."""
    if isinstance(returned, str | os.PathLike) and Path(returned).is_file():
        return returned, None
    settings = (getattr(solver, name, None) for name in ("param", "_param", "_proto"))
    prefix = Path(next(filter(None, (getattr(x, "snapshot_prefix", None) for x in settings)), ""))
    saved = snapshots.snapshots_in(prefix.parent).get(prefix.name, {}) if prefix.name else {}
    if iteration in saved:
        return saved[iteration], None
    params: Mapping[str, Any] = solver.net.params
    arrays = {name: [_array_of(blob.data) for blob in blobs] for name, blobs in params.items()}
    return arrays, prefix.name


def _array_of(data: Any) -> Any:
    """Return a blob's values: pycaffe has arrays, and Dragon has handles."""
    if hasattr(data, "get_value"):
        return data.get_value()
    return data.numpy() if hasattr(data, "numpy") else data
