"""Where real numbers come from: another interpreter, or a recording."""

from __future__ import annotations

import hashlib
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from dragon_onnx.core.errors import ModelError, UsageError, VerificationError, quoted
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.archives import write_npz
from dragon_onnx.frontends.registry import FRONTENDS
from dragon_onnx.lowering.source import Source
from dragon_onnx.pipeline.export import Subject
from dragon_onnx.pipeline.model_tensors import ModelTensors
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.recorder import process
from dragon_onnx.samples.recordings import read_recording, runs_in
from dragon_onnx.verify.against import Evidence, RealRun

logger = logging.getLogger(__name__)

_OWN_IMPORT = re.compile(r"^from dragon_onnx\S* import (\([^)]*\)|.*)\n", re.MULTILINE)
_MISMATCH_HINT = (
    "Check that the weights and the flags are those of that system. If it has its own version of "
    "the layer, supply that with --plugin."
)


Witness = Callable[[Subject], Evidence]


def script() -> str:
    """Return the script as one file: its common part, and each frontend's `runner.py`."""
    runners = (files(package) / "runner.py" for package in FRONTENDS.packages)
    parts = [files("dragon_onnx.recorder") / "script.py", *(x for x in runners if x.is_file())]
    texts = [_OWN_IMPORT.sub("", x.read_text("utf-8")) for x in parts]
    ending = 'if __name__ == "__main__":\n    main(sys.argv[1:])\n'
    return "# -*- coding: utf-8 -*-\n" + "\n\n".join([*texts, ending])


@contextmanager
def witness_for(options: ExportOptions) -> Iterator[Witness | None]:
    """Yield what `--against` or `--expect` names."""
    if options.against is None:
        yield None if options.expect is None else Recorded(options.expect, runs_in(options.expect))
        return
    command = find_python(options.against)
    with tempfile.TemporaryDirectory(prefix="dragon-onnx-", ignore_cleanup_errors=True) as folder:
        yield Interpreter(command, Path(folder), options.against_timeout)


def find_python(name: str, flag: str = "--against", needed: str = "framework") -> str:
    """A link stays unresolved, since a virtual environment's interpreter is one."""
    found = shutil.which(os.path.expanduser(name))  # noqa: PTH111  (Path would drop a leading ./)
    if found is None:
        raise UsageError(
            f"{flag} names {name}, which is not a program that can be run",
            f"Give the interpreter that has the {needed}, such as ENV/bin/python. If it needs "
            "arguments or variables, give a script that starts it.",
        )
    return found


@dataclass
class Interpreter:
    """A Python that has the real framework. Its results are kept, for other readings to use."""

    command: str
    folder: Path
    seconds: float

    def __call__(self, subject: Subject) -> Evidence:
        source, request, cases = subject.source, subject.request, subject.test_cases
        models = [ModelTensors(source, request, subject.sizes[x.graph]) for x in cases]
        models[0].require_own_form("the real framework")
        words = [*_files_of(source), *source.runner_arguments]
        words += [f"--output={name}" for name in request.outputs or source.outputs]
        paths = [self._feeds_file(own.feeds_of(case), words) for own, case in zip(models, cases)]
        runs = {str(x): str(x.with_suffix(".out")) for x in paths}
        if due := [pair for pair in runs.items() if not Path(pair[1]).exists()]:
            logger.info("running the real framework")
            job = {"runs": due, "inputs": list(source.inputs)}
            self.perform(
                [f"--format={source.format}", *words], job, lambda: Path(due[-1][1]).exists()
            )
        framework = read_recording(paths[0].with_suffix(".out")).framework or self.command

        def real_runs() -> Iterator[RealRun]:
            for own, case, path in zip(models, cases, paths):
                values = read_recording(path.with_suffix(".out"))
                named = values.renamed(list(source.inputs), source.outputs)
                run = own.run_of(named, framework, sent=case)
                if lacking := own.lacking(run):
                    raise VerificationError(
                        f"{framework} gives no result for {quoted(lacking)}",
                        "Choose tensors that it has, with --output.",
                    )
                if case is cases[0]:
                    own.require_an_output(run, named, framework)
                yield run

        return Evidence(framework, _MISMATCH_HINT, real_runs, framework, self.command)

    def _feeds_file(self, feeds: Mapping[str, Array], words: Sequence[str]) -> Path:
        digest = hashlib.sha256(ascii(words).encode())
        for name, x in feeds.items():
            digest.update(ascii((name, x.dtype, x.shape)).encode() + x.tobytes())
        path = self.folder / f"{digest.hexdigest()[:16]}.npz"
        write_npz(path, dict(feeds))
        return path

    def perform(
        self, arguments: Sequence[str], job: Mapping[str, Any], is_done: Callable[[], bool]
    ) -> None:
        """Run the script. It has succeeded if its files are there, however it then ends."""
        path = self.folder / "dragon_onnx_record.py"
        path.write_text(script(), "utf-8")
        (self.folder / "job.json").write_text(json.dumps({**job, "arguments": arguments}), "ascii")
        command = [self.command, str(path), "--job", "job.json"]
        try:
            status, words = process.run(command, self.folder, self.seconds)
        except OSError as error:
            raise UsageError(f"cannot start {self.command}: {error.strerror}") from error
        if is_done():
            return
        hint = (
            "Check that the model runs in that interpreter. `dragon-onnx record` writes the "
            "script, to try by hand."
        )
        if status is None:
            what = f"was stopped after {self.seconds:g} seconds"
            hint = "If it only needs longer, raise --against-timeout."
        elif status < 0:
            what = f"was ended by signal {-status}"
        else:
            what = f"failed with status {status}" if status else "ended without a result"
        said = f"Its last words: {words}" if words else "It printed nothing"
        raise ModelError(f"{self.command} {what}. {said}", hint, Code.FRAMEWORK_FAILED)


def _files_of(source: Source) -> list[str]:
    if source.model_file is None or source.has_weights_in_memory:
        raise UsageError(
            "--against needs the model and its weights as files, for the other interpreter to read",
            "Save them, or give recorded numbers with --expect.",
        )
    return [str(x.absolute()) for x in (source.model_file, source.weights_file) if x]


@dataclass(frozen=True)
class Recorded:
    path: Path
    runs: Sequence[Path]

    def __call__(self, subject: Subject) -> Evidence:
        source, graph, title = subject.source, subject.lowered.graph, str(self.path)
        own = ModelTensors(source, subject.request, subject.lowered)
        names = [*graph.inputs, *graph.outputs, *own.results, *own.constants, *source.inputs]
        framework = read_recording(self.runs[0]).framework

        def real_runs() -> Iterator[RealRun]:
            for path in self.runs:
                recording = read_recording(path, names)
                if recording.framework:
                    values = recording.renamed(list(source.inputs), source.outputs)
                else:
                    values = recording.renamed(list(graph.inputs), list(graph.outputs))
                of_export = not recording.framework and own.fits_export(values)
                run = own.run_of(values, title, of_export=of_export)
                own.require_an_output(run, values, title)
                if not recording.framework and (unknown := [x for x in values if x not in names]):
                    subject.warn(f"{title} has {quoted(unknown)}, which match no tensor")
                yield run

        hint = _MISMATCH_HINT
        if source.built_in and not framework:
            hint += " The file's inputs are fed to the export, before the steps that are built in."
        return Evidence(title, hint, real_runs, framework, file=title)
