"""Add a layer that dragon-onnx does not know.

    from dragon_onnx import plugins

    @plugins.caffe_layer("Softsign")
    def softsign(layer, x):
        return x / (1 + abs(x))

The function is traced, so it needs no ONNX. Pass its file as `--plugin`, or it, its module or its
file in `plugins=`; or publish the module in the entry-point group `dragon_onnx.plugins`.
"""

from dragon_onnx.usercode.plugin_api import (
    GraphBuilder,
    Layer,
    Plugin,
    caffe_layer,
    dragon_operator,
    keras_activation,
    keras_layer,
)

__all__ = [
    "GraphBuilder",
    "Layer",
    "Plugin",
    "caffe_layer",
    "dragon_operator",
    "keras_activation",
    "keras_layer",
]
