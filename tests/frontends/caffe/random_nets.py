"""Compose random small nets from the layers of BVLC Caffe 1.0.

Caffe's own interpreter can import this, so it needs only NumPy and Python 3.6. The shape rules
here are independent of the product's; they only keep the nets valid.
"""

import json
from collections import namedtuple
from pathlib import Path

import numpy as np

MOST_VALUES = 20000
MAKERS = []

# `shapes` has one for each size that the net must accept.
Blob = namedtuple("Blob", "name shapes")


class UnfitError(Exception):
    """The layer that was drawn does not fit its bottoms."""


def need(condition):
    if not condition:
        raise UnfitError


def count(shape):
    return int(np.prod(shape, dtype=np.int64))


def replaced(shape, axis, *sizes):
    return shape[:axis] + sizes + shape[axis + 1 :]


def fields(**values):
    """Write a message's fields. None is left out, and a list repeats the field."""

    def line(name, value):
        if isinstance(value, dict):
            return f"{name} {{ {fields(**value)} }}"
        return f"{name}: {str(value).lower() if isinstance(value, bool) else value}"

    return " ".join(
        line(name, item)
        for name, value in values.items()
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    )


class Net:
    """A net that runs at two input sizes, and would also fit a much larger one."""

    def __init__(self, seed):
        self.rng = np.random.RandomState(seed)
        self.layers, self.recipe, self.blobs, self.closed = [], {}, [], set()
        spatial = self.pick(2, 2, 2, 2, 2, 2, 1, 3)
        first = (self.number(1, 3), self.pick(1, 2, 3, 4, 6))
        first += tuple(self.number(5, 7 if spatial == 3 else 13) for _ in range(spatial))
        image = list(range(2, len(first)))
        self.free_axes = self.pick([], [0], image, [0, *image], [0, *image], image[-1:])
        second, large = list(first), list(first)
        for axis in self.free_axes:
            second[axis] = self.number(3, 16) if axis else self.number(1, 4)
            large[axis] = first[axis] * 2 + (64 if axis else 0)
        self.data = Blob("data", [first, tuple(second), tuple(large)])
        self.blobs.append(self.data)
        self._write("data", "Input", [], ["data"], input_param={"shape": {"dim": list(first)}})
        wanted = self.number(3, 9)
        while len(self.layers) < wanted:
            try:
                self.pick(*MAKERS)(self, self.bottom())
            except UnfitError:
                continue

    def number(self, low, high):
        return int(self.rng.randint(low, high + 1))

    def real(self, low, high):
        return round(float(self.rng.uniform(low, high)), 2)

    def pick(self, *choices):
        return choices[self.number(0, len(choices) - 1)]

    def bottom(self):
        return self.pick(self.blobs[-1], self.blobs[-1], self.pick(*self.blobs))

    def axis(self, x, lowest=0):
        """Return one of x's axes, and how the prototxt spells it."""
        rank = len(x.shapes[0])
        need(lowest < rank)
        axis = self.number(lowest, rank - 1)
        return axis, self.pick(axis, axis, axis - rank)

    def matching(self, x, key):
        """Return a blob, perhaps x itself, whose shapes agree with x's as far as `key` looks."""
        keys = list(map(key, x.shapes))
        return self.pick(*(y for y in self.blobs if list(map(key, y.shapes)) == keys))

    def add(self, kind, bottoms, rule=None, blobs=None, in_place=False, **parameters):
        """Add a layer and return its first top.

        `rule` and `blobs` take the bottoms' shapes. One returns the top's shape or a list of them,
        the other a shape, a lowest and a highest value for each weight.
        """
        cases = list(zip(*(x.shapes for x in bottoms))) or [()] * len(self.data.shapes)
        results = [rule(*shapes) if rule else shapes[0] for shapes in cases]
        tops = list(zip(*(r if isinstance(r, list) else [r] for r in results)))
        need(all(size > 0 for shapes in tops for shape in shapes for size in shape))
        need(all(count(shape) <= MOST_VALUES for shapes in tops for shape in shapes[:2]))
        need(all(count(shapes[2]) <= 500 * MOST_VALUES and len(shapes[2]) < 7 for shapes in tops))
        name = f"{kind.lower()}{len(self.layers)}"
        if blobs:
            weights = [blobs(*shapes) for shapes in cases]
            need(all(each == weights[0] for each in weights))
            self.recipe[name] = weights[0]
        # Caffe refuses to overwrite what another layer has read.
        if in_place and bottoms[0].name not in self.closed and self.pick(True, False):
            made = bottoms[:1]
            self.closed.update(x.name for x in bottoms[1:])
        else:
            made = [Blob(name + "_" * i, list(shapes)) for i, shapes in enumerate(tops)]
            self.closed.update(x.name for x in bottoms)
            self.blobs += made
        self._write(name, kind, [x.name for x in bottoms], [y.name for y in made], **parameters)
        return made[0]

    def _write(self, name, kind, bottoms, tops, **parameters):
        ends = {"bottom": [f'"{x}"' for x in bottoms], "top": [f'"{y}"' for y in tops]}
        self.layers.append(
            fields(layer=dict(name=f'"{name}"', type=f'"{kind}"', **ends, **parameters))
        )

    def save(self, folder):
        """Write a case that lacks only its recorded outputs."""
        runs = [
            {"inputs": {"data": {"shape": shape, "low": -1, "high": 1}}}
            for shape in self.data.shapes[:2]
        ]
        spec = {"model": "model.prototxt", "runs": runs}
        if self.recipe:
            spec.update(weights="weights.caffemodel", recipe=self.recipe)
        if self.free_axes:
            spec["args"] = ["--dynamic", "data=" + ",".join(map(str, self.free_axes))]
        (Path(folder) / "model.prototxt").write_text("\n".join(self.layers) + "\n")
        (Path(folder) / "case.json").write_text(json.dumps(spec))
        return spec


def maker(times=1):
    """Register a function that adds layers after a blob, to be drawn that many times as often."""

    def register(function):
        MAKERS.extend([function] * times)
        return function

    return register


def weights(shape, fan_in=1):
    reach = round(1.5 / fan_in**0.5, 3)
    return [shape, -reach, reach]


def per_axis(net, name, stem, values):
    """Spell a value for each spatial axis in one of the ways that Caffe takes."""
    if len(values) == 2 and net.pick(True, False):
        return {stem + "_h": values[0], stem + "_w": values[1]}
    return {name: values[0] if len(set(values)) == 1 else values}


def sizes(net, axes, low, high):
    same = [net.number(low, high)] * axes
    return net.pick(same, [net.number(low, high) for _ in range(axes)])


@maker(5)
def convolution(net, x):
    kind = net.pick("Convolution", "Convolution", "Convolution", "Deconvolution", "Im2col")
    axis, spelt = net.pick((1, None), (1, None), (1, None), net.axis(x))
    axes = len(x.shapes[0]) - axis - 1
    need(0 < axes <= 3)
    kernel, strides, pads = sizes(net, axes, 1, 4), sizes(net, axes, 1, 3), sizes(net, axes, 0, 2)
    dilations = net.pick([1] * axes, sizes(net, axes, 1, 2))
    groups, has_bias = net.pick(1, 1, 2, x.shapes[0][axis]), net.pick(True, False)
    need(groups <= 8)
    outputs = groups * net.number(1, 3)

    def side(n, k, s, p, d):
        span = d * (k - 1) + 1
        if kind == "Deconvolution":
            return s * (n - 1) + span - 2 * p
        return int((n + 2 * p - span) / s) + 1

    # An export lets a kernel exceed a free axis only if it does so at the declared size.
    for first, second, k, p, d in zip(
        *(s[axis + 1 :] for s in x.shapes[:2]), kernel, pads, dilations
    ):
        need(kind == "Deconvolution" or not second <= d * (k - 1) - 2 * p < first)

    def rule(shape):
        channels = shape[axis] * count(kernel) if kind == "Im2col" else outputs
        sides = map(side, shape[axis + 1 :], kernel, strides, pads, dilations)
        return (*shape[:axis], channels, *sides)

    def blobs(shape):
        inputs = shape[axis]
        need(inputs % groups == 0)
        matrix = (outputs, inputs // groups)
        matrix = (inputs, outputs // groups) if kind == "Deconvolution" else matrix
        filters = weights((*matrix, *kernel), inputs // groups * count(kernel))
        return [filters] + [weights((outputs,))] * has_bias

    p = dict(axis=spelt, dilation=dilations, **per_axis(net, "kernel_size", "kernel", kernel))
    p.update(per_axis(net, "stride", "stride", strides), **per_axis(net, "pad", "pad", pads))
    if kind == "Im2col":
        return net.add(kind, [x], rule, convolution_param=p)
    p.update(num_output=outputs, group=groups, bias_term=has_bias)
    return net.add(kind, [x], rule, blobs, convolution_param=p)


@maker(5)
def pooling(net, x):
    need(len(x.shapes[0]) == 4)
    method = net.pick("MAX", "AVE")
    tops = net.pick(1, 1, 2) if method == "MAX" else 1
    if net.number(0, 7) == 0:
        p = {"pool": method, "global_pooling": True}
        return net.add("Pooling", [x], lambda s: [(*s[:2], 1, 1)] * tops, pooling_param=p)
    kernel, strides = sizes(net, 2, 1, 4), sizes(net, 2, 1, 3)
    pads = net.pick([0, 0], [net.number(0, k - 1) for k in kernel])

    def side(n, k, s, p):
        windows = -(-(n + 2 * p - k) // s) + 1
        windows -= any(pads) and (windows - 1) * s >= n + p
        need((windows - 1) * s < n + p)  # an empty window's -FLT_MAX or NaN would drown the rest
        return windows

    p = {"pool": method}
    for stem, (h, w) in (("kernel", kernel), ("stride", strides), ("pad", pads)):
        one = {"kernel_size" if stem == "kernel" else stem: h}
        p.update(one if h == w else {stem + "_h": h, stem + "_w": w})

    def rule(shape):
        return [(*shape[:2], *map(side, shape[2:], kernel, strides, pads))] * tops

    return net.add("Pooling", [x], rule, pooling_param=p)


@maker()
def spatial_pyramid(net, x):
    height = net.number(1, 3)

    def rule(shape):
        need(len(shape) == 4)
        for bins in (2**level for level in range(height)):
            for n in shape[2:]:
                kernel = -(-n // bins)
                need((kernel * bins - n + 1) // 2 < kernel)
        return (*shape[:2], 1, 1) if height == 1 else (shape[0], shape[1] * (4**height - 1) // 3)

    net.add("SPP", [x], rule, spp_param={"pyramid_height": height, "pool": net.pick("MAX", "AVE")})


@maker(2)
def inner_product(net, x):
    (axis, spelt), outputs = net.axis(x), net.number(1, 5)
    p = {"transpose": net.pick(True, False), "bias_term": net.pick(True, False)}

    def blobs(shape):
        inputs = count(shape[axis:])
        matrix = (inputs, outputs) if p["transpose"] else (outputs, inputs)
        return [weights(matrix, inputs)] + [weights((outputs,))] * p["bias_term"]

    p.update(num_output=outputs, axis=spelt)
    net.add("InnerProduct", [x], lambda s: (*s[:axis], outputs), blobs, inner_product_param=p)


@maker(5)
def activation(net, x):
    exponent = net.pick(0, 1, 2, 3)
    kind, parameters = net.pick(
        ("ReLU", {}),
        ("ReLU", {"relu_param": {"negative_slope": net.real(-1, 2)}}),
        ("ELU", {"elu_param": {"alpha": net.real(0, 2)}}),
        ("Power", {"power_param": {"power": exponent, "scale": net.real(-1, 1), "shift": 0.25}}),
        ("Threshold", {"threshold_param": {"threshold": net.pick(0, 0.123)}}),
        ("Softmax", {"softmax_param": {"axis": net.axis(x)[1]}}),
        ("Dropout", {"dropout_param": {"dropout_ratio": 0.3}}),
        *((kind, {}) for kind in ("Sigmoid", "TanH", "AbsVal", "BNLL")),
    )
    net.add(kind, [x], in_place=kind != "AbsVal", **parameters)


@maker()
def bounded_function(net, x):
    x = net.add("Sigmoid", [x])
    p = {"scale": net.real(0.5, 2), "shift": net.real(0.1, 1)}
    kind = net.pick("Exp", "Log", "Power")
    p.update({"power": net.real(-2, 2)} if kind == "Power" else {"base": net.pick(None, 0.5, 10)})
    net.add(kind, [x], in_place=True, **{kind.lower() + "_param": p})


@maker()
def prelu(net, x):
    need(2 <= len(x.shapes[0]) <= 4)
    shared = net.pick(True, False)

    def blobs(shape):
        return [weights(() if shared else shape[1:2])]

    net.add("PReLU", [x], None, blobs, True, prelu_param={"channel_shared": shared})


@maker(2)
def batch_norm(net, x):
    need(len(x.shapes[0]) >= 2)

    def blobs(shape):
        return [weights(shape[1:2]), [shape[1:2], 0.3, 2], [(1,), 0.5, 3]]

    # With a tiny eps, the batch's own statistics would magnify rounding in flat channels.
    p = net.pick({}, {"eps": 0.01}, {"use_global_stats": False, "eps": 0.1})
    net.add("BatchNorm", [x], None, blobs, True, batch_norm_param=p)


@maker()
def lrn(net, x):
    need(len(x.shapes[0]) == 4)
    p = {"local_size": net.pick(1, 3, 5), "alpha": net.real(0, 2), "beta": net.real(0, 1)}
    p.update(k=net.real(0.5, 2), norm_region=net.pick("ACROSS_CHANNELS", "WITHIN_CHANNEL"))
    net.add("LRN", [x], lrn_param=p)


@maker()
def mvn(net, x):
    need(len(x.shapes[0]) <= 4)
    p = {"across_channels": net.pick(True, False), "normalize_variance": net.pick(True, False)}
    net.add("MVN", [x], lambda s: s + (1,) * (4 - len(s)), mvn_param=dict(p, eps=0.1))


@maker(3)
def scale_or_bias(net, x):
    kind, (axis, spelt) = net.pick("Scale", "Scale", "Bias"), net.axis(x)
    axes = net.number(-1, len(x.shapes[0]) - axis)
    has_bias = kind == "Scale" and net.pick(True, False)
    p = {"axis": spelt, "num_axes": axes, "bias_term": has_bias or None}

    def covered(shape):
        return shape[axis:] if axes < 0 else shape[axis : axis + axes]

    operands = [y for y in net.blobs if y.shapes == list(map(covered, x.shapes)) and y is not x]
    bottoms = [x, net.pick(*operands)] if operands else [x]
    stored = has_bias + (not operands)

    def blobs(shape, *_):
        return [weights(covered(shape))] * stored

    net.add(kind, bottoms, None, stored and blobs, not operands, **{kind.lower() + "_param": p})


@maker(2)
def eltwise(net, x):
    bottoms = [x] + [net.matching(x, tuple) for _ in range(net.number(1, 2))]
    # Sums that cancel would leave only rounding to compare.
    coefficients = [net.pick(1, -1), *(net.real(1.1, 2) for _ in bottoms[1:])]
    p = net.pick({}, {"coeff": coefficients}, {"operation": "PROD"}, {"operation": "MAX"})
    net.add("Eltwise", bottoms, eltwise_param=p)


@maker(2)
def concat(net, x):
    axis, spelt = net.axis(x)
    others = [net.matching(x, lambda s: (len(s), replaced(s, axis))) for _ in range(2)]

    def rule(*shapes):
        return replaced(shapes[0], axis, sum(shape[axis] for shape in shapes))

    p = net.pick({"axis": spelt}, {"concat_dim": axis})
    net.add("Concat", [x, *others[: net.number(0, 2)]], rule, concat_param=p)


@maker(2)
def slice_or_split(net, x):
    (axis, spelt), parts = net.axis(x), net.number(1, 3)
    if net.number(0, 2) == 0:
        return net.add("Split", [x], lambda shape: [shape] * parts)
    points = net.pick([], sorted(net.number(1, 5) for _ in range(parts - 1)))

    def rule(shape):
        need(points or shape[axis] % parts == 0)
        even = list(range(0, shape[axis] + 1, shape[axis] // parts or 1))
        cuts = [0, *points, shape[axis]] if points else even
        return [replaced(shape, axis, int(size)) for size in np.diff(cuts)]

    return net.add("Slice", [x], rule, slice_param={"axis": spelt, "slice_point": points})


@maker(2)
def crop(net, x):
    (axis, spelt), like = net.axis(x), net.matching(x, len)
    axes = len(x.shapes[0]) - axis
    offsets = net.pick([], [net.number(0, 2)], [net.number(0, 2) for _ in range(axes)])

    def rule(shape, other):
        ends = np.add(other[axis:], offsets or 0)
        need(all(ends <= shape[axis:]))
        return shape[:axis] + other[axis:]

    net.add("Crop", [x, like], rule, crop_param={"axis": spelt, "offset": offsets})


@maker(2)
def reshape(net, x):
    rank = len(x.shapes[0])
    start = net.number(0, rank)
    stop = net.number(start, rank)
    dims = net.pick([-1], [0, -1], [1], [1, -1], [-1, 2], [0, 0, -1], [0, 3, -1], [-1, 1, 1], [])

    def rule(shape):
        need(0 not in dims[rank - start :])
        new = [size or shape[start + i] for i, size in enumerate(dims)]
        new = [count(shape[start:stop]) // -count(new) if size < 0 else size for size in new]
        need(count(new) == count(shape[start:stop]))
        return (*shape[:start], *new, *shape[stop:])

    p = {"axis": net.pick(start, start - rank - 1), "shape": {"dim": dims}}
    p["num_axes"] = None if stop == rank else stop - start
    net.add("Reshape", [x], rule, reshape_param=p)


@maker()
def flatten(net, x):
    start, first = net.axis(x)
    end, last = net.axis(x, start)

    def rule(shape):
        return (*shape[:start], count(shape[start : end + 1]), *shape[end + 1 :])

    net.add("Flatten", [x], rule, flatten_param={"axis": first, "end_axis": last})


@maker()
def tile(net, x):
    (axis, spelt), tiles = net.axis(x), net.number(1, 3)
    p = {"axis": spelt, "tiles": tiles}
    net.add("Tile", [x], lambda s: replaced(s, axis, s[axis] * tiles), tile_param=p)


@maker()
def reduction(net, x):
    axis, spelt = net.axis(x)
    p = {"operation": net.pick("SUM", "ASUM", "SUMSQ", "MEAN"), "coeff": net.pick(None, -0.5)}
    # As in `eltwise`, the terms must not cancel.
    x = net.add("Sigmoid", [x]) if p["operation"] in ("SUM", "MEAN") else x
    net.add("Reduction", [x], lambda s: s[:axis], reduction_param=dict(p, axis=spelt))


@maker()
def argmax(net, x):
    axis, spelt = net.pick(net.axis(x), (None, None))
    k, values = net.number(1, 3), net.pick(True, False)

    def rule(shape):
        need(k <= (count(shape[1:]) if axis is None else shape[axis]))
        if axis is None:
            return (shape[0], 1 + values, k) + (1,) * (len(shape) - 3)
        return replaced(shape, axis, k)

    net.add("ArgMax", [x], rule, argmax_param={"axis": spelt, "top_k": k, "out_max_val": values})


@maker()
def embed(net, x):
    indices = net.add("Threshold", [x], threshold_param={"threshold": 0.123})
    outputs, has_bias = net.number(1, 3), net.pick(True, False)
    blobs = [weights((2, outputs))] + [weights((outputs,))] * has_bias
    p = {"input_dim": 2, "num_output": outputs, "bias_term": has_bias}
    net.add("Embed", [indices], lambda s: (*s, outputs), lambda _: blobs, embed_param=p)


@maker()
def choose_items(net, x):
    need(len(x.shapes[0]) >= 2)
    p = {"axis": 1, "operation": "SUM"}
    sums = net.add("Reduction", [net.data], lambda s: s[:1], reduction_param=p)
    need([s[:1] for s in x.shapes] == sums.shapes)
    if net.pick(True, False):
        best = net.add("ArgMax", [sums], lambda _: (1,), argmax_param={"axis": 0})
        indices = net.add("Tile", [best], lambda _: (2,), tile_param={"axis": 0, "tiles": 2})
        net.add("BatchReindex", [x, indices], lambda s, _: (2, *s[1:]))
    else:
        net.add("Filter", [x, net.add("Threshold", [sums])])
        net.blobs.pop()  # its size depends on the values, so nothing may follow


@maker()
def constant_term(net, x):
    shape = x.shapes[0]
    need(shape and all(other == shape for other in x.shapes))
    p = {"shape": {"dim": list(shape)}}
    if net.pick(True, False):
        term = net.add("Parameter", [], lambda: shape, lambda: [weights(shape)], parameter_param=p)
    else:
        p["data_filler"] = {"value": net.real(0.5, 1)}
        term = net.add("DummyData", [], lambda: shape, dummy_data_param=p)
    net.blobs.pop()  # a write through a view of it would carry over into the next run
    net.add("Eltwise", [x, term])
