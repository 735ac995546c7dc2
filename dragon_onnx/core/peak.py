"""Estimate from shapes alone how much memory a run needs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence

from dragon_onnx.core.graph import Node, Tensor


def peak_of(nodes: Sequence[Node], wanted: Collection[Tensor]) -> int:
    """Return the most bytes of tensors that are alive at once, if each goes after its last use."""
    readers = Counter(wanted)
    readers.update(tensor for node in nodes for tensor in node.reads)
    computed = {tensor for node in nodes for tensor in node.outputs}
    peak = alive = sum(x.nbytes for x in readers if not (x.constant or x in computed))
    for node in nodes:
        alive += sum(y.nbytes for y in node.outputs)
        fetched = (x for x in set(node.inputs) if x.constant and x not in computed)
        peak = max(peak, alive + sum(x.nbytes for x in fetched if x.array is None))
        readers.subtract(node.reads)
        done = {*node.reads, *node.outputs} & computed
        alive -= sum(x.nbytes for x in done if not readers[x])
    return peak
