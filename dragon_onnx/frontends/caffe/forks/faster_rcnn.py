"""Fast R-CNN, Faster R-CNN with its proposal layer in Python, R-FCN and PVANet."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError, quoted
from dragon_onnx.core.graph import Array, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import same_size, show
from dragon_onnx.formats.yaml_data import read_numbers
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.activations import dropout
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.detection.priors import anchor_sides, anchors
from dragon_onnx.ops.detection.proposals import (
    SelectProposals,
    SmallBoxes,
    offsets_by_anchor,
    propose,
)
from dragon_onnx.ops.detection.region_pooling import PositionSensitivePool, RoiMaxPool
from dragon_onnx.ops.detection.regions import roi_rows
from dragon_onnx.ops.elementwise import (
    mul,
)
from dragon_onnx.ops.functions import round_half_away
from dragon_onnx.ops.joining import cut
from dragon_onnx.ops.reshaping import reshape, unsqueeze

FAST_RCNN = Fork("rbgirshick/caffe-fast-rcnn", "Fast R-CNN", schema="fast_rcnn", lacks=("Crop",))
FASTER_RCNN = Fork("rbgirshick/py-faster-rcnn", "Faster R-CNN", base=FAST_RCNN, lacks=("Crop",))

# A project sets these in its configuration, which the model's files do not hold.
_CONFIGURED = {"pre_nms_topn": 6000, "post_nms_topn": 300, "nms_thresh": 0.7, "min_size": 16}
_IN_CODE = {"base_size": 16, "ratios": (0.5, 1, 2), "scales": (8, 16, 32)}


@FAST_RCNN.layer("ROIPooling")
def roi_pooling(layer: CaffeLayer, x: Tensor, rois: Tensor) -> Tensor:
    p = layer.param.roi_pooling_param
    return RoiMaxPool((p.pooled_h, p.pooled_w), p.spatial_scale)(x, roi_rows(rois))


@FAST_RCNN.layer("Dropout", evidence=Fit.IF_KNOWN, meaning="the field is scale_train")
def late_dropout(layer: CaffeLayer, x: Tensor) -> Tensor:
    """`scale_train: false` scales at test time."""
    p, y = layer.param.dropout_param, dropout(layer, x)
    return y if p.scale_train else mul(x, 1 - p.dropout_ratio)


def is_proposal_layer(python_param: Any) -> bool:
    return (python_param.module, python_param.layer) == ("rpn.proposal_layer", "ProposalLayer")


def _by_class(evidence: LayerEvidence) -> Fit:
    return Fit.PROOF if is_proposal_layer(evidence.definition.message.python_param) else Fit.NO


@FASTER_RCNN.layer("Python", evidence=_by_class)
def proposal_layer(
    layer: CaffeLayer, scores: Tensor, offsets: Tensor, info: Tensor
) -> list[Tensor]:
    """Its `rpn.proposal_layer` needs no code, but `--fork` or settings in `param_str`."""
    settings = _settings(layer)
    select = SelectProposals(
        int(settings["pre_nms_topn"]),
        int(settings["post_nms_topn"]),
        settings["nms_thresh"],
        settings["min_size"],
        SmallBoxes.REMOVED,
        near_boxes_overlap=True,
    )
    base = int(settings["base_size"])
    sides = anchor_sides(base, settings["ratios"], settings["scales"], np.rint)
    rois, scores = proposals(select, sides, base, settings["feat_stride"], scores, offsets, info)
    return [rois, unsqueeze(scores, [1])]


def _settings(layer: CaffeLayer) -> dict[str, Any]:
    written = read_numbers(layer.param.python_param.param_str, "its param_str")
    # The configuration's own spelling, such as RPN_PRE_NMS_TOP_N, serves as well.
    given = {
        key.lower().removeprefix("rpn_").replace("top_n", "topn"): value
        for key, value in written.items()
        if not layer.ignores(key)
    }
    defaults = {"feat_stride": None, **_CONFIGURED, **_IN_CODE}
    if unknown := [key for key in given if key not in defaults]:
        raise ModelError(
            f"its param_str has {quoted(unknown)}, which py-faster-rcnn's own layer does not read",
            "Export its bottoms with --output or, if that makes no difference, "
            f"pass --ignore-field {unknown[0]}.",
            Code.UNKNOWN_FIELD,
        )
    settings: dict[str, Any] = defaults | given
    for key, value in settings.items():
        is_list = isinstance(defaults[key], tuple)
        require(
            value is not None and isinstance(value, tuple) == is_list and np.isfinite(value).all(),
            f"its param_str needs {'a list' if is_list else 'a number'} as {key}",
        )
    unset = [f"'{key}': {value}" for key, value in _CONFIGURED.items() if key not in given]
    require(
        not unset or layer.options.fork is FASTER_RCNN,
        "py-faster-rcnn keeps this layer's settings in a project's configuration, not in the model",
        f"If yours has the defaults ({', '.join(unset)}), pass --fork {FASTER_RCNN.name}. "
        "Otherwise add those keys to its param_str, with your values.",
        Code.AMBIGUOUS,
        [{"fork": FASTER_RCNN.name}],
    )
    return settings


def proposals(
    select: SelectProposals,
    sides: Array,
    base: int,
    stride: float,
    scores: Tensor,
    offsets: Tensor,
    info: Tensor,
) -> list[Tensor]:
    complaint = f"its scores are {show(scores.shape)}, but its anchors need 1x{2 * len(sides)}xHxW"
    require(scores.rank == 4, complaint)
    same_size(scores.shape[0], 1, f"it takes one image, not {scores.shape[0]}")
    same_size(scores.shape[1], 2 * len(sides), complaint)
    cells = scores.shape[2:]
    return propose(
        select,
        anchors(cells, stride, base / 2, sides),
        cut(scores, 1, len(sides), None),  # the first half is for the background
        offsets_by_anchor(offsets, len(sides), cells),
        info if info.rank == 2 else reshape(info, (1, -1)),
        [int(size) * stride for size in cells],
    )


RFCN = Fork("daijifeng001/caffe-rfcn", "R-FCN", schema="rfcn", base=FAST_RCNN)


@RFCN.layer("PSROIPooling")
def psroi_pooling(layer: CaffeLayer, x: Tensor, rois: Tensor) -> Tensor:
    p = layer.param.psroi_pooling_param
    pool = PositionSensitivePool((p.group_size, p.group_size), p.spatial_scale, p.output_dim)
    return pool(x, roi_rows(rois))


PVANET = Fork("sanghoon/caffe", "PVANet", schema="pvanet", base=FAST_RCNN)


@PVANET.layer("Proposal")
def proposal(layer: CaffeLayer, scores: Tensor, offsets: Tensor, info: Tensor) -> list[Tensor]:
    """One image at a time. The number of rois varies."""
    p = layer.param.proposal_param
    select = SelectProposals(
        p.pre_nms_topn,
        p.post_nms_topn,
        p.nms_thresh,
        p.min_size,
        SmallBoxes.SCORE_ZERO,
        zoom_columns=(3 if info.size > 3 else 2, 2),
    )
    sides = anchor_sides(p.base_size, p.ratio, p.scale, round_half_away)
    return proposals(select, sides, p.base_size, p.feat_stride, scores, offsets, info)
