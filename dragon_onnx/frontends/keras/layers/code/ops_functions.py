"""`keras.ops` and `keras.activations`."""

from __future__ import annotations

from typing import Any

from dragon_onnx.core.graph import BOOL, Tensor
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.encoding import find
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import promoted, sizes_of, tensor_of, type_named
from dragon_onnx.frontends.keras.functions.table import defines, forward, operate
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.ops.elementwise import add, cast, maximum, minimum, mul

_UNARY = """abs absolute negative sign square sqrt rsqrt reciprocal log log2 log10 log1p sin cos tan
    arcsin arccos arctan sinh cosh erf floor ceil isnan isinf logical_not copy exp"""
_BINARY = """add subtract multiply divide true_divide divide_no_nan floor_divide mod power maximum
    minimum arctan2 equal not_equal less less_equal greater greater_equal logical_and logical_or
    logical_xor"""
_ACTIVATIONS = """sigmoid tanh softplus softsign relu6 selu silu hard_sigmoid hard_silu hard_tanh
    log_sigmoid tanh_shrink sparse_plus"""


def _operator(name: str) -> str:
    return "".join(word.capitalize() for word in name.split("_"))


for _name in _UNARY.split():
    forward(f"ops.{_name}", _operator(_name))
for _name in _BINARY.split():
    forward(f"ops.{_name}", _operator(_name), "x1:x x2:y")
for _name in _ACTIVATIONS.split():
    forward(f"ops.{_name} activations.{_name}", _operator(_name))
for _name in ("mean", "max", "min", "amax", "amin", "any", "all", "var", "std", "logsumexp", "sum"):
    forward(f"ops.{_name}", _operator(_name), "x axis keepdims")

forward("ops.swish activations.swish", "Silu")
forward("ops.hard_swish activations.hard_swish", "HardSilu")
forward("activations.mish", "Mish")
forward("activations.exponential", "Exp")
forward("activations.linear", "Copy")
forward("ops.relu", "Relu")
forward("ops.elu activations.elu", "Elu", "x alpha:slope")
forward("ops.celu activations.celu", "Celu", "x alpha:slope")
forward("ops.leaky_relu activations.leaky_relu", "LeakyRelu", "x negative_slope:slope")
forward("ops.gelu", "Gelu", "x approximate", approximate=True)
forward("activations.gelu", "Gelu", "x approximate")
forward("ops.glu activations.glu", "Glu", "x axis")
forward("ops.softmax activations.softmax", "Softmax", "x axis")
forward("ops.log_softmax activations.log_softmax", "LogSoftmax", "x axis")

forward("ops.stop_gradient", "StopGradient", "variable:x")
forward("ops.round", "Round", "x decimals")
forward("ops.clip", "Clip", "x x_min x_max")
forward("ops.where", "Where", "condition x1:x x2:y")
forward("ops.cast", "Cast", "x dtype")
forward("ops.zeros_like", "ZerosLike", "x dtype")
forward("ops.ones_like", "OnesLike", "x dtype")
forward("ops.full_like", "FullLike", "x fill_value dtype")
forward("ops.matmul", "Matmul", "x1:a x2:b")
forward("ops.dot", "Dot", "x1:a x2:b")
forward("ops.tensordot", "Tensordot", "x1:a x2:b axes")
forward("ops.norm ops.linalg.norm", "Norm", "x ord axis keepdims")
forward("ops.normalize", "Normalize", "x axis order epsilon")
forward("ops.prod", "Prod", "x axis keepdims dtype")
forward("ops.moments", "Moments", "x axes keepdims")
forward("ops.cumsum", "Cumsum", "x axis")
forward("ops.argmax", "Argmax", "x axis keepdims")
forward("ops.argmin", "Argmin", "x axis keepdims")
forward("ops.top_k", "TopK", "x k sorted")
forward("ops.reshape", "Reshape", "x newshape:shape")
forward("ops.ravel", "Ravel")
forward("ops.expand_dims", "ExpandDims", "x axis")
forward("ops.squeeze", "Squeeze", "x axis")
forward("ops.transpose", "Transpose", "x axes")
forward("ops.swapaxes", "Swapaxes", "x axis1 axis2")
forward("ops.moveaxis", "Moveaxis", "x source destination")
forward("ops.concatenate", "Concatenate", "xs:values axis")
forward("ops.stack", "Stack", "x:values axis")
forward("ops.tile", "Tile", "x repeats")
forward("ops.repeat", "Repeat", "x repeats axis")
forward("ops.broadcast_to", "BroadcastTo", "x shape")
forward("ops.pad", "Pad", "x pad_width mode constant_values")
forward("ops.flip", "Flip", "x axis")
forward("ops.roll", "Roll", "x shift axis")
forward("ops.slice", "Slice", "inputs:x start_indices:begin shape:size")
forward("ops.take", "Take", "x indices axis")
forward("ops.take_along_axis", "TakeAlongAxis", "x indices axis")
forward("ops.one_hot", "OneHot", "x num_classes axis dtype")
forward("ops.zeros", "tf.zeros", "shape dtype", dtype="float32")
forward("ops.ones", "tf.ones", "shape dtype", dtype="float32")
forward("ops.arange", "tf.range", "start stop:limit step:delta dtype", delta=1)


@defines("ops.shape")
def shape(layer: Layer, x: Tensor) -> tuple[Any, ...]:
    return tuple(tensor_of(size) if is_free(size) else size for size in x.shape)


@defines("ops.ndim K.ndim")
def ndim(layer: Layer, x: Tensor) -> int:
    return x.rank


@defines("ops.einsum tf.einsum")
def einsum(layer: Layer, subscripts: str, *operands: Any) -> Tensor:
    return operate("tf.einsum", layer, subscripts, *operands)


@defines("ops.convert_to_tensor ops.array")
def to_tensor(layer: Layer, x: Any, dtype: str | None = None) -> Tensor:
    return tensor_of(x) if dtype is None else cast(tensor_of(x), type_named(dtype))


@defines("ops.full")
def full(layer: Layer, shape: Any, fill_value: Any, dtype: str | None = None) -> Tensor:
    return operate("tf.fill", layer, sizes_of(shape), to_tensor(layer, fill_value, dtype))


@defines("activations.relu K.relu")
def relu(
    layer: Layer,
    x: Tensor,
    alpha: Any = 0.0,
    max_value: Any = None,
    threshold: float = 0.0,
    *,
    negative_slope: float = 0.0,
) -> Tensor:
    if x.dtype == BOOL:
        raise TypeError("it takes numbers, and not booleans")
    slope = alpha or negative_slope
    if not find((slope, max_value), Tensor):
        settings = {"max_value": max_value, "negative_slope": slope, "threshold": threshold}
        return operate("Relu", layer, x, **settings)
    if threshold:
        raise TypeError("with a threshold, its slope and its limit must be numbers")

    def limited(y: Tensor) -> Tensor:
        return y if max_value is None else minimum(*promoted(y, max_value))

    above, below = maximum(x, 0), mul(*promoted(minimum(x, 0), slope))
    return (
        limited(add(above, below)) if layer.model.release.on_theano else add(limited(above), below)
    )


@defines("ops.size tf.size")
def size(layer: Layer, x: Tensor) -> Tensor:
    return tensor_of(x.size)


@defines("ops.split")
def split(layer: Layer, x: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    require_few_parts(indices_or_sections)
    return operate("Split", layer, x, indices_or_sections, axis)


@defines("ops.unstack tf.unstack tf.unpack")
def unstack(layer: Layer, value: Tensor, num: int | None = None, axis: int = 0) -> list[Tensor]:
    require_few_parts(num or int(value.shape[axis]))
    return operate("Unstack", layer, value, num, axis)


def require_few_parts(parts: Any) -> None:
    require_few(16 * (parts if isinstance(parts, int) else len(sizes_of(parts))))
