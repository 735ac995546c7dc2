"""Moves of values between the channels and blocks of neighbouring positions."""

from __future__ import annotations

from dataclasses import dataclass

from dragon_onnx.core.graph import FLOAT, Array, Spec, Tensor
from dragon_onnx.core.operator import Operator
from dragon_onnx.core.sizes import Shape, show
from dragon_onnx.ops.builder import Builder
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.reshaping import reshape, transpose
from dragon_onnx.ops.value import Value


@dataclass(frozen=True)
class _BlockMove(Operator):
    """The base of block moves. Channels are (offsets, channel), or reversed if `channel_first`."""

    block: int
    channel_first: bool = False
    moves_values = True

    def plan(self, shape: Shape) -> tuple[Shape, list[int], Shape]:
        """Return a finer shape of the input, a new order of its axes, and the result's shape."""
        raise NotImplementedError

    def interleaving(self, axes: int) -> list[int]:
        """The order that takes the deep axes to (item, channel, position, offset, ...)."""
        channel, offsets = (1, 2) if self.channel_first else (axes + 1, 1)
        return [0, channel, *(n for i in range(axes) for n in (axes + 2 + i, offsets + i))]

    def infer(self, x: Tensor) -> Spec:
        require(x.rank > 2, f"its input is {show(x.shape)}, which has no spatial axes")
        require(self.block > 0, f"its block size is {self.block}")
        return Spec(self.plan(x.shape)[2], x.dtype)

    def run(self, x: Array) -> Array:
        fine, order, result = self.plan(x.shape)
        return x.reshape(fine).transpose(order).reshape(result)

    def translate(self, g: Builder, x: Value) -> Value:
        fine, order, result = self.plan(x.shape)
        return g.Reshape(g.Transpose(g.Reshape(x, fine), perm=order), result)


@dataclass(frozen=True)
class DepthToSpace(_BlockMove):
    def plan(self, shape: Shape) -> tuple[Shape, list[int], Shape]:
        items, deep, *space = shape
        offsets, places = [self.block] * len(space), self.block ** len(space)
        require(int(deep) % places == 0, f"{deep} channels do not fill blocks of {show(offsets)}")
        channels = deep // places
        depth = [channels, *offsets] if self.channel_first else [*offsets, channels]
        result = (items, channels, *(size * self.block for size in space))
        return (items, *depth, *space), self.interleaving(len(space)), result

    def translate(self, g: Builder, x: Value) -> Value:
        if x.rank != 4 or x.dtype != FLOAT or (self.channel_first and g.opset < 11):
            return super().translate(g, x)
        return g.DepthToSpace(x, blocksize=self.block, mode="CRD" if self.channel_first else None)


@dataclass(frozen=True)
class SpaceToDepth(_BlockMove):
    def plan(self, shape: Shape) -> tuple[Shape, list[int], Shape]:
        items, channels, *space = shape
        whole = all(int(size) % self.block == 0 for size in space)
        require(whole, f"{show(space)} positions cannot be cut into blocks of {self.block}")
        coarse = [size // self.block for size in space]
        fine = (items, channels, *(n for size in coarse for n in (size, self.block)))
        order = self.interleaving(len(space))
        inverse = [order.index(axis) for axis in range(len(order))]
        return fine, inverse, (items, channels * self.block ** len(space), *coarse)

    def translate(self, g: Builder, x: Value) -> Value:
        if x.rank != 4 or x.dtype != FLOAT or self.channel_first:
            return super().translate(g, x)
        return g.SpaceToDepth(x, blocksize=self.block)


def reorg(x: Tensor, stride: int, reverse: bool) -> Tensor:
    """Darknet's layer, on NCHW. It gives SpaceToDepth's shape, but another order of values."""
    (n, c, h, w), s = x.shape, stride
    complaint = f"an input of {show(x.shape)} cannot be rearranged with the stride {s}"
    require(s > 0 and int(c) % (s * s) == 0, complaint)
    if reverse:
        return DepthToSpace(s)(x)
    require(int(h) % s == 0 and int(w) % s == 0, complaint)
    blocks = transpose(reshape(x, (n, c // (s * s), h, s, w, s)), (0, 3, 5, 1, 2, 4))
    return reshape(blocks, (n, c * s * s, h // s, w // s))


def shuffle(x: Tensor, axis: int, groups: int) -> Tensor:
    """View an axis as (groups, rest), and swap the two."""
    size = x.shape[axis]
    require(groups > 0 and int(size) % groups == 0, f"{size} channels form no {groups} groups")
    grouped = reshape(x, (*x.shape[:axis], groups, size // groups, *x.shape[axis + 1 :]))
    order = [*range(axis), axis + 1, axis, *range(axis + 2, grouped.rank)]
    return reshape(transpose(grouped, order), x.shape)
