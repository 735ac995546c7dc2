"""OpenCV 4's reader of Caffe models, for those who must keep its numbers."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.forks.classifiers import axpy
from dragon_onnx.frontends.caffe.forks.ssd import SSD, box_sides, priors_around
from dragon_onnx.frontends.caffe.layers import normalizations
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, image_shape
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.normalization import standardize

OPENCV = Fork(
    "opencv/opencv",
    "the numbers that OpenCV 4's readNetFromCaffe gave",
    schema="opencv",
    base=SSD,
    reread=lambda param: _as_opencv_reads(param),
    copies=True,
)

_PRIORS = ("PriorBox", "PriorBoxClustered")
# By type: the message, and those of its fields that OpenCV does not read.
_UNREAD = {
    "Concat": ("concat_param", ["concat_dim"]),
    "InnerProduct": ("inner_product_param", ["transpose"]),
    "Interp": ("interp_param", ["shrink_factor", "pad_beg", "pad_end"]),
    "LRN": ("lrn_param", ["k"]),
    "Log": ("log_param", ["base", "scale", "shift"]),
    **dict.fromkeys(_PRIORS, ("prior_box_param", ["img_size", "img_h", "img_w"])),
    "ReLU6": ("relu6_param", ["negative_slope"]),
    "Slice": ("slice_param", ["slice_dim"]),
    "Swish": ("swish_param", ["beta"]),
}
_OTHER_DEFAULTS = {"LRN": ("alpha", 1e-4), **dict.fromkeys(_PRIORS, ("clip", True))}


@OPENCV.layer("PriorBox", evidence=Fit.IF_KNOWN)
def prior_box(layer: CaffeLayer, features: Tensor, image: Tensor) -> Tensor:
    """Sizes keep their fractions. It may list boxes by `width` and `height`, and their centres."""
    p = layer.param.prior_box_param
    require(len(p.width) == len(p.height), "it needs a height for each width")
    require(len(p.offset_w) == len(p.offset_h), "it needs an offset_h for each offset_w")
    require(
        not (p.width and (p.min_size or p.max_size or p.aspect_ratio)),
        "it has a width as well as sizes or ratios",
    )
    require(not (p.offset_w and p.HasField("offset")), "it has offset as well as offset_w")
    sides = list(zip(p.width, p.height)) or box_sides(p, float)
    centres = list(zip(p.offset_w, p.offset_h)) or [(p.offset, p.offset)]
    return priors_around(features, image, p, sides, centres)


@OPENCV.layer("PriorBoxClustered")
def clustered_priors(layer: CaffeLayer, features: Tensor, image: Tensor) -> Tensor:
    """As in Intel's detectors: a box for each `width` and `height`."""
    p = layer.param.prior_box_param
    require(len(p.width) > 0, "it needs a width and a height")
    require(
        p.HasField("clip"),
        "it lacks `clip`, whose default is false in Intel's Caffe and true in OpenCV",
        f"Write it, or pass --fork {OPENCV.name}.",
        Code.AMBIGUOUS,
        [{"fork": OPENCV.name}],
    )
    return prior_box(layer, features, image)


@OPENCV.layer("Axpy", evidence=Fit.IF_KNOWN)
def swapped_axpy(layer: CaffeLayer, a: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """`a * y + x`."""
    return axpy(layer, a, y, x)


@OPENCV.layer("MVN", evidence=Fit.IF_KNOWN)
def mvn(layer: CaffeLayer, x: Tensor) -> Tensor:
    """`eps` is inside the root."""
    p = layer.param.mvn_param
    if not p.normalize_variance:
        return normalizations.mvn(layer, x)
    return standardize(x, range(1 if p.across_channels else 2, len(image_shape(x))), p.eps)


def _as_opencv_reads(param: Any) -> Any:
    """Return a LayerParameter that means here what this one meant to OpenCV."""
    if fault := _not_followed(param):
        raise ModelError(
            f"OpenCV 4 {fault}, which is not reproduced",
            "Leave out --fork for Caffe's numbers, or cut it off with --output.",
            Code.UNSUPPORTED_LAYER,
        )
    edited = type(param).FromString(param.SerializeToString())
    for p, name in _unread(edited):
        p.ClearField(name)
    for p, name, value in _defaulted(edited):
        setattr(p, name, value)
    return edited


def differences(param: Any) -> list[str]:
    """Return a warning if OpenCV 4 gave this layer other numbers than Caffe does."""
    start = f"OpenCV 4 gave {param.type} layers other numbers than Caffe, which is followed: it"
    if fault := _not_followed(param):
        return [f"{start} {fault}"]
    if found := _followed(param):
        return [f"{start} {', and '.join(found)}. To keep OpenCV's, pass --fork {OPENCV.name}"]
    return []


def _followed(param: Any) -> list[str]:
    unread = [name for _, name in _unread(param)]
    found = [f"ignores {', '.join(unread)}"] if unread else []
    found += [f"takes a missing {name} as {str(x).lower()}" for _, name, x in _defaulted(param)]
    if param.type == "PriorBox":
        p = param.prior_box_param
        if any(size % 1 for size in (*p.min_size, *p.max_size)):
            found.append("keeps the fractions of min_size and max_size")
    if param.type == "Axpy":
        found.append("swaps the last two bottoms")
    if (
        param.type == "MVN"
        and param.mvn_param.normalize_variance
        and param.mvn_param.HasField("eps")
    ):
        found.append("adds eps inside the root")
    return found


def _unread(param: Any) -> list[tuple[Any, str]]:
    """Return the fields that OpenCV ignores, though they change the result."""
    if param.type in ("Convolution", "Deconvolution"):
        p = param.convolution_param
        pads = list(filter(p.HasField, ("pad_h", "pad_w")))  # it reads them only as a pair
        return [(p, pads[0])] if len(pads) == 1 and getattr(p, pads[0]) else []
    if param.type not in _UNREAD:
        return []
    message, names = _UNREAD[param.type]
    p = getattr(param, message, None)
    if p is None or (param.type == "LRN" and enum_name(p, "norm_region") == "WITHIN_CHANNEL"):
        return []
    # Even a shrink_factor of 1 would make PSPNet ignore a height and a width.
    has_size = param.type == "Interp" and p.HasField("height")
    return [
        (p, x.name)
        for x, value in p.ListFields()
        if x.name in names
        and (value != x.default_value or (has_size and x.name == "shrink_factor"))
    ]


def _defaulted(param: Any) -> list[tuple[Any, str, Any]]:
    if param.type not in _OTHER_DEFAULTS:
        return []
    p, (name, value) = getattr(param, _UNREAD[param.type][0]), _OTHER_DEFAULTS[param.type]
    return [] if p.HasField(name) else [(p, name, value)]


def _not_followed(param: Any) -> str | None:
    if param.type == "Proposal":
        return "has another rule for proposals"
    if param.type == "Deconvolution" and np.any(np.array(param.convolution_param.dilation) > 1):
        return "leaves dilation out of a Deconvolution's size"
    if param.type == "Pooling":
        p = param.pooling_param
        axes = (p.pad_h, p.kernel_h, p.stride_h), (p.pad_w, p.kernel_w, p.stride_w)
        if (p.pad_h or p.pad_w) and any(
            not pad and (stride or p.stride) > (kernel or p.kernel_size)
            for pad, kernel, stride in axes
        ):
            return "keeps a last window outside the input where only one axis is padded"
    return None
