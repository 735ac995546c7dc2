"""Darknet's sections, but for the heads. A section's activation is applied after its handler."""

from __future__ import annotations

from math import prod

import numpy as np

from dragon_onnx.core import limits
from dragon_onnx.core.graph import FLOAT, INT64, Tensor, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import IndivisibleError, is_dynamic, larger, same_shape, same_size, show
from dragon_onnx.frontends.darknet.activations import exp_below_max, share_of_sum
from dragon_onnx.frontends.darknet.forks import ALEXEYAB, OPENCV, PJREDDIE
from dragon_onnx.frontends.darknet.layout import STATISTICS, Window, has_batch_norm, window_of
from dragon_onnx.frontends.darknet.side_files import sibling_runs
from dragon_onnx.frontends.darknet.table import DarknetLayer, as_map, darknet_layer
from dragon_onnx.ops import blocks
from dragon_onnx.ops.activation import Softmax
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv, ConvTranspose, patches
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.elementwise import add, apply, div, maximum, mul, power
from dragon_onnx.ops.guards import Guard, with_least_sizes
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.joining import Split, concat, crop, cut, repeat
from dragon_onnx.ops.linear import OTHER_SIZE_HINT, MatMul, fully_connected
from dragon_onnx.ops.normalization import BatchNorm, l2_normalize
from dragon_onnx.ops.pooling import AveragePool, MaxPool
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import flatten, reshape, transpose
from dragon_onnx.ops.resize import FIRST_INEXACT_FACTOR, Resize

_NO_SHARE = -1e30
_SIZE_HINT = "Check the input's size: most YOLOs need a width and a height that 32 divides."


@darknet_layer("convolutional")
def convolutional(layer: DarknetLayer, x: Tensor) -> Tensor:
    """Without `xnor`, `binary` and `coordconv`."""
    section, window = layer.section, window_of(layer.section)
    dilation = section.positive("dilation") if window.size > 1 else 1
    require(
        dilation == 1 or window.padding == window.size - 1,
        "Darknet's sizes fit a dilation only with an odd size and pad=1",
    )
    _require_sound(layer, window)
    if section.integer("flipped") and layer.net.fork is not OPENCV:
        filters, *rest = shape = layer.shape_of("kernel")
        kernel = reshape(transpose(layer.blob("kernel", (prod(rest), filters)), (1, 0)), shape)
    else:
        kernel = layer.blob("kernel")
    pads, strides = (window.padding // 2 * dilation,) * 2, _own_strides(window)
    conv = Conv(
        (window.size,) * 2, strides, pads, pads, (dilation,) * 2, section.positive("groups")
    )
    if has_batch_norm(section):
        return batchnorm(layer, conv(as_map(x), kernel))
    return conv(as_map(x), kernel, layer.blob("bias"))


def _require_sound(layer: DarknetLayer, window: Window) -> None:
    """Refuse the convolutions for which a fork reads the wrong memory."""
    section, fork, strides = layer.section, layer.net.fork, _own_strides(window)
    if fork is OPENCV:
        require(section.integer("flipped") != 1, *unlike_opencv("flipped weights"))
        return
    skips_patches = window.size == 1 and (fork is PJREDDIE or strides[1] == 1)
    hint = f"If the net is not for it, pass --fork {ALEXEYAB.name}." if fork is PJREDDIE else None
    require(
        not skips_patches or (strides == (1, 1) and not window.padding),
        f"with size=1 and such a stride or padding, {fork.name} scrambles its input",
        hint,
        Code.UNSUPPORTED_LAYER,
    )
    require(
        not (fork is PJREDDIE and section.integer("flipped") and section.integer("groups") > 1),
        f"with flipped and groups, {fork.name} writes beyond its weights",
        hint,
        Code.UNSUPPORTED_LAYER,
    )


def _own_strides(window: Window) -> tuple[int, int]:
    return (1, 1) if window.blur else window.strides


def antialiased(x: Tensor, window: Window) -> Tensor:
    line = np.array([1, 1] if window.blur == 2 else [1, 2, 1])
    channels, pads = int(x.shape[1]), (len(line) - 2,) * 2
    kernel = np.broadcast_to(
        np.outer(line, line) / line.sum() ** 2, (channels, 1, *[len(line)] * 2)
    )
    blur = Conv(kernel.shape[2:], window.strides, pads, pads, groups=channels)
    return blur(x, constant(kernel, FLOAT))


@darknet_layer("batchnorm")
def batchnorm(layer: DarknetLayer, x: Tensor) -> Tensor:
    """With the four blobs that AlexeyAB's Darknet stores."""
    bias = layer.blob("bias")
    if layer.section.integer("dontloadscales"):
        scale, mean, variance = (Fill(bias.shape, value)() for value in (1, 0, 0))
    else:
        scale, mean, variance = map(layer.blob, STATISTICS)
    if layer.net.fork is not PJREDDIE:
        return BatchNorm(1e-6 if layer.net.fork is OPENCV else 1e-5)(x, scale, bias, mean, variance)
    # Its epsilon lies outside the root. Some runtimes refuse one of 0, so 0.75 + 0.25 stands for 1.
    scale = div(scale, add(apply("Sqrt", variance), 1e-6))
    return BatchNorm(0.25)(x, scale, bias, mean, Fill(bias.shape, 0.75)())


@darknet_layer("connected")
def connected(layer: DarknetLayer, x: Tensor) -> Tensor:
    by_input = layer.net.weights is not None and layer.net.weights.is_transposed
    matrix = layer.blob("kernel", layer.shape_of("kernel")[:: -1 if by_input else 1])
    if has_batch_norm(layer.section):
        return batchnorm(layer, fully_connected(x, 1, matrix, transposed=not by_input))
    return fully_connected(x, 1, matrix, layer.blob("bias"), transposed=not by_input)


@darknet_layer("local")
def local(layer: DarknetLayer, x: Tensor) -> Tensor:
    x, window, bias = as_map(x), window_of(layer.section), layer.blob("bias")
    require(window.padding in (0, window.size - 1), "Darknet's sizes fit pad=1 only with size=3")
    kernel, pads = (window.size,) * 2, (window.padding // 2,) * 2
    columns = patches(x, Conv(kernel, window.strides, pads, pads))
    complaint = f"its weights are for {show(bias.shape[1:])} places, not {show(columns.shape[2:])}"
    same_shape(columns.shape[2:], bias.shape[1:], complaint, OTHER_SIZE_HINT)
    products = MatMul()(layer.blob("kernel"), transpose(flatten(columns, 2), (2, 1, 0)))
    return add(reshape(transpose(products, (2, 1, 0)), (x.shape[0], *bias.shape)), bias)


def _pool_geometry(window: Window) -> tuple[tuple[int, int], ...]:
    before, after = window.padding // 2, window.padding - window.padding // 2
    return (window.size, window.size), _own_strides(window), (before, before), (after, after)


@darknet_layer("maxpool")
def maxpool(layer: DarknetLayer, x: Tensor) -> Tensor:
    """Also over channels, with `maxpool_depth`."""
    x = as_map(x)
    if not layer.section.integer("maxpool_depth"):
        return MaxPool(*_pool_geometry(window_of(layer.section)))(x)
    (images, channels, *cells), kept = x.shape, layer.section.positive("out_channels")
    require(kept <= channels, f"it keeps {kept} channels of {channels}")
    if spare := int(channels) % kept:  # repeated channels fill the last round, and change nothing
        x = concat([x, cut(x, 1, spare, kept)], 1)
    rounds = reshape(x, (images, x.shape[1] // kept, kept, prod(cells)))
    return reshape(reduce("Max", rounds, [1]), (images, kept, *cells))


@darknet_layer("local_avgpool")
def local_avgpool(layer: DarknetLayer, x: Tensor) -> Tensor:
    window = window_of(layer.section)
    require(window.padding <= 2 * window.size - 2, "some of its windows hold only padding")
    return AveragePool(*_pool_geometry(window))(as_map(x))


@darknet_layer("avgpool")
def avgpool(layer: DarknetLayer, x: Tensor) -> Tensor:
    return reduce("Mean", as_map(x), [2, 3], keep=True)


@darknet_layer("route")
def route(layer: DarknetLayer, first: Tensor, *more: Tensor) -> Tensor:
    parts = [first, *more]
    if any(x.rank != first.rank for x in more):
        parts = list(map(as_map, parts))
    complaint = f"it joins maps of unequal sizes: {', '.join(show(x.shape[2:]) for x in parts)}"
    for x in parts[1:]:
        same_shape(x.shape[2:], parts[0].shape[2:], complaint, _SIZE_HINT)
    if (groups := layer.section.positive("groups")) > 1:
        chosen = layer.section.integer("group_id")
        require(0 <= chosen < groups, f"its group_id is {chosen}, but it has {groups} groups")
        require(
            not more or layer.net.fork is not OPENCV, *unlike_opencv("groups of several layers")
        )
        for position, x in enumerate(parts):
            length, spare = divmod(int(x.shape[1]), groups)
            require(not spare, f"{x.shape[1]} channels form no {groups} groups")
            parts[position] = cut(x, 1, chosen * length, (chosen + 1) * length)
    return concat(parts, 1) if more else parts[0]


def unlike_opencv(what: str) -> tuple[str, str, Code]:
    return f"OpenCV 4 fails on {what}, or misreads it", "Leave out --fork.", Code.UNSUPPORTED_LAYER


@darknet_layer("shortcut")
def shortcut(layer: DarknetLayer, previous: Tensor, first: Tensor, *more: Tensor) -> Tensor:
    """Also weighted, and across unequal channels. Across unequal sizes, it is pjreddie's."""
    section, fork = layer.section, layer.net.fork
    y, sources = as_map(previous), [as_map(x) for x in (first, *more)]
    alpha, beta = section.number("alpha", 1), section.number("beta", 1)
    if fork in (PJREDDIE, OPENCV):
        sources = sources[:1]
    if fork is OPENCV:
        require(not section.number("beta", 0), *unlike_opencv("a shortcut's beta"))
        y, alpha, beta = mul(y, alpha), 1, 1
    rows = _shortcut_weights(layer)
    if rows:
        y = mul(y, rows[0])
    for position, x in enumerate(sources, start=1):
        shared = min(int(x.shape[1]), int(y.shape[1]))
        x = _first_channels(x, shared)
        x = mul(x, _first_channels(rows[position], shared) if rows else beta)
        if x.shape[2:] == y.shape[2:]:
            total = add(mul(_first_channels(y, shared), alpha), x)
        else:
            require(
                fork is PJREDDIE,
                f"it adds a map of {show(x.shape[2:])} to one of {show(y.shape[2:])}, which "
                f"{fork.name} cannot",
                f"{_SIZE_HINT} If the net is for {PJREDDIE.name}, pass --fork {PJREDDIE.name}.",
                Code.SHAPE_MISMATCH,
            )
            total = _sampled_sum(_first_channels(y, shared), x, alpha)
        y = concat([total, cut(y, 1, shared, None)], 1) if shared < y.shape[1] else total
    return y if previous.rank == y.rank else flatten(y, 1)


def _first_channels(x: Tensor, count: int) -> Tensor:
    return cut(x, 1, 0, count) if count < x.shape[1] else x


def _shortcut_weights(layer: DarknetLayer) -> list[Tensor]:
    if layer.section.values.get("weights_type", "none") == "none":
        return []
    kind, weights = layer.section.values.get("weights_normalization"), layer.blob("weights")
    known = kind in ("relu", "avg_relu", "softmax")
    require(known, "its weights need a weights_normalization of relu or softmax")
    positive = exp_below_max(weights, 0) if kind == "softmax" else maximum(weights, 0.001)
    return Split(0, (1,) * weights.shape[0]).apply(share_of_sum(positive, 0))


def _sampled_sum(y: Tensor, x: Tensor, alpha: float) -> Tensor:
    """A map that is k times as large takes part at every kth row and column."""
    (height, width), (rows, columns) = y.shape[2:], x.shape[2:]
    require(
        (rows // height, height // rows) == (columns // width, width // columns),
        f"it cannot add a map of {show(x.shape[2:])} to one of {show(y.shape[2:])}",
        _SIZE_HINT,
    )
    ratios = (
        (rows // height, columns // width) if rows > height else (height // rows, width // columns)
    )
    step = int(ratios[0])
    if is_dynamic(*ratios):
        gaps = sum(larger(ratio - step, step - ratio) for ratio in ratios)
        x = Guard(gaps, f"maps of which one is {step} times as large as the other")(x)
    if rows > height:
        sampled = cut(cut(x, 2, None, None, step), 3, None, None, step)
        return add(mul(y, alpha), crop(sampled, (0, 0, 0, 0), (None, None, height, width)))
    channels = int(x.shape[1])
    beyond = (rows - 1) * step + 1 - height, (columns - 1) * step + 1 - width
    spread = ConvTranspose((1, 1), (step, step), (0, 0), beyond, groups=channels)
    ones = Fill((channels, 1, 1, 1), 1)()
    if alpha != 1:
        y = mul(y, add(spread(Fill((1, *x.shape[1:]), alpha - 1)(), ones), 1))
    return add(y, spread(x, ones))


@darknet_layer("scale_channels")
def scale_channels(layer: DarknetLayer, factors: Tensor, x: Tensor) -> Tensor:
    x, factors = as_map(x), as_map(factors)
    wanted = (1, *x.shape[2:]) if layer.section.integer("scale_wh") else (x.shape[1], 1, 1)
    complaint = f"its factors are {show(factors.shape[1:])}, but must be {show(wanted)}"
    same_shape(factors.shape[1:], wanted, complaint)
    return mul(x, factors)


@darknet_layer("sam")
def sam(layer: DarknetLayer, factors: Tensor, x: Tensor) -> Tensor:
    same_shape(x.shape, factors.shape, f"it multiplies {show(x.shape)} by {show(factors.shape)}")
    return mul(x, factors)


def _in_blocks(x: Tensor, stride: int) -> Tensor:
    """Darknet shears a map that has a part of a block left over."""
    x = as_map(x)
    for size in x.shape[2:]:
        if int(size) % stride:
            complaint = f"its stride of {stride} does not divide a map of {show(x.shape[2:])}"
            raise IndivisibleError(complaint, size, stride)
    rest = sum(size % stride for size in x.shape[2:])
    return Guard(rest, f"a map that {stride} divides")(x) if is_dynamic(rest) else x


@darknet_layer("upsample")
def upsample(layer: DarknetLayer, x: Tensor) -> Tensor:
    """A negative stride sums blocks."""
    stride, scale = layer.section.integer("stride", 2), layer.section.number("scale", 1)
    if stride < 0:
        require(layer.net.fork is not OPENCV, *unlike_opencv("a negative stride"))
        block = (-stride, -stride)
        mean = AveragePool(block, block, (0, 0), (0, 0))(_in_blocks(x, -stride))
        return mul(mean, scale * stride**2)
    x = mul(as_map(x), scale)
    if stride >= FIRST_INEXACT_FACTOR:
        return repeat(repeat(x, 3, stride), 2, stride)
    return x if stride == 1 else Resize(tuple(n * stride for n in x.shape[2:]), linear=False)(x)


@darknet_layer("reorg")
def reorg(layer: DarknetLayer, x: Tensor) -> Tensor:
    """Darknet's order of values, which is not SpaceToDepth's. Without `flatten` and `extra`."""
    stride, reverse = layer.section.positive("stride"), bool(layer.section.integer("reverse"))
    return blocks.reorg(as_map(x) if reverse else _in_blocks(x, stride), stride, reverse)


@darknet_layer("reorg3d")
def reorg3d(layer: DarknetLayer, x: Tensor) -> Tensor:
    """Without `reverse`."""
    stride = layer.section.positive("stride")
    return blocks.SpaceToDepth(stride)(_in_blocks(x, stride))


@darknet_layer("crop")
def centre_crop(layer: DarknetLayer, x: Tensor) -> Tensor:
    """As in Darknet, it also maps 0..1 to -1..1, unless `noadjust` is set."""
    x, sides = as_map(x), [layer.section.positive(key) for key in ("crop_height", "crop_width")]
    starts = [(size - side) // 2 for size, side in zip(x.shape[2:], sides)]
    x = with_least_sizes(x, zip(x.shape[2:], sides), f"a map of at least {show(sides)}")
    y = crop(x, (0, 0, *starts), (None, None, *sides))
    return y if layer.section.integer("noadjust") else add(mul(y, 2), -1)


@darknet_layer("normalization")
def normalization(layer: DarknetLayer, x: Tensor) -> Tensor:
    """As in Darknet, every window's sum lacks the square of the channel `size / 2`."""
    x, section = as_map(x), layer.section
    size, channels = section.positive("size", 5), int(x.shape[1])
    require(size // 2 <= channels, f"its size of {size} is too large for {channels} channels")
    limits.check_shape((channels, channels), np.dtype(int).itemsize)
    others = np.arange(channels)
    ahead = others - others[:, None]
    counts = ((-((size - 1) // 2) <= ahead) & (ahead <= size // 2)).astype(int)
    kernel = (counts - (others == size // 2))[..., None, None] * section.number("alpha", 1e-4)
    kappa = Fill((channels,), section.number("kappa", 1))()
    sums = Conv((1, 1), (1, 1), (0, 0), (0, 0))(mul(x, x), constant(kernel, FLOAT), kappa)
    return mul(x, power(sums, -section.number("beta", 0.75)))


@darknet_layer("softmax")
def softmax(layer: DarknetLayer, x: Tensor) -> Tensor:
    """Over the whole map, in `groups`, or over each run of siblings in a `tree`."""
    section, length = layer.section, prod(x.shape[1:])
    groups, temperature = section.positive("groups"), section.number("temperature", 1)
    if layer.net.fork is OPENCV:
        require(groups == 1, *unlike_opencv("a softmax in groups"))
        return Softmax(1)(x)
    require(temperature > 0, f"its temperature is {temperature}, but must be above 0")
    rows = div(flatten(x, 1), temperature)
    if "tree" in section.values:
        runs = sibling_runs(layer.net.path, section.values["tree"])
        same_size(length, sum(runs), f"its tree has {sum(runs)} names for {length} values")
        rows = _softmax_of_runs(rows, runs)
    elif groups > 1:
        require(int(length) % groups == 0, f"{length} values form no {groups} groups")
        rows = Softmax(2)(reshape(rows, (x.shape[0], groups, length // groups)))
    else:
        rows = Softmax(1)(rows)
    return reshape(rows, x.shape)


def _softmax_of_runs(rows: Tensor, runs: tuple[int, ...]) -> Tensor:
    """Each run fills a row of a table, whose other places get no share."""
    limits.check_shape((len(runs), max(runs)), INT64.itemsize)
    is_taken = np.arange(max(runs)) < np.array(runs)[:, None]
    places = is_taken.cumsum().reshape(is_taken.shape) - 1
    table = add(Gather(1)(rows, constant(places, INT64)), np.where(is_taken, 0, _NO_SHARE))
    return Gather(1)(flatten(Softmax(2)(table), 1), constant(np.flatnonzero(is_taken), INT64))


@darknet_layer("l2norm")
def l2norm(layer: DarknetLayer, x: Tensor) -> Tensor:
    return l2_normalize(x, [1], 0)


@darknet_layer("logistic")
def logistic(layer: DarknetLayer, x: Tensor) -> Tensor:
    return apply("Sigmoid", x)


@darknet_layer("activation", "dropout", "empty", "cost")
def unchanged(layer: DarknetLayer, x: Tensor) -> Tensor:
    return x
