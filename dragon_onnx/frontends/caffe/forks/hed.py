"""HED's Caffe, like that of the first FCNs: Crop works its offsets out from the net.

Those who ran HED in OpenCV registered a Crop of their own, which cuts out the middle.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from fractions import Fraction
from typing import Any

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.opencv import OPENCV
from dragon_onnx.frontends.caffe.reader import LayerDef
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, Wiring, image_shape
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.joining import crop_like

HED = Fork("s9xie/hed", "HED, and the first FCNs")
EDGE_SAMPLE = Fork(
    "opencv/edge_detection",
    "HED in OpenCV 4, with the Crop that OpenCV's sample registers",
    base=OPENCV,
    reread=OPENCV.reread,
    copies=True,
)
_WINDOWS = ("Convolution", "Deconvolution", "Pooling")
# The fork's layers that leave every value where it is.
_POINTWISE = (
    *("AbsVal", "BNLL", "Dropout", "Exp", "Log", "Power", "PReLU", "ReLU", "Sigmoid", "TanH"),
    *("Threshold", "LRN", "MVN", "Softmax", "Eltwise", "Concat", "Slice", "Split"),
)
_HINT = "The fork stops there too. Check --fork, or write the offsets into a crop_param."

Line = tuple[Fraction, Fraction]  # a position x becomes slope * x + intercept
Place = tuple[LayerDef | None, str]  # a blob's maker, and its name


def _by_offsets(evidence: LayerEvidence) -> Fit:
    if evidence.definition.message.HasField("crop_param"):
        return Fit.NO
    if any(x.name == "type" and x.value == "CROP" for x in evidence.definition.entries):
        return Fit.PROOF  # BVLC's old format has no such type
    # One Crop that the fork cannot run rules it out for the whole net.
    if evidence.net.has("crop_param") or not _aligns_every_crop(evidence.net):
        return Fit.IF_KNOWN
    return Fit.YES if any(derived_offsets(evidence.net, evidence.definition)) else Fit.IF_KNOWN


def _aligns_every_crop(net: Wiring) -> bool:
    crops = [layer for layer in net.layers if layer.message.type == "Crop"]
    with suppress(ModelError):
        derived_offsets(net, crops[-1])  # and so those of all before it
    return not any(isinstance(net.derived[crop], ModelError) for crop in crops)


@HED.layer(
    "Crop", in_place=False, evidence=_by_offsets, meaning="it derives its offsets from the net"
)
def derived_crop(layer: CaffeLayer, x: Tensor, like: Tensor) -> Tensor:
    """Its offsets follow from the kernels, strides and pads before it."""
    image_shape(x)
    return crop_like(x, image_shape(like), 2, derived_offsets(layer.net, layer.definition))


def _where_hed_is_asked_about(evidence: LayerEvidence) -> Fit:
    return Fit.YES if _by_offsets(evidence) is Fit.YES else Fit.IF_KNOWN


@EDGE_SAMPLE.layer(
    "Crop",
    evidence=_where_hed_is_asked_about,
    meaning="it cuts out the middle, as the Crop that OpenCV's users register for HED",
)
def centre_crop(layer: CaffeLayer, x: Tensor, like: Tensor) -> Tensor:
    """It cuts height and width at `(size - target) // 2`, whatever its `crop_param` says."""
    spare = [size - target for size, target in zip(image_shape(x)[2:], image_shape(like)[2:])]
    y = crop_like(x, like.shape, 2, [n // 2 for n in spare])
    return with_least_sizes(y, [(n, 0) for n in spare], "a first input as large as its second")


def derived_offsets(
    net: Wiring, layer: LayerDef, crop_types: Sequence[str] = ("Crop",), dilates: bool = False
) -> tuple[int, ...]:
    """Return the offsets, down and across, that align a cropping layer's two bottoms.

    `crop_types` are the layers that derive theirs so. `dilates` is for forks that have dilation.
    """
    offsets = net.derived
    for earlier in () if layer in offsets else net.layers:  # each may need those before it
        if earlier.message.type in crop_types and earlier not in offsets:
            try:
                offsets[earlier] = _aligning(net, earlier, dilates)
            except ModelError as error:
                offsets[earlier] = error
        if earlier is layer:
            break
    if isinstance(found := offsets[layer], ModelError):
        raise found
    return tuple(found)


def _aligning(net: Wiring, layer: LayerDef, dilates: bool) -> tuple[int, ...]:
    require(len(layer.message.bottom) == 2, "it needs two bottoms")
    walks = [list(_walk_back(net, layer, position)) for position in (0, 1)]
    second = set(walks[1])
    meeting = next((place for place in walks[0] if place in second), None)
    require(meeting is not None, "its bottoms do not come from one blob", _HINT)
    offsets = []
    for axis in (0, 1):
        (slope, ours), (other, theirs) = (
            _follow(net, walk[: walk.index(meeting)], axis, dilates)  # type: ignore[arg-type]
            for walk in walks
        )
        require(slope == other, "its bottoms are not at the same scale", _HINT)
        offset = ours - theirs
        require(
            offset >= 0 and offset.denominator == 1,
            f"the offset that follows from the net is {float(offset):g}, not whole and 0 or more",
            _HINT,
        )
        offsets.append(int(offset))
    return tuple(offsets)


def _walk_back(net: Wiring, layer: LayerDef, position: int) -> Iterator[Place]:
    """Yield the blobs that lead to a bottom, through each layer's first bottom."""
    while True:
        name, maker = layer.message.bottom[position], net.maker(layer, position)
        if maker is None or name not in maker.message.bottom[:1]:  # not in place
            yield maker, name
        if maker is None or not maker.message.bottom:
            return
        layer, position = maker, 0


def _follow(net: Wiring, walk: Sequence[Place], axis: int, dilates: bool) -> Line:
    slope, intercept = Fraction(1), Fraction(0)
    for maker, _ in reversed(walk):
        assert maker is not None
        factor, shift = _line(net, maker, axis, dilates)
        slope, intercept = slope * factor, intercept * factor + shift
    return slope, intercept


def _line(net: Wiring, layer: LayerDef, axis: int, dilates: bool) -> Line:
    kind = layer.message.type
    if isinstance(offsets := net.derived.get(layer), tuple):
        return Fraction(1), Fraction(-offsets[axis])
    if kind in _POINTWISE:
        return Fraction(1), Fraction(0)
    complaint = f"its offsets cannot be followed through {layer.origin}"
    require(kind in _WINDOWS, complaint, _HINT)
    p = layer.message.pooling_param if kind == "Pooling" else layer.message.convolution_param
    kernel, stride, pad = (
        _along(p, name, axis, default)
        for name, default in (("kernel_size", 0), ("stride", 1), ("pad", 0))
    )
    dilation = _along(p, "dilation", axis, 1)
    require(kernel > 0 and stride > 0 and (dilates or dilation == 1), complaint, _HINT)
    edge = Fraction(dilation * (kernel - 1), 2) - pad
    return (
        (Fraction(stride), edge)
        if kind == "Deconvolution"
        else (Fraction(1, stride), -edge / stride)
    )


def _along(p: Any, name: str, axis: int, default: int) -> int:
    written = {field.name: value for field, value in p.ListFields()}
    own = f"{name.removesuffix('_size')}_{'hw'[axis]}"
    value = written.get(own, written.get(name, default))
    return value if isinstance(value, int) else int(value[min(axis, len(value) - 1)])


RCF = Fork("yun-liu/RCF", "RCF, for edges")


@RCF.layer("AutoCrop", evidence=Fit.PROOF, in_place=False)
def auto_crop(layer: CaffeLayer, x: Tensor, like: Tensor) -> Tensor:
    """Its offsets follow from the kernels, dilations, strides and pads before it."""
    image_shape(x)
    offsets = derived_offsets(layer.net, layer.definition, ("AutoCrop",), dilates=True)
    return crop_like(x, image_shape(like), 2, offsets)
