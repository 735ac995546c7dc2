"""Read a cfg with its weights, and choose the fork that they are for."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from dragon_onnx.core.errors import ModelError, problems_of, question, refusal
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.darknet import cfg
from dragon_onnx.frontends.darknet.activations import written_activation
from dragon_onnx.frontends.darknet.forks import ALEXEYAB, OPENCV, PJREDDIE, Fork
from dragon_onnx.frontends.darknet.layout import input_shape, lay_out, sources_of
from dragon_onnx.frontends.darknet.options import DarknetOptions
from dragon_onnx.frontends.darknet.table import Net
from dragon_onnx.frontends.darknet.weights import FLOAT_BYTES, WeightsFile, require_length

# Keys that only one of the two Darknets reads, with the value at which that makes no difference.
_NEUTRAL = dict.fromkeys(("alpha", "beta", "scale_x_y", "dilation", "groups", "scale"), r"1\.?0*")
_NO_EVIDENCE = ("nms_kind", "classfix", "flatten", "extra", "background", "numload")


def read_net(text: bytes, path: Path, weights: WeightsFile | None, options: DarknetOptions) -> Net:
    sections = cfg.parse(text, path)

    def read_by(fork: Fork, is_certain: bool) -> Net:
        settings, *layers = (section.read_by(fork) for section in sections)
        try:
            layout = lay_out(input_shape(settings), layers, fork)
        except ModelError as error:
            raise refusal(f"cannot read {path}", problems_of(error)) from None
        return Net(path, fork, is_certain, settings, layers, layout, weights, options)

    net = read_by(options.fork or ALEXEYAB, bool(options.fork))
    if not options.fork:
        net = _as_shown(net, read_by(PJREDDIE, True))
    if weights and weights.is_transposed and net.fork is not PJREDDIE:
        if net.fork is OPENCV:
            raise ModelError(
                f"OpenCV 4 refuses the version of {weights.path}",
                "Leave out --fork.",
                Code.WRONG_FILE,
            )
        net = replace(net, weights=replace(weights, header=weights.header + FLOAT_BYTES))
    if net.weights and not net.layout.error:
        require_length(net.weights, path, net.sections, net.layout)
    return net


def _as_shown(alexeyab: Net, pjreddie: Net) -> Net:
    """A cfg is AlexeyAB's, unless the files have what only pjreddie's Darknet reads."""
    for_alexeyab = next(_only_in(alexeyab, PJREDDIE), None)
    for_pjreddie = next(_only_in(pjreddie, ALEXEYAB), None)
    if not for_alexeyab:
        return pjreddie if for_pjreddie or _needs_pjreddie(pjreddie) else alexeyab
    if for_pjreddie and _knows_all(pjreddie):
        if not _knows_all(alexeyab):
            return pjreddie
        raise question(
            f"{alexeyab.path} has {for_alexeyab}, which only {ALEXEYAB.name} reads, and "
            f"{for_pjreddie}, which only {PJREDDIE.name} reads",
            f"Pass --fork {ALEXEYAB.name} or --fork {PJREDDIE.name}.",
            [{"fork": ALEXEYAB.name}, {"fork": PJREDDIE.name}],
        )
    return replace(alexeyab, is_fork_certain=True)


def _only_in(net: Net, other: Fork) -> Iterator[str]:
    """Yield what the net's fork reads, and the other would refuse or pass over."""
    for section in net.sections:
        if section.type in net.fork.sections and section.type not in other.sections:
            yield f"[{section.type}]"
        name = written_activation(section)
        if name in net.fork.activations.split() and name not in other.activations.split():
            yield f"activation={name}"
        for key, value in section.values.items():
            if not other.reads(section.type, key) and changes_result(key, value):
                yield f"{key}={value}"


def changes_result(key: str, value: str) -> bool:
    """Whether it matters that a fork passes over this entry."""
    return key not in _NO_EVIDENCE and not re.fullmatch(_NEUTRAL.get(key, "0|none"), value)


def _knows_all(net: Net) -> bool:
    known = net.fork.activations.split()
    return not net.layout.error and all(written_activation(x) in known for x in net.sections)


def _needs_pjreddie(net: Net) -> bool:
    """Only it adds maps of unequal sizes, and reads the short header of the very first files."""
    maps, weights = net.layout.maps, net.weights
    if weights and weights.is_transposed and weights.floats == net.layout.floats:
        return True
    shortcuts = (x for x in net.sections if x.type == "shortcut" and x.index in maps)
    return any(len({maps[index][1:] for index in sources_of(x)}) > 1 for x in shortcuts)
