"""Run a file that the user has named, with stand-ins for its framework."""

from __future__ import annotations

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing.proxy import NumPy
from dragon_onnx.tracing.refusals import place, running_user_code
from dragon_onnx.usercode.importer import Importer
from dragon_onnx.usercode.python2 import Python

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
    def run(self, path: Path) -> dict[str, Any]:
        self._execute(ModuleSpec(_NAME, None, origin=str(path)))
        return vars(self._modules[_NAME])


def run_file(path: Path, stand_ins: Mapping[str, ModuleType], python: Python) -> dict[str, Any]:
    """Return the file's globals. It can import the modules beside it.

    If it fails for want of a package, it runs again with an `Absent` one.
    """
    modules, numpy = dict(stand_ins), NumPy(wraps=False)
    with running_with_lines():
        while True:
            try:
                with (importer := _FileImporter([path.parent], modules, numpy, python)):
                    return importer.run(path)
            except ModuleNotFoundError as error:
                if not error.name or "." in error.name or error.name in modules:
                    raise
                modules[error.name] = Absent(error.name)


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
            if not where or ", line " in problem.message:
                raise
            raise type(error)(problem.message + where, problem.hint, problem.code) from error
