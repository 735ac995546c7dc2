"""Run a file that the user has named, with stubs for its framework."""

from __future__ import annotations

import sys
import traceback
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from dragon_onnx.core.errors import ModelError, reword
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing.proxy import NumPy
from dragon_onnx.tracing.refusals import place, running_user_code
from dragon_onnx.usercode.importer import Importer
from dragon_onnx.usercode.python2 import Python
from dragon_onnx.usercode.scripts import run_the_rest

_NAME = "users_file"  # it hides no module, whatever the file is called


class Absent(ModuleType):
    """A package that is not installed, or a name in it. Code may import it, but not use it."""

    def __getattr__(self, name: str) -> Absent:
        if name.startswith("__"):
            raise AttributeError(name)
        return Absent(f"{self.__name__}.{name}")

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return (type(self.__name__, (), {"__new__": self}),)

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        package = self.__name__.partition(".")[0]
        raise ModelError(
            f"its code uses {self.__name__}, and {package} is not installed",
            f"Install {package}, or put it beside the file.",
            Code.MISSING_PACKAGE,
        )

    __bool__ = __eq__ = __ne__ = __str__ = __call__
    __hash__ = ModuleType.__hash__


class _FileImporter(Importer):
    def run(self, path: Path) -> None:
        self._execute(ModuleSpec(_NAME, None, origin=str(path)))

    @property
    def names(self) -> dict[str, Any]:
        return vars(self._modules[_NAME])

    def _import(self, name: str, *arguments: Any, **keywords: Any) -> Any:
        """Import a module. An installed package gets the stubs too, if its framework is missing."""
        try:
            return super()._import(name, *arguments, **keywords)
        except ModuleNotFoundError as error:
            top, missing = name.partition(".")[0], str(error.name).partition(".")[0]
            is_foreign = top and top not in self._modules and missing in self._stubs
            if not (is_foreign and self._adopt_from_sys_path(top)):
                raise
        return super()._import(name, *arguments, **keywords)

    def _adopt_from_sys_path(self, top: str) -> bool:
        """Load one installed package through this importer, but not the rest of site-packages."""
        spec = PathFinder.find_spec(top) or getattr(sys.modules.get(top), "__spec__", None)
        if spec is not None:
            self._execute(spec)
        return spec is not None


class ScriptGlobals(NamedTuple):
    """The globals that a file defined. If it failed, those in `lost` are missing."""

    names: dict[str, Any]
    failure: ModelError | None = None
    lost: Collection[str] = ()


def run_file(path: Path, stubs: Mapping[str, ModuleType], python: Python) -> ScriptGlobals:
    """Run a Python file, which can import the modules beside it."""
    modules = dict(stubs)
    while True:
        with (importer := _FileImporter([path.parent], modules, NumPy(wraps=False), python)):
            try:
                with running_with_lines():
                    importer.run(path)
                return ScriptGlobals(importer.names)
            except ModelError as error:
                cause = error.__cause__
                package = cause.name if isinstance(cause, ModuleNotFoundError) else None
                if not package or "." in package or package in modules:
                    return _after_failure(path, importer.names, python, error)
                modules[package] = Absent(package)


def _after_failure(
    path: Path, names: dict[str, Any], python: Python, error: ModelError
) -> ScriptGlobals:
    frames = traceback.extract_tb((error.__cause__ or error).__traceback__)
    line = next((frame.lineno for frame in frames if frame.filename == str(path)), None)
    if line is None:
        raise ModelError(
            f"the file is not valid Python: {error.__cause__ or error}",
            "Check that it is the right file, and that Python can run it.",
            Code.CODE_FAILED,
        ) from error

    def run(text: str) -> None:
        exec(python.compile(text.encode(), str(path)), names)

    try:
        return ScriptGlobals(
            names, error, run_the_rest(decode_source(path.read_bytes()), line, names, run)
        )
    except SyntaxError:  # it is Python 2
        raise error from None


def is_only_python2(path: Path) -> bool:
    def compiles(version: int) -> bool:
        try:
            Python(version).compile(path.read_bytes(), str(path))
        except ModelError:
            raise
        except Exception:  # the parser of Python 2 has errors of its own
            return False
        return True

    return not compiles(3) and compiles(2)


@contextmanager
def running_with_lines() -> Iterator[None]:
    """Report the code's own errors, and add the user's line to our refusals."""
    with running_user_code():
        try:
            yield
        except ModelError as error:
            problem, where = error._problems[0], place(traceback.extract_tb(error.__traceback__))
            if where and ", line " not in problem.message:
                reword(error, problem.message + where, problem.hint)
            raise
