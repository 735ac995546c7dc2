"""The Keras counterpart of `graph_def_to_onnx_graph`."""

from __future__ import annotations

from typing import Any

import onnx

from dragon_onnx.api.convert import convert


def keras_graph_to_onnx_graph(
    model: Any, name: str | None = None, **options: Any
) -> onnx.GraphProto:
    """Export a live Keras model, verified against its own prediction, to a GraphProto.

    It takes the options of `convert`. A GraphProto does not record its opset, which is 17 unless
    `opset_version` is given.
    """
    exported = convert(model, None, None, **options).model
    assert exported is not None
    exported.graph.name = name or exported.graph.name
    return exported.graph
