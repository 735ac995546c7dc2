"""TensorFlow's functions, from 0.12 to 2."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from dragon_onnx.core.graph import INT64, Tensor
from dragon_onnx.frontends.keras.functions.operands import promoted, sizes_of, tensor_of, type_named
from dragon_onnx.frontends.keras.functions.table import (
    defines,
    forward,
    on_tensorflow_1,
    operate,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code.ops_functions import require_few_parts, to_tensor
from dragon_onnx.frontends.keras.layers.code.symbols import Ranked
from dragon_onnx.ops.elementwise import cast
from dragon_onnx.ops.joining import broadcast_to
from dragon_onnx.ops.reshaping import reshape, unsqueeze

_UNARY = """abs negative sign square sqrt rsqrt reciprocal log log1p exp sin cos tan asin acos atan
    sinh cosh tanh erf floor ceil round is_nan is_inf logical_not sigmoid log_sigmoid"""
_BINARY = """add subtract multiply truediv divide divide_no_nan floordiv floormod pow maximum
    minimum squared_difference equal not_equal less less_equal greater greater_equal logical_and
    logical_or logical_xor"""
_REDUCTIONS = "sum prod mean max min any all variance std logsumexp"

for _name in _UNARY.split():
    forward(f"tf.{_name}", f"tf.math.{_name}")
for _name in _BINARY.split():
    forward(f"tf.{_name}", f"tf.math.{_name}", "x y")
for _name in _REDUCTIONS.split():
    forward(
        f"tf.reduce_{_name}",
        f"tf.math.reduce_{_name}",
        "input_tensor:x axis keepdims name reduction_indices:axis",
    )
for _name in ("relu", "relu6", "elu", "selu", "softplus", "softsign"):
    forward(f"tf.{_name}", _name.title(), "features:x")

forward("tf.neg", "Negative")
forward("tf.sub", "Subtract", "x y")
forward("tf.mul", "Multiply", "x y")
forward("tf.mod", "Mod", "x y")
forward("tf.realdiv", "Divide", "x y")
forward("tf.div_no_nan", "DivideNoNan", "x y")
forward("tf.scalar_mul", "Multiply", "scalar:x x:y")
forward("tf.atan2", "tf.math.atan2", "y x")
forward("tf.add_n", "tf.math.add_n", "inputs:first")
forward("tf.identity tf.stop_gradient", "Copy", "input:x")
forward("tf.rint", "Round")
forward("tf.inv", "Reciprocal")
forward("tf.floor_div", "FloorDivide", "x y")
forward("tf.leaky_relu", "LeakyRelu", "features:x alpha:slope")
forward("tf.gelu", "Gelu", "features:x approximate")
forward("tf.silu tf.swish", "Silu", "features:x beta")
forward("tf.softmax", "Softmax", "logits:x axis name dim:axis", axis=-1)
forward("tf.log_softmax", "LogSoftmax", "logits:x axis name dim:axis", axis=-1)
forward("tf.l2_normalize", "tf.math.l2_normalize", "x axis epsilon")
forward("tf.bias_add", "tf.nn.bias_add", "value:x bias data_format")
forward("tf.moments", "Moments", "x axes shift keepdims keep_dims:keepdims")
forward("tf.cumsum", "tf.math.cumsum", "x axis exclusive reverse")
forward("tf.norm", "Norm", "tensor:x ord axis keepdims")
forward("tf.clip_by_value", "Clip", "t:x clip_value_min:x_min clip_value_max:x_max")
forward("tf.cast tf.dtypes.cast", "Cast", "x dtype")
forward("tf.to_float", "Cast", dtype="float32")
forward("tf.to_int32", "Cast", dtype="int32")
forward("tf.to_int64", "Cast", dtype="int64")
forward("tf.zeros_like", "ZerosLike", "input:x dtype")
forward("tf.ones_like", "OnesLike", "input:x dtype")
forward("tf.zeros", "tf.zeros", "shape dtype")
forward("tf.ones", "tf.ones", "shape dtype")
forward("tf.fill", "tf.fill", "dims value")
forward("tf.range", "tf.range", "start limit delta dtype", delta=1)
forward("tf.matmul", "Matmul", "a b transpose_a transpose_b adjoint_a:adj_x adjoint_b:adj_y")
forward("tf.matrix_transpose", "tf.linalg.matrix_transpose", "a:x")
forward("tf.tensordot", "Tensordot", "a b axes")
forward("tf.shape", "tf.shape", "input:x out_type")
forward("tf.reshape", "Reshape", "tensor:x shape")
forward("tf.ensure_shape", "tf.ensure_shape", "x shape")
forward("tf.expand_dims", "ExpandDims", "input:x axis name dim:axis")
forward("tf.squeeze", "Squeeze", "input:x axis")
forward("tf.transpose", "Transpose", "a:x perm:axes")
forward("tf.stack tf.pack", "Stack", "values axis")
forward("tf.tile", "Tile", "input:x multiples:repeats")
forward("tf.repeat", "Repeat", "input:x repeats axis")
forward("tf.broadcast_to", "BroadcastTo", "input:x shape")
forward("tf.pad", "Pad", "tensor:x paddings:pad_width mode constant_values")
forward("tf.roll", "Roll", "input:x shift axis")
forward("tf.slice", "Slice", "input_:x begin size")
forward("tf.gather", "tf.gather", "params:x indices validate_indices axis batch_dims")
forward("tf.embedding_lookup", "tf.gather", "params:x ids:indices")
forward("tf.depth_to_space", "DepthToSpace", "input:x block_size data_format")
forward("tf.space_to_depth", "SpaceToDepth", "input:x block_size data_format")
forward(
    "tf.strided_slice",
    "tf.strided_slice",
    "input_:x begin end strides begin_mask end_mask ellipsis_mask new_axis_mask shrink_axis_mask",
)


@defines("tf.div")
def classic_divide(layer: Layer, x: Any, y: Any) -> Tensor:
    """Python 2's `/`."""
    x, y = promoted(x, y)
    return operate("Divide" if x.dtype.kind == "f" else "FloorDivide", layer, x, y)


@defines("tf.top_k")
def top_k(layer: Layer, input: Tensor, k: Any = 1, sorted: bool = True) -> Ranked:
    return Ranked(operate("TopK", layer, input, k))


@defines("tf.one_hot")
def one_hot(
    layer: Layer,
    indices: Tensor,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: str | None = None,
) -> Tensor:
    if on_value is None and off_value is None:
        return operate("OneHot", layer, indices, depth, axis, dtype)
    hits = operate("OneHot", layer, indices, depth, axis, "bool")
    values = promoted(1 if on_value is None else on_value, 0 if off_value is None else off_value)
    return to_tensor(layer, operate("Where", layer, hits, *values), dtype)


@defines("tf.constant tf.convert_to_tensor")
def constant(layer: Layer, value: Any, dtype: str | None = None, shape: Any = None) -> Tensor:
    x = to_tensor(layer, value, dtype)
    if shape is None:
        return x
    return reshape(x, sizes_of(shape)) if x.rank else broadcast_to(x, sizes_of(shape))


@defines("tf.split")
def split(layer: Layer, value: Any, num_or_size_splits: Any, axis: object = 0) -> list[Tensor]:
    require_few_parts(num_or_size_splits)
    if isinstance(value, int):  # before TensorFlow 1.0, the axis came first
        value, axis = axis, value
    return operate("tf.split", layer, value, num_or_size_splits, axis)


@defines("tf.concat")
def concat(layer: Layer, values: Any, axis: object) -> Tensor:
    values, axis = (axis, values) if isinstance(values, int) else (values, axis)
    return operate("Concatenate", layer, values, axis)


@defines("tf.reverse")
def reverse(layer: Layer, tensor: Tensor, axis: Any) -> Tensor:
    if tensor_of(axis).dtype.kind == "b":  # before TensorFlow 1.0, a flag for each axis
        axis = [position for position, flag in enumerate(axis) if flag]
    return operate("Flip", layer, tensor, axis)


def _position_of_best(operator: str) -> Callable[..., Tensor]:
    def function(
        layer: Layer, input: Tensor, axis: int | None = None, output_type: str = "int64"
    ) -> Tensor:
        return cast(operate(operator, layer, input, axis or 0), type_named(output_type))

    return function


defines("tf.argmax")(_position_of_best("Argmax"))
defines("tf.argmin")(_position_of_best("Argmin"))


@defines("tf.rank")
def rank(layer: Layer, input: Tensor) -> Tensor:
    return tensor_of(input.rank)


@defines("tf1.where tf.select")
def where_by_rows(layer: Layer, condition: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """In TensorFlow 1 a condition with one axis chooses rows."""
    rows = unsqueeze(condition, range(condition.rank, x.rank))
    return operate("Where", layer, rows, x, y)


@defines("tf.where")
def where(layer: Layer, condition: Tensor, x: Any = None, y: Any = None) -> Tensor:
    has_rows = condition.rank == 1 and isinstance(x, Tensor) and x.rank > 1
    if has_rows and on_tensorflow_1(layer, "tf.where"):
        return where_by_rows(layer, condition, x, tensor_of(y))
    return operate("Where", layer, condition, x, y)


@defines("tf.sequence_mask")
def sequence_mask(layer: Layer, lengths: Tensor, maxlen: Any, dtype: str = "bool") -> Tensor:
    steps = cast(operate("tf.range", layer, maxlen), INT64)
    inside = operate("Less", layer, steps, unsqueeze(cast(lengths, INT64), [-1]))
    return cast(inside, type_named(dtype))
