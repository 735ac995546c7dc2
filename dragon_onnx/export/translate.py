"""Translate each operator into ONNX nodes, or fold it into constants."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx

from dragon_onnx.core.errors import ModelError, UsageError, problems_of, refusal
from dragon_onnx.core.graph import FLOAT, Graph, Node, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.problems import Code, Finding
from dragon_onnx.core.progress import tracked
from dragon_onnx.export.optimize.onnx_nodes import simplify_nodes
from dragon_onnx.export.shared_inputs import unshare_recurrent_inputs
from dragon_onnx.export.sigmoid_tails import spelt_sigmoids
from dragon_onnx.export.targets.base import Target
from dragon_onnx.export.targets.builder import TargetBuilder
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.elementwise import FirmCast
from dragon_onnx.ops.schema import OpsetError
from dragon_onnx.ops.value import OnnxNode, Value

LOWEST_OPSET = 9
LARGEST_FOLDED_GROWTH = 1 << 20  # bytes by which folding one operator may enlarge the file

logger = logging.getLogger(__name__)


@dataclass
class Translation:
    graph: Graph
    builder: Builder
    sources: dict[OnnxNode, Node]  # the operator that each node was emitted for


def check_opset(opset: int) -> None:
    newest = onnx.defs.onnx_opset_version()
    if not isinstance(opset, int) or not LOWEST_OPSET <= opset <= newest:
        raise UsageError(f"the opset must be from {LOWEST_OPSET} to {newest}, not {opset!r}")


def get_nodes_def(node: Node, builder: Builder) -> list[OnnxNode] | list[None]:
    """Emit a node's ONNX form, and return the nodes; `[None]` asks to store its results instead."""
    if all(tensor.constant for tensor in node.outputs) and not _stays_computed(node, builder):
        return [None]
    start = len(builder.nodes)
    builder.scope = node.origin.name if node.origin else ""
    for tensor in node.measured:
        builder.value_for(tensor)
    inputs = [_read(node.op, builder, tensor) for tensor in node.inputs]
    results = _emit(node.op, builder, inputs)
    emitted = builder.nodes[start:]
    made = {value for onnx_node in emitted for value in onnx_node.outputs}
    for tensor, value in zip(
        node.outputs, [results] if isinstance(results, Value) else results, strict=True
    ):
        if value.dtype != tensor.dtype:
            raise ModelError(f"its ONNX form gives {value.dtype}, not {tensor.dtype}")
        if value in made:
            value.name = tensor.name
        builder.bind(tensor, value)
    return emitted


def _read(op: Operator, builder: Builder, x: Tensor) -> Value:
    """Return an input's value. The rounding of float16 decides a discrete operator's ties."""
    value = builder.value_for(x)
    if op.discrete and x.dtype == np.float16 and x.producer and not x.constant:
        value = FirmCast(x.dtype).translate(builder, builder.cast(value, FLOAT))
        value.shape = x.shape
    return value


def _emit(op: Operator, builder: Builder, inputs: list[Value]) -> Any:
    for target in builder.targets if isinstance(builder, TargetBuilder) else ():
        for kind, translator in target.translators.items():
            if isinstance(op, kind) and (results := translator(op, builder, *inputs)) is not None:
                return results
    return op.translate(builder, *inputs)


def _stays_computed(node: Node, builder: Builder) -> bool:
    """Whether to leave a large, cheaply described constant for the runtime to compute."""
    if type(node.op).translate is Operator.translate:
        return False
    if any(builder.value_for(tensor).load is None for tensor in node.inputs):
        return True
    growth = sum(x.nbytes for x in node.outputs) - 2 * sum(x.nbytes for x in node.inputs)
    return growth > LARGEST_FOLDED_GROWTH and _works(node, builder.opset)


def translate(
    graph: Graph, opset: int, title: str, targets: Sequence[Target] = (), simplify: bool = False
) -> Translation:
    """With `simplify`, redundant nodes go, unless a target's forms may depend on them."""
    has_forms = any(target.forms or target.translators for target in targets)
    builder = TargetBuilder(opset, targets) if has_forms else Builder(opset)
    sources: dict[OnnxNode, Node] = {}
    for tensor in graph.inputs.values():
        builder.value_for(tensor)
    problems: list[Finding] = []
    needed, spelt = opset, spelt_sigmoids(graph)
    for node in tracked(graph.nodes, "operators"):
        try:
            emitted = get_nodes_def(spelt.get(node, node), builder)
            sources.update((x, node) for x in emitted if x is not None)
            folds = emitted == [None]
        except Exception as error:
            logger.debug("translating %s failed", node.origin, exc_info=True)
            folds = True  # placeholders let the search for problems go on
            if isinstance(error, OpsetError):
                lowest = _lowest_opset(node, opset)
                needed = max(needed, lowest or opset)
                reason = f"it needs opset {lowest} or later: {error}" if lowest else str(error)
                problems.append(
                    Finding(
                        reason,
                        None,
                        node.origin,
                        Code.OPSET_TOO_LOW if lowest else Code.UNSUPPORTED_LAYER,
                    )
                )
            else:
                problems += problems_of(error, node.origin)
        if folds:
            for tensor in node.outputs:
                builder.value_for(tensor)  # a constant, computed when it is written
    if needed > opset:
        hint = f"Pass --opset {needed}."
        problems = [replace(x, hint=hint) if x.code is Code.OPSET_TOO_LOW else x for x in problems]
    if problems:
        raise refusal(f"cannot convert {title}", problems)
    if simplify and not has_forms:
        simplify_nodes(builder, list(map(builder.value_for, graph.outputs.values())))
    if not any(target.toolchain for target in targets):
        unshare_recurrent_inputs(builder, list(map(builder.value_for, graph.outputs.values())))
    return Translation(graph, builder, sources)


def _lowest_opset(node: Node, above: int) -> int | None:
    later = range(above + 1, onnx.defs.onnx_opset_version() + 1)
    return next((opset for opset in later if _works(node, opset)), None)


def _works(node: Node, opset: int) -> bool:
    builder = Builder(opset)
    values = [builder.value_for(tensor) for tensor in node.reads]
    try:
        node.op.translate(builder, *values[: len(node.inputs)])
    except ModelError:
        return False
    return True
