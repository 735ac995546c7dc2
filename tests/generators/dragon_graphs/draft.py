"""A GraphDef while it is drawn, and the table of recipes that add operators to it.

A size is an array with one number for each run, so it is dynamic if they differ.
"""

import random
from dataclasses import dataclass, replace

import numpy as np

from dragon_onnx.frontends.dragon.generations import TABLES
from dragon_onnx.frontends.dragon.steps import ALWAYS_INERT

TABLE = TABLES["dragon"]
RUNS = 2
# What Dragon's CPU build has kernels for. Of float16 arithmetic it has little.
REAL = ("float32", "float64")
FLOATS = ("float16", *REAL)
WIDE = ("int32", "int64")
INTEGERS = ("uint8", "int8", *WIDE)
ARITHMETIC = INTEGERS + REAL
NUMBERS = INTEGERS + FLOATS
TYPES = ("bool", *NUMBERS)
DESCRIPTOR_TYPES = {"ratio": "float32", "momentum": "float32", "scales": "float32"}
DESCRIPTOR_TYPES |= dict.fromkeys(["slice", "start", "stop"], "float64")
RECIPES = {}


class UnsuitableError(Exception):
    """The recipe cannot take this tensor."""


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    shape: list | None  # None if it depends on values
    dtype: str
    exact: bool  # every sound implementation computes the same bits

    @property
    def rank(self):
        return len(self.shape)


@dataclass(frozen=True)
class Recipe:
    add: object  # is called with the draft, the operator's type and its first input
    types: tuple
    ranks: range
    discrete: bool  # the last bit of its input can decide the result


def recipe(op_types, types=TYPES, ranks=range(6), discrete=False):
    def register(function):
        RECIPES.update(dict.fromkeys(op_types.split(), Recipe(function, types, ranks, discrete)))
        return function

    return register


def need(condition):
    if not condition:
        raise UnsuitableError


def size(n):
    return np.broadcast_to(n, RUNS).astype(int)


def least(n):
    return int(np.min(n))


def is_fixed(*shape):
    return all(np.ptp(n) == 0 for n in shape)


def fixed(n):
    need(is_fixed(n))
    return least(n)


def count(shape):
    return np.prod([size(1), *map(size, shape)], axis=0)


class Draft:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.is_dynamic, self.is_large = self.chance(0.4), self.chance(0.08)
        self.has_ties = self.chance(0.5)  # floats are multiples of a quarter, and often 0
        self.is_training = self.chance(0.05)
        self.ops, self.leaves, self.live = [], {}, {}
        self.names = 0
        self.spare_names = []  # of results that nothing reads any more, and so may be written again

    def chance(self, share=0.5):
        return self.random.random() < share

    def pick(self, *choices):
        return self.random.choice(choices)

    def between(self, low, high):
        return self.random.randint(low, high)

    def maybe(self, *choices):
        """None leaves an argument out, so that its default is compared."""
        return self.pick(None, *choices)

    def flag(self):
        return self.maybe(0, 1, 1)

    def factor(self):
        return self.maybe(0.0, 1.0, -0.5, 0.25, 1.5, -2.0)

    def spelled(self, axis, rank):
        return axis - rank if self.chance(0.4) else axis

    def axis(self, rank, default):
        """Return an axis, and the argument for it."""
        if self.chance(0.2):
            return default % rank, None
        axis = self.between(0, rank - 1)
        return axis, self.spelled(axis, rank)

    def axes(self, rank):
        axes = self.random.sample(range(rank), self.between(0, rank))
        return axes, [self.spelled(axis, rank) for axis in axes]

    def layout(self):
        """Return whether the channels are last, and the argument for that."""
        data_format = self.maybe("NCHW", "NHWC")
        return data_format == "NHWC", data_format

    def sizes(self, rank):
        sizes = [self.pick(1, 2, 3, 4, 4, 5, 6, 8) for _ in range(rank)]
        for axis in self.random.sample(range(rank), min(rank, 2)) if self.is_large else ():
            sizes[axis] = self.pick(16, 33, 64, 130, 260, *[1100, 4200] * (rank == 1))
        return sizes

    def new_name(self, stem):
        self.names += 1
        return f"{stem}{self.names}"

    def new_input(self, rank, dtype):
        shape = [size(n) for n in self.sizes(rank)]
        for axis in range(rank) if self.is_dynamic else ():
            if self.chance(0.3 if axis else 0.6) and shape[axis][0] > 1:
                shape[axis] = shape[axis] + [0, self.pick(-1, 1, 2, 3, 4)]
        return self.operand(shape, dtype, fed=True)

    def operand(self, shape, dtype, bounds=None, *, fed=None, **traits):
        """Add a weight or an input. The recorder says which `traits` its values can have."""
        shape = list(map(size, shape))
        need(count(shape).max() < 1 << 21)
        fed = not is_fixed(*shape) or (self.chance(0.25) if fed is None else fed)
        name = self.new_name("x" if fed else "w")
        if bounds is None:
            limit = self.pick(3, 3, 100, 3000) if dtype in INTEGERS else 3
            bounds = (-limit, limit)
        self.leaves[name] = {
            "shapes": [[int(n[run]) for n in shape] for run in range(RUNS)],
            "dtype": dtype,
            "bounds": bounds,
            "fed": fed,
            **traits,
        }
        return Tensor(name, shape, dtype, True)

    def weight(self, shape, dtype, bounds=(-1, 1)):
        return self.operand(list(map(fixed, shape)), dtype, bounds, fed=self.chance(0.1))

    def constant(self, values, dtype):
        name = self.new_name("c")
        self.leaves[name] = {"values": values, "dtype": dtype, "fed": False}
        return Tensor(name, list(map(size, np.shape(values))), dtype, True)

    def partner(self, x, shape=None):
        """Return another tensor of x's type, often one that the graph has already."""
        shape = x.shape if shape is None else shape
        alike = [
            y
            for y in self.live.values()
            if y.shape is not None and np.array_equal(y.shape, shape)
            if (y.dtype, y.exact) == (x.dtype, x.exact)
        ]
        return self.pick(*alike) if alike and self.chance() else self.operand(shape, x.dtype)

    def narrowed(self, shape):
        """Return a shape that broadcasts to this one."""
        shape = [size(1) if self.chance(0.25) else n for n in shape]
        return shape[self.pick(0, 0, self.between(0, len(shape))) :]

    def add(self, op_type, inputs, like=None, *, results=None, in_place=False, **arguments):
        """Add an operator, and return its first result.

        `results` describes the outputs, or `like` the only one: by default, the first input does.
        """
        name = self.new_name("Op_")
        inputs = [x for x in inputs if x is not None]
        results = results or [like or inputs[0]]
        names = [self.new_name("t") for _ in results]
        if in_place and self.chance(0.3):
            names[0] = inputs[0].name
        elif self.spare_names and self.chance(0.2):
            names[0] = self.spare_names.pop()
        arguments = {key: value for key, value in arguments.items() if value is not None}
        for key in sorted(TABLE[op_type].described & arguments.keys()):
            if arguments[key] != [] and self.chance(0.3):
                arguments[f"{key}_desc"] = self._descriptor(name, key, arguments.pop(key))
        if self.chance(0.03) and not any(key.endswith("_desc") for key in arguments):
            arguments[self.pick(*sorted(ALWAYS_INERT))] = self.new_name("inert")
        exact = all(x.exact for x in inputs)
        outputs = [replace(y, name=own, exact=exact and y.exact) for y, own in zip(results, names)]
        need(all(y.shape is None or count(y.shape).max() < 1 << 21 for y in outputs))
        need(all(least(n) > 0 for y in outputs for n in y.shape or ()))
        self.ops.append((op_type, name, inputs, outputs, arguments))
        self.live.update((y.name, y) for y in outputs)
        return outputs[0]

    def _descriptor(self, op_name, key, values):
        own = self.constant(values, DESCRIPTOR_TYPES.get(key, "int64")).name
        if self.chance():
            return own
        self.leaves[f"{op_name}/{key}"] = self.leaves.pop(own)
        return f"$NAME/{key}"

    def sizes_of(self, x):
        """Return the name of a tensor that holds x's shape, for a descriptor."""
        return self.add("Shape", [x], result([x.rank], "int64")).name


def result(shape, dtype, exact=True):
    return Tensor("", None if shape is None else list(map(size, shape)), dtype, exact)


def rounded(x, shape=None):
    """Describe a result that implementations may round differently."""
    return result(x.shape if shape is None else shape, x.dtype, x.dtype not in FLOATS)
