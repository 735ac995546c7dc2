"""Make the operator graph leaner without changing what it computes."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import Graph, Names
from dragon_onnx.export.optimize import affine, directions, layout, redundancy, tiny_weights
from dragon_onnx.export.optimize.rewriter import Pass, Rewriter
from dragon_onnx.export.tensor_map import Aliases

# The passes of one stage work together in one sweep; readers are counted afresh between stages.
STAGES = (
    (redundancy.drop_identity, layout.cancel_transposes, layout.sink_transpose),
    (
        redundancy.drop_identity,
        layout.transpose_to_reshape,
        layout.merge_reshapes,
        layout.keep_reduced_axes,
        layout.absorb_order_into_dense,
        redundancy.reuse_equal_node,
    ),
    (affine.merge_affine_chain, affine.fold_padding),
    (affine.fold_into_product,),
)
LAST_STAGE = (tiny_weights.zero_tiny_weights, redundancy.share_small_constants)


def optimize(graph: Graph, further: Sequence[Pass] = ()) -> tuple[Graph, Aliases]:
    """Return the optimised graph and the aliases of moved values. A kept name keeps its value."""
    names = Names([*graph.inputs, *(x.name for node in graph.nodes for x in node.outputs)])
    aliases: Aliases = {}
    for passes in filter(None, (*STAGES, further, LAST_STAGE)):
        graph = Rewriter(graph, passes, names, aliases).run()
    return directions.pair_directions(graph, names, aliases), aliases
