"""The list of frontends, and the options that they declare. Nothing here imports NumPy.

A frontend's package has two modules: `options`, which is quick to import and names its class
`OPTIONS`, and `frontend`, which defines its `Frontend`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypedDict

from dragon_onnx.core.arguments import PathLike
from dragon_onnx.core.errors import UsageError
from dragon_onnx.core.options import Flag
from dragon_onnx.lowering.options import ReadOptions

if TYPE_CHECKING:
    from dragon_onnx.frontends.frontend import Frontend


@dataclass
class Frontends:
    """The registered frontends, which are imported only when they are iterated over."""

    packages: list[str]

    def __iter__(self) -> Iterator[Frontend[Any]]:
        return map(_frontend_in, self.packages)

    def options(self) -> list[type[ReadOptions]]:
        return [import_module(f"{package}.options").OPTIONS for package in self.packages]

    def flags(self) -> dict[str, Flag]:
        """Return the flags that frontends add to those that all take."""
        found = {key: flag for own in self.options() for key, flag in own.flags().items()}
        return {key: flag for key, flag in found.items() if key not in ReadOptions.flags()}


# The first that recognises a file reads it.
FRONTENDS = Frontends(
    [
        "dragon_onnx.frontends.darknet",
        "dragon_onnx.frontends.keras",
        "dragon_onnx.frontends.dragon",
        "dragon_onnx.frontends.caffe",
    ]
)


class FrontendKeywords(TypedDict, total=False):
    """The types of the frontends' own options, for a type checker."""

    fork: str | None
    batch_norm: str | None
    keras_version: str | None
    backend: str | None
    detections: str | None
    stages: Sequence[str] | None
    level: int | None
    stateless: bool
    python_path: PathLike | Sequence[PathLike] | None
    python2: bool
    python3: bool
    custom_objects: PathLike | Sequence[PathLike] | None


@cache
def _frontend_in(package: str) -> Frontend[Any]:
    from dragon_onnx.frontends.frontend import Frontend

    module = import_module(f"{package}.frontend")
    (own,) = (x for x in Frontend.__subclasses__() if x.__module__ == module.__name__)
    return own()  # type: ignore[abstract]


@dataclass(frozen=True, eq=False, init=False)
class AnyFrontendOptions(ReadOptions):
    """Options for a model whose frontend is not known yet. It takes every frontend's keywords.

    Subclasses must be declared with `init=False` too.
    """

    # The frontends' own options that were given. Each suits at least one frontend.
    specific: Mapping[str, Any] = field(default_factory=dict)

    def __init__(self, specific: Mapping[str, Any] | None = None, **keywords: Any) -> None:
        for key in super().flags():
            object.__setattr__(self, key, keywords.pop(key, None))
        given = {key: _checked(key, x) for key, x in {**(specific or {}), **keywords}.items()}
        object.__setattr__(self, "specific", {k: x for k, x in given.items() if x is not None})
        self.__post_init__()
        for own in FRONTENDS.options():  # refuse what contradicts itself
            own.among({k: x for k, x in self.specific.items() if takes(own, k, x)})

    def keywords(self) -> dict[str, Any]:
        return super().keywords() | dict(self.specific)

    @classmethod
    def flags(cls) -> dict[str, Flag]:
        return super().flags() | FRONTENDS.flags()


def takes(options: type[ReadOptions], keyword: str, value: Any) -> bool:
    """Whether a frontend has the option, and accepts the value: two may know different forks."""
    if keyword not in options.flags():
        return False
    try:
        options.checked(keyword, value)
    except UsageError:
        return False
    return True


def is_a_default(keyword: str, value: Any) -> bool:
    """Whether some frontend has the value as its default. Naming that is an error for none."""
    owners = (own for own in FRONTENDS.options() if takes(own, keyword, value))
    return any(own.checked(keyword, value) == own.checked(keyword, None) for own in owners)


def _checked(keyword: str, value: Any) -> Any:
    """Check a frontend's option; None is the default. A single value stays unresolved."""
    errors, is_default = [], False
    for own in FRONTENDS.options():
        if flag := own.flags().get(keyword):
            try:
                kept = own.checked(keyword, value)
            except UsageError as error:
                errors.append(error)
                continue
            if kept != own.checked(keyword, None):
                return kept if flag.collects else value
            is_default = True
    if is_default:
        return None
    raise errors[-1] if errors else TypeError(f"got an unexpected keyword argument {keyword!r}")
