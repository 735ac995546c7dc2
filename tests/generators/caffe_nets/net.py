"""A net while it is being drawn: its blobs, their shapes, and what Caffe allows next.

The shape rules here are independent of the product's. They only keep the nets valid.
"""

import random
from math import prod
from typing import NamedTuple

from tests.generators.caffe_nets.prototxt import fits, pruned

MOST_VALUES = 20_000
MOST_VALUES_IF_LARGE = 600_000
MOST_WEIGHTS = 3_000_000
MOST_AXES = 6
# Above the sizes from which an export folds, splits or samples its work in another way.
LARGE_SHAPES = ((1, 1, 259, 262), (1, 3, 256, 257), (2, 96, 40, 41), (3, 700, 5, 6), (70, 4, 9, 9))

# An input's lowest and highest value, and whether its values are whole, which makes ties.
RANGES = (*[(-1, 1, False)] * 4, (0.1, 2, False), (-8, 8, False), (-2, 3, True), (0, 255, True))


class Blob(NamedTuple):
    name: str
    shapes: list  # in the two runs, and at a much larger size that the net must fit too


class UnfitError(Exception):
    """The layer that was drawn does not fit its bottoms, or the format."""


def need(condition):
    if not condition:
        raise UnfitError


def is_fixed(shapes):
    return len(set(shapes)) == 1


class Net:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.version = self.pick(*["current"] * 15, *["V1"] * 4, "V0")
        self.is_large = self.chance(0.05)
        self.layers, self.blobs, self.recipe = [], [], {}
        self.inputs = []  # each blob, and how its values are drawn
        self.read = set()  # Caffe refuses to overwrite what another layer has read
        self.weighted = []  # the arguments of each `add` that had weights
        self.keeping_shapes = []  # the names of the layers whose one top is like their bottom
        self.flags = set()  # that the layers need
        self.data = self.input("data", self._data_shapes(), *self.pick(*RANGES))
        self.blobs.append(self.data)

    def _data_shapes(self):
        spatial = 2 if self.version == "V0" else self.pick(*[2] * 12, 0, 1, 1, 3, 3, 4)
        longest = 13 if spatial < 3 else 9 - spatial
        first = (self.number(1, 3), self.pick(1, 2, 3, 4, 6))
        first += tuple(self.number(self.pick(1, 4, 4), longest) for _ in range(spatial))
        first = self.pick(*LARGE_SHAPES) if self.is_large else first
        image = list(range(2, len(first)))
        some = [axis for axis in range(len(first)) if self.chance(0.4)]
        second, large = list(first), list(first)
        for axis in self.pick([], [], [0], image, [0, *image], [0, *image], some):
            second[axis] = self.number(1, 4 if axis < 2 else self.pick(4, longest + 3))
            large[axis] = first[axis] * 2 + (64 if axis > 1 or first[axis] > 4 else 0)
        return [first, tuple(second), tuple(large)]

    def number(self, low, high):
        return self.rng.randint(low, high)

    def real(self, low, high):
        return round(self.rng.uniform(low, high), 2)

    def any_real(self):
        return self.pick(0, 1, -1, self.real(-2, 0), self.real(0, 2), self.real(0, 2))

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return self.rng.choice(choices)

    def maybe(self, *choices):
        """Return one of them, or None, which leaves a field at its default."""
        return self.pick(*choices) if self.chance(0.65) else None

    def rarely(self, *choices):
        return self.pick(*choices) if self.chance(0.15) else None

    def spelt(self, value, default):
        return None if value == default and (self.version == "V0" or self.chance(0.7)) else value

    def bottom(self):
        return self.pick(self.blobs[-1], self.blobs[-1], self.pick(*self.blobs))

    def axis(self, x, lowest=0, default=1):
        """Return one of x's axes, and how the prototxt spells it."""
        rank = len(x.shapes[0])
        need(lowest < rank)
        if default is not None and lowest <= default < rank and self.chance(0.4):
            return default, None
        axis = self.number(lowest, rank - 1)
        return axis, self.pick(axis, axis, axis - rank)

    def matching(self, x, key=tuple):
        """Return a blob, perhaps x itself, whose shapes agree with x's as far as `key` looks."""
        keys = list(map(key, x.shapes))
        return self.pick(*(y for y in self.blobs if list(map(key, y.shapes)) == keys))

    def input(self, name, shapes, low=-1, high=1, whole=False):
        self.inputs.append((Blob(name, shapes), {"low": low, "high": high, "whole": whole}))
        return self.inputs[-1][0]

    def fixed_input(self, shapes, **values):
        need(is_fixed(shapes) and prod(shapes[0]) <= MOST_VALUES)
        return self.input(f"input{len(self.inputs)}", shapes, **values)

    def add(self, kind, bottoms, rule=None, blobs=None, in_place=False, **fields):
        """Add a layer and return its first top.

        `rule` and `blobs` take the bottoms' shapes. One returns the top's shape or a list of them,
        the other a shape, a lowest and a highest value for each weight.
        """
        cases = list(zip(*(x.shapes for x in bottoms))) or [()] * 3
        results = [rule(*shapes) if rule else shapes[0] for shapes in cases]
        tops = [list(x) for x in zip(*(r if isinstance(r, list) else [r] for r in results))]
        most = MOST_VALUES_IF_LARGE if self.is_large else MOST_VALUES
        for shapes in tops:
            need(all(size > 0 for shape in shapes for size in shape))
            need(max(map(prod, shapes[:2])) <= most and prod(shapes[2]) <= 500 * MOST_VALUES)
            need(len(shapes[0]) <= MOST_AXES)
        weights = [blobs(*shapes) if blobs else [] for shapes in cases]
        need(all(each == weights[0] for each in weights))
        need(all(prod(shape) <= MOST_WEIGHTS for shape, _, _ in weights[0]))
        name, names = f"{kind.lower()}{len(self.layers)}", [x.name for x in bottoms]
        name += self.pick("", "", "", "/a", ".1 b")
        fields = {key: x for key, x in pruned(fields).items() if x != {} or self.chance(0.2)}
        layer = {"name": name, "type": kind, **fields}
        need(fits(layer, self.version))

        keeps_shape = bool(bottoms) and tops == [bottoms[0].shapes]
        is_dynamic = keeps_shape and names[0] not in self.read and names.count(names[0]) == 1
        if in_place and is_dynamic and self.chance(0.5):
            made = bottoms[:1]
            self.read.update(names[1:])
        else:
            made = [Blob(name + "_" * i, shapes) for i, shapes in enumerate(tops)]
            self.read.update(names)
            self.blobs += made
        self.layers.append(layer | {"bottom": names, "top": [y.name for y in made]})
        if keeps_shape:
            self.keeping_shapes.append(name)
        if weights[0]:
            self.recipe[name] = weights[0]
            self.weighted.append((self.layers[-1], bottoms, rule, blobs, fields))
        return made[0] if made else None

    def end_at(self, *tops):
        """Let no layer follow these tops."""
        self.blobs = [x for x in self.blobs if x.name not in tops]
