"""Recipes for wrappers, nested models and shared layers."""

from dataclasses import replace

from tests.generators.keras_layers import basic, spatial
from tests.generators.keras_layers.draft import RECIPES, Layer, is_fixed, keeps_masks, need, recipe


def _inner_chain(d, shape, dtype, length, functions=None, has_mask=False):
    """Return an input for a wrapper's inside, and the result of some layers that have no other."""
    need(d.depth < 2)
    outputs, start = list(d.outputs), len(d.lines)
    y = first = replace(d.input(shape, dtype), has_mask=has_mask)
    d.depth += 1
    try:
        for _ in range(length):
            y = d.step(y, functions)
    finally:
        d.depth -= 1
    inputs = [name for name in list(d.lines)[start:] if name.startswith("x")]
    need(d.outputs == outputs and inputs == [first.name])
    return first, y


def _model(d, first, y):
    if y.path and d.flip():
        start = [first] * (d.flip() and not d.is_standalone)
        source = f"keras.Sequential({[*start, *y.path]})"
    else:
        source = f"keras.Model({first}, {y})"
    entries = ["InputLayer", "InputLayer.declared_type", "InputLayer.declared_shape"]
    name = d.write("layer", source, entries, inner=first.name)
    if d.chance(0.15):
        d.lines[name]["then"] = "trainable = False"
    return Layer(name, "Model", {})


@recipe(weight=3)
def nested(d, x):
    # A nested model casts what it is given to the type of its own input.
    dtype = x.dtype if d.is_standalone or d.chance(0.8) else d.one("float32", "int32")
    shape = x.shape
    if not (d.is_standalone or x.has_mask) and d.chance(0.03 if d.is_keras3 else 0.1):
        # It also adds or drops an axis of 1, if Keras 3 gets past working out the shapes.
        shape = shape[:-1] if shape[-1] == 1 and shape[1:] else (*shape, 1)
    first, y = _inner_chain(d, shape, dtype, d.randint(1, 2), has_mask=x.has_mask)
    model = _model(d, first, y)
    need((dtype, shape) == (x.dtype, x.shape) or first.name in d.lines[model.name]["source"])
    if x.has_mask and d.has("*.mask") and d.chance(0.1):  # Keras 2 then ignores the input's own
        has_mask = y.has_mask and d.is_keras3
        return d.call(model, x, y.shape, has_mask=has_mask, dtype=y.dtype, mask=None)
    if len(x.shape) == 2 and y.shape == x.shape and x.dtype == y.dtype == "float32":
        is_plain = is_fixed(*x.shape) and d.has("*.mask") and (dtype, shape) == (x.dtype, x.shape)
        if is_plain and not d.depth and d.chance(0.1):  # the mask stays on x, for Attention too
            y = d.call(model, x, mask=d.input(x.shape[:1], "bool"))
            return d.call(d.layer("Attention", use_scale=False), [y, x])
    return d.call(model, x, y.shape, has_mask=y.has_mask, dtype=y.dtype)


@recipe(2, 3, 4, weight=3)
def time_distributed(d, x):
    need(x.shape[0] < 8 and x.is_float)
    batch = d.batch
    d.batch = None  # the wrapper may join the steps to the batch
    try:
        first, y = _inner_chain(d, x.shape[1:], "float32", d.one(1, 1, 2))
    finally:
        d.batch = batch
    need(y.path)
    # Keras 2 asks the inner layers for their masks, and they fail if they have none.
    need(d.is_keras3 or not x.has_mask or all(keeps_masks(one.kind) for one in y.path))
    inner = y.path[0] if len(y.path) == 1 else _model(d, first, y)
    return d.apply("TimeDistributed", x, (x.shape[0], *y.shape), layer=inner)


@recipe(weight=0.7)
def spectral_normalization(d, x):
    need(d.has("SpectralNormalization") and not x.has_mask)
    _, y = _inner_chain(d, x.shape, "float32", 1, [basic.dense, spatial.convolution])
    [inner] = y.path
    need(inner.kind.startswith(("Dense", "Conv")) and "lora_rank" not in inner.settings)
    typed = {"dtype": "float32"} if d.policy and d.flip() else {}
    return d.apply("SpectralNormalization", x, y.shape, layer=inner, power_iterations=2, **typed)


@recipe(weight=2)
def shared(d, x):
    """Call one layer on x and on a second tensor, whose result becomes an output."""
    need(not d.depth)
    y = d.step(replace(x, path=()), [function for function, *_ in RECIPES if function != shared])
    need(y.path and len(y.path) == 1)
    [layer] = y.path
    need(not any(line.get("stateful") for line in d.lines.values()) or d.rarely())
    takes_tokens = layer.kind == "ReversibleEmbedding"  # they must lie within its table
    other = d.input([5], "int32", low=0, high=7) if takes_tokens else d.beside(x)
    d.outputs.append(d.call(layer, other, y.shape, dtype=y.dtype).name)
    return replace(y, path=None)


@recipe(2, 3, 4, weight=0.5)
def masking(d, x):
    need(x.is_float or (d.is_keras3 and (x.dtype != "bool" or d.rarely())))
    return d.call(d.layer("Masking", mask_value=d.one(0.0, 1.0)), x, has_mask=True)
