"""What pairing goes by: the names and shapes that a net needs, and those that weights hold."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

CAFFE, DRAGON, KERAS = "Caffe", "Dragon", "Keras"  # the frontends, by the names of their classes

Shapes = tuple[tuple[int, ...], ...]
# The shapes of a layer's weights. Where an input's size is unknown: one size that they must have,
# or nothing at all.
Need = Shapes | int | None


@dataclass(eq=False)
class Found:
    path: Path
    family: str | None  # None if its content does not tell
    names: frozenset[str] = frozenset()  # of layers; they only rank pairs that fit

    @cached_property
    def folder(self) -> Path:
        return self.path.parent

    @cached_property
    def stem(self) -> str:
        name = self.path.name if self.path.is_dir() else self.path.stem
        return re.sub(r"(?<=.)\.(caffemodel|weights)$", "", name)

    @cached_property
    def words(self) -> frozenset[str]:
        return frozenset(re.findall(r"\d+|[^\W\d_]+", self.stem.casefold()))


@dataclass(eq=False)
class Whole(Found):
    """A model that holds its own weights."""


@dataclass(eq=False)
class Weights(Found):
    holds: Mapping[str, Shapes | None] = field(default_factory=dict)
    has_net: bool = False  # so it can be converted by itself, as most caffemodels can
    is_damaged: bool = False


@dataclass(eq=False)
class Net(Found):
    needs: Mapping[str, Need] = field(default_factory=dict)
    required: frozenset[str] = frozenset()  # the others have fillers, or may have no weights
    is_for_training: bool = False
    is_unread: bool = False  # `needs` has every name in its text
    stands_for: frozenset[Path] = frozenset()  # a solver's net

    def takes(self, weights: Weights) -> bool:
        """Whether they are of a kind that it can be given. Caffe and Dragon share their kinds."""
        return weights.family is None or (self.family == KERAS) == (weights.family == KERAS)

    def fits(self, weights: Weights) -> bool:
        holds = weights.holds
        if self.is_unread or not self.takes(weights) or not self.required <= holds.keys():
            return False
        if self.family == KERAS:
            return len(holds) == len(self.needs) > 0
        if self.family == DRAGON and not self.required and weights.folder != self.folder:
            return False  # it could only take its inputs' shapes, and many graphs read an `x`
        shared = self.needs.keys() & holds.keys()
        return bool(shared) and all(_meets(holds[name], self.needs[name]) for name in shared)

    def likeness(self, weights: Weights) -> float:
        """From 0 to 1, for weights that do not fit: the share of the names that both have."""
        wanted, holds = self.required or self.needs.keys(), weights.holds.keys()
        share = len(holds & wanted) / max(len(holds if self.is_unread else wanted), 1)
        if self.family == KERAS and self.names:
            return max(share, len(self.names & weights.names) / len(self.names))
        return share


def _meets(held: Shapes | None, need: Need) -> bool:
    if held is None or need is None:
        return True
    return need in (1, *held[0]) if isinstance(need, int) else held == need


def squeezed(shapes: Iterable[Iterable[int]]) -> Shapes:
    """Old caffemodels pad every shape to four axes."""
    return tuple(tuple(int(size) for size in shape if size != 1) for shape in shapes)


def nameless(shapes: Iterable[Iterable[int]]) -> dict[str, None]:
    """Keras loads weights in order, whatever their names, and has changed their axes' order."""
    counts = Counter(tuple(sorted(shape)) for shape in squeezed(shapes) if shape)
    return {f"{shape} {nth}": None for shape, count in counts.items() for nth in range(count)}
