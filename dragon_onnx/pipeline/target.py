"""The stage for `--target`: find its toolchain, check the file there, and keep what that makes."""

from __future__ import annotations

import json
import logging
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path

from dragon_onnx.core.errors import ModelError, UsageError
from dragon_onnx.core.problems import Code
from dragon_onnx.export import writer
from dragon_onnx.export.targets import NAMES, target_named
from dragon_onnx.export.targets.base import Target
from dragon_onnx.export.targets.refusals import check_options
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import metadata_of
from dragon_onnx.pipeline.export import Export
from dragon_onnx.pipeline.fingerprint import digest_of
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.witnesses import find_python
from dragon_onnx.verify.runtimes import RUNTIMES, Runtime, runtimes_named
from dragon_onnx.verify.toolchain import TargetResult, verify_in_toolchain

FILES_KEY = "dragon_onnx.target_files"

logger = logging.getLogger(__name__)


def forms_for(options: ExportOptions) -> list[Target]:
    """Return the targets whose forms the file takes: the one named, and those of its runtimes."""
    names = dict.fromkeys([options.target, *map(str.lower, options.runtimes)])
    return [target_named(name) for name in names if name and name in NAMES]


def kept_files(export: Path) -> dict[Path, str]:
    """Return the toolchain's files that were made with an export, each with its digest."""
    with suppress(ModelError, ValueError, AttributeError):
        digests = json.loads(metadata_of(export).get(FILES_KEY, "{}"))
        return {_beside(export, suffix): digest for suffix, digest in digests.items()}
    return {}


def _beside(export: Path, suffix: str) -> Path:
    is_onnx = export.suffix.lower() == ".onnx"
    return export.with_name((export.stem if is_onnx else export.name) + suffix)


@dataclass
class Checks:
    """Where an export will be run: in runtimes, and maybe in its target's toolchain."""

    runtimes: list[Runtime] = field(default_factory=list)
    target: Target | None = None
    python: str | None = None  # that has the toolchain
    is_python_named: bool = False
    not_run: str | None = None  # why the target is not run

    @classmethod
    def of(cls, options: ExportOptions) -> Checks:
        checks = cls(runtimes_named(options.runtimes) if options.verify else [])
        if options.target is not None:
            checks._find(target_named(options.target), options)
        for runtime in checks.runtimes:
            runtime.check_opset(options.opset_version)
        return checks

    def _find(self, target: Target, options: ExportOptions) -> None:
        self.target, toolchain = target, target.toolchain
        check_options(target, options.opset_version, options.precision)
        if options.target_python is not None:
            if toolchain is None:
                raise UsageError(
                    f"--target-python does not apply to {target.title}", "Leave it out."
                )
            self.python = find_python(options.target_python, "--target-python", "toolchain")
            self.is_python_named = True
        elif target.not_run or not options.verify:
            self.not_run = target.not_run or "--no-verify was given."
        elif toolchain is None:
            try:
                RUNTIMES[target.name].check_installed()
                self.runtimes = list(dict.fromkeys([*self.runtimes, RUNTIMES[target.name]]))
            except UsageError as error:
                self.not_run = f"{error.args[0]}. {error.problems[0].next_step}"
        elif all(map(find_spec, toolchain.modules)):
            self.python = sys.executable
        else:
            self.not_run = self._lacking("it is not installed")

    def _lacking(self, what: str) -> str:
        assert self.target is not None and self.target.toolchain is not None
        return (
            f"{what}. {self.target.toolchain.install} Then name that Python with --target-python."
        )

    def _files_beside(self, path: Path | None) -> dict[str, Path]:
        toolchain = self.target and self.target.toolchain
        return {x: _beside(path, x) for x in toolchain.suffixes} if toolchain and path else {}

    def check_files(self, path: Path | None, sources: Sequence[Path]) -> None:
        """Refuse to replace a file that the user did not name, unless we made it as it is."""
        for file in self._files_beside(path).values() if self.python and path else ():
            assert self.target is not None and path is not None
            if not file.exists():
                files.check_target(file, sources, files.Kind("", ()))
            elif not file.is_file() or kept_files(path).get(file) != digest_of([file]):
                raise UsageError(
                    f"{self.target.title}'s file would replace {file}, which was not made with "
                    f"{path.name}, or has been changed since",
                    "Choose another name with -o, or move that file away.",
                )

    @contextmanager
    def in_toolchain(self, export: Export, path: Path | None) -> Iterator[TargetResult | None]:
        """Check the verified export in its toolchain, whose files are kept if the block succeeds.

        The block writes the export to `path`.
        """
        with ExitStack() as stack:
            result = None if self.python is None else self._run(export, path, stack)
            if self.target is not None and result is None:
                checked_in = None if self.not_run else self.target.title
                result = TargetResult(self.target.name, checked_in, self.not_run)
                for file in filter(Path.exists, self._files_beside(path).values()):
                    export.warn(f"{file} was not made from this export")
            yield result

    def _run(self, export: Export, path: Path | None, stack: ExitStack) -> TargetResult | None:
        assert self.target is not None and self.python is not None
        logger.info("running %s", self.target.title)
        if writer.needs_external_data(export.assembly):
            raise ModelError(
                f"the model is above 2 GiB, too large to be checked in {self.target.title}",
                "Cut it into parts with --output and --input.",
                Code.ABOVE_LIMIT,
            )
        scratch = tempfile.TemporaryDirectory(prefix="dragon-onnx-", ignore_cleanup_errors=True)
        folder = Path(stack.enter_context(scratch))
        writer.write_model(export.assembly, folder / "model.onnx")
        try:
            result = verify_in_toolchain(
                self.target, self.python, folder, export.tensors, export.test_cases
            )
        except ImportError as error:
            if self.is_python_named:
                assert self.target.toolchain is not None
                raise UsageError(
                    f"{self.python} cannot run {self.target.title}: {error}",
                    self.target.toolchain.install,
                    Code.MISSING_PACKAGE,
                ) from error
            self.not_run = self._lacking(str(error))
            return None
        kept, digests = self._files_beside(path), {}
        for suffix, file in kept.items():
            copy = stack.enter_context(files.replacing(file))
            shutil.copyfile(folder / f"model{suffix}", copy)
            digests[suffix] = digest_of([copy])
        if digests:
            export.assembly.model.metadata_props.add(key=FILES_KEY, value=json.dumps(digests))
        return replace(result, files=list(map(str, kept.values())))
