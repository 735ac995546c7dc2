"""Recipes for recurrent layers and attention."""

from tests.generators.keras_layers.draft import Code, is_fixed, need, recipe
from tests.generators.keras_layers.entries import entry_for
from tests.generators.keras_layers.spatial import LAST, Layout, positions


def _cell_settings(d, kind):
    settings = {"activation": d.activation(0.4, bounded=True), "use_bias": d.chance(0.8)}
    settings |= {"dropout": d.one(0.0, 0.0, 0.2), "recurrent_dropout": d.one(0.0, 0.0, 0.0, 0.2)}
    settings["recurrent_activation"] = d.one("sigmoid", "sigmoid", "hard_sigmoid", "tanh")
    settings |= {"unit_forget_bias": d.flip(), "implementation": d.one(1, 2)}
    if not kind.startswith("Conv"):
        settings |= {"units": d.width(), "reset_after": d.flip()}
    return {key: x for key, x in settings.items() if d.has(entry_for(kind, key))}


def _loop_settings(d, x):
    settings = {"return_sequences": d.chance(0.6), "go_backwards": d.chance(0.3)}
    settings |= {"return_state": d.chance(0.25), "stateful": bool(d.batch) and d.chance(0.4)}
    settings["unroll"] = is_fixed(x.shape[0]) and 1 < x.shape[0] < 6 and d.chance(0.15)
    return settings | ({"zero_output_for_mask": True} if d.chance(0.25) else {})


def _run(d, layer, x, shape, state_shapes, settings):
    """Call a recurrent layer, perhaps with initial states or a mask of its own."""
    keywords = {}
    if state_shapes and not settings["stateful"] and d.chance(0.25):
        keywords["initial_state"] = [d.input(state) for state in state_shapes]
    if is_fixed(x.shape[0]) and len(x.shape) == 2 and d.has("*.mask") and d.chance(0.12):
        keywords["mask"] = d.input(x.shape[:1], "bool")
    elif x.has_mask and d.has("*.mask") and d.chance(0.08):
        keywords["mask"] = None  # Keras 2 then ignores the input's own
    is_sequence = settings["return_sequences"]
    results = 1 + len(state_shapes) * settings["return_state"]
    results += layer.settings.get("merge_mode", "") is None
    d.lines[layer.name]["stateful"] = settings["stateful"]
    shape = (x.shape[0], *shape) if is_sequence else shape
    is_masked = keywords.get("mask", x.has_mask) or (d.is_keras3 and x.has_mask)
    has_mask = is_sequence and bool(is_masked)
    return d.call(layer, x, shape, results=results, has_mask=has_mask, **keywords)


def _recurrent_layer(d, kind, settings, of_cell):
    if d.chance(0.25):
        typed = {"dtype": "float32"} if d.is_keras3 and d.policy and d.rarely() else {}
        return d.layer("RNN", cell=_cell(kind, of_cell | typed), **settings)
    extra = {"use_cudnn": d.one("auto", False), "enable_caching_device": d.flip()}
    return d.layer(kind, **of_cell, **settings, **extra, time_major=False)


def _cell(kind, settings):
    return Code(f"layers.{kind}Cell({', '.join(f'{k}={x!r}' for k, x in settings.items())})")


@recipe(2, weight=8)
def recurrent(d, x):
    need(is_fixed(x.shape[1]))
    kind, settings = d.one("SimpleRNN", "LSTM", "GRU"), _loop_settings(d, x)
    of_cell = _cell_settings(d, kind)
    layer, units = _recurrent_layer(d, kind, settings, of_cell), of_cell["units"]
    states = [(units,)] * (1 + (kind == "LSTM"))
    if d.chance(0.65):
        return _run(d, layer, x, (units,), states, settings)
    wrapper = {"layer": layer, "merge_mode": d.one("concat", "concat", "sum", "mul", "ave", None)}
    if d.chance(0.3) or (d.is_keras3 and settings["go_backwards"]):
        reverse = settings | {"go_backwards": not settings["go_backwards"]}
        other = _cell_settings(d, kind) | {"units": units}
        wrapper["backward_layer"] = _recurrent_layer(d, kind, reverse, other)
    width = units * (1 + (wrapper["merge_mode"] == "concat"))
    return _run(d, d.layer("Bidirectional", **wrapper), x, (width,), states * 2, settings)


@recipe(2, weight=0.5)
def time_major(d, x):
    """The batch's axis is then the time."""
    need(d.has("LSTM.time_major") and is_fixed(*x.shape) and not x.has_mask)
    kind = d.one("SimpleRNN", "LSTM", "GRU")
    settings = {"return_sequences": True, "go_backwards": d.flip(), **_cell_settings(d, kind)}
    return d.apply(kind, x, (x.shape[0], settings["units"]), time_major=True, **settings)


@recipe(2)
def stacked_cells(d, x):
    need(is_fixed(x.shape[1]))
    need(x.is_float)
    cells, settings = [], _loop_settings(d, x) | {"return_state": False}
    settings["stateful"] &= not d.is_keras3  # it fails on a stack's nested states
    units = d.width()
    for kind in d.choices(["SimpleRNN", "LSTM", "GRU"], k=d.randint(1 + d.is_keras3, 3)):
        units = units if d.is_standalone and x.has_mask else d.width()
        frozen = {"trainable": False} if d.chance(0.2) else {}
        cells.append(_cell(kind, _cell_settings(d, kind) | frozen | {"units": units}))
    return _run(d, d.layer("RNN", cell=cells, **settings), x, (units,), [], settings)


@recipe(3, 4, 5, weight=2)
def conv_lstm(d, x):
    layout = Layout(d, f"ConvLSTM{len(x.shape) - 2}D", x.shape[1:])
    need(is_fixed(*x.shape[1:]) and not (x.has_mask and (d.is_keras3 or layout.format != LAST)))
    need(x.is_float and not (x.has_mask and d.is_standalone))
    settings, axes = layout.window()
    settings |= _cell_settings(d, layout.kind) | _loop_settings(d, x) | {"filters": d.width(3)}
    shape = layout.shape(positions(axes, settings["padding"]), settings["filters"])
    need(not x.has_mask or shape[:-1] == x.shape[1:-1])  # the mask has a value for each pixel
    settings["unroll"] = False  # Keras cannot unroll it
    return _run(d, d.layer(layout.kind, **settings), x, shape, [shape] * 2, settings)


def _memory(d, x, width):
    """Return what x attends to: itself, or another sequence."""
    if width == x.shape[-1] and d.flip():
        return x
    steps = d.randint(2, 6) if is_fixed(*x.shape) else x.shape[0]
    return d.beside(x, (steps, *x.shape[1:-1], width))


def _attention_keywords(d, x):
    keywords = {"return_attention_scores": d.chance(0.25)}
    keywords["use_causal_mask"] = len(x.shape) == 2 and d.chance(0.3)
    return {key: True for key, value in keywords.items() if value}


@recipe(2, 3, weight=4)
def multi_head_attention(d, x):
    kind = d.kind("MultiHeadAttention" + " GroupedQueryAttention" * (len(x.shape) == 2))
    need(is_fixed(*x.shape[1:]) and (len(x.shape) == 2 or not x.has_mask))
    need("int8" not in x.dtype)  # scores in the thousands leave Keras's own softmax few digits
    settings = {"dropout": d.one(0.0, 0.0, 0.2), "use_bias": d.chance(0.7)}
    settings |= {"use_gate": d.chance(0.2), "flash_attention": d.one(None, False)}
    if len(x.shape) == 2 and d.chance(0.15):
        settings["sliding_window"] = d.randint(1, 3)
    value, shape = _memory(d, x, d.one(x.shape[-1], 3)), x.shape
    if kind == "GroupedQueryAttention":
        need(value.shape[-1] == x.shape[-1])
        groups = d.randint(1, 2)
        settings |= {"head_dim": d.width(3), "num_key_value_heads": groups}
        settings["num_query_heads"] = groups * d.randint(1, 3)
    else:
        settings |= {"num_heads": d.randint(1, 3), "key_dim": d.width(3)}
        settings |= {"value_dim": d.one(None, 2), "output_shape": d.one(None, None, (3,), (2, 2))}
        if d.is_keras3 and not settings["dropout"]:  # JAX's own attention wants one size
            settings["value_dim"] = d.one(None, settings["key_dim"])
        shape = (*x.shape[:-1], *(settings["output_shape"] or x.shape[-1:]))
        need(len(shape) == len(x.shape) or not x.has_mask)
        axes = [None, 1, (1,), *([2, (1, 2), -2] if value is x and len(x.shape) == 3 else [])]
        settings["attention_axes"] = d.choice(axes)
        settings["saved"] = ["query_shape", "key_shape", "value_shape"]
    keywords = _attention_keywords(d, x)
    if d.chance(0.3):
        keywords["key"] = d.beside(value)
    if len(x.shape) == 2 and is_fixed(x.shape[0], value.shape[0]):
        queries, keys = x.shape[0], value.shape[0]
        masks = {"query": [queries], "value": [keys], "key": [keys], "attention": [queries, keys]}
        for name, sizes in masks.items():
            if d.chance(0.12):
                keywords[f"{name}_mask"] = d.input(sizes, "bool")
        if d.is_keras3 and d.chance(0.08):  # the layers differ on where a fraction counts as true
            keywords["attention_mask"] = d.input([queries, keys], low=0, high=1)
    results = 1 + ("return_attention_scores" in keywords)
    y = d.call(d.layer(kind, **settings), x, shape, value, results=results, **keywords)
    if not (x.has_mask and x.is_float and shape == x.shape and d.chance(0.4)):
        return y
    # A residual connection shows whether the layer has taken its input's mask away.
    joined = d.call(d.layer("Add"), [x, y])
    return d.apply("GlobalAveragePooling1D", joined, shape[-1:])


@recipe(2, weight=3)
def attention(d, x):
    kind = d.kind("Attention AdditiveAttention")
    need(is_fixed(x.shape[-1]))
    need(x.is_float or x.dtype in ("int32", "int64") or d.rarely())
    inputs = [x, _memory(d, x, x.shape[-1])]
    if d.chance(0.3):
        inputs.append(d.beside(inputs[1]))
    settings = {"use_scale": d.flip(), "score_mode": d.one("dot", "concat")}
    keywords = _attention_keywords(d, x)
    if is_fixed(x.shape[0], inputs[1].shape[0]) and d.chance(0.15):
        keywords["mask"] = [d.input(one.shape[:1], "bool") for one in inputs[:2]]
        if d.chance(0.3):  # None hides that input's own mask
            keywords["mask"][d.one(0, 1)] = None
    layer = d.layer(kind, dropout=d.one(0.0, 0.2), **settings)
    return d.call(layer, inputs, results=1 + ("return_attention_scores" in keywords), **keywords)
