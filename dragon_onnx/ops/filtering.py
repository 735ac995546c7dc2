"""Read one axis at positions between its cells, through a filter of any width."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from dragon_onnx.core.graph import FLOAT, INT64, Tensor, constant
from dragon_onnx.ops.creation import Range, Sizes
from dragon_onnx.ops.elementwise import Where, add, apply, cast, div, maximum, minimum, mul, sub
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape, unsqueeze


class Filter(NamedTuple):
    weight: Callable[[Tensor], Tensor]  # of a distance, which is not negative
    radius: int  # from where on the weight is 0


def _triangle(distance: Tensor) -> Tensor:
    return maximum(sub(1, distance), 0)


def _catmull_rom(distance: Tensor) -> Tensor:
    d = minimum(distance, 2)
    near = add(mul(d, d, sub(mul(d, 1.5), 2.5)), 1)
    far = add(mul(d, sub(mul(d, add(mul(d, -0.5), 2.5)), 4)), 2)
    return Where()(apply("Greater", d, 1), far, near)


LINEAR, CUBIC = Filter(_triangle, 1), Filter(_catmull_rom, 2)


def float_sizes(*sizes: int) -> Tensor:
    return cast(Sizes(sizes)(), FLOAT)


def read_filtered(
    x: Tensor,
    axis: int,
    positions: Tensor,
    kind: Filter = LINEAR,
    stretch: tuple[Tensor, int] | None = None,
) -> Tensor:
    """Return the weighted mean of the cells around each of a vector of positions, or 0 if none
    has a weight. `stretch` is a factor that widens the filter, and a whole bound of that factor.
    """
    factor, bound = stretch or (None, 1)
    reach = kind.radius * bound
    offsets = unsqueeze(cast(Range(1 - reach, reach + 1)(), FLOAT), [1])
    wanted = add(apply("Floor", positions), offsets)
    cells = minimum(maximum(wanted, 0), float_sizes(x.shape[axis] - 1))
    distances = apply("Abs", sub(positions, wanted))
    weights = kind.weight(distances if factor is None else mul(distances, div(1, factor)))
    weights = mul(weights, cast(apply("Equal", cells, wanted), FLOAT))
    total = reduce("Sum", weights, [0])
    weights = div(weights, Where()(apply("Equal", total, 0), constant(1, FLOAT), total))
    weights = reshape(cast(weights, x.dtype), (*weights.shape, *[1] * (x.rank - axis - 1)))
    return reduce("Sum", mul(Gather(axis)(x, cast(cells, INT64)), weights), [axis])
