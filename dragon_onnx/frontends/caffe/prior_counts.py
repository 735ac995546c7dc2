"""Find the forks whose PriorBox gives a DetectionOutput as many priors as it has offsets."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from math import prod

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.fork_resolution import forks_with
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence
from dragon_onnx.lowering.source import call_handler


def hint_about_priors(
    output: CaffeLayer, bottoms: Sequence[Tensor], shapes: Mapping[LayerDef, list[Shape]]
) -> tuple[str, list[Fork]] | None:
    """Return a hint, and the forks that fit. `shapes` has those of each PriorBox's bottoms."""
    p = output.param.detection_output_param
    wanted = int(prod(bottoms[0].shape[1:])) // (1 if p.share_location else p.num_classes)
    joiner = output.net.maker(output.definition, 2)
    if joiner is None or int(prod(bottoms[2].shape[2:])) == wanted:
        return None
    makers: list[LayerDef | None] = [joiner]
    if joiner.message.type == "Concat":
        makers = [output.net.maker(joiner, i) for i in range(len(joiner.message.bottom))]
    priors = [maker for maker in makers if maker is not None and maker in shapes]
    if len(priors) < len(makers):
        return None
    fitting = [
        fork for fork in forks_with("PriorBox") if _values(fork, output, priors, shapes) == wanted
    ]
    if not fitting:
        return (
            "No known fork's PriorBox fits. Compare min_size, max_size, aspect_ratio and flip with "
            "the num_output of the layers that give the offsets, or supply yours with --plugin."
        ), []
    flags = ", or ".join(f"--fork {fork.name}" for fork in fitting)
    return f"Another fork's PriorBox fits these offsets: pass {flags}.", fitting


def _values(
    fork: Fork,
    output: CaffeLayer,
    priors: Sequence[LayerDef],
    shapes: Mapping[LayerDef, list[Shape]],
) -> int | None:
    total, handler = 0, fork.layers["PriorBox"]
    for prior in priors:
        layer = replace(output, definition=prior, param=prior.in_schema(fork.layer_class).message)
        evidence = LayerEvidence(
            prior, partial(prior.in_schema, fork.layer_class), output.blobs, output.net
        )
        if handler.evidence(evidence) is Fit.NO:
            return None
        bottoms = [Tensor(shape, FLOAT) for shape in shapes[prior]]
        try:
            total += call_handler(handler.function, layer, bottoms)[0].shape[2]
        except ModelError:
            return None
    return total
