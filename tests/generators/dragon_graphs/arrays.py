"""Recipes for the operators that move, choose or create values."""

from math import ceil, sqrt

import numpy as np

from tests.generators.dragon_graphs.arithmetic import MATRICES, SELDOM, VECTORS
from tests.generators.dragon_graphs.draft import (
    ARITHMETIC,
    FLOATS,
    NUMBERS,
    REAL,
    TYPES,
    WIDE,
    count,
    fixed,
    is_fixed,
    least,
    need,
    recipe,
    result,
    rounded,
    size,
)


def resized(x, axis, *sizes, stop=None):
    """Describe x with other sizes in place of one axis, or of those up to `stop`."""
    return result([*x.shape[:axis], *sizes, *x.shape[stop or axis + 1 :]], x.dtype)


@recipe("Shape", ranks=VECTORS)
def shape_of(g, kind, x):
    return g.add(kind, [x], result([x.rank], "int64"))


@recipe("Reshape")
def reshape(g, kind, x):
    if x.rank and g.chance(0.2):
        sizes = g.sizes_of(x)
        flat = g.add(kind, [x], result([count(x.shape)], x.dtype), dims=[-1])
        return g.add(kind, [flat], x, dims_desc=sizes)
    kept = g.between(0, x.rank)
    rest = x.shape[kept:]
    parts = [n for n in g.random.sample(rest, len(rest)) if is_fixed(n) and g.chance()]
    parts += [size(1)] * g.chance(0.3)
    dims = list(map(least, parts))
    if rest:
        position, inferred = g.between(0, len(parts)), count(rest) // count(parts)
        parts.insert(position, inferred)
        dims.insert(
            position, least(inferred) if is_fixed(inferred) and g.chance() else g.pick(-1, -2)
        )
    y = result([*x.shape[:kept], *parts], x.dtype)
    return g.add(kind, [x], y, in_place=True, dims=[0] * kept + dims, copy=g.flag())


@recipe("Flatten", ranks=VECTORS)
def flatten(g, kind, x):
    axis, spelled = g.axis(x.rank, 0)
    end = g.maybe(g.between(axis, x.rank - 1))
    stop = x.rank if end is None else end + 1
    y = resized(x, axis, count(x.shape[axis:stop]), stop=stop)
    end = None if end is None else g.spelled(end, x.rank)
    return g.add(kind, [x], y, in_place=True, axis=spelled, end_axis=end)


@recipe("Squeeze")
def squeeze(g, kind, x):
    axes, spelled = g.axes(x.rank)
    ones = [axis for axis in axes or range(x.rank) if least(x.shape[axis]) == 1]
    need(is_fixed(*(x.shape[axis] for axis in ones)))  # or the rank would vary
    y = result([n for axis, n in enumerate(x.shape) if axis not in ones], x.dtype)
    return g.add(kind, [x], y, in_place=True, axes=spelled or None)


@recipe("Unsqueeze", ranks=range(4))
def unsqueeze(g, kind, x):
    rank = x.rank + g.between(0, 2)
    axes, sizes = g.random.sample(range(rank), rank - x.rank), iter(x.shape)
    y = result([1 if axis in axes else next(sizes) for axis in range(rank)], x.dtype)
    return g.add(kind, [x], y, in_place=True, axes=[g.spelled(axis, rank) for axis in axes])


@recipe("Transpose", ranks=VECTORS)
def transpose(g, kind, x):
    perm = g.maybe(*[g.random.sample(range(x.rank), x.rank)] * 3)
    y = result([x.shape[axis] for axis in perm or range(x.rank)[::-1]], x.dtype)
    return g.add(kind, [x], y, in_place=True, perm=perm, copy=g.flag())


@recipe("Expand", ranks=range(5))
def expand(g, kind, x):
    new = [g.between(1, 3)] * g.chance()
    dims = [g.pick(-1, 1, 3 if n.max() == 1 else least(n) if is_fixed(n) else -1) for n in x.shape]
    y = result(new + [np.maximum(n, wanted) for n, wanted in zip(x.shape, dims)], x.dtype)
    return g.add(kind, [x], y, dims=new + dims)


@recipe("Tile", ranks=range(5))
def tile(g, kind, x):
    repeats = [g.between(1, 3) for _ in range(g.between(0, x.rank + 1))]
    rank = max(x.rank, len(repeats))
    sizes, times = ([1] * (rank - len(part)) + part for part in (x.shape, repeats))
    return g.add(kind, [x], result([n * k for n, k in zip(sizes, times)], x.dtype), repeats=repeats)


@recipe("Repeat", ranks=VECTORS)
def repeat(g, kind, x):
    (axis, spelled), repeats = g.axis(x.rank, 0), g.maybe(1, 2, 3)
    flat = result([count(x.shape) * (repeats or 1)], x.dtype)
    y = flat if spelled is None else resized(x, axis, x.shape[axis] * (repeats or 1))
    return g.add(kind, [x], y, axis=spelled, repeats=repeats)


@recipe("Concat", ranks=VECTORS)
def concat(g, kind, x):
    axis, spelled = g.axis(x.rank, 0)
    lengths = [g.pick(x.shape[axis], 1, 3) for _ in range(g.between(0, 2))]
    parts = [x, *(g.partner(x, resized(x, axis, n).shape) for n in lengths)]
    g.random.shuffle(parts)
    return g.add(kind, parts, resized(x, axis, x.shape[axis] + sum(lengths)), axis=spelled)


@recipe("Stack", ranks=range(5))
def stack(g, kind, x):
    axis, spelled = g.axis(x.rank + 1, 0)
    parts = [x, *(g.partner(x) for _ in range(g.between(0, 2)))]
    y = result([*x.shape[:axis], len(parts), *x.shape[axis:]], x.dtype)
    return g.add(kind, parts, y, axis=spelled)


@recipe("Split", ranks=VECTORS)
def split(g, kind, x):
    (axis, spelled), keep, number = g.axis(x.rank, 0), g.maybe(0, 1), g.between(1, 3)
    whole, given = x.shape[axis], None
    sizes = [-(-whole // number)] * (number - 1)
    sizes.append(whole - sum(sizes))
    if g.chance():  # they may leave a rest
        given = [g.between(1, max(least(whole) // number, 1)) for _ in range(number)]
        need(sum(given) <= least(whole))
        given[-1] += (least(whole) - sum(given)) * g.chance(0.8)
        sizes = list(map(size, given))
    need(keep != 0 or all(least(n) > 1 or is_fixed(n) for n in sizes))
    results = [resized(x, axis, *[n] * (keep != 0 or least(n) != 1)) for n in sizes]
    copy = g.maybe(1, *[0] * (axis > 0 or g.chance(0.3)))
    return g.add(kind, [x], results=results, axis=spelled, split=given, keepdims=keep, copy=copy)


def region(g, x):
    """Return starts, sizes, and the region's shape."""
    starts = [g.between(0, least(n) - 1) for n in x.shape[: g.between(0, x.rank)]]
    rests = [n - start for n, start in zip(x.shape, starts + [0] * x.rank)]
    sizes = [g.pick(-1, 0, g.between(1, least(n))) for n in rests[: g.between(0, x.rank)]]
    shape = [rest if n < 0 else size(n or 1) for rest, n in zip(rests, sizes + [-1] * x.rank)]
    return starts, sizes, shape


@recipe("Slice", ranks=VECTORS)
def take_region(g, kind, x):
    starts, sizes, shape = region(g, x)
    y = result([n for n, given in zip(shape, sizes + [-1] * x.rank) if given], x.dtype)
    return g.add(kind, [x], y, starts=starts, sizes=sizes)


@recipe("Assign", ranks=VECTORS)
def assign(g, kind, x):
    starts, sizes, shape = region(g, x)
    value = g.operand(g.narrowed(shape), x.dtype)
    return g.add(kind, [x, value], in_place=True, starts=starts, sizes=sizes, copy=g.flag())


@recipe("Reverse", ranks=VECTORS)
def reverse(g, kind, x):
    return g.add(kind, [x], axes=g.axes(x.rank)[1] or None)


@recipe("Roll", ranks=VECTORS)
def roll(g, kind, x):
    axes, spelled = g.axes(x.rank)
    sizes = [least(x.shape[axis]) for axis in axes] or [least(count(x.shape))]
    return g.add(kind, [x], shifts=[g.between(-2 * n, n) for n in sizes], axes=spelled or None)


@recipe("Pad", ranks=VECTORS)
def pad(g, kind, x):
    mode = g.maybe("CONSTANT", "REFLECT", "EDGE")
    most = [min(least(n) - 1, 3) if mode == "REFLECT" else 3 for n in x.shape]
    before, after = ([g.pick(0, g.between(-1, n)) for n in most] for _ in range(2))
    need(any(b + a for b, a in zip(before, after)) or g.chance(SELDOM))
    y = result([n + b + a for n, b, a in zip(x.shape, before, after)], x.dtype)
    return g.add(kind, [x], y, pads=before + after, mode=mode, value=number_for(g, x.dtype))


def number_for(g, dtype):
    return g.maybe(0.0, 1.0, 2.5, 0.5, *[-1.5] * (dtype != "uint8"))


@recipe("ChannelShuffle", ranks=VECTORS)
def shuffle(g, kind, x):
    axis, spelled = g.axis(x.rank, -1)
    groups = [n for n in range(1, 9) if n == 1 or fixed(x.shape[axis]) % n == 0]
    return g.add(kind, [x], axis=spelled, group=g.maybe(*groups))


@recipe("Trilu", ranks=MATRICES)
def triangle(g, kind, x):
    return g.add(kind, [x], in_place=True, k=g.maybe(0, 1, -1, 3, -9), upper=g.flag())


@recipe("Gather", ranks=range(1, 5))
def gather(g, kind, x):
    axis, spelled = g.axis(x.rank, 0)
    end = g.maybe(g.between(axis, x.rank - 1))
    stop = (end or axis) + 1
    length = least(count(x.shape[axis:stop]))
    indices = g.operand(g.sizes(g.between(0, 2)), "int64", (-length, length - 1))
    y = resized(x, axis, *indices.shape, stop=stop)
    end = None if end is None else g.spelled(end, x.rank)
    return g.add(kind, [x, indices], y, axis=spelled, end_axis=end)


@recipe("GatherElements", ranks=VECTORS)
def gather_elements(g, kind, x):
    axis, spelled = g.axis(x.rank, 0)
    y = resized(x, axis, g.between(1, 5))
    indices = g.operand(y.shape, "int64", (0, least(x.shape[axis]) - 1))
    return g.add(kind, [x, indices], y, axis=spelled)


@recipe("ScatterElements", ranks=VECTORS)
@recipe("ScatterAdd", ARITHMETIC, VECTORS)
def scatter(g, kind, x):
    axis, spelled = g.axis(x.rank, 0)
    shape = [g.pick(n, n, size(g.between(1, least(n)))) for n in x.shape]
    indices = g.operand(shape, "int64", (0, least(x.shape[axis]) - 1))
    values = g.operand([n + (is_fixed(n) and g.chance(0.2)) for n in shape], x.dtype)
    y = rounded(x) if kind == "ScatterAdd" else x
    return g.add(kind, [x, indices, values], y, in_place=True, axis=spelled)


@recipe("OneHot", NUMBERS, range(4))
def one_hot(g, kind, x):
    depth = g.between(1, 5)
    values = {"on_value": number_for(g, x.dtype), "off_value": number_for(g, x.dtype)}
    indices = g.operand(x.shape, x.dtype, (0, depth - 1), fed=True)
    return g.add(kind, [indices], result([*x.shape, depth], x.dtype), depth=depth, **values)


@recipe("BooleanMask", ranks=VECTORS)
def boolean_mask(g, kind, x):
    mask = g.operand(g.pick(x.shape, [count(x.shape)]), g.pick("bool", "uint8"), (0, 1))
    return g.add(kind, [x, mask], result(None, x.dtype))


@recipe("NonZero", ("bool", *ARITHMETIC), VECTORS, discrete=True)
def nonzero(g, kind, x):
    return g.add(kind, [x], result(None, "int64"))


@recipe("Unique", ARITHMETIC, VECTORS, discrete=True)
def unique(g, kind, x):
    inverse, counts = g.flag(), g.flag()
    results = [result(None, x.dtype)] + [result(x.shape, "int64")] * bool(inverse)
    results += [result(None, "int64")] * bool(counts)
    return g.add(kind, [x], results=results, return_inverse=inverse, return_counts=counts)


@recipe("Fill")
@recipe("Eye", ranks=MATRICES)
def fill(g, kind, x):
    dtype = g.maybe(*TYPES)
    arguments = {"value": number_for(g, dtype)} if kind == "Fill" else {"k": g.maybe(0, 1, -2, 9)}
    inputs, way = [], g.pick("like", "literal", "computed")
    if way == "like":
        inputs = [x]
    elif way == "literal" or not x.rank:
        arguments["dims"] = list(map(fixed, x.shape))
    else:
        arguments["dims_desc"] = g.sizes_of(x)
    return g.add(kind, inputs, result(x.shape, dtype or "float32"), dtype=dtype, **arguments)


@recipe("Range")
def arange(g, kind, x):
    dtype = g.maybe(*NUMBERS)
    start, step = g.pick(0.0, 30.0, 27.5), g.pick(1.0, 2.0, 0.25, 1.5)
    step *= g.pick(1, -1) if start else 1
    limit = start + step * g.pick(1, 4, 6.5, 12)
    y = result([ceil((limit - start) / step)], dtype or "float32")
    return g.add(kind, [], y, slice=[start, limit, step][start == 0 :], dtype=dtype)


@recipe("LinSpace")
def linspace(g, kind, x):
    dims, dtype = g.sizes(g.between(1, 2)), g.maybe(*NUMBERS)
    axis, spelled = g.axis(len(dims), 0)
    start = [
        g.between(0 if dtype == "uint8" else -40, 40) / 4
        for _ in range(np.prod(dims) // dims[axis])
    ]
    stop = [first + g.between(1, 80) / 4 for first in start]
    y = result(dims, dtype or "float32", dtype not in (None, *FLOATS))
    return g.add(kind, [], y, dims=dims, start=start, stop=stop, axis=spelled, dtype=dtype)


@recipe("GivenTensorFill")
def given(g, kind, x):
    shape, dtype = [g.between(1, 3) for _ in range(g.between(0, 3))], g.maybe(*WIDE, *REAL)
    step = 1 if dtype in WIDE else 0.25
    values = [g.between(-9, 9) * step for _ in range(least(count(shape)))]
    return g.add(
        kind, [], result(shape, dtype or "float32"), shape=shape, values=values, dtype=dtype
    )


def add_closeness(g, found, expected, unit):
    """Add a result that is 0 if a statistic is within half a unit of what is expected."""
    error = g.add("Sub", [found, g.constant(expected, found.dtype)])
    steps = g.add("Round", [g.add("Div", [error, g.constant(unit, found.dtype)])])
    return g.add("Abs", [steps], result(None, found.dtype))


@recipe("RandomNormal RandomUniform TruncatedNormal GlorotNormal GlorotUniform")
def random_values(g, kind, x):
    """The values differ between runtimes, so their mean and variance are compared."""
    dims, dtype = [500, 100], g.maybe(*REAL)
    if kind == "RandomUniform":
        arguments = {"low": g.maybe(-2.0), "high": g.maybe(3.0)}
        low, high = arguments["low"] or 0, arguments["high"] or 1
        mean, variance = (low + high) / 2, (high - low) ** 2 / 12
    elif kind.startswith("Glorot"):
        arguments = {"scale": g.maybe(5.0), "mode": g.maybe("fan_in", "fan_out", "fan_avg")}
        fan = {"fan_out": 500, "fan_avg": 300}.get(arguments["mode"], 100)
        scale, share = (2, 1) if kind == "GlorotNormal" else (3, 1 / 3)
        mean, variance = 0, (arguments["scale"] or scale) * share / fan
    else:
        arguments = {"mean": g.maybe(-1.0), "std": g.maybe(2.0)}
        mean, deviation = arguments["mean"] or 0.0, arguments["std"] or 1.0
        variance = deviation**2
        if kind == "TruncatedNormal":
            arguments |= {"low": g.maybe(mean - deviation), "high": g.maybe(mean + deviation / 2)}
            low = -2 if arguments["low"] is None else -1
            points = np.linspace(low, 2 if arguments["high"] is None else 0.5, 999)
            density = np.exp(-(points**2) / 2)
            centre = np.average(points, weights=density)
            variance *= float(np.average((points - centre) ** 2, weights=density))
            mean += deviation * float(centre)
    values = g.add(kind, [], result(dims, dtype or "float32"), dims=dims, dtype=dtype, **arguments)
    scalar = result([], values.dtype)
    add_closeness(g, g.add("ReduceMean", [values], scalar), mean, sqrt(variance) / 10)
    return add_closeness(g, g.add("ReduceVar", [values], scalar), variance, variance / 10)


@recipe("Permutation")
def permutation(g, kind, x):
    limit, dtype = g.between(1, 100), g.maybe(*ARITHMETIC)
    order = g.add(kind, [], result([limit], dtype or "float32"), limit=limit, dtype=dtype)
    return g.add("Unique", [order], result(None, order.dtype))


@recipe("Multinomial", REAL)
def multinomial(g, kind, x):
    logits = g.constant([0.0, 1.0, -1.0] if g.chance() else [[0.0, 1.0, -1.0]] * 2, x.dtype)
    draws = g.add(kind, [logits], resized(logits, logits.rank - 1, 9000), sample_size=9000)
    draws = g.add("Cast", [draws], result(draws.shape, x.dtype), dtype=x.dtype)
    mean = float(np.average(range(3), weights=np.exp([0, 1, -1])))
    return add_closeness(g, g.add("ReduceMean", [draws], result([], x.dtype)), mean, 0.1)


@recipe("PythonPlugin", NUMBERS, VECTORS)
def python_plugin(g, kind, x):
    arguments = {"module_name": "scaling", "class_name": "Scale", "kwargs_str": g.maybe("3")}
    return g.add(kind, [x], rounded(x), **arguments)
