"""Recipes for convolutions, pooling, padding, resizing and the augmentations of images."""

from tests.generators.keras_layers.basic import lora
from tests.generators.keras_layers.draft import is_fixed, like, need, recipe

FIRST, LAST = "channels_first", "channels_last"
_AUGMENTATIONS = {
    **{f"Random{name}": {} for name in "Flip Grayscale Invert Erasing ColorJitter".split()},  # noqa: SIM905
    **{f"Random{name}": {} for name in ("Perspective", "GaussianBlur", "ElasticTransform")},
    **{name: {} for name in ("RandAugment", "AugMix", "CutMix", "MixUp")},
    **{name: {} for name in ("Solarization", "Equalization", "Mosaic")},
    **{
        f"Random{name}": {"factor": 0.2}
        for name in ("Brightness", "Contrast", "Rotation", "Height", "Width", "Hue", "Saturation")
    },
    "RandomSharpness": {"factor": 0.2},
    "RandomColorDegeneration": {"factor": 0.2},
    "RandomPosterization": {"factor": 4},
    "RandomShear": {"x_factor": 0.2},
    "RandomZoom": {"height_factor": 0.2},
    "RandomTranslation": {"height_factor": 0.2, "width_factor": 0.1},
}


class Layout:
    """A shape, split into its channels and its other sizes by a random `data_format`."""

    def __init__(self, d, kind, shape):
        need(d.has(kind))
        self.draft, self.kind = d, kind
        self.format = FIRST if d.has(f"{kind}.data_format") and d.chance(0.25) else LAST
        first = self.format == FIRST
        self.channels, self.sizes = (shape[0], shape[1:]) if first else (shape[-1], shape[:-1])

    def shape(self, sizes, channels=None):
        channels = channels or self.channels
        return (channels, *sizes) if self.format == FIRST else (*sizes, channels)

    def counts(self, most, least=1, same=False):
        """Return a setting, as one number or one for each axis, and its value for each axis."""
        counts = tuple(self.draft.randint(least, most) for _ in self.sizes)
        if same or self.draft.flip():
            return counts[0], counts[:1] * len(counts)
        return counts, counts

    def window(self, paddings=("valid", "same"), same_strides=False):
        """Return a convolution's settings, and each axis's size, span and stride."""
        d = self.draft
        (kernel, widths), is_dilated = self.counts(4), d.chance(0.25)
        is_dilated &= d.has(f"{self.kind}.dilation_rate") and not self.kind.startswith("Locally")
        strides, steps = self.counts(1 if is_dilated else d.one(1, 3), same=same_strides)
        rate, gaps = self.counts(2 if is_dilated else 1)
        if "Transpose" not in self.kind:
            self.seldom_leave_gaps(widths, steps)
        settings = {"kernel_size": kernel, "strides": strides, "padding": d.choice(paddings)}
        settings |= {"data_format": self.format, "use_bias": d.chance(0.7)}
        spans = [(width - 1) * gap + 1 for width, gap in zip(widths, gaps)]
        return settings | {"dilation_rate": rate}, list(zip(self.sizes, spans, steps))

    def seldom_leave_gaps(self, widths, steps):
        """TensorFlow's kernels differ on such windows of a volume, so most are refused."""
        d = self.draft
        has_gaps = len(steps) == 3 and any(step > width + 1 for width, step in zip(widths, steps))
        need(d.is_keras3 or not has_gaps or d.rarely())

    def apply(self, x, sizes, channels=None, **settings):
        shape = self.shape(sizes, channels)
        return self.draft.apply(self.kind, x, shape, **{"data_format": self.format} | settings)


def positions(axes, padding):
    return [like(n, (n - (span if padding == "valid" else 1)) // s + 1) for n, span, s in axes]


@recipe(2, 3, 4, weight=6)
def convolution(d, x):
    n = len(x.shape) - 1
    others = f"DepthwiseConv{n}D SeparableConv{n}D" * (n < 3)
    layout = Layout(d, d.kind(f"Conv{n}D {others}"), x.shape)
    need(is_fixed(layout.channels))
    is_plain = layout.kind.startswith("Conv")
    causal = ["causal"] * (n == 1 and is_plain and layout.format == LAST)
    settings, axes = layout.window(["valid", "same", *causal], same_strides=not is_plain)
    filters, settings["activation"] = d.width(), d.activation(0.3)
    if is_plain:
        groups = d.choice([g for g in (1, 1, 2, 3, layout.channels) if layout.channels % g == 0])
        filters *= groups if d.has(f"{layout.kind}.groups") else 1
        settings |= {"filters": filters, "groups": groups, **lora(d)}
    else:
        settings |= {"depth_multiplier": d.one(1, 1, 2, 3), "saved": ["groups"]}
        if layout.kind.startswith("Separable"):
            settings["filters"] = filters
        else:
            filters = layout.channels * settings["depth_multiplier"]
    return layout.apply(x, positions(axes, settings["padding"]), filters, **settings)


@recipe(2, 3, 4, weight=3)
def transposed(d, x):
    layout = Layout(d, f"Conv{len(x.shape) - 1}DTranspose", x.shape)
    need(is_fixed(layout.channels))
    settings, axes = layout.window()
    is_same = settings["padding"] == "same"
    if not d.is_keras3 and settings["dilation_rate"] not in (1, (1,) * len(axes)):
        need(len(axes) == 2 and isinstance(settings["dilation_rate"], int))  # as TensorFlow does
    sizes = [n * s + (0 if is_same else max(span - s, 0)) for n, span, s in axes]
    if d.chance(0.35):
        extra = settings["output_padding"] = tuple(d.randrange(s) for _, _, s in axes)
        cuts = [span // 2 * 2 * is_same - e for (_, span, _), e in zip(axes, extra)]
        sizes = [(n - 1) * s + span - cut for (n, span, s), cut in zip(axes, cuts)]
        if is_same and not d.is_keras3:  # TensorFlow checks the size against a convolution's
            need(all(-(-size // s) == n for size, (n, _, s) in zip(sizes, axes)))
    settings |= {"filters": d.width(), "activation": d.activation(0.2), "saved": ["groups"]}
    return layout.apply(x, list(map(like, layout.sizes, sizes)), settings["filters"], **settings)


@recipe(2, 3)
def locally_connected(d, x):
    need(is_fixed(*x.shape) and not d.is_large)
    layout = Layout(d, f"LocallyConnected{len(x.shape) - 1}D", x.shape)
    implementation = 1 if d.is_standalone else d.randint(1, 3)
    settings, axes = layout.window(["valid", "same"][:implementation])
    del settings["dilation_rate"]
    need(layout.format == LAST or len(axes) == 2 or not d.is_standalone)
    settings |= {"filters": d.width(), "activation": d.activation(0.2)}
    sizes = positions(axes, settings["padding"])
    return layout.apply(x, sizes, settings["filters"], implementation=implementation, **settings)


@recipe(2, 3, 4, weight=4)
def pooling(d, x):
    layout = Layout(d, f"{d.one('Max', 'Average')}Pooling{len(x.shape) - 1}D", x.shape)
    need(x.is_float or d.is_keras3 or len(x.shape) < 4)
    need(x.is_float or "Max" in layout.kind or x.dtype in ("int32", "int64") or d.rarely())
    (size, spans), padding = layout.counts(9 if d.is_large else 3), d.one("valid", "same")
    strides, steps = d.one((None, spans), layout.counts(3))
    layout.seldom_leave_gaps(spans, steps)
    sizes = positions(zip(layout.sizes, spans, steps), padding)
    return layout.apply(x, sizes, pool_size=size, strides=strides, padding=padding)


@recipe(2, 3, 4, weight=3)
def global_pooling(d, x):
    layout = Layout(d, f"Global{d.one('Max', 'Average')}Pooling{len(x.shape) - 1}D", x.shape)
    need(layout.format == LAST or not x.has_mask)
    need(x.is_float or d.is_keras3 or "Max" in layout.kind or d.rarely())
    keeps = d.has(f"{layout.kind}.keepdims") and d.chance(0.3)
    layer = d.layer(layout.kind, data_format=layout.format, keepdims=keeps)
    takes_mask = layout.kind == "GlobalAveragePooling1D" and x.is_float and not d.is_standalone
    weighs = takes_mask and is_fixed(*layout.sizes) and d.chance(0.3)
    keywords = {"mask": d.input(layout.sizes, low=0.2, high=2)} if weighs else {}
    return d.call(layer, x, layout.shape([1] * len(layout.sizes) * keeps), **keywords)


@recipe(2, 3, 4, weight=3)
def margins(d, x):
    stem = d.one("ZeroPadding", "Cropping")
    layout = Layout(d, f"{stem}{len(x.shape) - 1}D", x.shape)
    amounts, counts = layout.counts(2, 0)
    totals = [2 * count for count in counts]
    if d.flip() or (len(counts) == 1 and amounts is counts):
        pairs = tuple((d.randint(0, 2), d.randint(0, 2)) for _ in counts)
        amounts, totals = pairs if pairs[1:] else pairs[0], map(sum, pairs)
    sign, key = (1, "padding") if stem == "ZeroPadding" else (-1, "cropping")
    sizes = [like(n, n + sign * total) for n, total in zip(layout.sizes, totals)]
    return layout.apply(x, sizes, **{key: amounts})


def _interpolation(d, x, layout):
    names = ["nearest", "bilinear"] * 2
    if not d.is_standalone and (is_fixed(*layout.sizes) or d.rarely()):
        names += ["bicubic", "lanczos3", "lanczos5"]
        names += [] if d.is_keras3 else ["area"]
    return d.choice(names) if x.dtype != "bool" or d.rarely() else "nearest"


@recipe(2, 3, 4, weight=3)
def upsampling(d, x):
    layout = Layout(d, f"UpSampling{len(x.shape) - 1}D", x.shape)
    interpolation = _interpolation(d, x, layout)
    most = 45 if len(x.shape) == 3 and not d.is_large and d.chance(0.03) else 3
    # Integers are rounded, and only halves and quarters give the same ties everywhere.
    size, factors = layout.counts(most if x.is_float else 2, same=len(x.shape) == 2)
    sizes = [like(n, n * factor) for n, factor in zip(layout.sizes, factors)]
    return layout.apply(x, sizes, size=size, interpolation=interpolation)


@recipe(3, weight=5)
def resizing(d, x):
    layout = Layout(d, d.kind("Resizing Resizing CenterCrop RandomCrop"), x.shape)
    sizes = d.randint(1, 9), d.randint(1, 9)
    if is_fixed(*layout.sizes) and d.chance(0.1):  # it may then pass a mask on
        sizes = tuple(layout.sizes)
    settings = {"height": sizes[0], "width": sizes[1], "bounding_box_format": "xyxy"}
    need(d.is_keras3 or max(sizes) <= min(sizes) * min(layout.sizes))  # a crop of nothing
    if layout.kind == "Resizing":
        settings |= {"interpolation": _interpolation(d, x, layout), "antialias": False}
        settings |= {"fill_mode": "constant", "fill_value": 3.0}
        if is_fixed(*layout.sizes):
            settings |= {"crop_to_aspect_ratio": d.chance(0.3), "antialias": d.chance(0.3)}
            if x.is_float and not settings["crop_to_aspect_ratio"]:
                settings["pad_to_aspect_ratio"] = d.flip()
        if d.is_keras3 and not x.is_float and settings["interpolation"] == "bilinear":
            # With other weights, JAX's own rounding errors decide the many ties.
            sizes = settings["height"], settings["width"] = d.one(1, 2, 4, 8), d.one(1, 2, 4, 8)
            settings["antialias"] = False
    elif layout.kind == "CenterCrop":
        need(is_fixed(*layout.sizes) or all(n >= m for n, m in zip(layout.sizes, sizes)))
    elif d.is_keras3:  # it crops only in training, but declares the smaller shape
        need(is_fixed(*layout.sizes))
        sizes = settings["height"], settings["width"] = layout.sizes
    else:
        need(is_fixed(*layout.sizes))
    return layout.apply(x, sizes, **settings)


@recipe(3, weight=6)
def augmentation(d, x):
    kind = d.kind(" ".join(_AUGMENTATIONS))
    need(is_fixed(*x.shape))
    need(not d.is_keras3 or (x.shape[-1] == 3 and d.format != "h5"))  # it cannot write most so
    if kind == "Equalization":  # on its own, Keras takes it for a cycle
        need(not d.policy)
        layer = d.layer("Pipeline", layers=[d.layer(kind)])
        need("trainable" not in layer.settings)
        return d.call(layer, x, dtype=None if x.is_float else x.dtype)
    y = d.apply(kind, x, **_AUGMENTATIONS[kind], seed=1)
    if kind in ("RandomHeight", "RandomWidth"):  # these declare a dynamic size
        return d.apply("Reshape", y, target_shape=x.shape)
    return y


@recipe(2, 3, 4, weight=2)
def adaptive_pooling(d, x):
    layout = Layout(d, f"Adaptive{d.one('Max', 'Average')}Pooling{len(x.shape) - 1}D", x.shape)
    need(x.is_float)
    size, sizes = layout.counts(4 if is_fixed(*layout.sizes) else 1)
    need(all(new <= old for new, old in zip(sizes, layout.sizes)))
    return layout.apply(x, sizes, output_size=size)


@recipe(3)
def auto_contrast(d, x):
    need(x.is_float and is_fixed(*x.shape))
    settings = {"value_range": d.one((0, 255), (-1, 1)), "bounding_box_format": "xyxy"}
    return d.apply("AutoContrast", x, data_format=d.one(FIRST, LAST), **settings)


@recipe(1)
def mel_spectrogram(d, x):
    length, bins = d.randint(2, 9), d.randint(1, 5)
    step, full = d.randint(1, length), d.one(length, 12, 16)
    x = d.input([d.randint(20, 40)])  # a long one, which fills its frames
    settings = {"fft_length": full, "sequence_stride": step, "sequence_length": length}
    settings |= {"window": d.one("hann", "hamming", None), "sampling_rate": d.one(8000, 9000)}
    settings |= {"num_mel_bins": bins, "min_freq": d.one(0.0, 20.0), "max_freq": d.one(None, 3000)}
    settings |= {"power_to_db": d.flip(), "top_db": d.one(20.0, 35.0), "mag_exp": d.one(1.0, 2.0)}
    settings |= {"min_power": d.one(1e-10, 0.01), "ref_power": d.one(1.0, 3.0)}
    frames = (x.shape[0] - full % 2) // step + 1
    need(frames == (x.shape[0] + step + 1) // step)  # or Keras declares another shape
    return d.apply("MelSpectrogram", x, (bins, frames), **settings)


@recipe(2)
def stft_spectrogram(d, x):
    layout, length = Layout(d, "STFTSpectrogram", x.shape), d.randint(2, 9)
    step, full = d.randint(1, length), d.one(length, 12, 16)
    need(x.is_float and is_fixed(*x.shape) and full > 3)
    mode = d.one("log", "magnitude", "psd", "real", "imag", "angle", "stft")
    settings = {"mode": mode, "frame_length": length, "frame_step": step, "fft_length": full}
    settings |= {"window": d.one("hann", "blackman"), "periodic": d.flip(), "scaling": "spectrum"}
    settings |= {"padding": d.one("valid", "same"), "expand_dims": d.flip()}
    sizes = positions([(layout.sizes[0], length, step)], settings["padding"])
    bins = (full // 2 + 1) * (2 if mode == "stft" else 1)
    if settings["expand_dims"]:
        return layout.apply(x, [*sizes, bins], **settings)
    return layout.apply(x, sizes, layout.channels * bins, **settings)
