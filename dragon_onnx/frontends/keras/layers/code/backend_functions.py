"""`keras.backend`, which code calls `K`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import BOOL, FLOAT, INT64, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import is_free
from dragon_onnx.frontends.keras.functions.limits import require_few
from dragon_onnx.frontends.keras.functions.operands import promoted, real, sizes_of
from dragon_onnx.frontends.keras.functions.table import (
    defines,
    format_named,
    forward,
    operate,
    unsupported,
)
from dragon_onnx.frontends.keras.layer import Layer
from dragon_onnx.frontends.keras.layers.code import image_functions, tf_functions
from dragon_onnx.frontends.keras.layers.code.ops_functions import unstack
from dragon_onnx.frontends.keras.layout import (
    from_channels_first,
    per_axis,
    to_channels_first,
)
from dragon_onnx.ops.activation import HardSigmoid
from dragon_onnx.ops.checks import axis_of, require
from dragon_onnx.ops.einsum import contract
from dragon_onnx.ops.elementwise import add, apply, cast, maximum
from dragon_onnx.ops.joining import Tile, stack
from dragon_onnx.ops.linear import MatMul
from dragon_onnx.ops.reshaping import move_axis, squeeze, unsqueeze
from dragon_onnx.ops.resize import Resize

EPSILON = 1e-7

_UNARY = "abs square exp log sign sin cos round sigmoid tanh softplus softsign"
_BINARY = "equal not_equal less less_equal greater greater_equal maximum minimum"

for _name in _UNARY.split():
    forward(f"K.{_name}", _name.title())
for _name in _BINARY.split():
    forward(f"K.{_name}", f"tf.math.{_name}", "x y")
for _name in ("sum", "prod", "max", "min", "any", "all", "logsumexp"):
    forward(f"K.{_name}", f"tf.math.reduce_{_name}", "x axis keepdims")

forward("K.var", "Var", "x axis keepdims")
forward("K.std", "Std", "x axis keepdims")
forward("K.lesser", "Less", "x y")
forward("K.lesser_equal", "LessEqual", "x y")
forward("K.pow", "Power", "x a:y")
forward("K.identity", "Copy")
defines("K.print_tensor")(lambda layer, x, message="": x)
forward("K.stop_gradient", "Copy", "variables:x")
forward("K.cast", "Cast", "x dtype")
forward("K.elu", "Elu", "x alpha:slope")
forward("K.softmax", "Softmax", "x axis")
forward("K.cumsum", "tf.math.cumsum", "x axis")
forward("K.dot", "Dot", "x:a y:b")
forward("K.shape", "tf.shape")
forward("K.reshape", "Reshape", "x shape")
forward("K.flatten", "Ravel")
forward("K.batch_flatten", "tf.keras.backend.batch_flatten")
forward("K.expand_dims", "ExpandDims", "x axis dim:axis", axis=-1)
forward("K.squeeze", "Squeeze", "x axis")
forward("K.transpose", "Transpose")
forward("K.permute_dimensions", "Transpose", "x pattern:axes")
forward("K.concatenate", "Concatenate", "tensors:values axis", axis=-1)
forward("K.stack K.pack", "Stack", "x:values axis")
forward("K.tile", "Tile", "x n:repeats")
forward("K.repeat_elements", "Repeat", "x rep:repeats axis")
forward("K.reverse", "Flip", "x axes:axis")
forward("K.slice", "Slice", "x start:begin size")
forward("K.gather", "tf.gather", "reference:x indices")
forward("K.one_hot", "OneHot", "indices:x num_classes nb_classes:num_classes")
forward("K.zeros_like", "ZerosLike", "x dtype")
forward("K.ones_like", "OnesLike", "x dtype")
forward("K.zeros", "tf.zeros", "shape dtype", dtype="float32")
forward("K.ones", "tf.ones", "shape dtype", dtype="float32")
forward("K.arange", "tf.range", "start stop:limit step:delta dtype", delta=1)

defines("K.epsilon keras.config.epsilon")(lambda layer: EPSILON)
defines("K.floatx keras.config.floatx")(lambda layer: "float32")
defines("K.learning_phase")(lambda layer: int(layer.is_training))


def _on_theano(layer: Layer) -> bool:
    return layer.model.release.on_theano


@defines("K.backend keras.config.backend")
def backend(layer: Layer) -> str:
    name = layer.model.release.backend or ("tensorflow" if layer.model.major_version == 2 else None)
    if name is None:
        raise ModelError(
            "it asks for Keras's backend, which the file does not record",
            "Name it with --backend.",
            Code.AMBIGUOUS,
        )
    return name


@defines("K.dtype")
def dtype(layer: Layer, x: Tensor) -> str:
    return x.dtype.name


@defines("K.cast_to_floatx")
def cast_to_floatx(layer: Layer, x: Any) -> Any:
    return cast(x, FLOAT) if isinstance(x, Tensor) else np.asarray(x, FLOAT)


@defines("K.constant K.variable")
def constant(layer: Layer, value: Any, dtype: str | None = None, shape: Any = None) -> Tensor:
    return tf_functions.constant(layer, value, dtype or "float32", shape)


@defines("K.mean")
def mean(layer: Layer, x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    """TensorFlow's mean of integers is an integer."""
    x = real(x) if x.dtype == BOOL or _on_theano(layer) else x
    return operate("tf.math.reduce_mean", layer, x, axis, keepdims)


@defines("K.sqrt")
def sqrt(layer: Layer, x: Tensor) -> Tensor:
    return apply("Sqrt", maximum(real(x), 0))


@defines("K.clip")
def clip(layer: Layer, x: Tensor, min_value: Any, max_value: Any) -> Tensor:
    low = -np.inf if min_value is None else min_value
    high = np.inf if max_value is None else max_value
    if isinstance(low, int | float) and isinstance(high, int | float):
        high = max(low, high)
    return operate("Clip", layer, x, low, high)


@defines("K.hard_sigmoid")
def hard_sigmoid(layer: Layer, x: Tensor) -> Tensor:
    return HardSigmoid(0.2)(x)


@defines("K.l2_normalize")
def l2_normalize(layer: Layer, x: Tensor, axis: Any = None) -> Tensor:
    on_theano = EPSILON if layer.since(2, 0) else 0.0
    least = on_theano if _on_theano(layer) else 1e-12
    return operate("tf.math.l2_normalize", layer, x, axis, least)


def _position_of_best(operator: str) -> Callable[..., Tensor]:
    def function(layer: Layer, x: Tensor, axis: int = -1) -> Tensor:
        return cast(operate(operator, layer, x, axis), INT64)

    return function


defines("K.argmax")(_position_of_best("Argmax"))
defines("K.argmin")(_position_of_best("Argmin"))


@defines("K.repeat")
def repeat(layer: Layer, x: Tensor, n: Any) -> Tensor:
    return Tile((1, *sizes_of(n), 1))(unsqueeze(x, [1]))


@defines("K.bias_add")
def bias_add(layer: Layer, x: Tensor, bias: Tensor, data_format: str | None = None) -> Tensor:
    if x.rank < 3 or format_named(layer, data_format) != "channels_first":
        return add(*promoted(x, bias))
    return move_axis(add(*promoted(move_axis(x, 1, -1), bias)), -1, 1)


@defines("K.batch_dot")
def batch_dot(layer: Layer, x: Tensor, y: Tensor, axes: Any = None) -> Tensor:
    x, y = promoted(x, y)
    axes = (x.rank - 1, max(y.rank - 2, 1)) if axes is None else axes
    first, second = (axes, axes) if isinstance(axes, int) else axes
    release = layer.model.release
    is_old = not (release.since(2, 2, 5) or _on_theano(layer))
    if is_old and (max(x.rank, y.rank) > 3 or min(first, second) < 0 < x.rank + y.rank - 4):
        if release.in_tensorflow:
            raise unsupported("calls K.batch_dot in a way that differs between releases")
        return _old_batch_dot(x, y, first, second)
    labels = [["batch", *(f"{side}{i}" for i in range(1, z.rank))] for side, z in zip("xy", (x, y))]
    if not (axis_of(first, x.rank) and axis_of(second, y.rank)):
        raise unsupported("calls K.batch_dot over the batch, which is not supported")
    labels[0][first] = labels[1][second] = "summed"
    wanted = [label for label in labels[0] + labels[1][1:] if label != "summed"]
    product = contract(x, labels[0], y, labels[1], wanted)
    return product if product.rank > 1 else unsqueeze(product, [1])


def _old_batch_dot(x: Tensor, y: Tensor, first: int, second: int) -> Tensor:
    """Up to Keras 2.2.4, the axes say only whether to turn the last two of a product."""
    rank, added = max(x.rank, y.rank), abs(x.rank - y.rank)
    start = x.rank + y.rank - 3 if x.rank > y.rank else x.rank - 1
    x, y = (unsqueeze(z, range(z.rank, rank)) for z in (x, y))
    x = x if first == rank - 1 else move_axis(x, -1, -2)
    product = MatMul()(x, move_axis(y, -1, -2) if second == rank - 1 else y)
    return squeeze(product, range(start, start + added))


@defines("K.rnn")
def loop(
    layer: Layer,
    step_function: Any,
    inputs: Tensor,
    initial_states: Any,
    go_backwards: bool = False,
    mask: None = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
) -> tuple[Tensor, Tensor, list[Tensor]]:
    """It is unrolled."""
    if mask is not None:
        raise TypeError("it cannot take a mask")
    require(
        not is_free(inputs.shape[1]),
        "K.rnn needs a fixed number of steps",
        "Fix the length of the sequence with --input.",
    )
    states, outputs = initial_states, []
    steps = unstack(layer, inputs, axis=1)
    for x in steps[::-1] if go_backwards else steps:
        y, states = step_function(x, (*states, *(constants or ())))
        outputs.append(y)
    return outputs[-1], stack(outputs, 1), list(states)


def _value_of(expression: Any) -> Any:
    return expression() if callable(expression) else expression


@defines("K.switch")
def switch(layer: Layer, condition: Tensor, then_expression: Any, else_expression: Any) -> Tensor:
    """The condition goes with the first axes; in Keras 1 on Theano, with the last."""
    x, y = promoted(_value_of(then_expression), _value_of(else_expression))
    if not _on_theano(layer) or layer.since(2, 0):
        condition = unsqueeze(condition, range(condition.rank, x.rank))
    return operate("Where", layer, condition, x, y)


@defines("K.in_train_phase")
def in_train_phase(layer: Layer, x: Any, alt: Any, training: bool | None = None) -> Any:
    return _value_of(x if (layer.is_training if training is None else training) else alt)


@defines("K.in_test_phase")
def in_test_phase(layer: Layer, x: Any, alt: Any, training: bool | None = None) -> Any:
    return in_train_phase(layer, alt, x, training)


@defines("K.resize_images")
def resize_images(
    layer: Layer,
    x: Tensor,
    height_factor: int,
    width_factor: int,
    data_format: str,
    interpolation: str = "nearest",
) -> Tensor:
    data_format = format_named(layer, data_format)
    images = to_channels_first(x, data_format)
    sizes = images.shape[2] * height_factor, images.shape[3] * width_factor
    if interpolation == "nearest":
        return from_channels_first(Resize(sizes, False)(images), data_format)
    if _on_theano(layer):
        raise unsupported("resizes with Theano's own interpolation, which is not supported")
    if not layer.since(2, 4) and not layer.model.release.in_tensorflow:
        y = image_functions.old_resize(layer, move_axis(images, 1, -1), sizes, interpolation)
    else:
        y = image_functions.resize(layer, move_axis(images, 1, -1), sizes, interpolation)
    return from_channels_first(move_axis(y, -1, 1), data_format)


@defines("K.temporal_padding")
def temporal_padding(layer: Layer, x: Tensor, padding: Any = (1, 1)) -> Tensor:
    amounts = [padding, padding] if isinstance(padding, int) else padding
    return operate("Pad", layer, x, [(0, 0), amounts, (0, 0)])


@defines("K.spatial_2d_padding")
def spatial_padding(
    layer: Layer, x: Tensor, padding: Any = (1, 1), data_format: str | None = None
) -> Tensor:
    """Keras 1 has one amount for each axis."""
    amounts = [(n, n) if isinstance(n, int) else n for n in padding]
    is_first = format_named(layer, data_format) == "channels_first"
    return operate("Pad", layer, x, [(0, 0)] * (1 + is_first) + amounts + [(0, 0)] * (not is_first))


@defines("K.count_params")
def count(layer: Layer, x: Tensor) -> int:
    return x.size


@defines("K.image_dim_ordering")
def ordering(layer: Layer) -> str:
    return {"channels_last": "tf"}[format_named(layer, None)]


@defines("K.normalize_data_format keras.utils.conv_utils.normalize_data_format")
def normalize_format(layer: Layer, value: str | None) -> str:
    return format_named(layer, value)


@defines("keras.utils.conv_utils.normalize_tuple")
def normalize_tuple(layer: Layer, value: Any, n: int, *_: Any, **__: Any) -> tuple[int, ...]:
    require_few(n)
    return per_axis(value, n)


@defines("K.set_floatx K.set_image_data_format K.set_image_dim_ordering")
def keep_default(layer: Layer, value: str) -> None:
    if value not in ("float32", "channels_last", "tf"):
        raise ValueError(f"only Keras's default is supported, and not {value!r}")
