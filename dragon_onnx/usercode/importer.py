"""Import a layer's module in isolation: nothing enters `sys.modules` or `sys.path`.

The modules get an `__import__` of their own, which returns the stubs for the frameworks and the
proxy for NumPy. So a real Dragon in the same process, and other threads, are not affected.
"""

from __future__ import annotations

import builtins
import logging
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.tracing.proxy import NumPy
from dragon_onnx.usercode.python2 import Python

PACKAGE_FOLDERS = ("site-packages", "dist-packages")

logger = logging.getLogger(__name__)


class Importer:
    def __init__(
        self,
        folders: Sequence[Path],
        stubs: Mapping[str, ModuleType],
        numpy: NumPy,
        python: Python | None = None,
    ) -> None:
        self._named = [str(x.absolute()) for x in folders]  # Python keeps a finder for each text
        # Installed packages, such as NumPy, are imported as usual, even if their folder is named.
        self._folders = [x for x in self._named if not _holds_installed_packages(Path(x))]
        self._modules = dict(stubs)
        self._stubs = frozenset(stubs)
        self._numpy = numpy
        self._path_before = list(sys.path)
        self._python = python or Python(3)
        own = {"__import__": self._import, "print": _print_to_log}
        self._builtins = {**vars(builtins), **self._python.builtins(), **own}

    def __enter__(self) -> Importer:
        return self

    def __exit__(self, *_: object) -> None:
        for folder in self._added_folders():
            sys.path.remove(folder)

    def _added_folders(self) -> list[str]:
        """Return those that the layer's code has put on `sys.path`, to find its helpers."""
        return [folder for folder in sys.path if folder not in self._path_before]

    def layer_class(self, module_name: str, class_name: str) -> Any:
        """Import a layer's class. The model names it, so only the user's folders are searched."""
        if module_name == "__main__" and self._main_defines(class_name):
            return getattr(sys.modules[module_name], class_name)  # loading would start it again
        if not self._adopt_from_named_folders(module_name.partition(".")[0]):
            raise ModelError(
                f"its module {module_name!r} is not in a folder that was named",
                "Name the folder that holds it with --python-path.",
                code=Code.CODE_FAILED,
            )
        module = self._load(module_name)
        if not hasattr(module, class_name):
            raise ModelError(
                f"the module {module_name!r} has no class {class_name!r}", code=Code.CODE_FAILED
            )
        return getattr(module, class_name)

    def _main_defines(self, class_name: str) -> bool:
        """Whether a notebook, or a running script in a named folder, defines the class."""
        main = sys.modules["__main__"]
        found, file = getattr(main, class_name, None), getattr(main, "__file__", None)
        is_named = file is None or Path(file).resolve().parent in (
            Path(folder).resolve() for folder in self._named
        )
        return is_named and isinstance(found, type) and found.__module__ == "__main__"

    def _adopt_from_named_folders(self, top: str) -> bool:
        is_eligible = top not in ("", "__main__", *self._stubs)
        spec = PathFinder.find_spec(top, self._named) if is_eligible else None
        if spec is None or self._is_own(top):
            return spec is not None
        # A mere folder must not lead to an installed package of its name.
        if spec.loader is None and PathFinder.find_spec(top, self._folders):
            return False
        self._execute(spec)
        return True

    def _is_own(self, top: str) -> bool:
        if top in self._modules:
            return True
        spec = PathFinder.find_spec(top, self._folders)
        if spec is None and top not in sys.modules:
            spec = PathFinder.find_spec(top, self._added_folders())
        # A mere folder, such as one of data, must not hide an installed package.
        return spec is not None and (
            spec.loader is not None
            or not (
                top in sys.modules
                or top in sys.stdlib_module_names
                or PathFinder.find_spec(top, self._path_before)
            )
        )

    def _load(self, name: str) -> ModuleType:
        if name not in self._modules:
            parent_name, _, last = name.rpartition(".")
            parent = self._load(parent_name) if parent_name else None
            if name.partition(".")[0] in self._stubs:
                self._modules[name] = getattr(parent, last)
            elif name not in self._modules:
                folders = [*self._folders, *self._added_folders()]
                folders = folders if parent is None else list(getattr(parent, "__path__", ()))
                # By its last part alone, or the finder would look for the parent in sys.modules.
                if (spec := PathFinder.find_spec(last, folders)) is None:
                    raise ModuleNotFoundError(f"No module named {name!r}", name=name)
                self._execute(spec, name, [str(Path(folder, last)) for folder in folders])
            if parent is not None:
                setattr(parent, last, self._modules[name])
        return self._modules[name]

    def _execute(self, spec: ModuleSpec, name: str = "", folders: Sequence[str] = ()) -> None:
        name = name or spec.name
        is_package = spec.submodule_search_locations is not None
        if spec.origin and not spec.origin.endswith(".py") and spec.loader:  # compiled code
            self._modules[name] = module_from_spec(spec)
            spec.loader.exec_module(self._modules[name])
            return
        module = self._modules[name] = ModuleType(name)
        module.__package__ = name if is_package else name.rpartition(".")[0]
        if is_package:
            module.__path__ = (
                [str(Path(spec.origin).parent)]
                if spec.origin
                else list(folders or spec.submodule_search_locations or ())
            )
        if spec.origin:
            vars(module).update(__file__=spec.origin, __builtins__=self._builtins)
            exec(self._python.compile(Path(spec.origin).read_bytes(), spec.origin), vars(module))

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        package = (globals or {}).get("__package__")
        top = name.partition(".")[0]
        if level:
            name = resolve_name("." * level + name, package)
            top = name.partition(".")[0]
        elif self._python.version == 2 and self._is_beside(top, package):
            name, top = f"{package}.{name}", f"{package}.{top}"
        elif not self._is_own(top):
            module = builtins.__import__(name, fromlist=fromlist or ())
            if name == "yaml":
                return _with_old_load(module)
            return self._python.module(self._numpy.stand_in_for(module))
        module = self._load(name)
        for item in fromlist or ():
            if item != "*" and not hasattr(module, item) and hasattr(module, "__path__"):
                self._load(f"{name}.{item}")
        return module if fromlist else self._modules[top]

    def _is_beside(self, name: str, package: str | None) -> bool:
        """Whether a module is in the importer's own package, where Python 2 looks first."""
        folders = getattr(self._modules.get(package or ""), "__path__", None)
        spec = PathFinder.find_spec(name, folders) if folders else None
        return spec is not None and spec.loader is not None


def _holds_installed_packages(folder: Path) -> bool:
    real = folder.resolve()
    return real.name in PACKAGE_FOLDERS and any(Path(x).resolve() == real for x in sys.path)


def _print_to_log(*values: Any, file: Any = None, **keywords: Any) -> None:
    """A `print` that logs: the code runs several times, and standard output may be JSON."""
    if file in (None, sys.stdout, sys.stderr):
        logger.debug("the layer prints: %s", " ".join(map(str, values)))
    else:
        print(*values, file=file, **keywords)


def _with_old_load(yaml: Any) -> ModuleType:
    """Give `yaml.load` a default loader, as before PyYAML 6. It builds tuples, but runs no code."""
    twin = ModuleType(yaml.__name__)
    vars(twin).update(vars(yaml), load=lambda text, Loader=yaml.FullLoader: yaml.load(text, Loader))
    return twin
