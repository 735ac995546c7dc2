"""The layers that OpenCV 4 made of a model, under its names and in its order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from dragon_onnx.frontends.darknet.activations import activation_of
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.layout import has_batch_norm
from dragon_onnx.frontends.darknet.table import Net
from dragon_onnx.lowering.source import Step

# By section: the start of the layer's name, and its type.
_SECTIONS = {
    "convolutional": ("conv", "Convolution"),
    "connected": ("fullyConnected", "InnerProduct"),
    "maxpool": ("pool", "Pooling"),
    "avgpool": ("avgpool", "Pooling"),
    "softmax": ("softmax", "Softmax"),
    "shortcut": ("shortcut", "Eltwise"),
    "scale_channels": ("scale_channels", "Scale"),
    "sam": ("sam", "Eltwise"),
    "reorg": ("reorg", "Reorg"),
    "upsample": ("upsample", "Resize"),
    "yolo": ("permute", "Permute"),
    "region": ("permute", "Permute"),
}
_ACTIVATIONS = {"logistic": "Sigmoid", "tanh": "TanH", "mish": "Mish"} | dict.fromkeys(
    ("swish", "silu"), "Swish"
)


class Layer(NamedTuple):
    name: str
    type: str
    step: Step  # that computes it
    result: str | None  # None if the step goes on from it, and gives only a later layer's


def caffe_layers(steps: Sequence[Step]) -> Iterator[Layer]:
    """A layer's result is its first top. A convolution is named after each of its tops."""
    seen = Counter[str]()
    for step in steps:
        name, kind = step.origin.name, step.origin.type
        tops = step.writes or step.reads  # a Silence hands its input on
        for own, top in zip(tops if kind == "Convolution" else [name], tops):
            yield Layer(f"{own}_{seen[own]}" if seen[own] else own, kind, step, top)
            seen[own] += 1


def darknet_layers(net: Net, steps: Sequence[Step]) -> Iterator[Layer]:
    """A section's batch norm and activation are layers of their own."""
    for section, step in zip(net.sections, steps):
        *parts, last = _parts(net, section)
        yield from (Layer(*part, step, None) for part in parts)
        yield Layer(*last, step, step.writes[0])


def _parts(net: Net, section: Section) -> Iterator[tuple[str, str]]:
    index = section.index
    stem, kind = _SECTIONS.get(section.type, ("identity", "Identity"))
    if section.type == "route" and section.integer("groups") > 1:
        stem, kind = "slice", "Slice"
    elif section.type == "route" and len(section.integers("layers")) > 1:
        stem, kind = "concat", "Concat"
    yield f"{stem}_{index}", kind
    if section.type in ("yolo", "region"):
        yield f"yolo_{index}" if section.type == "yolo" else "detection_out", "Region"
    if has_batch_norm(section):
        yield f"bn_{index}", "BatchNorm"
    if (activation := activation_of(section, net.fork)) != "linear":
        yield f"{activation}_{index + 1}", _ACTIVATIONS.get(activation, "ReLU")
