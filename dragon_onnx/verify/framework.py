"""Compare the reference run with what a live framework computed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from dragon_onnx.core.errors import VerificationError
from dragon_onnx.core.graph import Array, Graph, Tensor
from dragon_onnx.core.sizes import show
from dragon_onnx.verify.compare import replay
from dragon_onnx.verify.test_case import random_outputs


def require_framework_agrees(
    graph: Graph,
    feeds: Mapping[Tensor, Array],
    results: Sequence[Array | None],
    theirs: str,
    hint: str,
) -> None:
    """Raise unless the reference run matches `results`, the outputs of the framework `theirs`."""
    random = random_outputs(graph)
    names = {tensor: name for name, tensor in graph.outputs.items() if name not in random}
    actual = {
        x: np.asarray(y, x.dtype)
        for x, y in zip(graph.outputs.values(), results)
        if x in names and y is not None
    }
    for tensor, difference in replay(list(actual), feeds, actual).items():
        if not difference.agrees:
            inputs = ", ".join(show(value.shape) for value in feeds.values())
            raise VerificationError(
                f"verification failed: the output {names[tensor]!r} differs from "
                f"{theirs} {difference.how()}, for inputs of {inputs}",
                hint,
            )
