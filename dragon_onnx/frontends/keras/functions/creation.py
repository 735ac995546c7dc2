"""Functions that make a tensor, fixed or random, or tell its sizes."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, DType, Tensor, ancestors, constant
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape, is_dynamic
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import (
    INT32,
    Index,
    Operand,
    constant_of,
    sizes_of,
    tensor_of,
)
from dragon_onnx.frontends.keras.functions.table import defines
from dragon_onnx.ops.arrays import diagonal_offsets
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill, Range, Sizes
from dragon_onnx.ops.elementwise import Where, apply, cast
from dragon_onnx.ops.joining import broadcast_to, expand
from dragon_onnx.ops.reshaping import flatten, move_axis, reshape, unsqueeze

defines("ops.ndim K.ndim", takes="Tensor")(lambda x: x.rank)
defines("tf.rank(input)", takes="Tensor")(lambda x: tensor_of(x.rank))
defines("tf.size(input)", "ops.size(x)", takes="Tensor")(lambda x: tensor_of(x.size))
defines("K.count_params", takes="Tensor")(lambda x: x.size)
defines("K.dtype", takes="Tensor")(lambda x: x.dtype.name)

DRAWING = """K.random_normal K.random_uniform K.random_binomial K.random_bernoulli
    K.truncated_normal tf.random.normal tf.random.uniform tf.random.truncated_normal
    tf.random_normal tf.random_uniform tf.truncated_normal keras.random.normal keras.random.uniform
    keras.random.truncated_normal"""


@defines("tf.shape tf.raw_ops.Shape(input, out_type:dtype)", "K.shape(x)")
def shape_of(x: Tensor, dtype: DType | None = None) -> Tensor:
    return cast(Sizes(x.shape)(), INT32 if dtype is None else dtype)


@defines("ops.shape")
def shape_as_tuple(x: Tensor) -> tuple[Any, ...]:
    return tuple(tensor_of(size) if is_dynamic(size) else size for size in x.shape)


@defines("tf.constant", "tf.convert_to_tensor(value, dtype)")
def to_tensor(value: Any, dtype: DType | None = None, shape: Shape | None = None) -> Tensor:
    if dtype is None:
        x = tensor_of(value)
    else:
        is_computed = bool(find(value, Tensor))
        x = cast(tensor_of(value), dtype) if is_computed else constant_of(value, dtype)
    if shape is None:
        return x
    return reshape(x, shape) if x.rank else broadcast_to(x, shape)


@defines("K.constant", "K.variable(value, dtype)")
def to_floats(value: Any, dtype: DType | None = None, shape: Shape | None = None) -> Tensor:
    return to_tensor(value, FLOAT if dtype is None else dtype, shape)


@defines("tf.fill tf.raw_ops.Fill")
def fill(dims: Shape, value: Tensor) -> Tensor:
    return expand(value, dims)


@defines("ops.full")
def full(shape: Shape, fill_value: Any, dtype: DType | None = None) -> Tensor:
    dtype = FLOAT if dtype is None else dtype
    if type(fill_value) in (bool, int, float):
        constant_of(fill_value, dtype)  # it must fit
        return Fill(shape, fill_value, dtype)()
    require(
        dtype.kind not in "iu" or all(x.dtype.kind != "f" for x in find(fill_value, Tensor)),
        f"it fills {dtype} with a tensor of floats, which backends convert differently",
        "Cast the value with ops.cast first, and save the model again.",
    )
    return broadcast_to(to_tensor(fill_value, dtype), shape)


@defines("ops.full_like")
def full_like(x: Tensor, fill_value: Any, dtype: DType | None = None) -> Tensor:
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def _add_filled(name: str, value: int) -> None:
    @defines(f"tf.{name} K.{name} ops.{name}")
    def filled(shape: Shape, dtype: DType | None = None) -> Tensor:
        return full(shape, value, dtype)

    @defines(
        f"K.{name}_like ops.{name}_like",
        f"tf.{name}_like(input, dtype)",
        f"tf1.{name}_like(tensor, dtype, name, optimize:_)",
        f"tf.raw_ops.{name.title()}Like(x)",
    )
    def filled_like(x: Tensor, dtype: DType | None = None) -> Tensor:
        return full_like(x, value, dtype)


_add_filled("zeros", 0)
_add_filled("ones", 1)


@defines(
    "tf.range(start, limit:stop, delta:step, dtype)",
    "tf.raw_ops.Range(start, limit:stop, delta:step)",
    "K.arange(start, stop, step, dtype='int32')",
    "ops.arange",
)
def count(
    start: Index, stop: Index | None = None, step: Index | None = None, dtype: DType | None = None
) -> Tensor:
    """Of whole numbers."""
    first, last, stride = sizes_of(
        [0, start, step or 1] if stop is None else [start, stop, step or 1]
    )
    require(not is_dynamic(stride), "its step must be fixed")
    widest = np.result_type(*(x.dtype for x in (start, stop, step) if x))
    return cast(Range(first, last, stride)(), widest if dtype is None else dtype)


@defines("tf.linspace")
def linspace(start: float, stop: float, num: int) -> Tensor:
    require(isinstance(start, float), "its start must be a float")
    require_few(num)
    return constant(np.linspace(start, stop, num), FLOAT)


@defines("tf.meshgrid ops.meshgrid")
def meshgrid(first: Tensor, second: Tensor, indexing: str = "xy") -> list[Tensor]:
    """Of two vectors."""
    x, y = map(flatten, (first, second))
    grids = [expand(z, (*x.shape, *y.shape)) for z in (unsqueeze(x, [1]), y)]
    return [move_axis(z, 0, {"xy": 1, "ij": 0}[indexing]) for z in grids]


@defines(
    "tf.eye(num_rows, num_columns:columns, batch_shape, dtype)",
    "ops.eye(N, M:columns, k, dtype)",
    "K.eye(size, dtype)",
)
def eye(
    rows: Shape, columns: Shape | None = None, k: int = 0, dtype: DType | None = None
) -> Tensor:
    ones = apply("Equal", diagonal_offsets(*rows, *(columns or rows)), k)
    return cast(ones, FLOAT if dtype is None else dtype)


@defines("ops.tril")
def lower_triangle(x: Tensor, k: int = 0) -> Tensor:
    return Where()(
        apply("LessOrEqual", diagonal_offsets(*x.shape[-2:]), k), x, constant(0, x.dtype)
    )


@defines("ops.triu")
def upper_triangle(x: Tensor, k: int = 0) -> Tensor:
    return Where()(
        apply("GreaterOrEqual", diagonal_offsets(*x.shape[-2:]), k), x, constant(0, x.dtype)
    )


@defines("tf.band_part tf.matrix_band_part(input, num_lower, num_upper)")
def band(x: Tensor, below: int, above: int) -> Tensor:
    """A negative count keeps that whole side."""
    x = x if below < 0 else upper_triangle(x, -below)
    return x if above < 0 else lower_triangle(x, above)


@defines("K.one_hot(indices, num_classes)")
def one_hot(x: Tensor, depth: Shape, axis: int | None = None, dtype: DType | None = None) -> Tensor:
    x = x if x.dtype.kind == "f" else cast(x, INT64)
    hits = apply("Equal", unsqueeze(x, [-1]), cast(Range(0, *depth)(), x.dtype))
    hits = cast(hits, FLOAT if dtype is None else dtype)
    return move_axis(hits, -1, -1 if axis is None else axis)


@defines("ops.one_hot(x, num_classes, axis, dtype)")
def one_hot_in_own_type(
    layer: KerasLayer, x: Tensor, depth: Shape, axis: int | None = None, dtype: DType | None = None
) -> Tensor:
    """JAX numbers the classes in the type of x, so that too many of them wrap around."""
    if x.dtype.kind in "iu" and not layer.on_tensorflow:
        require(
            depth[0] - 1 <= np.iinfo(x.dtype).max,
            f"{x.dtype} cannot number its {depth[0]} classes",
            "Cast the tensor to int32 first, and save the model again.",
        )
    return one_hot(x, depth, axis, dtype)


@defines("tf.one_hot")
def one_hot_of_values(
    indices: Index,
    depth: Shape,
    on_value: Operand | None = None,
    off_value: Operand | None = None,
    axis: int | None = None,
    dtype: DType | None = None,
) -> Tensor:
    if (given := on_value or off_value) is None:
        return one_hot(indices, depth, axis, dtype)
    on, off = on_value or constant(1, given.dtype), off_value or constant(0, given.dtype)
    y = Where()(one_hot(indices, depth, axis, BOOL), on, off)
    return y if dtype is None else cast(y, dtype)


@defines("tf.sequence_mask")
def sequence_mask(lengths: Index, maxlen: Shape, dtype: DType = BOOL) -> Tensor:
    return cast(apply("Less", Range(0, *maxlen)(), unsqueeze(cast(lengths, INT64), [-1])), dtype)


if TYPE_CHECKING:
    from dragon_onnx.frontends.keras.layer import KerasLayer


class RandomValues(Tensor):
    """Random values, which have no producer and so must not get into the graph."""


@defines(f"{DRAWING}(shape, ..., dtype)")
def draw(shape: Shape, dtype: DType | None = None) -> Tensor:
    return RandomValues(shape, FLOAT if dtype is None else dtype)


@defines(
    "K.dropout(x, level:rate, ...)",
    "tf.dropout(x, rate, ..., keep_prob)",
    "keras.random.dropout(inputs, rate, ...)",
)
def dropout(x: Tensor, rate: Any = None, keep_prob: Any = None) -> Tensor:
    """Only one that drops nothing has a fixed result."""
    return x if rate == 0 or keep_prob == 1 else RandomValues(x.shape, x.dtype)


def require_fixed(layer: KerasLayer, results: Sequence[Tensor], inputs: Collection[Tensor]) -> None:
    results = [*results, *(layer.model.masks[y] for y in results if y in layer.model.masks)]
    read = (x for node in ancestors(results, inputs.__contains__) for x in node.reads)
    if any(isinstance(x, RandomValues) and x not in inputs for x in (*results, *read)):
        raise ModelError(
            "its result depends on random values, which the file does not hold",
            code=Code.UNSUPPORTED_LAYER,
        )
