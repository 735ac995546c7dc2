"""The spatial transformer, which samples an image along a learned affine map."""

from __future__ import annotations

from typing import Any

import numpy as np

from dragon_onnx.core.graph import FLOAT, Tensor, constant
from dragon_onnx.core.sizes import same_shape, show
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.table import CaffeLayer, image_shape
from dragon_onnx.ops.bilinear import ReadBilinear
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Range
from dragon_onnx.ops.elementwise import add, cast, div, mul, sub
from dragon_onnx.ops.joining import Pad, cut
from dragon_onnx.ops.reshaping import flatten, reshape, unsqueeze
from dragon_onnx.ops.resize import float_sizes

TRANSFORMER = Fork(
    "daerduoCarey/SpatialTransformerLayer", "Spatial transformers", schema="spatial_transformer"
)
_ENTRIES = [f"theta_{row}_{column}" for row in (1, 2) for column in (1, 2, 3)]


@TRANSFORMER.layer("SpatialTransformer", in_place=False)
def spatial_transformer(layer: CaffeLayer, x: Tensor, theta: Tensor) -> Tensor:
    """The matrix has rows before columns. Beyond the image there are zeros."""
    p, (items, _, *sizes) = layer.param.st_param, image_shape(x)
    require(
        (p.transform_type, p.sampler_type) == ("affine", "bilinear"),
        "the fork has only the transform_type 'affine' and the sampler_type 'bilinear'",
    )
    new = [
        getattr(p, name) if p.HasField(name) else size
        for name, size in zip(("output_H", "output_W"), sizes)
    ]
    require(min(new) > 0, "its output_H and output_W must be above 0")
    rows, columns = (sub(div(cast(Range(0, n)(), FLOAT), mul(float_sizes(n), 0.5)), 1) for n in new)
    matrix, positions = _matrix(p, theta, items), []
    for size, (down, across, shift) in zip(sizes, (matrix[:3], matrix[3:])):
        share = add(add(mul(down, unsqueeze(rows, [1])), mul(across, columns)), shift)
        positions.append(add(mul(add(share, 1), mul(float_sizes(size), 0.5)), 1))  # past the frame
    framed = Pad((0, 0, 1, 1), (0, 0, 1, 1))(x)
    return ReadBilinear()(framed, reshape(Range(0, items)(), (items, 1, 1)), *positions)


def _matrix(p: Any, theta: Tensor, items: int) -> list[Tensor]:
    """Return the six entries. The bottom gives those that the prototxt does not."""
    learned = [name for name in _ENTRIES if not p.HasField(name)]
    complaint = f"its theta is {show(theta.shape)}, but needs {len(learned)} values for each image"
    require(theta.rank > 0, complaint)
    values = flatten(unsqueeze(theta, [1]), 1)
    same_shape(values.shape, (items, len(learned)), complaint)
    given = {name: unsqueeze(cut(values, 1, i, i + 1), [2]) for i, name in enumerate(learned)}
    return [given[x] if x in given else constant(np.float32(getattr(p, x))) for x in _ENTRIES]
