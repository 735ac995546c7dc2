"""Layers that the user's code computes: the Python layer of both dialects, and plugins."""

from __future__ import annotations

from typing import TYPE_CHECKING

from dragon_onnx.core.errors import ModelError, problems_of
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.problems import Finding
from dragon_onnx.frontends.caffe.forks.faster_rcnn import is_proposal_layer, proposal_layer
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.frontends.caffe.table import CaffeHandler, CaffeLayer, caffe_layer, dragon_layer
from dragon_onnx.lowering.source import call_handler
from dragon_onnx.usercode.plugins import find_plugin, lower_plugin
from dragon_onnx.usercode.protocols import PythonLayer

if TYPE_CHECKING:
    from dragon_onnx.frontends.caffe.options import CaffeOptions


@caffe_layer("Python")
@dragon_layer("Python", source="Dragon")
def python(layer: CaffeLayer, *bottoms: Tensor) -> list[Tensor]:
    """Traced, under --python-path."""
    p = layer.param.python_param
    if is_proposal_layer(p):  # also in Dragon's dialect, and whichever fork is named
        return call_handler(proposal_layer, layer, bottoms)
    attributes = {"param_str": p.param_str, "param_str_": p.param_str}
    names = list(layer.param.bottom), list(layer.param.top)
    code = PythonLayer(p.module, p.layer, attributes, *names, layer.options, weights=layer.weights)
    return code.lower(bottoms)


def code_problems(layer: CaffeLayer) -> list[Finding]:
    """Return the problems that prevent running a Python layer's code, whatever its bottoms."""
    if layer.options.python_path is None and not is_proposal_layer(layer.param.python_param):
        try:
            python(layer)  # it refuses before it looks at any bottom
        except ModelError as error:
            return problems_of(error, layer.origin)
    return []


def plugin_handler(
    definition: LayerDef, is_known: bool, options: CaffeOptions
) -> CaffeHandler | None:
    """Return a plugin's handler, registered for the layer's type or its Python class."""
    name, p = definition.message.type, definition.message.python_param
    is_built_in = is_known or name == "Input"
    if name == "Python":
        name, is_built_in = p.layer, is_proposal_layer(p) or options.python_path is not None
    if (plugin := find_plugin(options, "caffe", [name], is_built_in)) is None:
        return None

    def lower(layer: CaffeLayer, *bottoms: Tensor) -> list[Tensor]:
        weights = layer.weights(*layer.stored_shapes)
        parameters = definition.plain_parameters()
        return lower_plugin(plugin, layer.origin, parameters, bottoms, weights, FLOAT)

    return CaffeHandler(lower, "a plugin", is_view=lambda _: False)
