"""Layers that turn numbers into indices, and indices into vectors."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, INT64, Array, DType, Tensor, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.random_inputs import Indices, suggest
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.frontends.keras.encoding import decode
from dragon_onnx.frontends.keras.functions.operands import INT32, tensor_of
from dragon_onnx.frontends.keras.io.variables import IDF_WEIGHTS, VOCABULARY
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.policies import Floats, policy_name, policy_type
from dragon_onnx.frontends.keras.release import TENSORFLOW
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import Where, add, apply, cast, mul, sub
from dragon_onnx.ops.indexing import Bucket, Gather
from dragon_onnx.ops.numerics import fmod, remainder
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import unsqueeze

_MODES = {mode: mode for mode in ("int", "one_hot", "multi_hot", "count")} | {"binary": "multi_hot"}
_WEIGHTED = ("tf_idf", "tf-idf")
_TENSORFLOW = (TENSORFLOW, None)  # the default backend; a .keras file does not record any
_NOWHERE = -1  # an index that no encoding counts


def _encoded(
    layer: KerasLayer, indices: Tensor, mode: str, depth: int, dtype: DType, weights: Any = None
) -> Tensor:
    require(mode in _MODES, f"its output_mode {mode!r} is not supported")
    if mode == "int":
        return cast(indices, dtype)
    require(depth > 0 and indices.rank > 0, "it has nothing to encode")
    last = indices.shape[-1]
    has_room = last == 1 and not is_dynamic(last)
    has_room &= mode == "one_hot" and (indices.rank > 1 or layer.model.major_version == 2)
    spread = indices if has_room else unsqueeze(indices, [-1])
    hits = cast(apply("Equal", spread, cast(Range(0, depth)(), INT64)), FLOAT)
    if weights is not None:
        hits = mul(hits, unsqueeze(cast(weights, FLOAT), [-1]))
    if mode != "one_hot":
        hits = reduce("Sum" if mode == "count" else "Max", hits, [min(indices.rank - 1, 1)])
    return cast(hits, dtype)


def _own_type(layer: KerasLayer, usual: DType) -> DType:
    """Return the type of an encoding. Of a mixed policy, Keras 3 takes that of the weights."""
    settings = layer.config["config"]
    dtype = policy_type(settings, layer.model.options)
    is_mixed = layer.since(3, 0) and str(policy_name(settings)).startswith("mixed_")
    return usual if dtype is None or dtype == FLOAT or is_mixed else dtype


def _numbers(value: Any, dtype: DType, what: str) -> Array:
    try:
        return np.array(decode(value), dtype).reshape(-1)
    except (ValueError, TypeError, OverflowError, KeyError):
        raise ModelError(f"its {what} is not a list of numbers") from None


@keras_layer("CategoryEncoding", renamed={"max_tokens": "num_tokens"}, floats=Floats.AS_GIVEN)
def category_encoding(
    layer: KerasLayer,
    x: Tensor,
    count_weights: Any = None,
    *,
    num_tokens: int,
    output_mode: str = "multi_hot",
) -> Tensor:
    """An index outside the tokens counts as none."""
    suggest(x, Indices(num_tokens))
    dtype = _own_type(layer, FLOAT)
    if count_weights is not None:  # they are cast first, and the sums have their type
        dtype = policy_type(layer.config["config"], layer.model.options) or FLOAT
        count_weights = cast(tensor_of(count_weights), dtype)
    indices = cast(x, INT64)
    if x.dtype.kind == "f" and not layer.on_tensorflow and output_mode in ("one_hot", "count"):
        is_whole = apply("Equal", cast(indices, x.dtype), x)  # there JAX cuts no fraction off
        indices = Where()(is_whole, indices, constant(_NOWHERE, INT64))
    return _encoded(layer, indices, output_mode, num_tokens, dtype, count_weights)


@keras_layer("Discretization", inert=("epsilon",), floats=Floats.AS_GIVEN)
def discretization(
    layer: KerasLayer,
    x: Tensor,
    *,
    bin_boundaries: Any,
    num_bins: int | None = None,
    output_mode: str = "int",
) -> Tensor:
    summary = layer.variables.take(1)
    if bin_boundaries is None:
        require(
            bool(summary) and bool(num_bins),
            "its boundaries were learnt by adapt(), and no weights hold them",
            "Name the weights' file after the model's.",
            Code.MISSING_WEIGHTS,
        )
        bin_boundaries = _quantiles(summary[0], num_bins or 0)
    table = _numbers(bin_boundaries, FLOAT, "bin_boundaries")
    require(bool(np.all(table[1:] >= table[:-1])), "its bin_boundaries do not ascend")
    dtype = _own_type(layer, FLOAT)
    if x.dtype.kind == "f" and layer.since(3, 0):
        x = cast(x, FLOAT)
    elif x.dtype.kind == dtype.kind == "f":
        x = cast(x, dtype)
    is_cut = layer.since(3, 0) and layer.model.release.backend in _TENSORFLOW
    if dtype.kind != "f" and x.dtype == FLOAT and is_cut:
        layer.warn(
            f"as in Keras 3's fit() and predict() on TensorFlow, a Discretization of type {dtype} "
            "first cuts its input to whole numbers; an eager call, or another backend, does not"
        )
        x = cast(x, dtype)
    if output_mode == "int" and (dtype.kind == "f" or layer.since(3, 16)):
        dtype = INT32
    x = x if x.dtype == np.float64 else cast(x, FLOAT)
    indices = Bucket()(x, constant(table, x.dtype))
    return _encoded(layer, indices, output_mode, len(table) + 1, dtype)


def _quantiles(summary: Array, count: int) -> Array:
    """Keras 2 stores sorted values and their weights, and finds the boundaries when it loads."""
    require(summary.ndim == 2 and len(summary) == 2 and count > 0, "its summary is damaged")
    (values, weights), share = summary, np.float32(1 / count)
    if len(values) * share < 1:
        return values[:-1]
    totals = weights.cumsum()
    return np.interp(share + np.arange(0.0, 1.0, share), totals / totals[-1], values)[:-1]


@keras_layer(
    "IntegerLookup",
    inert=("vocabulary_dtype", "vocabulary_size", "has_input_vocabulary"),
    floats=Floats.AS_GIVEN,
)
def integer_lookup(
    layer: KerasLayer,
    x: Tensor,
    *,
    num_oov_indices: int,
    vocabulary: Any = None,
    mask_token: int | None = None,
    oov_token: int | None = -1,
    invert: bool = False,
    output_mode: str = "int",
    max_tokens: int | None = None,
    pad_to_max_tokens: bool = False,
    idf_weights: Any = None,
    oov_method: str = "floormod",
) -> Tensor:
    """A vocabulary from `adapt` is read from a .keras file or a SavedModel."""
    require(oov_method == "floormod", "it hashes unknown values as text")
    listed, learnt_weights = _vocabulary(layer, vocabulary)
    reserved = [mask_token] if mask_token is not None and output_mode == "int" else []
    start = len(reserved) + num_oov_indices
    require(start >= len(reserved), "its num_oov_indices is negative")
    head = listed[:start].tolist()
    has_special = len(head) == start and head == reserved + [oov_token] * num_oov_indices
    tokens, x = listed[start * has_special :], cast(x, INT64)
    require(0 < len(tokens) == len(np.unique(tokens)), "its vocabulary is empty, or repeats itself")
    places = np.arange(len(tokens)) + start

    if invert:
        y = _looked_up(x, places, tokens, constant(oov_token or 0, INT64))
        return y if mask_token is None else _replaced(y, x, 0, mask_token)
    y = _looked_up(x, tokens, places, _unknown(layer, x, len(reserved), num_oov_indices))
    if mask_token is not None:
        y = _replaced(y, x, mask_token, 0 if reserved else _NOWHERE)
    depth = max_tokens if pad_to_max_tokens and max_tokens else start + len(tokens)
    if output_mode not in _WEIGHTED:
        is_whole = output_mode == "int" or layer.model.major_version > 2
        return _encoded(
            layer, y, output_mode, depth, _own_type(layer, INT64 if is_whole else FLOAT)
        )
    counts = _encoded(layer, y, "count", depth, FLOAT)
    scales = _numbers(learnt_weights if idf_weights is None else idf_weights, FLOAT, "idf_weights")
    require(
        scales.size in (listed.size, depth),
        "these files hold no idf_weights that match its vocabulary",
        "Load the model in Keras, and save it as .keras.",
    )
    if scales.size < depth:
        scales = np.r_[np.full(0 if has_special else start, scales.mean()), scales]
    return mul(counts, np.pad(scales, (0, max(depth - scales.size, 0))))


def _vocabulary(layer: KerasLayer, given: Any) -> tuple[Array, Any]:
    """Return the tokens, and any idf_weights that were learnt with them."""
    if given is not None and not isinstance(given, str):
        layer.variables.discard()  # at most a copy of the idf_weights
        return _numbers(given, INT64, "vocabulary"), ()
    tokens, weights = (layer.variables.of_part(part).take(1) for part in (VOCABULARY, IDF_WEIGHTS))
    require(
        bool(tokens) and tokens[0].dtype == INT64,
        "its vocabulary is not in these files",
        "Give the layer its vocabulary as a list, and save the model again."
        if isinstance(given, str) or layer.config["config"].get("has_input_vocabulary")
        else "Load the model in Keras, and save it as .keras.",
        Code.MISSING_WEIGHTS,
    )
    weights = weights or layer.variables.take(1)
    layer.variables.discard()  # and the counts that `adapt` kept
    return tokens[0].reshape(-1), weights


def _unknown(layer: KerasLayer, x: Tensor, first: int, count: int) -> Tensor:
    """Return the index for each value, should it not be in the vocabulary."""
    if count == 0:
        layer.warn(
            "an IntegerLookup with num_oov_indices=0 fails in Keras on a value outside its "
            f"vocabulary; the export cannot fail there, and gives it the index {_NOWHERE}"
        )
    if count < 2:
        return constant(first if count else _NOWHERE, INT64)
    # OpenVINO rounds a quotient above 2 ** 24, so its first remainder is only a smaller dividend.
    divisor = constant(count, INT64)
    return add(remainder(fmod(x, divisor), divisor), first)


def _looked_up(x: Tensor, keys: Array, values: Array, otherwise: Tensor) -> Tensor:
    order = np.argsort(keys)
    table = constant(keys[order], INT64)
    nearest = sub(Bucket()(x, table), 1)
    nearest = Where()(apply("Less", nearest, 0), constant(0, INT64), nearest)
    is_known = apply("Equal", Gather(0)(table, nearest), x)
    return Where()(is_known, Gather(0)(constant(values[order], INT64), nearest), otherwise)


def _replaced(y: Tensor, x: Tensor, key: int, value: int) -> Tensor:
    return Where()(apply("Equal", x, key), constant(value, INT64), y)
