"""Recipes for convolution, pooling and resampling."""

from math import prod

import numpy as np

from tests.generators.dragon_graphs.arithmetic import SELDOM, seldom_with_nan
from tests.generators.dragon_graphs.draft import (
    FLOATS,
    NUMBERS,
    REAL,
    fixed,
    least,
    need,
    recipe,
    result,
    rounded,
    size,
)

IMAGES = range(3, 6)


class Image:
    """A tensor with a drawn layout."""

    def __init__(self, g, x):
        self.x = x
        self.is_last, self.data_format = g.layout()
        self.channels = x.shape[-1 if self.is_last else 1]
        self.sizes = x.shape[1:-1] if self.is_last else x.shape[2:]

    def shape(self, channels, sizes):
        return [self.x.shape[0], *([*sizes, channels] if self.is_last else [channels, *sizes])]


class Window:
    def __init__(self, g, image, dilates):
        axes = len(image.sizes)
        self.kernel = [g.pick(1, 2, 3, 3, *[8] * (g.is_large and axes < 3)) for _ in range(axes)]
        # A list that is too short is filled up with its first value.
        strides = [g.pick(1, 1, 2, 3) for _ in range(g.pick(1, axes))]
        dilations = [g.pick(1, 1, 2) if dilates else 1 for _ in range(g.pick(1, axes))]
        pads = [g.pick(0, 0, 1, 2) for _ in range(g.pick(1, axes, 2 * axes))]
        self.strides, before = ((x + x[:1] * axes)[:axes] for x in (strides, pads))
        after = pads[axes:] if len(pads) == 2 * axes else before
        self.before, self.pads = before, [b + a for b, a in zip(before, after)]
        self.spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, dilations + dilations[:1] * 2)]
        padding = g.maybe("VALID", "VALID", g.pick("SAME", "SAME_LOWER", "SAME_UPPER"))
        self.is_same = padding not in (None, "VALID")
        self.sizes = image.sizes
        self.arguments = {"kernel_shape": self.kernel, "strides": strides, "pads": pads}
        self.arguments |= {"padding": padding, "data_format": image.data_format}
        self.arguments |= {"dilations": dilations} if dilates else {}

    def places(self, rounds_up=False):
        if self.is_same:
            return [-(-n // stride) for n, stride in zip(self.sizes, self.strides)]
        return [
            (n + pads - span + (stride - 1) * rounds_up) // stride + 1
            for n, pads, span, stride in zip(self.sizes, self.pads, self.spans, self.strides)
        ]

    def transposed(self, g):
        """Return the sizes of the adjoint's result, and add the arguments that choose them."""
        extra = g.maybe([g.between(0, stride - 1) for stride in self.strides])
        self.arguments["output_padding"] = extra
        full = [
            (n - 1) * stride + span + more
            for n, stride, span, more in zip(self.sizes, self.strides, self.spans, extra or [0] * 3)
        ]
        if not self.is_same:
            return [n - pads for n, pads in zip(full, self.pads)]
        self.arguments["output_shape"] = [least(n) - g.pick(0, 0, 1, 2) for n in full]
        return self.arguments["output_shape"]


@recipe("Conv ConvTranspose", REAL, IMAGES)
@recipe("DepthwiseConv", ("float32",), range(3, 5))
def convolve(g, kind, x):
    image = Image(g, x)
    window, channels = Window(g, image, True), fixed(image.channels)
    group = g.maybe(*[n for n in range(1, 2 if image.is_last else 9) if channels % n == 0])
    groups = group or 1
    outputs = groups * g.pick(1, 2, 3, *[40] * g.is_large)
    if kind == "DepthwiseConv":
        outputs = groups = channels
    first, second = (channels, outputs) if kind == "ConvTranspose" else (outputs, channels)
    w = g.weight([first, second // groups, *window.kernel], x.dtype)
    b = g.weight([outputs], x.dtype) if g.chance() else None
    sizes = window.transposed(g) if kind == "ConvTranspose" else window.places()
    y = rounded(x, image.shape(outputs, sizes))
    arguments = window.arguments | {"group": group, "out_channels": g.maybe(0, outputs)}
    return g.add(kind, [x, w, b], y, **arguments)


@recipe("Im2Col", FLOATS, IMAGES)
def image_to_columns(g, kind, x):
    image = Image(g, x)
    window = Window(g, image, True)
    need(fixed(image.channels) < 40)
    need(x.dtype != "float16" or len(image.sizes) < 3)  # Dragon aborts
    y = result(image.shape(image.channels * prod(window.kernel), window.places()), x.dtype)
    return g.add(kind, [x], y, group=g.maybe(1, 2), **window.arguments)


@recipe("Col2Im", REAL, IMAGES)
def columns_to_image(g, kind, x):
    image = Image(g, x)
    window, channels = Window(g, image, True), g.between(1, 2)
    need(not window.is_same)  # Dragon aborts
    columns = g.operand(image.shape(channels * prod(window.kernel), image.sizes), x.dtype, fed=True)
    y = rounded(x, image.shape(channels, window.transposed(g)))
    return g.add(kind, [columns], y, group=g.maybe(1, 2), **window.arguments)


@recipe("Pool", FLOATS, IMAGES)
def pool(g, kind, x):
    image, mode, rounds_up = Image(g, x), g.maybe("MAX", "AVG", "AVG"), g.flag()
    window, whole = Window(g, image, False), g.maybe(0, 0, 1)
    sizes = window.places(bool(rounds_up))
    if whole:
        sizes = list(map(fixed, image.sizes)) if window.is_same else [1] * len(sizes)
    y = result(image.shape(image.channels, sizes), x.dtype, mode != "AVG")
    x = x if mode == "AVG" else seldom_with_nan(g, x)
    y = g.add(kind, [x], y, mode=mode, ceil_mode=rounds_up, global_pool=whole, **window.arguments)
    # A window without values gives -3.4e38, which would hide every other error.
    return (
        y
        if mode == "AVG" or x.dtype == "float16"
        else g.add("Maximum", [y, g.constant(-999, y.dtype)])
    )


@recipe("Resize", NUMBERS, IMAGES)
def resize(g, kind, x):
    image, mode = Image(g, x), g.maybe("NEAREST", "LINEAR", "linear")
    is_linear, aligns, axes = mode not in (None, "NEAREST"), g.flag(), len(image.sizes)
    need(not is_linear or (axes < 3 and (x.dtype in FLOATS or g.chance(SELDOM))))
    key = g.pick("sizes", "scales")
    choices = (1, 2, 3, 7, 12, 41, 123) if key == "sizes" else (0.5, 1.0, 1.32, 2.0, 2.0, 3.0)
    given = [g.pick(*choices) for _ in range(g.pick(1, axes))]
    sizes = list(map(size, given * axes))[:axes]
    if key == "scales":
        scales = np.float32(given * axes)
        sizes = [size(np.float32(n) * scale) for n, scale in zip(image.sizes, scales)]
    need(not (is_linear and aligns) or (axes == 2 and min(map(least, sizes)) > 1))  # or it crashes
    if len(given) == axes and g.chance(0.3):
        one = type(given[0])(1)
        given = [one, *given, one] if image.is_last else [one, one, *given]
    y = result(image.shape(image.channels, sizes), x.dtype, not is_linear)
    arguments = {key: given, "mode": mode, "align_corners": aligns}
    return g.add(kind, [x], y, data_format=image.data_format, **arguments)


@recipe("DepthToSpace SpaceToDepth", ranks=IMAGES)
def move_blocks(g, kind, x):
    image, block = Image(g, x), g.maybe(1, 2, 3)
    side = block or 2
    deep = image.shape(fixed(image.channels) * side ** len(image.sizes), image.sizes)
    wide = image.shape(image.channels, [n * side for n in image.sizes])
    arguments = {"block_size": block, "data_format": image.data_format}
    # DepthToSpace makes sizes that SpaceToDepth can divide, whatever the dynamic ones are.
    columns = g.operand(deep, x.dtype, fed=True)
    y = g.add(
        "DepthToSpace",
        [columns],
        result(wide, x.dtype),
        in_place=True,
        mode=g.maybe("DCR", "CRD"),
        **arguments,
    )
    if kind == "DepthToSpace":
        return y
    y = g.add("Reverse", [y], axes=[2])
    return g.add(
        kind, [y], result(deep, x.dtype), in_place=True, mode=g.maybe("DCR", "CRD"), **arguments
    )


@recipe("RoiPool RoiAlign", FLOATS, range(4, 5))
def pool_regions(g, kind, x):
    scale, bins = g.maybe(1.0, 0.5, 0.25), [g.between(1, 3), g.between(1, 4)]
    lowest = [g.pick(0, 0, -1), g.pick(-2, -12), g.pick(-2, -12), 0, 0]
    height, width = (least(n) / (scale or 1) + 2 for n in x.shape[2:])
    highest = [least(x.shape[0]) - 1, width / 2, height / 2, width, height]
    rows = size([0, g.is_dynamic]) + g.between(1, 4)
    rois = g.operand([rows, 5], "float32", (lowest, highest), regions=True)
    arguments = {"pooled_h": bins[0], "pooled_w": bins[1], "spatial_scale": scale}
    if kind == "RoiAlign":
        arguments |= {"sampling_ratio": g.maybe(-1, 0, 1, 2), "aligned": g.flag()}
    source = seldom_with_nan(g, x) if kind == "RoiPool" else x
    y = g.add(kind, [source, rois], rounded(x, [rows, x.shape[1], *bins]), **arguments)
    if source is x:
        return y
    del g.live[y.name]  # a bin of NaN gives -3.4e38, which would hide every other error
    return g.add("Maximum", [y, g.constant(-999, y.dtype)])
