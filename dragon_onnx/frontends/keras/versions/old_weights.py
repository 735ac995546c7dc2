"""Put Keras 1's weights into Keras 2's order and shapes. The layers are upgraded already."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Array
from dragon_onnx.frontends.keras.encoding import Config, layers_of, name_of
from dragon_onnx.frontends.keras.io import weight_lists
from dragon_onnx.frontends.keras.io.weight_lists import OTHER_MODEL_HINT, Named, match_lists
from dragon_onnx.frontends.keras.versions.old_layers import is_users_own

# Where each of Keras 2's gates is among Keras 1's, which has a W, a U and a b for each.
_GATES = {"LSTM": (0, 2, 1, 3), "ConvLSTM2D": (0, 2, 1, 3), "GRU": (0, 1, 2)}
_FIXED_COUNTS = {"SimpleRNN": 3, "Embedding": 1, "PReLU": 1, "ParametricSoftplus": 2, "SReLU": 4}
_KERNEL_COUNTS = {"Highway": (2, 2), "SeparableConv2D": (2, 1)}  # and how many biases


def upgrade_weights(model: Config, stored: dict[str, Named], frozen_last: bool) -> dict[str, Named]:
    """Upgrade the weights. With `frozen_last`, a nested model lists its frozen ones last."""
    layers = layers_of(model)
    possible = [x for x in layers if weight_lists.has_weights(x) or is_users_own(x)]
    lists: list[Named]
    if len(possible) == len(stored):
        layers, lists = possible, list(stored.values())
    else:
        lists = match_lists(stored, layers)
    return {
        name_of(layer): _of_layer(layer, named, frozen_last)
        for layer, named in zip(layers, lists)
        if named
    }


def _of_layer(layer: Config, named: Named, frozen_last: bool) -> Named:
    """Upgrade a layer's weights. In a nested model, each gets its layer's path, as in Keras 2."""
    paths, plain = zip(*_plain_layers(layer))
    if len(plain) == 1:
        shares = [named]
    elif all(re.search(r"/[a-z_]+(:\d+)?$", name) and "_W" not in name for name, _ in named):
        return named  # Keras 2's names, in a file that lost its version
    else:
        shares = _by_name(plain, named) or _by_order(layer, plain, named, frozen_last)
    return [
        (f"{path}/{position}", array)
        for path, inner, share in zip(paths, plain, shares)
        for position, array in enumerate(_arrays(inner, [array for _, array in share]))
    ]


def _plain_layers(layer: Config, folder: str = "") -> Iterator[tuple[str, Config]]:
    path = folder + name_of(layer)
    if not weight_lists.inner_layers(layer):
        yield path, layer
    for inner in weight_lists.inner_layers(layer):
        yield from _plain_layers(inner, f"{path}/")


def _by_name(layers: tuple[Config, ...], named: Named) -> list[Named] | None:
    """Assign weights by their names, such as "dense_1_W". None if those are ambiguous."""
    owners = [name_of(x["config"].get("layer", x)) for x in layers]
    longest_first = sorted(owners, key=len, reverse=True)
    shares: dict[str | None, Named] = {}
    for pair in named:
        names = pair[0], re.sub(r"^(for|back)ward_", "", pair[0])
        fitting = (x for x in longest_first if any(name.startswith(f"{x}_") for name in names))
        shares.setdefault(next(fitting, None), []).append(pair)
    weighted = [owner for owner, x in zip(owners, layers) if weight_lists.has_weights(x)]
    if None in shares or len(set(weighted)) < len(weighted) or not set(weighted) <= set(shares):
        return None
    return [shares.get(owner, []) for owner in owners]


def _by_order(
    model: Config, layers: tuple[Config, ...], named: Named, frozen_last: bool
) -> list[Named]:
    shares: dict[int, Named] = {id(layer): [] for layer in layers}
    start = 0
    for layer in (x for part in _holders(model, frozen_last) for x in part):
        end = start + _count(layer, named[start][1] if named[start:] else np.zeros(1))
        shares[id(layer)] += named[start:end]
        start = end
    if start != len(named):
        raise ModelError(
            f"the {len(named)} weights of {name_of(model)!r} match its layers neither by name nor "
            "by order",
            OTHER_MODEL_HINT,
        )
    return list(shares.values())


def _holders(layer: Config, frozen_last: bool) -> tuple[list[Config], list[Config]]:
    """Return the layers that have trainable weights, and those that have others."""
    parts = [_holders(inner, frozen_last) for inner in weight_lists.inner_layers(layer)]
    if parts:
        trained, fixed = ([x for part in side for x in part] for side in zip(*parts))
    else:
        trained = [layer] if weight_lists.has_weights(layer) else []
        fixed = [layer] if layer["class_name"] == "BatchNormalization" else []
    flagged = layer["config"]["layer"] if layer["class_name"] == "Bidirectional" else layer
    is_frozen = frozen_last and flagged["config"].get("trainable") is False
    return ([], trained + fixed) if is_frozen else (trained, fixed)


def _count(layer: Config, first: Array) -> int:
    """Count the arrays that a layer has in one place; a BatchNormalization has two places."""
    kind, settings = layer["class_name"], layer["config"]
    if kind == "Bidirectional":
        return 2 * _count(settings["layer"], first)
    if kind in _GATES:
        is_fused = kind != "ConvLSTM2D" and first.shape[-1] != settings["units"]
        return 3 if is_fused else 3 * len(_GATES[kind])
    kernels, biases = _KERNEL_COUNTS.get(kind, (1, 1))
    return _FIXED_COUNTS.get(kind, kernels + biases * bool(settings.get("use_bias", True)))


def _arrays(layer: Config, arrays: list[Array]) -> list[Array]:
    """Upgrade a layer's arrays. Any of an unexpected shape stay, for the handler to refuse."""
    kind, settings = layer["class_name"], layer["config"]
    if not arrays or is_users_own(layer):
        return arrays
    if kind == "Bidirectional":
        half = len(arrays) // 2
        return _arrays(settings["layer"], arrays[:half]) + _arrays(settings["layer"], arrays[half:])
    if kind in ("PReLU", "SReLU", "ParametricSoftplus") and "shared_axes" not in settings:
        # Keras 1 does not record the setting, so the weights have to tell.
        settings["shared_axes"] = [axis + 1 for axis, n in enumerate(arrays[0].shape) if n == 1]
    if kind == "Highway":  # before Keras 1.2, each kernel is followed by its bias
        return sorted(arrays, key=lambda array: -array.ndim)
    is_per_gate = kind in _GATES and len(arrays) == 3 * len(_GATES[kind])
    if kind in ("Conv1D", "Conv2D", "Conv3D", "Conv2DTranspose"):
        return [_kernel(layer, arrays[0]), *arrays[1:]]
    has_filters_first = settings.get("data_format") == "channels_first" and (
        (kind == "SeparableConv2D" and "module" in layer) or (kind == "ConvLSTM2D" and is_per_gate)
    )
    if has_filters_first:
        arrays = [_filters_last(array) if array.ndim == 4 else array for array in arrays]
    if is_per_gate:
        return [np.concatenate([arrays[3 * g + i] for g in _GATES[kind]], -1) for i in range(3)]
    return arrays


def _filters_last(kernel: Array) -> Array:
    return kernel.transpose(*range(2, kernel.ndim), 1, 0)


def _kernel(layer: Config, kernel: Array) -> Array:
    kind, settings = layer["class_name"], layer["config"]
    window, filters = tuple(np.ravel(settings["kernel_size"])), settings["filters"]
    if kind == "Conv1D":
        if kernel.ndim != 4:
            return kernel
        if kernel.shape[:2] != (*window, 1) or kernel.shape[3] != filters:  # before Keras 1.1
            kernel = _filters_last(kernel)
        return kernel[:, 0] if kernel.shape[1] == 1 else kernel
    is_first = settings.get("data_format") == "channels_first"
    if is_first and kernel.shape[:1] + kernel.shape[2:] == (filters, *window):
        kernel = _filters_last(kernel)
    is_swapped = kind == "Conv2DTranspose" and kernel.shape[3:] == (filters,)
    return kernel.swapaxes(2, 3) if is_swapped else kernel
