"""The forks of Caffe. Every `Fork` in a module of this package is known."""

from __future__ import annotations

from difflib import get_close_matches
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from dragon_onnx.core.errors import UsageError, quoted
from dragon_onnx.frontends.caffe import layers as _layers  # noqa: F401  (it fills BVLC's table)
from dragon_onnx.frontends.caffe.fork import BVLC, Fork


@cache
def known_forks() -> tuple[Fork, ...]:
    """Return BVLC Caffe, then its forks by name."""
    modules = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
    found = {x for module in modules for x in vars(module).values() if isinstance(x, Fork)}
    return BVLC, *sorted(found - {BVLC}, key=lambda fork: fork.name.lower())


def fork_named(name: str) -> Fork:
    forks = {fork.name.lower(): fork for fork in known_forks()}
    wanted = name.lower().rpartition("github.com/")[2].strip("/ ").removesuffix(".git")
    if wanted in forks:
        return forks[wanted]
    near = [x.name for key, x in forks.items() if wanted in (*key.split("/"), x.about.lower())]
    near = near or [forks[key].name for key in get_close_matches(wanted, forks, 1, 0.8)]
    hint = f"Did you mean {quoted(near)}?" if near else "Name the one that has its layers."
    raise UsageError(f"the fork {name!r} is not known", f"{hint} `dragon-onnx ops` lists them.")
