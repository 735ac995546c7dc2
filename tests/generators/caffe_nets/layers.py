"""Draw each layer of BVLC Caffe 1.0, with every field, and with zero and negative values."""

from itertools import pairwise
from math import prod

from tests.generators.caffe_nets.net import is_fixed, need

MAKERS = []
MOST_PRODUCTS = 200_000_000  # in one convolution


def maker(times=1):
    """Register a function that adds layers after a blob, to be drawn that many times as often."""

    def register(function):
        MAKERS.extend([function] * times)
        return function

    return register


def replaced(shape, axis, *sizes):
    return shape[:axis] + sizes + shape[axis + 1 :]


def weights(shape, fan_in=1):
    reach = round(1.5 / fan_in**0.5, 4)
    return [shape, -reach, reach]


def engine(net):
    return net.rarely("DEFAULT", "CAFFE")


def filler(net):
    """Stored weights replace what it fills."""
    return net.rarely(
        {"type": "constant", "value": net.any_real()},
        {"type": "uniform", "min": -1, "max": 2},
        {"type": "gaussian", "mean": -1, "std": 0.5, "sparse": -1},
        {"type": "uniform", "variance_norm": net.pick("FAN_IN", "FAN_OUT", "AVERAGE")},
    )


def product_fields(net, outputs, has_bias):
    fillers = {"weight_filler": filler(net), "bias_filler": filler(net)}
    return {"num_output": outputs, "bias_term": net.spelt(has_bias, True), **fillers}


def per_axis(net, name, stem, values, default=None):
    """Spell a value for each spatial axis in one of the ways that Caffe takes."""
    if len(values) == 2 and net.version != "V0" and net.chance(0.4):
        return {f"{stem}_h": net.spelt(values[0], 0), f"{stem}_w": net.spelt(values[1], 0)}
    if len(set(values)) > 1 or (net.version != "V0" and net.chance(0.2)):
        return {name: values}
    return {name: net.spelt(values[0], default) if values else 1}


def sizes(net, axes, low, high):
    if net.version == "V0" or net.chance(0.5):
        return [net.number(low, high)] * axes
    return [net.number(low, high) for _ in range(axes)]


def padded_by_a_layer(net, x, p):
    """V0 may pad in a layer of its own, which Caffe merges into the one that reads it."""
    if net.version == "V0" and p.get("pad") and x.name in net.read:
        layer = net.layers.pop()
        name = f"{layer['name']}_pad"
        [message] = (value for key, value in layer.items() if key.endswith("_param"))
        padding = {"name": name, "type": "Padding", "bottom": [x.name], "top": [name]}
        layer["bottom"] = [name]
        net.layers += [padding | {"convolution_param": {"pad": message.pop("pad")}}, layer]


@maker(7)
def convolution(net, x):
    kind = net.pick("Convolution", "Convolution", "Convolution", "Deconvolution", "Im2col")
    axis, spelt = net.axis(x) if net.chance(0.3) else (1, None)
    axes = len(x.shapes[0]) - axis - 1
    need(axes >= (kind == "Im2col"))
    kernel = sizes(net, axes, 1, net.pick(3, 4, 8) if axes < 3 else 3)
    strides, pads = sizes(net, axes, 1, net.pick(1, 2, 4)), sizes(net, axes, 0, net.pick(0, 1, 3))
    dilations = sizes(net, axes, 1, net.pick(1, 1, 3))
    groups, has_bias = net.pick(1, 1, 2, x.shapes[0][axis]), net.chance(0.6)
    outputs = groups * net.number(1, 3)
    if net.is_large and x is net.data and axes == 2 and net.chance(0.5):  # a picture's first
        kernel, strides, dilations = [net.pick(3, 5, 7)] * 2, [2, 2], [1, 1]
    elif net.chance(0.15):  # it keeps the shape
        kernel, strides, pads, dilations = ([n] * axes for n in (3, 1, 1, 1))
        outputs = x.shapes[0][axis]
    bottoms = [x, net.matching(x)] if kind != "Im2col" and net.chance(0.1) else [x]

    def side(n, k, s, p, d):
        span = d * (k - 1) + 1
        if kind == "Deconvolution":
            return s * (n - 1) + span - 2 * p
        return int((n + 2 * p - span) / s) + 1

    def rule(shape, *_):
        channels = shape[axis] * prod(kernel) if kind == "Im2col" else outputs
        sides = map(side, shape[axis + 1 :], kernel, strides, pads, dilations)
        return [(*shape[:axis], channels, *sides)] * len(bottoms)

    def blobs(shape, *_):
        inputs = shape[axis]
        need(inputs % groups == 0)
        matrix = (outputs, inputs // groups)
        matrix = (inputs, outputs // groups) if kind == "Deconvolution" else matrix
        filters = weights((*matrix, *kernel), inputs // groups * prod(kernel))
        return [filters] + [weights((outputs,))] * has_bias

    need(prod(x.shapes[0]) * prod(kernel) * outputs // groups <= MOST_PRODUCTS)
    p = {"axis": spelt, "engine": engine(net), "force_nd_im2col": net.rarely(True, False)}
    p |= per_axis(net, "kernel_size", "kernel", kernel) | per_axis(net, "pad", "pad", pads, 0)
    p |= per_axis(net, "stride", "stride", strides, 1)
    p["dilation"] = dilations if len(set(dilations)) > 1 else net.spelt([*dilations, 1][0], 1)
    if kind == "Im2col":
        net.add(kind, [x], rule, convolution_param=p)
        return
    p |= product_fields(net, outputs, has_bias) | {"group": net.spelt(groups, 1)}
    net.add(kind, bottoms, rule, blobs, prod(kernel) > 1, convolution_param=p)
    if net.chance(0.5) and not bottoms[1:]:
        padded_by_a_layer(net, x, p)


@maker()
def bilinear_upsampling(net, x):
    """Its weights come from its filler. Caffe's releases agree on those of these sizes."""
    need(len(x.shapes[0]) == 4 and is_fixed([shape[1] for shape in x.shapes]))
    kernel, stride, channels = net.pick(1, 4, 5, 8), net.number(1, 4), x.shapes[0][1]
    p = {"num_output": channels, "group": channels, "kernel_size": kernel, "stride": stride}
    p |= {"weight_filler": {"type": "bilinear"}, "bias_term": net.chance(0.3)}

    def rule(shape):
        return (*shape[:2], *(stride * (n - 1) + kernel for n in shape[2:]))

    net.add("Deconvolution", [x], rule, convolution_param=p)


@maker(6)
def pooling(net, x):
    need(len(x.shapes[0]) == 4)
    method = net.pick("MAX", "AVE")
    tops = net.pick(1, 1, 2) if method == "MAX" else 1
    p = {"pool": net.maybe("MAX") if method == "MAX" else method, "engine": engine(net)}
    if net.chance(0.12):
        p |= {"global_pooling": True, "stride": net.rarely(1), "pad": net.rarely(0)}
        net.add("Pooling", [x], lambda s: [(*s[:2], 1, 1)] * tops, pooling_param=p)
        return
    kernel, strides = sizes(net, 2, *net.pick((1, 3), (1, 4), (2, 5), (7, 9))), sizes(net, 2, 1, 4)
    pads = net.pick([0, 0], [net.number(0, k - 1) for k in kernel], [min(kernel) // 2] * 2)
    empty_windows = []

    def side(n, k, s, p):
        windows = -(-(n + 2 * p - k) // s) + 1
        windows -= any(pads) and (windows - 1) * s >= n + p
        need((windows - 1) * s < n + p or not any(pads))  # Caffe checks that
        need((windows - 1) * s != n + p or method == "MAX")  # Caffe divides by 0
        empty_windows.append((windows - 1) * s >= n + p and method == "MAX")
        return windows

    def rule(shape):
        return [(*shape[:2], *map(side, shape[2:], kernel, strides, pads))] * tops

    for stem, (h, w), default in (("kernel", kernel, 0), ("stride", strides, 1), ("pad", pads, 0)):
        if h == w and net.chance(0.8):
            p["kernel_size" if stem == "kernel" else stem] = net.spelt(h, default)
        else:
            p |= {f"{stem}_h": h, f"{stem}_w": w}
    y = net.add("Pooling", [x], rule, pooling_param=p | {"global_pooling": net.rarely(False)})
    if net.chance(0.5):
        padded_by_a_layer(net, x, p)
    if any(empty_windows) and net.chance(0.5):  # a sum of their -FLT_MAX is refused
        net.end_at(y.name)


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

    p = {"pyramid_height": height, "pool": net.maybe("MAX", "AVE"), "engine": engine(net)}
    net.add("SPP", [x], rule, spp_param=p)


@maker(3)
def inner_product(net, x):
    (axis, spelt), outputs = net.axis(x), net.number(1, 16 if net.is_large else 5)
    transposed, has_bias = net.chance(0.3), net.chance(0.6)

    def blobs(shape):
        inputs = prod(shape[axis:])
        matrix = (inputs, outputs) if transposed else (outputs, inputs)
        return [weights(matrix, inputs)] + [weights((outputs,))] * has_bias

    p = product_fields(net, outputs, has_bias)
    p |= {"axis": spelt, "transpose": net.spelt(transposed, False)}
    net.add("InnerProduct", [x], lambda s: (*s[:axis], outputs), blobs, inner_product_param=p)


@maker(7)
def activation(net, x):
    affine = {"scale": net.maybe(net.any_real()), "shift": net.maybe(net.any_real())}
    kind, p = net.pick(
        ("ReLU", {}),
        ("ReLU", {"negative_slope": net.any_real(), "engine": engine(net)}),
        ("ELU", {"alpha": net.maybe(net.any_real())}),
        ("Power", {"power": net.maybe(0, 1, 2, 3), **affine}),
        ("Threshold", {"threshold": net.maybe(0, 0.123, -0.321)}),
        ("Softmax", {"axis": net.axis(x)[1], "engine": engine(net)}),
        ("Dropout", {"dropout_ratio": net.maybe(0, 0.3, 1)}),
        ("Sigmoid", {"engine": engine(net)}),
        ("TanH", {"engine": engine(net)}),
        ("AbsVal", None),
        ("BNLL", None),
    )
    net.add(kind, [x], in_place=kind != "AbsVal", **{f"{kind.lower()}_param": p})


@maker(2)
def bounded_function(net, x):
    kind, scale = net.pick("Exp", "Log", "Power"), net.maybe(net.any_real())
    p = {"scale": scale, "shift": net.real(0.1, 1) - min(scale or 0, 0)}  # above 0 for a sigmoid
    if kind == "Power":
        p["power"] = net.pick(0.5, -0.5, -1, -2, net.real(-2, 2))
        if p["power"] in (-1, -2) and net.chance(0.5):
            p |= {"scale": -(1 if scale is None else scale), "shift": -p["shift"]}
    else:
        p["base"] = net.maybe(-1, 0.5, 2, 10, 1 if kind == "Exp" else 3)
    if kind == "Exp":
        p["shift"] = net.maybe(net.any_real())
    x = net.add("Sigmoid", [x]) if net.chance(0.6) else x
    net.add(kind, [x], in_place=True, **{f"{kind.lower()}_param": p})


@maker()
def prelu(net, x):
    need(2 <= len(x.shapes[0]) <= 4)
    shared = net.chance(0.5)

    def blobs(shape):
        return [weights(() if shared else shape[1:2])]

    p = {"channel_shared": net.spelt(shared, False), "filler": filler(net)}
    net.add("PReLU", [x], None, blobs, True, prelu_param=p)


@maker(3)
def batch_norm(net, x):
    need(len(x.shapes[0]) >= 2)
    factor = net.pick((0.5, 3), (0.5, 3), (1, 1), (999, 1000), (0, 0), (-2, -1))
    variance = (-2, -0.3) if factor[0] < 0 else (0.3, 2)

    def blobs(shape):
        return [weights(shape[1:2]), [shape[1:2], *variance], [(1,), *factor]]

    stored, phase = net.pick(*[(None, None)] * 3, (True, "TRAIN"), (False, None), (None, "TRAIN"))
    is_measured = stored is False or (stored is None and phase == "TRAIN")
    eps = net.maybe(0.01, 0.1, 1) if is_measured or not factor[0] else net.maybe(0, 0.01, 1, -1e-4)
    p = {"use_global_stats": stored, "eps": eps, "moving_average_fraction": net.rarely(0, 0.9)}
    net.add("BatchNorm", [x], None, blobs, True, batch_norm_param=p, phase=phase)
    if is_measured:
        net.flags.add("--batch-norm=batch")
    if not factor[0]:
        net.flags.add("--fork=BVLC/caffe")


@maker(2)
def lrn(net, x):
    need(len(x.shapes[0]) == 4)
    region = net.maybe("ACROSS_CHANNELS", "WITHIN_CHANNEL")
    p = {"local_size": net.maybe(1, 3, 5, 9), "norm_region": region, "engine": engine(net)}
    p |= {"alpha": net.maybe(0, 1e-4, -0.2, net.real(0, 2)), "beta": net.maybe(net.any_real())}
    p["k"] = net.maybe(2, net.real(0.5, 2))
    if net.chance(0.15):  # the base keeps its sign
        x = net.add("Sigmoid", [x])
        p |= net.pick({"k": 0, "alpha": 1.5}, {"k": -2, "alpha": 0.5, "beta": net.pick(1, 2, -1)})
    elif p["alpha"] == -0.2:
        x = net.add("TanH", [x])
    net.add("LRN", [x], in_place=region == "WITHIN_CHANNEL", lrn_param=p)


@maker()
def mvn(net, x):
    need(len(x.shapes[0]) <= 4)
    p = {"across_channels": net.maybe(True, False), "normalize_variance": net.maybe(True, False)}
    p["eps"] = net.maybe(0, -0.01, 0.1, 0.1, 2)
    net.add("MVN", [x], lambda s: s + (1,) * (4 - len(s)), in_place=True, mvn_param=p)


@maker(4)
def scale_or_bias(net, x):
    kind, (axis, spelt) = net.pick("Scale", "Scale", "Bias"), net.axis(x)
    axes = net.pick(1, net.number(-1, len(x.shapes[0]) - axis))
    has_bias = kind == "Scale" and net.chance(0.5)

    def covered(shape):
        return shape[axis:] if axes < 0 else shape[axis : axis + axes]

    shapes = list(map(covered, x.shapes))
    operands = [y for y in net.blobs if y.shapes == shapes] if net.chance(0.7) else []
    if not operands and is_fixed(shapes) and net.chance(0.2):
        operands = [net.fixed_input(shapes)]
    stored = has_bias + (not operands)

    def blobs(shape, *_):
        return [weights(covered(shape))] * stored

    # A second bottom's own rank counts, whatever num_axes says.
    p = {"axis": spelt, "num_axes": net.maybe(0, 1, -1) if operands else net.spelt(axes, 1)}
    p["filler"] = filler(net)
    if kind == "Scale":
        p |= {"bias_term": net.spelt(has_bias, False), "bias_filler": filler(net)}
    bottoms = [x, net.pick(*operands)] if operands else [x]
    net.add(kind, bottoms, None, blobs, True, **{f"{kind.lower()}_param": p})


@maker(3)
def eltwise(net, x):
    bottoms = [x, *(net.matching(x) for _ in range(net.pick(1, 1, 2, 3)))]
    if x.shapes == net.data.shapes and net.chance(0.3):
        bottoms[1] = net.input(f"input{len(net.inputs)}", x.shapes)
    operation = net.maybe("SUM", "PROD", "MAX")
    p = {"operation": operation, "stable_prod_grad": net.rarely(True, False)}
    if operation != "PROD":
        p["coeff"] = net.maybe([net.any_real() for _ in bottoms])
    net.add("Eltwise", bottoms, in_place=operation == "PROD", eltwise_param=p)


@maker(2)
def concat(net, x):
    axis, spelt = net.axis(x)
    others = [net.matching(x, lambda s: (len(s), replaced(s, axis))) for _ in range(2)]

    def rule(*shapes):
        return replaced(shapes[0], axis, sum(shape[axis] for shape in shapes))

    p = net.pick({"axis": spelt}, {"concat_dim": axis})
    net.add("Concat", [x, *others[: net.number(0, 2)]], rule, in_place=True, concat_param=p)


@maker(3)
def slice_or_split(net, x):
    (axis, spelt), parts = net.axis(x), net.number(1, 3)
    if net.chance(0.3):
        net.add("Split", [x], lambda shape: [shape] * parts)
        return
    points = net.pick([], sorted(net.number(1, 5) for _ in range(parts - 1)))

    def rule(shape):
        need(points or shape[axis] % parts == 0)
        even = range(0, shape[axis] + 1, shape[axis] // parts or 1)
        cuts = [0, *points, shape[axis]] if points else even
        return [replaced(shape, axis, stop - start) for start, stop in pairwise(cuts)]

    p = net.pick({"axis": spelt}, {"axis": spelt}, {"slice_dim": axis}) | {"slice_point": points}
    net.add("Slice", [x], rule, in_place=True, slice_param=p)


@maker()
def silence(net, x):
    need(x is not net.blobs[-1])
    net.add("Silence", [x], lambda _: [])


@maker(2)
def crop(net, x):
    (axis, spelt), like = net.axis(x, default=2), net.matching(x, len)
    axes = len(x.shapes[0]) - axis
    offsets = net.pick([], [net.number(0, 2)], [net.number(0, 2) for _ in range(axes)])
    starts = offsets if len(offsets) == axes else (offsets or [0]) * axes

    def rule(shape, other):
        need(all(start + n <= size for start, n, size in zip(starts, other[axis:], shape[axis:])))
        return shape[:axis] + other[axis:]

    net.add("Crop", [x, like], rule, crop_param={"axis": spelt, "offset": offsets})
    if "crop_param" not in net.layers[-1]:
        net.flags.add("--fork=BVLC/caffe")


@maker(3)
def reshape(net, x):
    rank = len(x.shapes[0])
    start = net.pick(0, net.number(0, rank))
    stop = net.pick(rank, net.number(start, rank))
    dims = net.pick([-1], [0, -1], [1], [1, -1], [-1, 2], [0, 0, -1], [0, 3, -1], [-1, 1, 1], [])
    if is_fixed(x.shapes) and net.chance(0.3):
        dims = net.rng.sample(x.shapes[0][start:stop], stop - start)

    def rule(shape):
        need(0 not in dims[rank - start :])
        new = [size or shape[start + i] for i, size in enumerate(dims)]
        new = [prod(shape[start:stop]) // -prod(new) if size < 0 else size for size in new]
        need(prod(new) == prod(shape[start:stop]))
        return (*shape[:start], *new, *shape[stop:])

    p = {"axis": net.spelt(net.pick(start, start - rank - 1), 0), "shape": {"dim": dims}}
    p["num_axes"] = net.maybe(-1, stop - start) if stop == rank else stop - start
    net.add("Reshape", [x], rule, reshape_param=p)


@maker()
def flatten(net, x):
    start, first = net.axis(x)
    end, last = net.axis(x, start, default=len(x.shapes[0]) - 1)

    def rule(shape):
        return (*shape[:start], prod(shape[start : end + 1]), *shape[end + 1 :])

    net.add("Flatten", [x], rule, flatten_param={"axis": first, "end_axis": last})


@maker()
def tile(net, x):
    (axis, spelt), tiles = net.axis(x), net.number(1, 3)
    p = {"axis": spelt, "tiles": tiles}
    net.add("Tile", [x], lambda s: replaced(s, axis, s[axis] * tiles), tile_param=p)


@maker(2)
def reduction(net, x):
    axis, spelt = net.axis(x, default=0)
    p = {"operation": net.maybe("SUM", "ASUM", "SUMSQ", "MEAN"), "coeff": net.maybe(net.any_real())}
    net.add("Reduction", [x], lambda s: s[:axis], reduction_param=p | {"axis": spelt})


@maker(2)
def argmax(net, x):
    axis, spelt = net.pick(net.axis(x, default=None), (None, None))
    k, values = net.pick(1, 1, 2, 3, 40), net.chance(0.5)

    def rule(shape):
        need(k <= (prod(shape[1:]) if axis is None else shape[axis]))
        if axis is None:
            return (shape[0], 1 + values, k) + (1,) * (len(shape) - 3)
        return replaced(shape, axis, k)

    p = {"axis": spelt, "top_k": net.spelt(k, 1), "out_max_val": net.spelt(values, False)}
    net.add("ArgMax", [x], rule, argmax_param=p)


@maker()
def embed(net, x):
    rows, outputs, has_bias = net.number(2, 9), net.number(1, 3), net.chance(0.5)
    if is_fixed(x.shapes):
        indices = net.fixed_input(x.shapes, low=0, high=rows, whole=True)
    else:
        indices = net.add("Threshold", [x], threshold_param={"threshold": 0.123})
    blobs = [weights((rows, outputs))] + [weights((outputs,))] * has_bias
    p = product_fields(net, outputs, has_bias) | {"input_dim": rows}
    net.add("Embed", [indices], lambda s: (*s, outputs), lambda _: blobs, embed_param=p)


@maker(2)
def choose_items(net, x):
    need(len(x.shapes[0]) >= 2)
    sums = net.add("Reduction", [x], lambda s: s[:1], reduction_param={"axis": 1})
    if net.chance(0.5):
        bottoms = [x, net.matching(x, lambda s: s[:1])][: net.number(1, 2)]
        net.add("Filter", [*bottoms, net.add("Threshold", [sums])], lambda *s: list(s[:-1]))
        net.end_at(*net.layers[-1]["top"])  # their size depends on the values
        return
    if net.chance(0.5):
        items = min(shape[0] for shape in x.shapes)
        indices = net.fixed_input([(net.number(1, 4),)] * 3, low=0, high=items, whole=True)
    else:
        best = net.add("ArgMax", [sums], lambda _: (1,), argmax_param={"axis": 0})
        indices = net.add("Tile", [best], lambda _: (2,), tile_param={"axis": 0, "tiles": 2})
    net.add("BatchReindex", [x, indices], lambda s, count: (*count, *s[1:]))


@maker(2)
def constant_term(net, x):
    shape, tops = x.shapes[0], net.number(1, 2)
    need(shape and is_fixed(x.shapes))
    p = {"shape": {"dim": shape}}
    if net.chance(0.4):
        term = net.add("Parameter", [], lambda: shape, lambda: [weights(shape)], parameter_param=p)
    else:
        if len(shape) == 4 and net.chance(0.5):
            p = dict(zip(("num", "channels", "height", "width"), shape))
        p = {name: [value] * net.pick(1, tops) for name, value in p.items()}
        p["data_filler"] = [{"value": net.any_real()} for _ in range(net.pick(0, 1, tops))]
        term = net.add("DummyData", [], lambda: [shape] * tops, dummy_data_param=p)
    net.end_at(*net.layers[-1]["top"])  # a write through a view would carry over into the next run
    net.add("Eltwise", net.rng.sample([x, term], 2), eltwise_param={"operation": net.maybe("PROD")})


@maker(3)
def recurrent(net, x):
    need(len(x.shapes[0]) >= 3 and is_fixed([shape[0] for shape in x.shapes]))
    need(net.version == "current" and x.shapes[0][0] <= 16)
    kind, units = net.pick("LSTM", "RNN"), net.number(1, 4)
    rows, states = (4 * units, 2) if kind == "LSTM" else (units, 1)
    statics, firsts = [], []
    if is_fixed(flags := [shape[:2] for shape in x.shapes]):
        cont = net.fixed_input(flags, low=0, high=2, whole=net.chance(0.8))
        if net.chance(0.4):
            statics = [net.fixed_input([(flags[0][1], *net.pick((2,), (2, 3)))] * 3)]
        if net.chance(0.4):
            firsts = [net.fixed_input([(1, flags[0][1], units)] * 3) for _ in range(states)]
    else:
        sums = net.add("Reduction", [x], lambda s: s[:2], reduction_param={"axis": 2})
        cont = net.add("Threshold", [sums])

    def rule(shape, *_):
        return [(*shape[:2], units)] + [(1, shape[1], units)] * len(firsts)

    def blobs(shape, *_):
        widths = [prod(shape[2:]), *(prod(y.shapes[0][1:]) for y in statics), units]
        first, *rest = (weights((rows, n), n) for n in widths)
        last = [weights((units, units), units), weights((units,))] if kind == "RNN" else []
        return [first, weights((rows,)), *rest, *last]

    p = {"num_output": units, "weight_filler": filler(net), "bias_filler": filler(net)}
    p |= {"expose_hidden": net.spelt(bool(firsts), False), "debug_info": net.rarely(False)}
    net.add(kind, [x, cont, *statics, *firsts], rule, blobs, recurrent_param=p)
    if not firsts:
        net.flags.add("--stateless")


@maker(3)
def shared_weights(net, _):
    """Repeat a layer on another bottom, with all or the first of its blobs shared."""
    need(net.weighted and net.version != "V0")
    owner, bottoms, rule, blobs, fields = net.pick(*net.weighted)
    need(bottoms and "param" not in owner and owner["type"] != "Embed")
    count = len(net.recipe[owner["name"]])
    shared = count if owner["type"] == "BatchNorm" else net.pick(count, 1)
    mode = net.rarely("STRICT", "PERMISSIVE", "PERMISSIVE")
    specs = [{"name": f"{owner['name']}_{i}", "lr_mult": 0} for i in range(shared)]
    specs = [spec | {"share_mode": mode} for spec in specs] if mode else specs
    net.add(owner["type"], [net.matching(bottoms[0]), *bottoms[1:]], rule, blobs, **fields)
    layer = net.layers[-1]
    owner["param"] = layer["param"] = specs
    if shared == count and net.chance(0.5):  # one copy is enough
        del net.recipe[layer["name"]]
        if mode == "PERMISSIVE" and (p := layer.get("inner_product_param")):
            p["transpose"] = not p.get("transpose")


@maker(2)
def conditional_layer(net, x):
    """It works in place, so the net is valid whether or not Caffe keeps it."""
    need(x.name not in net.read and net.version != "V0")

    def rule():
        parts = {"phase": net.pick("TRAIN", "TEST"), "stage": net.pick("a", "b", ["a", "b"])}
        parts |= {"not_stage": net.pick("a", "b"), "min_level": net.number(-1, 1)}
        parts["max_level"] = net.number(-1, 1)
        return dict(net.rng.sample(list(parts.items()), net.pick(0, 1, 1, 1, 2)))

    layer = {"name": f"ruled{len(net.layers)}", "type": "Power", "power_param": {"shift": 0.5}}
    layer[net.pick("include", "exclude")] = [rule() for _ in range(net.number(1, 2))]
    need(net.layers)
    net.layers.append(layer | {"bottom": [x.name], "top": [x.name]})
    net.keeping_shapes.append(layer["name"])
