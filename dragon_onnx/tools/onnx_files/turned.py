"""Find the layers' results in our export of an NHWC net, where they are NCHW and have other names.

The optimiser cancels the transposes around each convolution. What remains of a layer's result is
the tensor that was to be transposed, or the twin that `sink_transpose` names after it.
"""

from __future__ import annotations

from collections.abc import Collection
from itertools import permutations

from dragon_onnx.core.closeness import error_of
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.lowering.lower import Lowered
from dragon_onnx.ops.elementwise import Identity
from dragon_onnx.ops.reshaping import Reshape, Transpose
from dragon_onnx.tools.onnx_files.reading import OnnxFile

_MOST_AXES = 5


def turned_results(file: OnnxFile, lowered: Lowered) -> dict[str, Tensor]:
    """Map names in the file to the results that they hold, in some order of the axes."""
    names = {name for node in file.model.graph.node for name in node.output}
    own = {x.name for node in lowered.graph.nodes for x in node.outputs}
    return {
        name: x
        for step in lowered.steps
        for x in step.results or ()
        if x.name not in names and x.producer in step.nodes and x.rank <= _MOST_AXES
        if (name := _name_when_turned(x, own, names)) in names
    }


def _name_when_turned(x: Tensor, own: Collection[str], names: Collection[str]) -> str | None:
    assert x.producer is not None
    if isinstance(x.producer.op, Identity):  # as after a mask or a layer's own code
        [y] = x.producer.inputs
        if not (y.producer and y.name.startswith(f"{x.name}/")):
            return None
        return y.name if y.name in names else _name_when_turned(y, own, names)
    if isinstance(x.producer.op, Transpose):
        inner = x.producer.inputs[0].name
        return inner if inner.startswith(f"{x.name}/") else None
    if isinstance(x.producer.op, Reshape):
        return None  # its twin holds the values in another order, which a Dense's weights undo
    twin = f"{x.name}/{type(x.producer.op).__name__}"
    return None if twin in own else twin


def turned_back(expected: Array, actual: Array) -> Array | None:
    """Axes of one size can be told apart only by their values. None if no order has the shape."""
    turns = (actual.transpose(order) for order in permutations(range(actual.ndim)))
    fitting = (x for x in turns if x.shape == expected.shape)
    return min(fitting, key=lambda x: error_of(expected, x), default=None)
