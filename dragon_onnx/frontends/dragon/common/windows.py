"""Convolution and pooling, apart from how each generation sizes and splits the padding."""

from __future__ import annotations

from dataclasses import dataclass, replace

from dragon_onnx.core.graph import FLOAT, Tensor
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.frontends.dragon.common.layout import in_float32, is_channels_last
from dragon_onnx.frontends.dragon.table import Ints, Op, choice, weight
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.convolution import Conv, ConvTranspose
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.functions import DOUBLE
from dragon_onnx.ops.pooling import AveragePool, MaxPool, lowest
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import move_axis
from dragon_onnx.ops.windows import same_padding, spans_of


@dataclass(frozen=True)
class Geometry:
    kernel: Ints
    strides: Ints
    before: Ints
    after: Ints
    dilations: Ints

    @classmethod
    def of(cls, x: Tensor, kernel: Ints, strides: Ints, pads: Ints, dilations: Ints) -> Geometry:
        """Read the arguments for a channels-first input."""
        axes = len(kernel)
        require(axes > 0, "its kernel_shape is empty")
        require(x.rank == axes + 2, f"its input is {show(x.shape)}, but it needs {axes + 2} axes")
        before = per_axis("pads", pads, axes)
        return cls(
            kernel,
            per_axis("strides", strides, axes),
            before,
            pads[axes:] if len(pads) == 2 * axes else before,
            per_axis("dilations", dilations, axes),
        )

    @property
    def fields(self) -> tuple[Ints, Ints, Ints, Ints, Ints]:
        return self.kernel, self.strides, self.before, self.after, self.dilations

    @property
    def spans(self) -> Ints:
        return spans_of(self.kernel, self.dilations)

    def with_same_padding(self, x: Tensor, *, odd_unit_last: bool) -> Geometry:
        pads = same_padding(x.shape[2:], self.spans, self.strides, odd_unit_last=odd_unit_last)
        return replace(self, before=pads[0], after=pads[1])

    def with_more_after(self, amounts: Ints) -> Geometry:
        return replace(self, after=tuple(a + more for a, more in zip(self.after, amounts)))

    def full_sizes(self, x: Tensor) -> Shape:
        """The sizes of a transposed convolution's result, before any are cut."""
        return tuple(
            (n - 1) * s + span for n, s, span in zip(x.shape[2:], self.strides, self.spans)
        )


def per_axis(argument: str, values: Ints, axes: int) -> Ints:
    """Return one value for each axis. A short list is filled up with its first value."""
    require(bool(values), f"its {argument} is empty")
    return (*values, *values[:1] * axes)[:axes]


def is_same(padding: str) -> bool:
    return choice("padding", padding, "VALID", "SAME", "SAME_LOWER", "SAME_UPPER") != "VALID"


def _filters(w: Tensor, first: int, second: int, kernel: Ints, data_format: str) -> Tensor:
    """Return weights as (first, second, *kernel). In NHWC, `second` is stored last."""
    if is_channels_last(data_format):
        return move_axis(weight(w, first, *kernel, second), -1, 1)
    return weight(w, first, second, *kernel)


def _per_group(channels: int, groups: int, data_format: str) -> int:
    require(groups > 0 and channels % groups == 0, f"{channels} channels form no {groups} groups")
    require(groups == 1 or not is_channels_last(data_format), "Dragon has no groups in NHWC")
    return channels // groups


def convolve(
    op: Op,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    geometry: Geometry,
    outputs: int,
    groups: int,
    data_format: str,
) -> Tensor:
    """Convolve a channels-first x. `data_format` is w's layout; 0 `outputs` are inferred."""
    inputs = _per_group(x.shape[1], groups, data_format)
    w = _filters(w, outputs or -1, inputs, geometry.kernel, data_format)
    biases = [] if bias is None else [weight(bias, w.shape[0])]
    return in_float32(op, Conv(*geometry.fields, groups), x, w, *biases)


def convolve_depthwise(
    op: Op, x: Tensor, w: Tensor, bias: Tensor | None, geometry: Geometry
) -> Tensor:
    """A depthwise convolution. Both layouts store its weights alike."""
    channels = int(x.shape[1])
    return convolve(op, x, w, bias, geometry, channels, channels, "NCHW")


def convolve_transposed(
    op: Op,
    x: Tensor,
    w: Tensor,
    bias: Tensor | None,
    geometry: Geometry,
    outputs: int,
    groups: int,
    data_format: str,
) -> Tensor:
    each = _per_group(outputs, groups, data_format)
    w = _filters(w, x.shape[1], each or -1, geometry.kernel, data_format)
    biases = [] if bias is None else [weight(bias, w.shape[1] * groups)]
    return in_float32(op, ConvTranspose(*geometry.fields, groups), x, w, *biases)


def pool(op: Op, x: Tensor, mode: str, geometry: Geometry) -> Tensor:
    if choice("mode", mode, "MAX", "AVG") == "MAX":
        # A window without values gives the lowest float32, also in float64. In float16 it is -inf.
        pads = zip(geometry.before + geometry.after, geometry.kernel * 2)
        if x.dtype.itemsize < FLOAT.itemsize and any(pad >= size for pad, size in pads):
            return cast(MaxPool(*geometry.fields)(cast(x, FLOAT)), x.dtype)
        y = MaxPool(*geometry.fields)(x)
        return Clip(low=lowest(FLOAT))(y) if y.dtype == DOUBLE else y
    # At both ends, the divisor counts as much padding as there is at the start.
    return in_float32(op, AveragePool(*geometry.fields, counted=geometry.before), x)


def global_pool(x: Tensor, mode: str) -> Tensor:
    kind = "Max" if choice("mode", mode, "MAX", "AVG") == "MAX" else "Mean"
    return reduce(kind, x, range(2, x.rank), keep=True)
