"""The Python layer, in both dialects."""

from __future__ import annotations

from dragon_onnx.frontends.caffe.layers.regions import faster_rcnn_proposal, is_faster_rcnn_proposal
from dragon_onnx.frontends.caffe.table import Layer, caffe_layer, dragon_layer
from dragon_onnx.frontends.python.plugins import lower_plugin
from dragon_onnx.frontends.python.protocols import PythonLayer
from dragon_onnx.frontends.source import call_handler
from dragon_onnx.graph import Tensor


@caffe_layer("Python")
@dragon_layer("Python", source="Dragon")
def python(layer: Layer, *bottoms: Tensor) -> list[Tensor]:
    """Traced, under --python-path. py-faster-rcnn's proposal layer needs no code."""
    p, options = layer.param.python_param, layer.options
    is_proposal = is_faster_rcnn_proposal(p)
    if plugin := options.find_plugin(
        "caffe", [p.layer], is_proposal or options.python_path is not None
    ):
        return lower_plugin(
            plugin,
            layer.origin,
            layer.definition.plain_parameters(),
            bottoms,
            layer.stored_weights(),
        )
    if is_proposal:
        return call_handler(faster_rcnn_proposal, layer, bottoms)
    attributes = {"param_str": p.param_str, "param_str_": p.param_str}
    names = list(layer.param.bottom), list(layer.param.top)
    return PythonLayer(p.module, p.layer, attributes, *names, options, weights=layer.weights).lower(
        bottoms
    )
