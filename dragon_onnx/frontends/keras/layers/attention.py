"""Attention layers."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial, reduce
from math import sqrt

from dragon_onnx.core.errors import counted
from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.keras.functions.activations import softmax
from dragon_onnx.frontends.keras.functions.operands import tensor_of
from dragon_onnx.frontends.keras.layer import KerasLayer, original
from dragon_onnx.frontends.keras.layers.activations import MASKED_SCORE, masked_softmax
from dragon_onnx.frontends.keras.policies import Floats, require_known_floats
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops import reduction
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.einsum import contract
from dragon_onnx.ops.elementwise import Identity, Where, add, apply, cast, mul, sub
from dragon_onnx.ops.joining import repeat
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, unsqueeze


def _key_distances(queries: int, keys: int) -> Tensor:
    """Return, for each query and key, how many steps earlier the key is."""
    return cast(sub(unsqueeze(Range(0, queries)(), [1]), Range(0, keys)()), FLOAT)


def _all_of(masks: Sequence[Tensor | None]) -> Tensor | None:
    present = list(filter(None, masks))
    if len(present) < 2:
        return next(iter(present), None)
    return reduce(partial(apply, "And"), (cast(mask, BOOL) for mask in present))


def _project(
    layer: KerasLayer, part: str, x: Tensor, axes: int, shape: Shape, use_bias: bool
) -> Tensor:
    """Map x's last axes to `shape`."""
    [kernel] = layer.weights((*x.shape[-axes:], *shape), part=part)
    y = MatMul()(
        flatten(cast(x, layer.dtype), x.rank - axes), flatten(flatten(kernel, axes), 0, axes)
    )
    if bias := layer.weight(shape, use_bias, part):
        y = add(y, flatten(bias))
    return reshape(y, (*y.shape[:-1], *shape))


@keras_layer(
    "MultiHeadAttention",
    inert=("query_shape", "key_shape", "value_shape", "flash_attention"),
    floats=Floats.DOUBLE,
)
def multi_head_attention(
    layer: KerasLayer,
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    *,
    query_mask: Tensor | None = None,
    value_mask: Tensor | None = None,
    key_mask: Tensor | None = None,
    attention_mask: object = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    num_heads: int,
    key_dim: int,
    value_dim: int | None = None,
    dropout: float = 0,
    use_bias: bool = True,
    use_gate: bool = False,
    output_shape: int | Sequence[int] | None = None,
    attention_axes: Sequence[int] | None = None,
    sliding_window: int | None = None,
    key_heads: int | None = None,  # not Keras's: GroupQueryAttention has fewer heads for these
) -> list[Tensor]:
    """Steps that may attend to nothing get the numbers of Keras 3's JAX backend, or of Keras 2."""
    if dropout:
        layer.require_inference()
    own_mask, *others = _take_masks(layer, query, value, key)
    # Since Keras 3.8, MultiHeadAttention takes no notice of a query_mask that it is given.
    query_mask = own_mask if layer.since(3, 8) and not key_heads else query_mask or own_mask
    key_masks = [given or own for given, own in zip((value_mask, key_mask), others)]
    lags = _key_distances(query.shape[1], value.shape[1])
    mask = _all_of(
        [
            query_mask and unsqueeze(query_mask, [-1]),
            *(unsqueeze(one, [-2]) for one in dict.fromkeys(filter(None, key_masks))),
            apply("Greater", lags, -1) if use_causal_mask else None,
            apply("Less", apply("Abs", lags), sliding_window) if sliding_window else None,
            None if attention_mask is None else tensor_of(attention_mask),
        ]
    )

    groups, value_dim = key_heads or num_heads, value_dim or key_dim
    queries = _project(layer, "query_dense", query, 1, (num_heads, key_dim), use_bias)
    keys = _project(layer, "key_dense", key or value, 1, (groups, key_dim), use_bias)
    gated = (num_heads, value_dim)
    gate = _project(layer, "gate_dense", query, 1, gated, use_bias) if use_gate else None
    values = _project(layer, "value_dense", value, 1, (groups, value_dim), use_bias)
    if groups != num_heads:
        keys, values = (repeat(x, x.rank - 2, num_heads // groups) for x in (keys, values))

    rank = queries.rank
    axes = _attention_axes(layer, attention_axes or range(1, query.rank - 1), query.rank)
    of_queries: list[Hashable] = list(range(rank))
    of_keys: list[Hashable] = [f"key {axis}" if axis in axes else axis for axis in range(rank)]
    of_scores = [*(i for i in range(rank - 1) if i not in axes), *axes, *(of_keys[i] for i in axes)]
    scores = contract(mul(queries, 1 / sqrt(key_dim)), of_queries, keys, of_keys, of_scores)
    while mask and 2 * len(axes) <= mask.rank < scores.rank:
        mask = unsqueeze(mask, [-2 * len(axes) - 1])
    if mask and layer.model.major_version > 2 and not key_heads:
        mask = cast(mask, BOOL)
    key_axes = list(range(-len(axes), 0))
    if mask and rank == 4 and not (dropout or return_attention_scores) and layer.since(3, 7):
        # The backend's own attention, which leaves a row that is all masked even.
        weights = softmax(
            layer, Where()(mask, scores, constant(MASKED_SCORE, layer.dtype)), key_axes
        )
    else:
        weights = masked_softmax(layer, scores, key_axes, mask)
    y = contract(weights, of_scores, values, of_keys, of_queries)
    y = mul(y, apply("Sigmoid", gate)) if gate else y
    shape = (output_shape,) if isinstance(output_shape, int) else output_shape or query.shape[-1:]
    y = layer.masked(_project(layer, "output_dense", y, 2, tuple(shape), use_bias), own_mask)
    return [y, weights] if return_attention_scores else [y]


def _attention_axes(layer: KerasLayer, axes: Sequence[int], rank: int) -> list[int]:
    """Resolve the attention axes. Keras 2 counts negative ones with the heads' axis."""
    require(
        min(axes, default=0) >= 0 or not layer.since(3, 0) or layer.since(3, 16),
        "its attention_axes are negative, and their meaning changed within Keras 3",
        "Count them from the front, and save the model again.",
    )
    return [axis_of(axis, rank if layer.since(3, 0) else rank + 1) for axis in axes]


def _take_masks(layer: KerasLayer, *inputs: Tensor | None) -> list[Tensor | None]:
    """Return the inputs' masks, used since Keras 2.10.

    Since 3.8 later layers lose them, except where Keras cast the input and so took a copy's mask.
    """
    masks = [x and layer.mask_of(x) for x in inputs]
    if not any(masks) or not layer.since(2, 10):
        return [None] * len(inputs)
    if layer.since(3, 8):
        taken = set(map(original, layer.uncast))
        for x in [x for x in layer.model.masks if original(x) in taken]:
            del layer.model.masks[x]
    return masks


@keras_layer(
    "Attention",
    "AdditiveAttention",
    keeps_mask=True,
    renamed={"causal": "use_causal_mask"},
    floats=Floats.DOUBLE,
)
def attention(
    layer: KerasLayer,
    inputs: Sequence[Tensor],
    *,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    use_scale: bool,
    score_mode: str = "dot",
    dropout: float = 0,
) -> list[Tensor]:
    if dropout:
        layer.require_inference()
    require(len(inputs) in (2, 3), f"it has {counted(len(inputs), 'input')}, but takes 2 or 3")
    for x in inputs:
        layer.require_floats(x, x.dtype.kind == "i" and x.dtype.itemsize >= 4)
    query, value, key = (cast(inputs[position], layer.dtype) for position in (0, 1, -1))
    for x in inputs:
        require_known_floats(layer.policy([]), [x], [query])
    query_mask, value_mask = map(layer.mask_of, inputs[:2])
    require(
        query.rank > 2 or not (query_mask or value_mask or use_causal_mask),
        "its inputs have no time axis, so it is not supported with a mask",
    )
    pairs = add(unsqueeze(query, [-2]), unsqueeze(key, [-3]))
    if layer.config["class_name"] == "AdditiveAttention":
        scale = layer.weight(query.shape[-1:], use_scale) or 1
        scores = reduction.reduce("Sum", mul(apply("Tanh", pairs), scale), [-1])
    elif score_mode == "concat":
        squashed = apply("Tanh", mul(pairs, layer.weight((), use_scale) or 1))
        scores = mul(reduction.reduce("Sum", squashed, [-1]), *layer.weights(()))
    else:
        scores = mul(MatMul()(query, move_axis(key, -1, -2)), layer.weight((), use_scale) or 1)
    causal = apply("Greater", _key_distances(*scores.shape[-2:]), -1) if use_causal_mask else None
    if mask := _all_of([value_mask and unsqueeze(value_mask, [-2]), causal]):
        mask = cast(mask, layer.dtype)
        scores = add(scores, mul(apply("Sub", 1, mask), MASKED_SCORE))
    weights = softmax(layer, scores)
    weights = mul(weights, mask) if mask and value_mask and layer.since(3, 16) else weights
    y = MatMul()(weights, value)
    y = mul(y, unsqueeze(cast(query_mask, layer.dtype), [-1])) if query_mask else y
    return [y, weights] if return_attention_scores else [y]


@keras_layer("GroupQueryAttention", "GroupedQueryAttention", inert=("flash_attention",))
def grouped_query_attention(
    layer: KerasLayer,
    query: Tensor,
    value: Tensor,
    key: Tensor | None = None,
    *,
    query_mask: Tensor | None = None,
    value_mask: Tensor | None = None,
    key_mask: Tensor | None = None,
    attention_mask: object = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
    head_dim: int,
    num_query_heads: int,
    num_key_value_heads: int,
    dropout: float = 0,
    use_bias: bool = True,
    use_gate: bool = False,
    sliding_window: int | None = None,
) -> list[Tensor]:
    """Steps that may attend to nothing get the numbers of the JAX backend."""
    require(
        min(head_dim, num_query_heads, num_key_value_heads) > 0
        and num_query_heads % num_key_value_heads == 0,
        f"its {num_query_heads} query heads of size {head_dim} do not form "
        f"{num_key_value_heads} groups",
    )
    require(query.rank == value.rank == (key or value).rank == 3, "its inputs need 3 axes")
    # MultiHeadAttention removes the masks from its inputs and this layer does not, so give copies.
    y, *scores = multi_head_attention(
        layer,
        *(Identity()(x) for x in (query, value, key or value)),
        query_mask=query_mask or layer.mask_of(query),
        value_mask=value_mask or layer.mask_of(value),
        key_mask=key_mask or (key and layer.mask_of(key)),
        attention_mask=attention_mask,
        return_attention_scores=return_attention_scores,
        use_causal_mask=use_causal_mask,
        num_heads=num_query_heads,
        key_heads=num_key_value_heads,
        key_dim=head_dim,
        dropout=dropout,
        use_bias=use_bias,
        use_gate=use_gate,
        sliding_window=sliding_window,
    )
    return [layer.masked(y, layer.mask_of(query)), *scores]
