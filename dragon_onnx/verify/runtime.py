"""onnxruntime, with its errors turned into ours."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import onnx

from dragon_onnx.errors import VerificationError
from dragon_onnx.graph import Array

_FATAL_ONLY = 4


class Session:
    def __init__(self, model: Path | bytes, folder: Path | None = None) -> None:
        """`folder` holds the external data of a model that is given as bytes."""
        import onnxruntime  # slow, and not needed without verification

        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # For one or two runs, repacking the weights and pooling memory cost more than they save.
        options.enable_cpu_mem_arena = False
        options.add_session_config_entry("session.disable_prepacking", "1")
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if folder is not None:
            key = "session.model_external_initializers_file_folder_path"
            options.add_session_config_entry(key, str(folder))
        with _failing_to("load"):
            source = model if isinstance(model, bytes) else str(model)
            self._session = onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])

    def run(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Return all the outputs by name."""
        names = [output.name for output in self._session.get_outputs()]
        with _failing_to("run"):
            return dict(zip(names, self._session.run(None, dict(feeds))))


@contextmanager
def _failing_to(verb: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise VerificationError(
            f"onnxruntime cannot {verb} the model: {' '.join(str(error).split())}",
            "If it lacks a kernel, try another --opset; --no-verify writes the model unchecked.",
        ) from error


def open_with_probes(path: Path, probes: Sequence[onnx.ValueInfoProto]) -> Session:
    """Open a file of our own with more outputs, without copying it.

    Protobuf merges messages that follow each other, so the outputs are appended while it loads.
    """
    with path.open("ab") as file:
        size = file.tell()
        try:
            if probes:
                file.write(
                    onnx.ModelProto(graph=onnx.GraphProto(output=probes)).SerializeToString()
                )
                file.flush()
            return Session(path)
        finally:
            file.truncate(size)
