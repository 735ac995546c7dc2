"""Write an export and verify it. A large one is written and loaded while the source model runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing

from dragon_onnx.core.background import alongside
from dragon_onnx.pipeline.delivery import Target, staged
from dragon_onnx.pipeline.export import Export
from dragon_onnx.verify.exported import Verification, verify_export
from dragon_onnx.verify.runtimes import Runtime
from dragon_onnx.verify.trial import watched
from dragon_onnx.verify.written import WrittenFile

LEAST_BYTES_TO_OVERLAP = 1 << 25


def deliver_verified(export: Export, target: Target, runtimes: Sequence[Runtime]) -> Verification:
    assembly = export.assembly
    with ExitStack() as stack:

        def write() -> list[WrittenFile]:
            path = stack.enter_context(staged(assembly, target, checked=True))
            return [stack.enter_context(closing(WrittenFile(path, assembly, x))) for x in runtimes]

        def write_and_load() -> list[WrittenFile]:
            files = write()
            files[0].load(x.name for x in watched(export.lowered.graph, assembly.computed))
            return files

        if assembly.nbytes < LEAST_BYTES_TO_OVERLAP:
            trials = export.trials
            return verify_export(write(), export.optimized, trials)
        files = alongside(lambda: export.trials, write_and_load)
        return verify_export(files, export.optimized, export.trials)
