"""Recipes for dense layers, activations, normalisations, merges and encodings."""

from math import prod

import numpy as np

from tests.generators.keras_layers.draft import Code, is_fixed, like, need, recipe

_APPLICATIONS = "__import__('keras.src.applications.{}', fromlist=['*']).{}"


def lora(d):
    return {"lora_rank": d.one(1, 2), "lora_alpha": 3} if d.chance(0.08) else {}


def _axis(d, x):
    axis = d.randint(1, len(x.shape))
    return d.one(axis, axis - len(x.shape) - 1)


def _size(x, axis):
    return x.shape[axis - 1 if axis > 0 else axis]


def _fixed_axes(d, x, may_be_list=True):
    """Return one axis of fixed size, or a list of several in any order."""
    axes = list({(axis := _axis(d, x)) % (len(x.shape) + 1): axis for _ in range(2)}.values())
    axes = d.one(-1, axes[0], axes if may_be_list else -1)
    need(is_fixed(*(_size(x, axis) for axis in np.ravel(axes))))
    return axes


def _affine(d):
    return {"epsilon": d.one(1e-3, 1e-5, 0.1), "center": d.chance(0.7), "scale": d.chance(0.7)}


@recipe(weight=2)
def dense(d, x):
    need(is_fixed(x.shape[-1]))
    units = 1100 if d.is_large and len(x.shape) == 1 else d.width()
    settings = {"activation": d.activation(), "use_bias": d.chance(0.7), **lora(d)}
    return d.apply("Dense", x, (*x.shape[:-1], units), units=units, **settings)


@recipe(2, 3)
def einsum_dense(d, x):
    need(is_fixed(*x.shape[1:]))
    a, b, steps = d.width(), d.randint(1, 3), x.shape[0] if is_fixed(x.shape[0]) else None
    equation, declared, shape, biases = d.one(
        ("...x,xy->...y", a, (*x.shape[:-1], a), ["y"]),
        ("abc,cde->abde", (steps, a, b), (x.shape[0], a, b), ["de", "e", "d"])
        if len(x.shape) == 2
        else ("abcd,cde->abe", (steps, a), (x.shape[0], a), ["e"]),
        ("abc,dc->adb", (a, steps), (a, x.shape[0]), ["d"] * bool(steps))
        if len(x.shape) == 2
        else ("abcd,dce->abce", (steps, x.shape[1], a), (*x.shape[:2], a), ["ce", "c"]),
    )
    settings = {"bias_axes": d.one(None, *biases), "activation": d.activation(), **lora(d)}
    return d.apply("EinsumDense", x, shape, equation=equation, output_shape=declared, **settings)


@recipe(weight=3)
def activation(d, x):
    if d.is_keras3 and is_fixed(x.shape[-1]) and x.shape[-1] % 2 == 0 and d.chance(0.1):
        return d.apply("Activation", x, (*x.shape[:-1], x.shape[-1] // 2), activation="glu")
    if x.is_float or d.is_keras3:
        name = d.activation(0.97)
        need(x.is_float or name not in ("silu", "swish"))
    else:
        name = d.one("relu", "relu6", "leaky_relu", "linear")
    keeping = ("relu", "hard_tanh", "linear", None, *["relu6"] * (not d.is_keras3))
    dtype = None if name in keeping else "float32"
    return d.call(d.layer("Activation", activation=name), x, dtype=dtype)


@recipe(weight=3)
def activation_layer(d, x):
    kind, settings = d.kind("ReLU ReLU LeakyReLU PReLU ThresholdedReLU ELU Softmax"), {}
    if kind == "ReLU":
        settings = {
            "max_value": d.one(None, None, 6, 1.5, 0.7),
            "negative_slope": d.one(0.0, 0.0, 0.25),
            "threshold": d.one(0.0, 0.0, 0.3, 1.5),
        }
        is_plain = not settings["negative_slope"] and x.dtype != "bool"
        need(x.is_float or is_plain or d.rarely())
    elif kind == "LeakyReLU":
        settings = {"negative_slope" if d.is_keras3 else "alpha": d.one(0.0, 0.1, 0.3, 2.0)}
        need(not d.is_standalone or settings["alpha"] < 1 or d.rarely())
    elif kind == "PReLU":
        axes = [i + 1 for i, size in enumerate(x.shape) if not is_fixed(size) or d.chance(0.3)]
        settings = {"shared_axes": axes or None}
    elif kind == "Softmax":
        need(not x.has_mask)  # its mask lacks the last axis
        several = _fixed_axes(d, x, not d.is_standalone)
        layer = d.layer(kind, axis=d.one(-1, _axis(d, x), several))
        is_masked = is_fixed(*x.shape) and not d.is_standalone and d.chance(0.3)
        return d.call(layer, x, **{"mask": d.input(x.shape, "bool")} if is_masked else {})
    else:
        settings = {"alpha" if kind == "ELU" else "theta": d.one(1.0, 0.3, 1.7)}
    return d.apply(kind, x, **settings)


@recipe(weight=2)
def noise(d, x):
    spatial = f"SpatialDropout{len(x.shape) - 1}D" * (len(x.shape) > 1)
    kind = d.kind(f"Dropout AlphaDropout GaussianDropout GaussianNoise {spatial}")
    rate = d.one(0.0, 0.3, 0.3)
    settings = {"rate": rate, "stddev": rate} | ({} if d.is_standalone else {"seed": 1})
    if d.is_keras3 and d.policy == "mixed_float16" and kind == spatial:
        settings["dtype"] = "float32"  # Keras saves this in place of the policy, and loads it so
    settings |= {"noise_shape": None, "data_format": d.one("channels_last", "channels_first")}
    return d.call(d.layer(kind, **settings), x, **{"training": False} if d.chance(0.2) else {})


@recipe()
def passing(d, x):
    kind = d.kind("Identity ActivityRegularization")
    if kind == "Identity" and d.chance(0.3):  # Keras 3 casts floats to that type
        dtype = "int32" if x.is_float and d.is_keras3 else x.dtype
        return d.call(d.layer(kind, dtype="int32"), x, dtype=dtype)
    return d.apply(kind, x, **{} if kind == "Identity" else {"l1": 0.1, "l2": 0.2})


@recipe(weight=0.5)
def applications(d, x):
    need(x.dtype == "float32")
    kind = d.kind("LayerScale StochasticDepth CustomScaleLayer Custom>CustomScaleLayer")
    if "Custom" in kind:
        source = _APPLICATIONS.format("inception_resnet_v2", "CustomScaleLayer")
        return d.call(d.layer(kind, source, scale=0.17), [x, d.beside(x)])
    need(is_fixed(x.shape[-1]))
    settings = {"init_values": 1e-6, "projection_dim": x.shape[-1]}
    settings = settings if kind == "LayerScale" else {"drop_path_rate": 0.2}
    return d.call(d.layer(kind, _APPLICATIONS.format("convnext", kind), **settings), x)


@recipe(weight=2)
def batch_normalization(d, x):
    axis = _fixed_axes(d, x, not (d.is_keras3 or d.is_standalone))
    settings = {"axis": axis, "momentum": 0.9, **_affine(d)}
    if d.has("SyncBatchNormalization") and d.chance(0.15):
        source = "layers.experimental.SyncBatchNormalization"
        return d.call(d.layer("SyncBatchNormalization", source, **settings), x)
    if d.chance(0.15):
        settings |= {"renorm": True, "renorm_clipping": {"rmax": 2.0}, "renorm_momentum": 0.9}
    elif d.chance(0.2):
        settings |= d.one({"fused": False}, {"synchronized": True})
    layer = d.layer("BatchNormalization", **settings)
    # The batch's own statistics. In Keras 3 that word would reach the later layers too.
    trains = not (d.is_keras3 or x.has_mask or "renorm" in settings) and d.chance(0.1)
    return d.call(layer, x, **{"training": True} if trains and len(x.shape) > 1 else {})


@recipe(weight=4)
def normalization(d, x):
    kind = d.kind("LayerNormalization GroupNormalization RMSNormalization UnitNormalization")
    axis = _fixed_axes(d, x, kind != "GroupNormalization")
    count = prod(_size(x, one) for one in np.ravel(axis))
    need(x.is_float or kind == "UnitNormalization" or not d.is_keras3 or d.rarely())
    need(count > 2)  # fewer values give only signs, or rounding
    if kind == "LayerNormalization":
        return d.apply(kind, x, axis=axis, **_affine(d), rms_scaling=d.chance(0.15))
    if kind == "GroupNormalization":
        need(d.is_keras3 or not x.has_mask)  # Keras 2 wants a mask with every axis
        groups = d.choice([-1, *(n for n in range(1, count + 1) if count % n == 0)])
        need(prod(x.shape) > 2 * (count if groups < 0 else groups))
        return d.apply(kind, x, groups=groups, axis=axis, **_affine(d))
    if kind == "UnitNormalization":
        return d.apply(kind, x, axis=axis)
    # Whatever the axes, its scale is broadcast against the last ones.
    sizes = [x.shape[i - 1] for i in sorted(np.ravel(axis) % (len(x.shape) + 1))]
    need(is_fixed(*x.shape[-len(sizes) :]) and sizes == list(x.shape[-len(sizes) :]))
    return d.apply(kind, x, axis=axis, epsilon=d.one(1e-6, 0.1))


@recipe(weight=2)
def scaling(d, x):
    if d.flip():
        several = [round(d.uniform(0.5, 2), 2) for _ in range(x.shape[-1])]
        scale = d.one(1 / 255, 1.0, 2, several if is_fixed(x.shape[-1]) else -0.5)
        if d.is_keras3 and not d.policy and d.chance(0.15):
            whole = d.layer("Rescaling", scale=d.one(2.5, -3), offset=1.5, dtype="int32")
            return d.call(whole, x, dtype="int32")
        return d.apply("Rescaling", x, scale=scale, offset=d.one(0.0, -1, scale))
    axis = d.one(None, _fixed_axes(d, x), _fixed_axes(d, x))
    settings = {"axis": axis, "invert": d.chance(0.3)}
    if d.flip():
        count = _size(x, axis) if isinstance(axis, int) else 1
        for key in ("mean", "variance"):
            values = [round(d.uniform(0.2, 3), 2) for _ in range(count)]
            settings[key] = values if count > 1 else values[0]
    return d.apply("Normalization", x, **settings)


@recipe(weight=4)
def merge(d, x):
    kind = d.kind("Add Subtract Multiply Average Maximum Minimum")
    need(kind != "Average" or d.is_keras3 or x.dtype not in ("int32", "int64") or d.rarely())
    others = [d.beside(x) for _ in range(1 if kind == "Subtract" else d.one(1, 1, 2))]
    if is_fixed(*x.shape) and not x.has_mask and d.chance(0.3):  # one that broadcasts
        shape = d.one(x.shape[-1:], [d.one(1, size) for size in x.shape])
        others[0] = d.input(shape, x.dtype)
    elif d.is_keras3 and is_fixed(*x.shape) and d.chance(0.3):
        others[0] = d.input(x.shape, d.one("uint8", "int8", "int32", "float16", "float32"))
    inputs = [x, *others] if d.chance(0.7) else [*others, x]
    need(x.is_float or inputs[0].dtype != "bool" or kind != "Subtract")
    dtype = np.result_type(*(one.dtype for one in inputs))
    dtype = dtype.name if dtype.kind != "f" and kind != "Average" else "float32"
    return d.call(d.layer(kind), inputs, x.shape, has_mask=x.has_mask, dtype=dtype)


@recipe(weight=2)
def concatenate(d, x):
    axis, shape = _axis(d, x), list(x.shape)
    position = axis - 1 if axis > 0 else axis
    need(not x.has_mask or len(shape) == 2)
    if d.is_keras3 and d.chance(0.05):
        return d.call(d.layer("Concatenate", axis=axis), [x])
    if is_fixed(*shape):
        shape[position] = d.randint(1, 5)
    other = d.beside(x, shape)
    need(d.is_keras3 or not x.has_mask or position in (1, -1) or other.has_mask)
    shape[position] = like(x.shape[position], x.shape[position] + shape[position])
    return d.call(d.layer("Concatenate", axis=axis), [x, other], shape)


@recipe(1, 2, 3)
def dot(d, x):
    need(is_fixed(*x.shape) and not x.has_mask)
    need(x.is_float or x.dtype in ("int32", "int64") or (d.is_keras3 and d.rarely()))
    need(len(x.shape) < 3 or not d.is_standalone)
    axis, other = _axis(d, x), [d.randint(1, 4) for _ in range(d.one(1, 2))]
    position = d.randrange(len(other))
    other[position] = _size(x, axis)
    axes = axis if axis == position + 1 else (axis, position + 1)
    shape = [n for i, n in enumerate(x.shape, 1) if i != axis % (len(x.shape) + 1)]
    shape += other[:position] + other[position + 1 :]
    layer = d.layer("Dot", axes=axes, normalize=(x.is_float or d.is_keras3) and d.chance(0.4))
    dtype = "int32" if d.is_keras3 and x.is_float and d.chance(0.2) else x.dtype
    made = "float32" if layer.settings["normalize"] else None
    return d.call(layer, [x, d.input(other, dtype)], shape or [1], dtype=made)


@recipe(weight=4)
def reshaping(d, x):
    kind, rank = d.kind("Flatten Reshape Permute RepeatVector"), len(x.shape)
    total = prod(x.shape) if is_fixed(*x.shape) else like(max(x.shape, key=_is_open), prod(x.shape))
    if kind == "Flatten":
        need(not d.is_standalone or (is_fixed(total) and rank > 1))
        return d.apply(kind, x, [total], data_format=d.one(None, "channels_first"))
    if kind == "Permute":
        dims = d.sample(range(1, rank + 1), rank)
        return d.apply(kind, x, [x.shape[i - 1] for i in dims], dims=tuple(dims))
    if kind == "RepeatVector":
        need(rank == 1)
        return d.apply(kind, x, (n := d.randint(1, 5), *x.shape), n=n)
    fixed = prod(size for size in x.shape if is_fixed(size))
    part = d.choice([n for n in range(1, min(fixed, 8) + 1) if fixed % n == 0])
    shape = [like(total, total // part), part, *[1] * d.chance(0.3)]
    target = (shape[0] if is_fixed(total) and d.flip() else -1, *shape[1:])
    return d.apply(kind, x, shape, target_shape=target)


def _is_open(size):
    return not is_fixed(size)


def embedding(d, shape, mask_zero):
    dtype = d.one("int32", "int32", "int64", "float32", "uint8", "int16")
    tokens = d.input(shape, dtype, low=1, high=7, padded=mask_zero)
    settings = {"input_dim": 7, "output_dim": d.width(), "mask_zero": mask_zero, **lora(d)}
    layer = d.layer("Embedding", **settings)
    shape = (*shape, settings["output_dim"])
    return d.call(layer, tokens, shape, has_mask=mask_zero, dtype="float32")


def _encoded(d, layer, x, depth, **keywords):
    mode = layer.settings["output_mode"]
    if mode == "int":
        return d.call(layer, x, dtype="int32" if d.is_keras3 else "int64")
    has_steps = mode == "one_hot" and x.shape[-1] > 1
    shape = (*x.shape, depth) if has_steps else [depth]
    return d.call(layer, x, shape, dtype=layer.settings.get("dtype", "float32"), **keywords)


def encoding(d):
    """Start a chain with a layer that turns numbers into indices, or indices into vectors."""
    kind = d.kind("CategoryEncoding Discretization IntegerLookup IntegerLookup")
    mode = d.one("one_hot", "multi_hot", "count", *["int"] * 2 * (kind != "CategoryEncoding"))
    shape = [1 if mode == "one_hot" and not d.is_keras3 else d.randint(1, 5)]
    if kind == "CategoryEncoding":
        x = d.input(shape, d.one("int32", "int64", "float32"), low=0, high=5)
        is_weighted = mode == "count" and (d.is_keras3 or not d.policy) and d.flip()
        keywords = {"count_weights": d.input(shape)} if is_weighted else {}
        typed = d.one({}, {}, {"dtype": "int32"}, {"dtype": "float16"})
        typed = {} if is_weighted and not d.is_keras3 else typed
        return _encoded(d, d.layer(kind, num_tokens=5, output_mode=mode, **typed), x, 5, **keywords)
    if kind == "Discretization":
        x = d.input(shape, d.one("float32", "float32", "float64", *["int32"] * d.is_keras3))
        edges = sorted(round(d.uniform(-2, 2), 2) for _ in range(d.one(1, 3, 8, 40)))
        settings = {"output_mode": mode, "epsilon": 0.02}
        if mode == "int" and not x.is_float and d.flip():
            settings["dtype"] = "int64"
        layer = d.layer(kind, bin_boundaries=edges, saved=["num_bins"], **settings)
        return _encoded(d, layer, x, len(edges) + 1)
    return _integer_lookup(d, d.input(shape, d.one("int32", "int64"), low=-3, high=9), mode)


def _integer_lookup(d, x, mode):
    tokens, unknown, mask = d.sample(range(1, 9), d.randint(1, 5)), d.one(1, 1, 3), d.one(None, 0)
    settings = {"num_oov_indices": unknown, "mask_token": mask, "oov_token": d.one(-1, -7)}
    depth = len(tokens) + unknown
    if mode == "int":
        settings["invert"] = d.chance(0.3)
    elif d.chance(0.3):
        settings |= {"max_tokens": (depth := depth + 2), "pad_to_max_tokens": True}
    if mode == "count" and d.flip():
        mode, settings["idf_weights"] = "tf_idf", [round(d.uniform(0.2, 2), 2) for _ in tokens]
    saved = ["vocabulary_dtype", "vocabulary_size", "has_input_vocabulary"]
    vocabulary = Code(f"np.array({tokens})") if d.format != "keras" and d.flip() else tokens
    layer = d.layer(
        "IntegerLookup", None, saved, vocabulary=vocabulary, output_mode=mode, **settings
    )
    return _encoded(d, layer, x, depth)


@recipe()
def ternary_dense(d, x):
    need(x.is_float and is_fixed(x.shape[-1]))
    settings = {"units": d.width(), "threshold": d.one(None, 0.25), "use_bias": d.flip()}
    layer = d.layer("TernaryDense", activation=d.activation(0.3), **settings)
    return d.call(layer, x, (*x.shape[:-1], settings["units"]), has_mask=x.has_mask)


@recipe(1)
def reversible_embedding(d, x):
    need(not d.policy)
    settings = {"input_dim": 7, "output_dim": 3, "tie_weights": d.flip(), "mask_zero": d.flip()}
    layer = d.layer("ReversibleEmbedding", logit_soft_cap=d.one(None, 0.5), **settings)
    tokens = d.input([5], "int32", low=1, high=7, padded=settings["mask_zero"])
    y = d.call(layer, tokens, (5, 3), has_mask=settings["mask_zero"], dtype="float32")
    return d.call(layer, y, (5, 7), reverse=True) if d.flip() else y


@recipe()
def pipeline(d, x):
    need(x.is_float and is_fixed(x.shape[-1]) and not d.policy)
    members = [d.layer("Rescaling", scale=0.5), d.layer("Dropout", rate=0.5)]
    members += [d.layer("Dense", units=x.shape[-1]) for _ in range(d.randint(0, 2))]
    d.shuffle(members)
    layer = d.layer("Pipeline", layers=members)
    need("trainable" not in layer.settings)
    return d.call(layer, x, has_mask=x.has_mask)
