"""HED's Caffe, like that of the first FCNs: Crop works its offsets out from the net.

Those who ran HED in OpenCV registered a Crop of their own, which cuts out the middle.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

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


class _Track(NamedTuple):
    """How positions reach a blob: from the root, or from the last layer that cannot be followed."""

    root: Place
    obstacle: ModelError | None = None  # why that layer cannot be followed
    obstacles: int = 0  # how many such layers there are since the root
    lines: tuple[Line, ...] = ((Fraction(1), Fraction(0)),) * 2  # down and across


def _by_offsets(evidence: LayerEvidence) -> Fit:
    if evidence.definition.message.HasField("crop_param"):
        return Fit.NO
    if any(x.name == "type" and x.value == "CROP" for x in evidence.definition.entries):
        return Fit.PROOF  # BVLC's old format has no such type
    # One Crop that the fork cannot run rules it out for the whole net.
    if evidence.net.has("crop_param") or not _derive_all(evidence.net, ("Crop",), dilates=False):
        return Fit.IF_KNOWN
    return Fit.YES if any(derived_offsets(evidence.net, evidence.definition)) else Fit.IF_KNOWN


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
    _derive_all(net, crop_types, dilates)
    if isinstance(found := net.derived[layer], ModelError):
        raise found
    return tuple(found)


def _derive_all(net: Wiring, crop_types: Sequence[str], dilates: bool) -> bool:
    """Note each such layer's offsets, or why it has none. Return whether all have some."""
    key = tuple(crop_types), dilates
    if key not in net.derived:
        crops = [layer for layer in net.layers if layer.message.type in crop_types]
        for crop in crops:  # each may need those before it
            try:
                net.derived[crop] = _aligning(net, crop, dilates)
            except ModelError as error:
                net.derived[crop] = error
        net.derived[key] = not any(isinstance(net.derived[x], ModelError) for x in crops)
    return bool(net.derived[key])


def _aligning(net: Wiring, layer: LayerDef, dilates: bool) -> tuple[int, ...]:
    require(len(layer.message.bottom) == 2, "it needs two bottoms")
    first, second = (_track(net, layer, position, dilates) for position in (0, 1))
    require(first.root == second.root, "its bottoms do not come from one blob", _HINT)
    if first.obstacle is not second.obstacle:
        obstacle = max(first, second, key=lambda track: track.obstacles).obstacle
        assert obstacle is not None
        raise obstacle
    offsets = []
    for (slope, ours), (other, theirs) in zip(first.lines, second.lines):
        require(slope == other, "its bottoms are not at the same scale", _HINT)
        offset = ours - theirs
        require(
            offset >= 0 and offset.denominator == 1,
            f"the offset that follows from the net is {float(offset):g}, not whole and 0 or more",
            _HINT,
        )
        offsets.append(int(offset))
    return tuple(offsets)


def _track(net: Wiring, layer: LayerDef, position: int, dilates: bool) -> _Track:
    """Return a bottom's track. Each blob's is worked out once, from that of the blob before."""
    tracks: dict[Place, _Track] = net.derived.setdefault(("tracks", dilates), {})
    pending = []
    for place in _walk_back(net, layer, position):
        if place in tracks:
            break
        pending.append(place)
    else:
        tracks[pending.pop()] = _Track(place)
    track = tracks[place]
    for maker, name in reversed(pending):
        assert maker is not None
        track = tracks[maker, name] = _extended(track, net, maker, dilates)
    return track


def _extended(track: _Track, net: Wiring, layer: LayerDef, dilates: bool) -> _Track:
    try:
        steps = [_line(net, layer, axis, dilates) for axis in (0, 1)]
    except ModelError as error:
        return _Track(track.root, error, track.obstacles + 1)
    lines = (
        (a * factor, b * factor + shift) for (a, b), (factor, shift) in zip(track.lines, steps)
    )
    return track._replace(lines=tuple(lines))


def _walk_back(net: Wiring, layer: LayerDef, position: int) -> Iterator[Place]:
    """Yield the blobs that lead to a bottom, through each layer's first bottom."""
    while True:
        name, maker = layer.message.bottom[position], net.maker(layer, position)
        if maker is None or name not in maker.message.bottom[:1]:  # not in place
            yield maker, name
        if maker is None or not maker.message.bottom:
            return
        layer, position = maker, 0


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
