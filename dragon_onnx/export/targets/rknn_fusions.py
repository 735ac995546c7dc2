"""Keep rknn-toolkit2 from merging nodes wrongly, and from dropping inputs and outputs."""

from __future__ import annotations

from collections.abc import Sequence

from dragon_onnx.core.graph import BOOL, FLOAT, Graph, Tensor
from dragon_onnx.export.targets.forms import constant_input, operands
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.value import OnnxNode, Value, needed_nodes

RESHAPES = {"Reshape", "Squeeze", "Unsqueeze"}
VIEWS = RESHAPES | {"Transpose"}
MOVES = VIEWS | {"Concat", "Expand", "Gather", "Slice", "Split", "Tile"}
# The toolkit drops these where they change nothing, or merges them into their neighbours.
FUSED = {"Add", "Sub", "Mul", "Div", "Pow", "BatchNormalization", "Cast", "Pad", "Resize"}
_MADE_DEPTHWISE = {"AveragePool", "GlobalAveragePool", "ReduceMean", "ReduceSum"}


def source_of(g: Builder, x: Value, passing: set[str]) -> OnnxNode | None:
    return g.producers.get(traced_back(g, x, passing))


def traced_back(g: Builder, x: Value, passing: set[str]) -> Value:
    """Return what x is made of, looking past the listed nodes that read one computed value."""
    while (node := g.producers.get(x)) and node.type in passing:
        computed = {value for value in operands(node) if value.load is None}
        if len(computed) != 1:
            break
        [x] = computed
    return x


def barrier(g: Builder, x: Value) -> Value:
    """Return a copy that the toolkit neither removes nor merges with another node."""
    return g.And(x, x) if x.dtype == BOOL else g.Max(x, x)


def _would_be_misfused(g: Builder, node: OnnxNode, x: Value) -> bool:
    if node.type in ("Conv", "MaxPool", "AveragePool"):
        # Merging a Pad fails, or takes its values for the pool's own padding.
        pad = source_of(g, x, VIEWS | FUSED - {"Pad"})
        if pad is None or pad.type != "Pad":
            return False
        return node.type != "Conv" or pad.attributes.get("mode", "constant") == "constant"
    if node.type in ("ReduceSum", "ReduceMean"):
        # It takes a sum of squares for a normalisation, and fails unless the axes are usual ones.
        axes = sorted(
            axis % x.rank for axis in node.attributes.get("axes") or constant_input(node, 1)
        )
        is_usual = axes[0] > 0 and (len(axes) == 1 or axes == [*range(axes[0], x.rank)])
        return not is_usual and x in g.producers and g.producers[x].type in ("Mul", "Pow")
    if node.type == "Concat":  # it crashes on the parts of one value in another order
        wholes = {traced_back(g, part, {"Slice"}) for part in operands(node)}
        return len(wholes) == 1 and x not in wholes
    if node.type == "MatMul":  # if both operands become one value, it may rewrite that forever
        return traced_back(g, x, VIEWS) is traced_back(g, operands(node)[1], VIEWS)
    # Channels that are shuffled after a grouped Conv end up in the wrong group.
    conv = source_of(g, x, FUSED) if node.type in MOVES else None
    if conv is not None and conv.type == "Conv" and conv.attributes["group"] > 1:
        return True
    is_shuffle = node.type == "Transpose" and traced_back(g, x, RESHAPES) is not x
    mean = source_of(g, x, VIEWS | FUSED) if is_shuffle or node.type == "Gather" else None
    return mean is not None and mean.type in _MADE_DEPTHWISE


def rebuild(graph: Graph, g: Builder) -> Builder:
    outputs = list(dict.fromkeys(graph.outputs.values()))
    nodes = needed_nodes(g.nodes, [g.value_for(tensor) for tensor in outputs])
    _add_barriers(g, nodes)
    _keep_outputs(g, outputs)
    read = {x for node in nodes for x in node.inputs} | set(map(g.value_for, outputs))
    for x in map(g.value_for, graph.inputs.values()):
        if x not in read:
            _keep_input(g, x, max(outputs, key=lambda tensor: tensor.producer is not None))
    return g


def _add_barriers(g: Builder, nodes: Sequence[OnnxNode]) -> None:
    """Emit the nodes again, keeping those apart that the toolkit would merge wrongly."""
    g.nodes.clear()
    axes_cut: dict[Value, int] = {}
    for node in nodes:
        x, y = operands(node)[0], node.outputs[0]
        is_apart = _would_be_misfused(g, node, x)
        if node.type == "Slice":  # it fails to compare two that cut different numbers of axes
            whole = traced_back(g, x, {"Slice"})
            count = sum(a != b for a, b in zip(whole.shape, y.shape))
            is_apart |= count > 1 and axes_cut.setdefault(whole, count) != count
        if is_apart:
            node.inputs[0] = barrier(g, x)
        g.nodes.append(node)


def _keep_outputs(g: Builder, outputs: Sequence[Tensor]) -> None:
    """The toolkit drops an output that it finds to be equal to another."""
    seen = set()
    for tensor in outputs:
        y = g.value_for(tensor)
        source = traced_back(g, y, MOVES | FUSED | {"MaxPool", "AveragePool", "Relu", "Clip"})
        if (source, y.shape) in seen and tensor.producer:
            g.bind(tensor, barrier(g, y))
        seen.add((source, y.shape))


def _keep_input(g: Builder, x: Value, output: Tensor) -> None:
    """Let an output read an input, to no effect. The toolkit would drop one that nothing reads."""
    y = g.cast(g.value_for(output), FLOAT if output.dtype == BOOL else output.dtype)
    first = g.cast(g.slice(g.Reshape(x, [-1]), 0, 0, 1), y.dtype)
    same = g.Reshape(g.Max(y, g.Min(y, first)), [*y.shape])
    g.bind(output, g.cast(same, output.dtype))
