"""Operators that the user's code computes: both generations' Python operators, and plugins."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.dragon.table import DragonHandler, Op, dragon030, dragon2019
from dragon_onnx.usercode.plugin_api import Plugin
from dragon_onnx.usercode.plugins import find_plugin, lower_plugin
from dragon_onnx.usercode.protocols import PythonLayer


def plugin_handler(plugin: Plugin, arguments: dict[str, Any]) -> DragonHandler:
    def lower(op: Op, *inputs: Tensor) -> list[Tensor]:
        return lower_plugin(plugin, op.origin, arguments, inputs)

    return DragonHandler(lower, inert=frozenset("*"))


def _lower(
    op: Op, inputs: tuple[Tensor, ...], module: str, class_name: str, attributes: dict[str, str]
) -> list[Tensor]:
    if plugin := find_plugin(
        op.options, "dragon", [class_name], op.options.python_path is not None
    ):
        return lower_plugin(plugin, op.origin, attributes, inputs)
    layer = PythonLayer(
        module, class_name, attributes, op.input_names, op.output_names, op.options, op.training
    )
    return layer.lower(inputs)


@dragon2019("Run", "Template")
def run(context: Op, *inputs: Tensor, module: str, op: str, param_str: str = "") -> list[Tensor]:
    """Traced, under --python-path."""
    return _lower(context, inputs, module, op, {"param_str": param_str, "param_str_": param_str})


@dragon030("PythonPlugin")
def python_plugin(
    op: Op, *inputs: Tensor, module_name: str, class_name: str, kwargs_str: str = ""
) -> list[Tensor]:
    """Traced, under --python-path."""
    return _lower(op, inputs, module_name, class_name, {"kwargs_str": kwargs_str})
