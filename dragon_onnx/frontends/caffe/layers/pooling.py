"""Pooling, spatial pyramids, and the mask that says where each maximum was."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import FLOAT, Tensor, constant
from dragon_onnx.core.sizes import Shape, ceil_div, is_dynamic, larger, show
from dragon_onnx.formats.binding import enum_name
from dragon_onnx.frontends.caffe.non_finite import for_max_pooling
from dragon_onnx.frontends.caffe.table import CaffeLayer, caffe_layer, image_shape
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Where, apply, cast
from dragon_onnx.ops.guards import with_least_sizes
from dragon_onnx.ops.joining import Pad, concat
from dragon_onnx.ops.pooling import AveragePool, MaxPool, MaxPoolWithPositions, lowest
from dragon_onnx.ops.reduction import TopK, reduce
from dragon_onnx.ops.reshaping import flatten, reshape, unsqueeze

_REDUCTIONS = {"MAX": "Max", "AVE": "Mean"}
_FLOOR_HINT = (
    "Choose another size with --input or, if the net was made for it, `round_mode: FLOOR`."
)


@caffe_layer("Pooling", in_place=False)
def pooling(layer: CaffeLayer, x: Tensor) -> list[Tensor]:
    """MAX and AVE, with the mask, `round_mode` and the forks' `ceil_mode`; not STOCHASTIC."""
    p = layer.param.pooling_param
    image_shape(x)
    method, has_mask = method_of(p), layer.tops > 1
    require(method == "MAX" or not has_mask, "only MAX pooling has a second top")
    x = for_max_pooling(x) if method == "MAX" else x
    strides, pads = pair_of(p, "stride", "stride"), pair_of(p, "pad", "pad")
    if p.global_pooling:
        require(
            not any(map(p.HasField, ("kernel_size", "kernel_h", "kernel_w")))
            and (strides, pads) == ((1, 1), (0, 0)),
            "global_pooling takes no kernel, stride or pad",
            "Caffe refuses that too: remove them.",
        )
        if not has_mask:
            return [reduce(_REDUCTIONS[method], x, (2, 3), keep=True)]
        return _global_maximum_and_position(x)
    kernel = pair_of(p, "kernel_size", "kernel")
    require(min(kernel) > 0, "it needs a kernel_size above 0, or global_pooling")
    require(min(strides) > 0, "its stride must be above 0")
    window = window_of(kernel, strides, pads, rounds_up(p))
    if method == "MAX":
        return (MaxPoolWithPositions if has_mask else MaxPool)(*window).apply(x)
    pool = AveragePool(*window, counted=pads)
    if not any(pads):
        x = without_empty_window(x, pool)
    return [pool(x)]


def _global_maximum_and_position(x: Tensor) -> list[Tensor]:
    best, position = (cast(unsqueeze(y, [3]), FLOAT) for y in TopK(2, 1).apply(flatten(x, 2)))
    is_found = apply("Greater", best, lowest(FLOAT))
    return [best, Where()(is_found, position, constant(-1, FLOAT))]


def without_empty_window(x: Tensor, pool: AveragePool, hint: str = _FLOOR_HINT) -> Tensor:
    """Refuse a last window that starts at the input's edge, where Caffe divides by 0."""
    geometry = zip(x.shape[2:], pool.positions(x.shape), pool.kernel, pool.strides)
    reaches = [n - (count - 1) * stride for n, count, kernel, stride in geometry if stride > kernel]
    require(
        0 not in reaches,
        "its last window starts at the input's edge, where Caffe gives NaN",
        hint,
    )
    distances = [(larger(n, -n), 1) for n in reaches]
    return with_least_sizes(x, distances, "a last window that does not start at the edge")


@caffe_layer("SPP", in_place=False)
def spatial_pyramid(layer: CaffeLayer, x: Tensor) -> Tensor:
    p = layer.param.spp_param
    image_shape(x)
    method = method_of(p)
    require(p.pyramid_height > 0, "its pyramid_height must be above 0")
    x = for_max_pooling(x) if method == "MAX" else x
    levels = [reduce(_REDUCTIONS[method], x, (2, 3), keep=True)]
    levels += (_pool_into_bins(x, method, 2**level) for level in range(1, p.pyramid_height))
    return concat([flatten(level, 1) for level in levels], 1) if levels[1:] else levels[0]


def _pool_into_bins(x: Tensor, method: str, bins: int) -> Tensor:
    kernel = tuple(ceil_div(size, bins) for size in x.shape[2:])
    spare = [k * bins - size for k, size in zip(kernel, x.shape[2:])]
    before = tuple((n + 1) // 2 for n in spare)
    require(
        all(pad < k for pad, k in zip(before, kernel)),
        f"an input of {show(x.shape)} cannot be pooled into {bins}x{bins} bins",
        "Caffe refuses that too. Choose another size with --input.",
    )
    after = tuple(n - pad for n, pad in zip(spare, before))
    if not is_dynamic(*kernel):
        window = kernel, kernel, before, after
        return (MaxPool(*window) if method == "MAX" else AveragePool(*window, counted=before))(x)
    # ONNX's pooling needs a fixed kernel, but these windows tile the padded input exactly.
    fill = lowest(x.dtype) if method == "MAX" else 0
    padded = Pad((0, 0, *before), (0, 0, *after), value=fill)(x)
    tiles = reshape(padded, (*x.shape[:2], bins, kernel[0], bins, kernel[1]))
    return reduce(_REDUCTIONS[method], tiles, (3, 5))


def method_of(p: Any) -> str:
    method = enum_name(p, "pool")
    require(
        method in _REDUCTIONS,
        f"{method} pooling has no implementation in Caffe on the CPU, and none here",
        "Change it to MAX or AVE and train again, or supply the layer with --plugin.",
    )
    return method


def pair_of(p: Any, name: str, stem: str) -> Shape:
    height, width = f"{stem}_h", f"{stem}_w"
    if not (p.HasField(height) or p.HasField(width)):
        return (getattr(p, name),) * 2
    require(
        p.HasField(height) and p.HasField(width) and not p.HasField(name),
        f"it needs either {name}, or both {height} and {width}",
    )
    return getattr(p, height), getattr(p, width)


def rounds_up(p: Any) -> bool:
    by_mode = enum_name(p, "round_mode") == "CEIL"
    require(
        by_mode == p.ceil_mode or not (p.HasField("round_mode") and p.HasField("ceil_mode")),
        "its round_mode and ceil_mode disagree",
        "Keep one of them.",
    )
    return bool(by_mode and p.ceil_mode)


def window_of(
    kernel: Shape, strides: Shape, pads: Shape, rounds_up: bool
) -> tuple[Shape, Shape, Shape, Shape]:
    """Return the kernel, the strides, and the pads before and after that give Caffe's windows."""
    require(
        all(pad < k for pad, k in zip(pads, kernel)),
        f"its pad, {show(pads)}, must be smaller than its kernel, {show(kernel)}",
    )
    after = tuple(pad + stride - 1 if rounds_up else pad for pad, stride in zip(pads, strides))
    if any(pads):  # then both axes lose a last window that would start beyond the input
        after = tuple(min(amount, k - 1) for amount, k in zip(after, kernel))
    return kernel, strides, pads, after
