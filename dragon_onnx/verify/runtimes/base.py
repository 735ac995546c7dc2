"""What verification needs of a runtime: to load a file, and to run it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any, ClassVar

import onnx

from dragon_onnx.core.errors import Error, UsageError, VerificationError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.verify.probe import ProbedModel

Run = Callable[[Mapping[str, Array]], dict[str, Array]]  # inputs to all the outputs, by name


class Runtime(ABC):
    name: ClassVar[str]  # also that of its extra
    module: ClassVar[str]
    package: ClassVar[str]  # that pip installs the module from

    @abstractmethod
    def load(self, model: ProbedModel) -> Any:
        """Return the runtime's own object for the model."""

    @abstractmethod
    def run(self, loaded: Any, feeds: Mapping[str, Array]) -> dict[str, Array]:
        """Return the outputs and the probes."""

    def release(self, loaded: Any) -> None:  # noqa: B027  (most runtimes hold no file)
        """Release the model's files, even while a traceback still refers to the object."""

    def check_installed(self) -> None:
        if find_spec(self.module) is None:
            raise UsageError(
                f"verifying in {self.name} needs the package {self.package}",
                f"Install the extra `{self.name}`, or run: pip install {self.package}",
                code=Code.MISSING_PACKAGE,
            )

    def check_opset(self, opset: int) -> None:  # noqa: B027
        """Refuse an opset that the runtime is known not to load."""

    @contextmanager
    def opened(self, model: ProbedModel) -> Iterator[Run]:
        """Load the model for the block. The runtime's errors become ours."""

        def run(feeds: Mapping[str, Array]) -> dict[str, Array]:
            with self._failing_to("run"):
                return self.run(loaded, feeds)

        with self._failing_to("load"):
            loaded = self.load(model)
        try:
            yield run
        finally:
            self.release(loaded)

    @contextmanager
    def _failing_to(self, verb: str) -> Iterator[None]:
        try:
            yield
        except (Error, NameError):
            raise
        except Exception as error:
            raise VerificationError(
                f"{self.name} cannot {verb} the model: {' '.join(str(error).split())}",
                "If it lacks a kernel, try another --opset; --no-verify writes it unchecked.",
                code=Code.RUNTIME_FAILED,
            ) from error


def self_contained(model: ProbedModel) -> tuple[bytes, list[str]]:
    """Return the model with its probes and all its weights, and the names of its outputs.

    It suits a runtime that finds external data only beside a file, or takes only some paths.
    """
    whole = onnx.load_model_from_string(model.path.read_bytes())
    onnx.load_external_data_for_model(whole, str(model.folder))
    whole.graph.output.extend(model.probes)
    return whole.SerializeToString(), [output.name for output in whole.graph.output]
