"""onnxruntime, in which every export is verified."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from dragon_onnx.core import memory_tuning
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.graph import Array
from dragon_onnx.verify.probe import ProbedModel
from dragon_onnx.verify.runtimes.base import Runtime

_FATAL_ONLY = 4
_OPSET_OF_ALL_RELEASES = 21  # that we support


class OnnxRuntime(Runtime):
    name = module = package = "onnxruntime"

    def load(self, model: ProbedModel) -> Any:
        with memory_tuning.releasing_large_blocks():
            return session_of(model.outline(), model.folder)

    def run(self, loaded: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
        names = [output.name for output in loaded.get_outputs()]
        with memory_tuning.releasing_large_blocks():
            return dict(zip(names, map(_own, loaded.run(None, dict(feeds)))))

    def release(self, loaded: Any) -> None:
        vars(loaded).clear()  # it has no `close`, and on Windows its mappings lock the file

    def check_opset(self, opset: int) -> None:
        known = (n for n in range(opset, 0, -1) if n <= _OPSET_OF_ALL_RELEASES or _loads(n))
        if (highest := next(known)) < opset:
            raise UsageError(
                f"the installed onnxruntime cannot check opset {opset}: its highest is {highest}",
                f"Pass --opset {highest}, or upgrade onnxruntime.",
            )


def session_of(model: bytes, folder: Path | None = None, *, for_timing: bool = False) -> Any:
    """Create an InferenceSession. `folder` holds the model's external data."""
    import onnxruntime  # slow, and not needed without verification

    onnxruntime.disable_telemetry_events()  # the caller may have imported it before us
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    if for_timing:
        options.intra_op_num_threads = 1
    else:  # for a few runs, repacking the weights and pooling memory cost more than they save
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.disable_prepacking", "1")
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    if folder is not None:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, os.fsencode(folder))
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def _own(result: Any) -> Any:
    """Copy a result, since one that is a weight may be a view of the mapped file."""
    return np.array(result) if isinstance(result, np.ndarray) else result


@cache
def _loads(opset: int) -> bool:
    text = f'<ir_version: 8, opset_import: ["": {opset}]> g (float x) => (float y) {{ y = Neg(x) }}'
    model = onnx.parser.parse_model(text)
    model.ir_version = onnx.helper.find_min_ir_version_for(list(model.opset_import))
    try:
        session_of(model.SerializeToString())
    except Exception:
        return False
    return True
