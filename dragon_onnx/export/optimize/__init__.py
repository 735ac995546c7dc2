"""Make the operator graph leaner without changing what it computes."""

from dragon_onnx.graph import Graph


def optimize(graph: Graph) -> Graph:
    return graph
