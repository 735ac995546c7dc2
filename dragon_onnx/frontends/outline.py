"""Outlines: summaries of a folder's files, by which nets are paired with their weights."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dragon_onnx.lowering.source import Request, Source

if TYPE_CHECKING:
    from dragon_onnx.frontends.frontend import Frontend

# Reads the file that is being outlined, without weights and without running any of its code.
Reader = Callable[[], AbstractContextManager[tuple[Source, Request]]]
Shapes = tuple[tuple[int, ...], ...]
# The shapes of a layer's weights. Where an input's size is unknown: one size that they must have,
# or nothing at all.
Need = Shapes | int | None

_NAME = re.compile(r"""\bname["']?\s*:\s*["']?([^"'\s,}]+)""")


@dataclass(eq=False)
class Outline:
    path: Path
    names: frozenset[str] = frozenset()  # of layers; they only rank pairs that fit
    # The survey of the folder fills in these two.
    frontend: Frontend[Any] | None = field(default=None, init=False)  # None if the file is damaged
    stem: str = field(default="", init=False)

    @cached_property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\d+|[^\W\d_]+", self.stem.casefold()))


@dataclass(eq=False)
class ModelOutline(Outline):
    """A model that holds its own weights."""


@dataclass(eq=False)
class WeightsOutline(Outline):
    holds: Mapping[str, Shapes | None] = field(default_factory=dict)
    has_net: bool = False  # so it can be converted by itself
    is_damaged: bool = False
    may_be_data: bool = False  # so nothing is said if no net fits it
    kinds: frozenset[str] = field(default=frozenset(), init=False)  # see Frontend.weights_kind


@dataclass(eq=False)
class DeferredOutline(Outline):
    """Weights that are costly to outline, which is done only if a net may want them."""

    outline: Callable[[], WeightsOutline] = field(kw_only=True)


@dataclass(eq=False)
class NetOutline(Outline):
    needs: Mapping[str, Need] = field(default_factory=dict)
    required: frozenset[str] = frozenset()  # the others have fillers, or may have no weights
    # Its weights load in order. The keys of `needs` then stand for sizes, and must match exactly.
    is_ordered: bool = False
    is_for_training: bool = False
    is_unread: bool = False  # `needs` has every name in its text
    takes_examples: bool = False  # of its inputs, from a file of weights
    stands_for: frozenset[Path] = frozenset()  # other nets, which are read through this one


def names_in(text: bytes | str) -> frozenset[str]:
    """Return every `name` of a text protobuf, JSON or YAML, even if it does not parse."""
    return frozenset(_NAME.findall(decoded(text)))


def decoded(text: bytes | str) -> str:
    return text.decode(errors="replace") if isinstance(text, bytes) else str(text)


def unread_net(path: Path, text: bytes, is_ordered: bool = False) -> NetOutline:
    names = names_in(text)
    return NetOutline(path, names, dict.fromkeys(names), is_ordered=is_ordered, is_unread=True)


def squeezed(shapes: Iterable[Iterable[int]]) -> Shapes:
    """Drop the axes of length 1, since old files pad every shape to four axes."""
    return tuple(tuple(int(size) for size in shape if size != 1) for shape in shapes)


def nameless(shapes: Iterable[Iterable[int]]) -> dict[str, None]:
    """Key weights that load in order by their sizes, whatever the order of their axes."""
    counts = Counter(tuple(sorted(shape)) for shape in squeezed(shapes) if shape)
    return {f"{shape} {nth}": None for shape, count in counts.items() for nth in range(count)}
