"""Refuse what a target cannot run, naming the layer and a way round."""

from __future__ import annotations

from collections.abc import Iterator

from dragon_onnx.core.errors import ModelError, UsageError, problems_of, refusal
from dragon_onnx.core.graph import Graph
from dragon_onnx.core.problems import Code, Finding, Origin
from dragon_onnx.core.sizes import is_dynamic
from dragon_onnx.export.targets.base import Target
from dragon_onnx.export.translate import Translation
from dragon_onnx.ops.detection.results import Selection
from dragon_onnx.ops.value import needed_nodes

_CUT = "Cut the model before this layer with --output, and do the rest in your own code."
_RAW_DETECTIONS = "Pass --detections raw, and select the boxes in your own code."


def check_options(target: Target, opset: int, precision: str) -> None:
    if target.opsets and opset not in target.opsets:
        opsets = " or ".join(map(str, target.opsets))
        raise UsageError(f"--target {target.name} needs opset {opsets}", "Leave out --opset.")
    if instead := target.refused_precisions.get(precision):
        raise ModelError(
            f"{target.title} cannot run a file made with --precision {precision}",
            instead,
            Code.UNSUPPORTED_BY_TARGET,
        )


def check_inputs(target: Target, graph: Graph, title: str) -> None:
    """Refuse inputs before the translation, whose forms may rely on fixed sizes."""
    problems = list(_input_problems(target, graph))
    if not problems:
        try:
            target.check_graph(graph)
        except ModelError as error:
            problems = problems_of(error)
    if problems:
        raise refusal(f"cannot convert {title} for {target.title}", problems)


def _input_problems(target: Target, graph: Graph) -> Iterator[Finding]:
    for name, x in graph.inputs.items():
        if target.needs_fixed_sizes and is_dynamic(*x.shape):
            sizes = (1 if getattr(n, "label", None) == "batch" else int(n) for n in x.shape)
            fixed = f"{name}={','.join(map(str, sizes))}"
            yield Finding(
                f"{target.title} needs a fixed size for the input {name!r}",
                f"Give the size that you will use, as in --input {fixed}, and no --dynamic.",
                code=Code.UNSUPPORTED_BY_TARGET,
                proposals=((("--input", fixed),),),
            )
        if target.input_types and x.dtype.name not in target.input_types:
            other = "int32" if x.dtype.itemsize > 1 and x.dtype.kind in "iu" else "float32"
            other = other if other in target.input_types else "float32"
            yield Finding(
                f"{target.title} cannot take the input {name!r} as {x.dtype}",
                f"Feed it as {other}, with --dtype {name}={other}.",
                code=Code.UNSUPPORTED_BY_TARGET,
                proposals=((("--dtype", f"{name}={other}"),),),
            )


def check_nodes(target: Target, translation: Translation, title: str) -> None:
    graph, builder = translation.graph, translation.builder
    selecting = {node.origin for node in graph.nodes if isinstance(node.op, Selection)}
    problems: dict[Origin | None, Finding] = {}  # the first of each layer
    for node in needed_nodes(builder.nodes, list(map(builder.value_for, graph.outputs.values()))):
        for objection in filter(None, map(target.objection, node.with_inner_nodes())):
            origin = translation.sources[node].origin
            hint = _RAW_DETECTIONS if origin in selecting else _CUT
            message = f"{target.title} cannot run {objection}, which it needs"
            problems.setdefault(origin, Finding(message, hint, origin, Code.UNSUPPORTED_BY_TARGET))
    if problems:
        raise refusal(f"cannot convert {title} for {target.title}", list(problems.values()))
