"""Convert one model of a folder, and keep a record so that a later run can skip it."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragon_onnx.core import arguments
from dragon_onnx.core.errors import Error, ModelError, OutputError, as_internal_errors
from dragon_onnx.core.problems import Code
from dragon_onnx.export.writer import data_file_of
from dragon_onnx.formats import files
from dragon_onnx.formats.onnx_file import metadata_of
from dragon_onnx.frontends.loading import files_of
from dragon_onnx.pipeline.dependencies import Reads, states_of
from dragon_onnx.pipeline.fingerprint import KEY, digest_of, fingerprint
from dragon_onnx.pipeline.options import ExportOptions
from dragon_onnx.pipeline.reading import ignoring_inapplicable_options
from dragon_onnx.pipeline.target import Checks, kept_files
from dragon_onnx.samples import recordings
from dragon_onnx.samples.test_data import DATA_SET
from dragon_onnx.tools.batch import checksums
from dragon_onnx.tools.batch.scan import RECORDS
from dragon_onnx.tools.report.entries import Details, convert_with_details

MARK = "dragon_onnx.folder"  # in the metadata of an export that a later run may replace
_MOVE_IT = "Move or delete that file, or choose another output folder."
_ALLOWING_CODE = ("python_path", "plugins", "custom_objects")


def _record_in(file: Path) -> dict[str, Any]:
    """Read a record. One that is missing or damaged only causes another conversion."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(file.read_bytes())
        if stored["checksum"] == digest_of([], json.dumps(stored["record"])):
            return stored["record"] if "name" in stored["record"] else {}
    return {}


def recorded_exports(out_dir: Path) -> Iterator[Path]:
    """Yield the exports that any run has written there, and that still exist."""
    for record in filter(None, map(_record_in, (out_dir / RECORDS).glob("*.json"))):
        yield from filter(Path.is_file, [out_dir / record["name"]])


@dataclass(frozen=True)
class Outcome:
    result: dict[str, Any] | None = None
    details: Details | None = None
    error: Error | None = None
    options: Mapping[str, Any] | None = None  # that the error came with


@dataclass(frozen=True)
class Job:
    model: Path
    weights: Path | None
    named: Sequence[Path]  # the files that the model names
    out_dir: Path
    name: Path  # of the export, below `out_dir`
    options: Mapping[str, Any]
    shared: str  # the fingerprint of the files that all models depend on

    @property
    def path(self) -> Path:
        return self.out_dir / self.name

    @property
    def _record_file(self) -> Path:
        digest = hashlib.sha256(os.fsencode(self.name.as_posix())).hexdigest()
        return self.out_dir / RECORDS / f"{digest[:24]}.json"

    def _sources(self) -> list[Path]:
        own = filter(None, [self.model, self.weights])
        expected = recordings.files_of(self.options["expect"]) if "expect" in self.options else []
        return [*(file for path in own for file in files_of(path)), *self.named, *expected]

    def _stamp(self) -> str:
        own = self._sources()
        more = [self.shared, *(x.name for x in own)]
        if self.options.get("target"):  # its toolchain may have been installed since
            more.append(str(Checks.of(ExportOptions.among(self.options)).not_run))
        return fingerprint(own, {**self.options, "": more})

    def _written(self) -> str:
        written = self.path, data_file_of(self.path), *kept_files(self.path)
        return digest_of([x for x in written if x.exists()])

    def _sample(self) -> str:
        folder = self.options.get("save_sample")
        return digest_of(sorted(Path(folder, DATA_SET).glob("*put_*.pb")) if folder else [])

    def _code_paths(self) -> list[Path]:
        return [x for key in _ALLOWING_CODE for x in arguments.paths(self.options.get(key))]

    def _surroundings(self, states: dict[str, str]) -> list[Any]:
        """Return the states of the files that code read, and the location that it ran in."""
        return [states, [str(x.resolve()) for x in (Path(), *self._code_paths()) if states]]

    def _keep(self, record: dict[str, Any]) -> None:
        stored = {"record": record, "checksum": digest_of([], json.dumps(record))}
        with files.replacing(self._record_file) as scratch:
            scratch.write_text(json.dumps(stored), "utf-8")

    def finished(self) -> Outcome | None:
        """Return an earlier run's result, if neither its sources nor its export have changed."""
        record = _record_in(self._record_file)
        with suppress(Error, OSError):
            if record and self._is_current(record):
                return Outcome(record["result"] | self._places(record["result"]), record["details"])
        return None

    def _is_current(self, record: dict[str, Any]) -> bool:
        surroundings = record.get("surroundings")  # missing if they are not known
        return bool(
            surroundings
            and (record["stamp"], record["written"]) == (self._stamp(), self._written())
            and record["sample"] == self._sample()
            and surroundings == self._surroundings(states_of(surroundings[0]))
        )

    def _places(self, result: dict[str, Any]) -> dict[str, Any]:
        """Return the result's current paths, since either folder may have been moved."""
        own: dict[str, Any] = {"output": str(self.path)}
        own |= {"weights": str(self.weights)} if self.weights else {}
        if result.get("target"):
            own["target"] = result["target"] | {"files": list(map(str, kept_files(self.path)))}
        data = str(data_file_of(self.path)) if result["external_data"] else None
        return own | {"external_data": data}

    def run(self) -> Outcome:
        details, idle = Details(), set[str]()
        try:
            with (
                as_internal_errors(),
                files.writing(self.path),
                ignoring_inapplicable_options() as idle,
            ):
                return self._convert(self.options, Reads([*self._sources(), self.path]), details)
        except MemoryError:
            message = "there is not enough memory for this model"
            return Outcome(error=ModelError(message, "Try --jobs 1.", Code.ABOVE_LIMIT))
        except Error as error:
            options = {key: x for key, x in self.options.items() if key not in idle}
            return Outcome(None, details, error, options)

    def _convert(self, options: Mapping[str, Any], reads: Reads, details: Details) -> Outcome:
        self._require_own_export()
        stamp, name = "", self.name.as_posix()
        with suppress(ModelError):  # the conversion gives a better message
            stamp = self._stamp()
        own = {KEY: stamp, MARK: name, checksums.KEY: checksums.BLANK}
        options = {**options, "metadata": {**(options.get("metadata") or {}), **own}}
        with reads:
            result = convert_with_details(
                self.model, self.weights, self.path, options, details
            ).as_dict()
        checksums.fill_in(self.path)
        record: dict[str, Any] = {"name": name, "stamp": stamp, "written": self._written()}
        record["sample"] = self._sample()
        if "against" in options:
            record["surroundings"] = None  # nothing shows whether that framework has changed
        elif not (self._code_paths() and reads.include_code()):
            record["surroundings"] = self._surroundings({})
        elif reads.are_complete():
            record["surroundings"] = self._surroundings(reads.states)
        self._keep(record | {"result": result, "details": details})
        return Outcome(json.loads(json.dumps(result)), details)

    def _require_own_export(self) -> None:
        path, data = self.path, self.path.with_name(f"{self.path.name}.data")
        if path.is_symlink():
            raise OutputError(f"{path} is a link, so it is not replaced", _MOVE_IT)
        record = _record_in(self._record_file)
        if not path.exists() or not path.stat().st_size:
            if data.exists() and not record:
                raise OutputError(f"{data} is not from convert-all, so it is kept", _MOVE_IT)
            return
        if record.get("written") == self._written() or checksums.is_unedited(path):
            return
        metadata = {}
        with suppress(ModelError):
            metadata = metadata_of(path)
        if not record and MARK not in metadata:
            raise OutputError(f"{path} is not from convert-all, so it is kept", _MOVE_IT)
        was = "was" if record or checksums.KEY in metadata else "may have been"
        raise OutputError(f"{path} {was} changed after its export, so it is kept", _MOVE_IT)
