"""The last stages, for any model: check it, write it, verify the file, and rename it into place."""

from __future__ import annotations

import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from dragon_onnx.core.background import run_concurrently
from dragon_onnx.export import writer
from dragon_onnx.export.assemble import Assembly
from dragon_onnx.export.translate import translate
from dragon_onnx.export.writer import check
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import ONNX_FILE
from dragon_onnx.pipeline.export import Export
from dragon_onnx.verify.against import require_export_agrees
from dragon_onnx.verify.per_operator import Work, operator_tests
from dragon_onnx.verify.runtimes import Runtime
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import TestCase
from dragon_onnx.verify.verification import Verification, verify_export

logger = logging.getLogger(__name__)

Verdict = TypeVar("Verdict")

LEAST_BYTES_TO_OVERLAP = 1 << 25


@dataclass(frozen=True)
class Destination:
    """Where a model goes. Without a path, it stays in memory."""

    path: Path | None
    external: bool  # its weights go into a file of their own

    @classmethod
    def checked(cls, path: Path | None, external: bool, sources: Sequence[Path]) -> Destination:
        """Return the destination, after checking that it would not replace an input file."""
        if path is not None:
            files.check_target(path, sources, ONNX_FILE)
            if external:
                writer.check_data_file(path, sources)
        return cls(path, external)

    @property
    def data_file(self) -> Path | None:
        return writer.data_file_of(self.path) if self.path and self.external else None


def deliver(
    assembly: Assembly, destination: Destination, verify: Callable[[Path], Verdict] | None
) -> Verdict | None:
    """Write the model, call `verify` on the file, and replace the destination if both succeed."""
    if destination.path is None and verify is None:
        return None
    with staged(assembly, destination, checked=verify is not None) as path:
        return None if verify is None else verify(path)


@contextmanager
def staged(assembly: Assembly, destination: Destination, *, checked: bool) -> Iterator[Path]:
    """Yield the written file, which replaces the destination if the block succeeds."""
    if checked:
        check(assembly)
    logger.info("writing")
    with ExitStack() as stack:
        if (path := destination.path) is None:
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="dragon-onnx-"))
            path = Path(folder, "model.onnx")
        yield stack.enter_context(writer.staged(assembly, path, destination.external))


def write_verified(
    export: Export, destination: Destination, runtimes: Sequence[Runtime]
) -> Verification:
    assembly = export.assembly
    opset, declared = assembly.model.opset_import[0].version, assembly.computed.values()
    alike = partial(
        translate,
        opset=opset,
        title="an operator by itself",
        targets=export.targets,
        simplify=export.optimized is not export.lowered.graph,
    )
    with ExitStack() as stack:

        def write() -> list[Session]:
            path = stack.enter_context(staged(assembly, destination, checked=True))
            sessions = (Session(path, export.tensors, x, declared) for x in runtimes)
            return [stack.enter_context(closing(session)) for session in sessions]

        def write_and_load() -> list[Session]:
            sessions = write()
            sessions[0].load(x.name for x in export.watched(export.lowered.graph))
            return sessions

        @cache
        def run_reference() -> tuple[list[TestCase], Work]:
            test_cases = [x.of(export.watched(x.graph)) for x in export.test_cases]
            return test_cases, operator_tests(export.optimized)

        if assembly.nbytes < LEAST_BYTES_TO_OVERLAP:
            run_reference()
            sessions = write()
        else:
            sessions = run_concurrently(run_reference, write_and_load)
        test_cases, operators = run_reference()
        verification = verify_export(sessions, operators, alike, test_cases)
        for agreement in export.agreements:
            require_export_agrees(agreement, sessions)
            verification = replace(verification, against=agreement.summary())
        return verification
