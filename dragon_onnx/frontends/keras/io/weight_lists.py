"""Assign weights to layers in an `.h5` file, which has one list for each outermost layer.

Keras lists all that is trainable first, and a file does not always record what was frozen. So
the stored names decide where they can, and the order otherwise.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.encoding import MODEL_CLASSES, Config, layers_of, name_of
from dragon_onnx.frontends.keras.table import handler_for, keras_layer

Named = list[tuple[str, Array]]
OTHER_MODEL_HINT = "Check that these weights were saved from this model."
RESAVE_HINT = "Save the model as .keras, which stores each weight under its layer."
# The folders of a stock layer's parts, any of which may be frozen alone.
_PART = re.compile(
    r"/((for|back)ward_[^/]*|stacked_rnn_cells(_\d+)?|query|key|value|gate|attention_output)(/.*)?$"
)
_ROLES = (
    *("kernel", "depthwise_kernel", "pointwise_kernel", "recurrent_kernel", "bias"),
    *("gamma", "beta", "moving_mean", "moving_variance"),
)
_LORA_ROLES = ("(kernel|embeddings)", r"lora_\w+_a", r"lora_\w+_b")


def inner_layers(layer: Config) -> list[Config]:
    """Return a model's layers, or the one that a TimeDistributed wraps."""
    if layer["class_name"] in MODEL_CLASSES:
        return layers_of(layer)
    return [layer["config"]["layer"]] if layer["class_name"] == "TimeDistributed" else []


def plain_layers(layer: Config, frozen: bool = False) -> Iterator[tuple[Config, bool]]:
    """Yield the layers within, each with whether it or a model around it is frozen."""
    settings = layer["config"]
    frozen = frozen or (isinstance(settings, dict) and settings.get("trainable") is False)
    if not inner_layers(layer):
        yield layer, frozen
    for inner in inner_layers(layer):
        yield from plain_layers(inner, frozen)


def has_weights(layer: Config) -> bool:
    return any(_holds_variables(inner) for inner, _ in plain_layers(layer))


def _holds_variables(layer: Config) -> bool:
    kind, settings = layer["class_name"], layer["config"]
    if kind in ("MultiHeadAttention", "GroupQueryAttention", "GroupedQueryAttention"):
        return True
    if kind in ("RNN", "SpectralNormalization", "LayerScale"):
        return True
    if kind == "Bidirectional":
        return _holds_variables(settings["layer"])
    if kind == "Discretization":
        return settings.get("bin_boundaries") is None
    if kind == "Normalization":
        return settings.get("mean") is None
    if kind in ("Attention", "AdditiveAttention"):
        return bool(settings.get("use_scale")) or settings.get("score_mode") == "concat"
    if kind in ("LayerNormalization", "GroupNormalization"):
        return any(settings.get(key) for key in ("center", "scale", "rms_scaling"))
    return kind == "RMSNormalization" or any(key.endswith("_initializer") for key in settings)


def has_only_statistics(layer: Config) -> bool:
    """Whether none of a plain layer's variables can ever be trained."""
    kind, settings = layer["class_name"], layer["config"]
    is_bare = not (settings.get("center") or settings.get("scale"))
    return kind == "Normalization" or (kind == "BatchNormalization" and is_bare)


def holds_custom(layer: Config) -> bool:
    """Whether it is, or holds, a layer of which the configuration does not show the weights."""
    return any(
        handler_for(inner) is None and inner["class_name"] != "InputLayer"
        for inner, _ in plain_layers(layer)
    )


def match_lists(stored: dict[str, Named], layers: list[Config]) -> list[Named]:
    """Pair layers with stored lists in order, whatever their names, as Keras does."""
    names = list(map(name_of, layers))
    weighted = [name_of(layer) for layer in layers if has_weights(layer)]
    custom = {name_of(layer) for layer in layers if holds_custom(layer)}
    are_known = set(stored) <= set(names)
    if len(weighted) == len(stored) and not (are_known and custom & (set(stored) - set(weighted))):
        stored = dict(zip(weighted, stored.values()))
    elif not are_known:
        raise ModelError(
            f"the weights are for {len(stored)} layers, but the model has {len(weighted)} "
            "layers with weights",
            OTHER_MODEL_HINT,
        )
    return [stored.get(name, []) for name in names]


def share_list(named: Named, layers: list[Config]) -> list[Named]:
    """Distribute a nested model's list among its layers."""
    lists = share_by_name(named, layers)
    return _share_by_order(named, layers) if lists is None else lists


def share_by_name(named: Named, layers: list[Config], in_order: bool = True) -> list[Named] | None:
    """Distribute by the layer names in the variables' paths; None if those are ambiguous."""
    paths = [path for path, _ in named]
    # TensorFlow 1 numbers the name of a layer that is built again, as when a model is loaded.
    plain = [re.sub(r"^([^/]+)_\d+/", r"\1/", path) for path in paths]
    readings = [paths] if set(paths) & set(plain) else [paths, plain]
    for reading in readings:
        if (lists := _share_by_paths(named, reading, layers, in_order)) is not None:
            return lists
    return None


def _share_by_paths(
    named: Named, paths: list[str], layers: list[Config], in_order: bool
) -> list[Named] | None:
    within = [set(_names_within(layer)) for layer in layers]
    everyone = set().union(*within)
    owners = [_owner(path, everyone) for path in paths]
    places = [[i for i, own in enumerate(within) if owner in own] for owner in owners]
    custom = [i for i, layer in enumerate(layers) if holds_custom(layer)]
    if in_order or len(custom) == 1:
        places = [own or _between(places, n, custom) for n, own in enumerate(places)]
    lists = [[x for x, own in zip(named, places) if i in own] for i in range(len(layers))]
    all_served = all(own or not has_weights(x) for own, x in zip(lists, layers))
    return lists if not named or (all_served and all(places)) else None


def _between(places: list[list[int]], position: int, custom: list[int]) -> list[int]:
    """Infer a path's layer from its neighbours, where Keras 2 left a custom layer's name out."""
    before = next((own[0] for own in reversed(places[:position]) if own), 0)
    after = next((own[0] for own in places[position:] if own), max(custom, default=0))
    fitting = [i for i in custom if before <= i <= after] or custom
    return fitting if len(fitting) == 1 else []


def _share_by_order(named: Named, layers: list[Config]) -> list[Named]:
    """Distribute by order: a layer's variables share a folder, and trainable layers come first."""
    folders: dict[str, Named] = {}
    for pair in named:
        folder = re.sub(r"^backward_", "forward_", _PART.sub("", pair[0].rpartition("/")[0]))
        folders.setdefault(folder, []).append(pair)
    holders = sorted(
        (frozen or _is_fixed(inner), position, number, inner)
        for position, layer in enumerate(layers)
        for number, (inner, frozen) in enumerate(plain_layers(layer))
        if has_weights(inner)
    )
    if len(holders) != len(folders) and any(map(holds_custom, layers)):
        raise ModelError(
            "a nested model has custom layers, and the weights' names do not show which are whose",
            RESAVE_HINT,
            Code.AMBIGUOUS,
        )
    if len(holders) != len(folders):
        raise ModelError(
            "the weights of a nested model match its layers neither by name nor by order",
            f"{OTHER_MODEL_HINT} {RESAVE_HINT}",
        )
    shapes = [[array.shape for _, array in variables] for variables in folders.values()]
    _require_rising_numbers(folders, [fixed for fixed, *_ in holders])
    for model in _unrecorded_models(layers):
        within = {id(inner) for inner, _ in plain_layers(model)}
        if_frozen = [(fixed or id(inner) in within, *place) for fixed, *place, inner in holders]
        order = sorted(range(len(holders)), key=if_frozen.__getitem__)
        if order != sorted(order) and [shapes[i] for i in order] == shapes:
            raise ModelError(
                "the weights of a nested model do not have its layers' names, and their order "
                "depends on whether a model within it was frozen, which is not recorded",
                "In the architecture, give the layers the names that their weights have.",
                Code.AMBIGUOUS,
            )
    lists: list[Named] = [[] for _ in layers]
    for (_, position, *_), variables in zip(holders, folders.values()):
        lists[position] += variables
    return lists


def _require_rising_numbers(folders: dict[str, Named], are_fixed: list[bool]) -> None:
    """Keras 3 lists a layer late if a script froze its variables singly, and records no more."""
    last: dict[object, int] = {}
    for (folder, named), is_fixed in zip(folders.items(), are_fixed):
        stem, number = re.findall(r"^(.*?)(?:_(\d+))?$", folder)[0]
        kind = stem, is_fixed, *(array.shape for _, array in named)
        if int(number or 0) < last.get(kind, 0) and not named[0][0].endswith(":0"):
            raise ModelError(
                "the weights of a nested model do not have its layers' names, and their numbers "
                "contradict their order",
                RESAVE_HINT,
                Code.AMBIGUOUS,
            )
        last[kind] = int(number or 0)


def _unrecorded_models(layers: list[Config]) -> Iterator[Config]:
    """Yield the models within whose configuration does not say if they are trainable."""
    for layer in layers:
        if layer["class_name"] in MODEL_CLASSES and "trainable" not in layer["config"]:
            yield layer
        yield from _unrecorded_models(inner_layers(layer))


def _is_fixed(layer: Config) -> bool:
    """Whether none of a plain layer's variables is trained."""
    if parts := _directions(layer) or _stacked_cells(layer):
        return _is_frozen(layer) or all(map(_is_fixed, parts))
    return _is_frozen(layer) or has_only_statistics(layer)


def _is_frozen(layer: Config) -> bool:
    return layer["config"].get("trainable") is False


def _directions(layer: Config) -> list[Config]:
    if layer["class_name"] != "Bidirectional":
        return []
    settings = layer["config"]
    return [settings["layer"], settings.get("backward_layer") or settings["layer"]]


def _stacked_cells(layer: Config) -> list[Config]:
    is_rnn = layer["class_name"] == "RNN"
    return list(layer["config"]["cell"]["config"].get("cells", ())) if is_rnn else []


def _names_within(layer: Config) -> Iterator[str]:
    yield name_of(layer)
    if (directions := _directions(layer)) and name_of(directions[0]).startswith("forward_"):
        yield from map(name_of, directions)  # Keras 3 may leave the wrapper out of their paths
    for inner in inner_layers(layer):
        yield from _names_within(inner)


def _owner(path: str, names: set[str]) -> str | None:
    """Return the first and longest layer name in a variable's path."""
    parts = path.split("/")[:-1]
    runs = ("/".join(parts[i:j]) for i in range(len(parts)) for j in range(len(parts), i, -1))
    return next((run for run in runs if run in names), None)


def in_creation_order(layer: Config, named: Named) -> Named:
    """Undo what freezing a part of a stock layer does to the order of its weights."""
    if layer["class_name"] == "TimeDistributed":
        return in_creation_order(layer["config"]["layer"], named)
    if layer["class_name"] == "SpectralNormalization":
        named = _with_lora_merged(layer["config"]["layer"], named)
        return sorted(named, key=lambda pair: "/vector_u" in f"/{pair[0]}")
    if directions := _directions(layer):
        forward = [pair for pair in named if direction_of(pair[0]) == "forward"]
        backward = [pair for pair in named if direction_of(pair[0]) != "forward"]
        # What a custom cell makes in its constructor has no direction in its path.
        is_custom = any(map(_has_custom_cell, directions))
        if forward and (not is_custom or all(direction_of(path) for path, _ in named)):
            return [x for y in zip(directions, (forward, backward)) for x in in_creation_order(*y)]
    if named and (cells := _stacked_cells(layer)):
        return _by_cell(cells, _is_frozen(layer["config"]["cell"]), named)
    return _by_role(layer, _with_lora_merged(layer, named))


def _by_role(layer: Config, named: Named) -> Named:
    """Keras 3 lets a script freeze one variable of a layer, which is then listed last."""
    roles = [path.rpartition("/")[2] for path, _ in named]
    is_plain = len(set(roles) & set(_ROLES)) == len(roles) and not inner_layers(layer)
    if not (is_plain and layer["class_name"] in keras_layer):
        return named
    return [named[roles.index(role)] for role in _ROLES if role in roles]


def _with_lora_merged(layer: Config, named: Named) -> Named:
    """Add a LoRA update to its kernel, which comes first again. Other formats store that sum."""
    settings = layer["config"]
    if not (isinstance(settings, dict) and settings.get("lora_rank")) or holds_custom(layer):
        return named
    found = [[x for x in named if re.search(rf"(^|/){role}$", x[0])] for role in _LORA_ROLES]
    if not any(found[1:]):
        return named
    rank, alpha = settings["lora_rank"], settings.get("lora_alpha")
    try:
        [(path, kernel)], [(_, a)], [(_, b)] = found
        update = (rank if alpha is None else alpha) / rank * (np.asarray(a) @ np.asarray(b))
        merged = np.asarray(kernel) + update.reshape(kernel.shape)
    except (ValueError, TypeError, OverflowError):
        raise ModelError(
            f"the LoRA weights of {name_of(layer)!r} do not fit its kernel", RESAVE_HINT
        ) from None
    used = {id(pair) for [pair] in found}
    return [(path, merged), *(pair for pair in named if id(pair) not in used)]


def _has_custom_cell(layer: Config) -> bool:
    is_single = layer["class_name"] == "RNN" and not _stacked_cells(layer)
    return is_single and holds_custom(layer["config"]["cell"])


def direction_of(path: str) -> str | None:
    """Return "forward" or "backward", if the path of a Bidirectional's weight shows which."""
    found = re.findall(r"(?:^|/)(forward|backward)_", path)
    return found[-1] if found else None


def _by_cell(cells: list[Config], is_frozen: bool, named: Named) -> Named:
    """Order stacked cells' weights, whose paths lack the cells' names in standalone Keras."""
    names = [cell["config"].get("name") for cell in cells]
    folders = [path.rpartition("/")[0].rpartition("/")[2] for path, _ in named]
    if set(folders) == set(names) and len(set(names)) == len(names):
        return [pair for name in names for pair, folder in zip(named, folders) if folder == name]
    numbers: list[int] = []  # TensorFlow 1 numbers the kernels as it makes them
    for path, _ in named:
        kernel = re.search(r"/kernel(?:_(\d+))?:0$", path)
        numbers += [int(kernel[1] or 0)] if kernel else numbers[-1:]
    if len(set(folders)) == 1 and len(set(numbers)) == len(cells) and len(numbers) == len(named):
        return [named[i] for i in sorted(range(len(named)), key=numbers.__getitem__)]
    if len(set(map(_is_frozen, cells))) == 1:
        return named
    places = sorted(
        (_is_frozen(cell), position)
        for position, cell in enumerate(cells)
        for _ in range(3 if cell["config"].get("use_bias", True) else 2)
    )
    if is_frozen or len(places) != len(named):  # the releases differ on a frozen stack
        raise ModelError(
            "some stacked cells are frozen, and the weights' names do not show which are whose",
            "Make every cell trainable, and save the model again.",
            Code.AMBIGUOUS,
        )
    return [named[i] for i in sorted(range(len(named)), key=lambda i: places[i][1])]
