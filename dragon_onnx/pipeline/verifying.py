"""Write an export and verify it. A large one is written and loaded while the source model runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing

from dragon_onnx.core.background import alongside
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.output import Target, staged
from dragon_onnx.verify.runtimes import Runtime
from dragon_onnx.verify.session import Session
from dragon_onnx.verify.test_case import Trial
from dragon_onnx.verify.verification import Verification, verify_export

LEAST_BYTES_TO_OVERLAP = 1 << 25


def deliver_verified(export: Export, target: Target, runtimes: Sequence[Runtime]) -> Verification:
    assembly = export.assembly
    opset, declared = assembly.model.opset_import[0].version, assembly.computed.values()
    with ExitStack() as stack:

        def write() -> list[Session]:
            path = stack.enter_context(staged(assembly, target, checked=True))
            sessions = (Session(path, export.tensors, x, declared) for x in runtimes)
            return [stack.enter_context(closing(session)) for session in sessions]

        def write_and_load() -> list[Session]:
            sessions = write()
            sessions[0].load(x.name for x in export.watched(export.lowered.graph))
            return sessions

        def run_reference() -> list[Trial]:
            return [trial.of(export.watched(trial.graph)) for trial in export.trials]

        if assembly.nbytes < LEAST_BYTES_TO_OVERLAP:
            trials = run_reference()
            return verify_export(write(), export.optimized, opset, trials)
        sessions = alongside(run_reference, write_and_load)
        return verify_export(sessions, export.optimized, opset, run_reference())
