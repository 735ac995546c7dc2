"""Random operators. They keep their distribution, but the runtime draws its own values."""

from __future__ import annotations

from math import ceil, erf, log, prod, sqrt

from dragon_onnx.core.graph import Tensor, constant
from dragon_onnx.core.sizes import show
from dragon_onnx.frontends.dragon.common.arrays import fixed
from dragon_onnx.frontends.dragon.table import Ints, Op, choice, dragon030, dtype_named
from dragon_onnx.frontends.dragon.v030.creation import shape_from
from dragon_onnx.ops.activation import Clip
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import Where, add, apply, cast, mul
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.random_values import Multinomial, Random
from dragon_onnx.ops.reduction import TopK
from dragon_onnx.ops.reshaping import flatten, reshape

# A truncated normal value is the first of several draws that lies within its bounds.
CHANCE_THAT_ALL_MISS = 1e-8
MOST_DRAWS = 64


@dragon030("RandomNormal", described=["dims"])
def normal(
    op: Op,
    like: Tensor | None = None,
    *,
    dims: Ints = (),
    mean: float = 0.0,
    std: float = 1.0,
    dtype: str = "float32",
) -> Tensor:
    """The runtime draws its own values."""
    values = Random(shape_from(like, dims), normal=True)()
    return cast(add(mul(values, std), mean), dtype_named(dtype))


@dragon030("RandomUniform", described=["dims"])
def uniform(
    op: Op,
    like: Tensor | None = None,
    *,
    dims: Ints = (),
    low: float = 0.0,
    high: float = 1.0,
    dtype: str = "float32",
) -> Tensor:
    """The runtime draws its own values. Floats only."""
    require(dtype_named(dtype).kind == "f", f"random values of type {dtype} are not supported")
    values = Random(shape_from(like, dims), normal=False)()
    return cast(add(mul(values, high - low), low), dtype_named(dtype))


@dragon030("TruncatedNormal", described=["dims"])
def truncated_normal(
    op: Op,
    like: Tensor | None = None,
    *,
    dims: Ints = (),
    mean: float = 0.0,
    std: float = 1.0,
    low: float | None = None,
    high: float | None = None,
    dtype: str = "float32",
) -> Tensor:
    """The runtime draws its own values. The bounds must keep a quarter of the distribution."""
    low = mean - 2 * std if low is None else low
    high = mean + 2 * std if high is None else high
    require(std > 0, f"its std is {std}")
    below_low, below_high = (erf((bound - mean) / std / sqrt(2)) / 2 for bound in (low, high))
    miss = max(1 - (below_high - below_low), CHANCE_THAT_ALL_MISS)
    require(
        miss**MOST_DRAWS <= CHANCE_THAT_ALL_MISS,
        f"too little of its distribution lies between {low:g} and {high:g}",
    )
    count = ceil(log(CHANCE_THAT_ALL_MISS) / log(miss))
    draws = normal(op, dims=(count, *shape_from(like, dims)), mean=mean, std=std)
    last, *others = (Gather(0)(draws, constant(i, "int64")) for i in range(count))
    y = Clip(low, high)(last)
    for draw in others:
        y = Where()(apply("Or", apply("Less", draw, low), apply("Greater", draw, high)), y, draw)
    return cast(y, dtype_named(dtype))


@dragon030("GlorotNormal", "GlorotUniform", described=["dims"])
def glorot(
    op: Op,
    like: Tensor | None = None,
    *,
    dims: Ints = (),
    scale: float | None = None,
    mode: str = "fan_in",
    dtype: str = "float32",
) -> Tensor:
    """The runtime draws its own values."""
    shape = fixed("dims", shape_from(like, dims))
    mode = choice("mode", mode, "fan_in", "fan_out", "fan_avg")
    sides = {"fan_in": [0], "fan_out": [1], "fan_avg": [0, 1]}[mode]
    require(len(shape) > sides[-1], f"the shape {show(shape)} has no {mode}")
    fan = sum(prod(shape) / shape[side] for side in sides) / len(sides)
    if op.type == "GlorotNormal":
        return normal(op, dims=shape, std=sqrt((2 if scale is None else scale) / fan), dtype=dtype)
    bound = sqrt((3 if scale is None else scale) / fan)
    return uniform(op, dims=shape, low=-bound, high=bound, dtype=dtype)


@dragon030("Permutation", described=["limit"])
def permutation(op: Op, *, limit: int, dtype: str = "float32") -> Tensor:
    """The runtime draws its own values."""
    _, order = TopK(0, limit).apply(Random((limit,), normal=False)())
    return cast(order, dtype_named(dtype))


@dragon030("Multinomial")
def multinomial(op: Op, logits: Tensor, *, sample_size: int = 1) -> Tensor:
    """The runtime draws its own values."""
    require(logits.rank > 0, "its input is a scalar")
    draws = Multinomial(sample_size)(flatten(logits, 0, logits.rank - 1))
    return reshape(draws, (*logits.shape[:-1], sample_size))
