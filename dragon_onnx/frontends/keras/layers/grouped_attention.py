"""Attention in which several query heads share their keys and values."""

from __future__ import annotations

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.attention import multi_head_attention
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Identity


@keras_layer("GroupQueryAttention", "GroupedQueryAttention", inert=("flash_attention",))
def grouped_query_attention(
    layer: Layer,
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
