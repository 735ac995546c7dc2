"""Dense layers, embeddings, masks, and the layers that act only in training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from dragon_onnx.core.graph import BOOL, FLOAT, Tensor, constant
from dragon_onnx.frontends.keras.functions.operands import INT32, promoted
from dragon_onnx.frontends.keras.functions.reductions import any_of
from dragon_onnx.frontends.keras.layer import KerasLayer
from dragon_onnx.frontends.keras.layers.activations import activate
from dragon_onnx.frontends.keras.policies import Floats, policy_type
from dragon_onnx.frontends.keras.table import keras_layer
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.einsum import contract, parse
from dragon_onnx.ops.elementwise import Identity, Where, add, apply, cast, div, mul
from dragon_onnx.ops.indexing import Gather
from dragon_onnx.ops.linear import Dense, MatMul
from dragon_onnx.ops.reduction import reduce
from dragon_onnx.ops.reshaping import reshape, transpose, unsqueeze

LORA = ("lora_rank", "lora_alpha")  # the saved kernel already includes the update
# The augmentations that do not cast their input at inference: in Keras 2, and in Keras 3.
_KEEP_INTEGERS = (
    {"RandomHeight", "RandomWidth"},
    {"RandomBrightness", "RandomContrast", "RandomHue", "RandomSaturation", "RandomGrayscale"}
    | {"RandomInvert", "RandomColorJitter", "RandomColorDegeneration", "RandomPosterization"}
    | {"MixUp", "Equalization"},
)


@keras_layer("InputLayer", floats=Floats.AS_GIVEN)
def nested_input(
    layer: KerasLayer, x: Tensor, *, declared_type: Any, declared_shape: Sequence[Any] | None
) -> Tensor:
    """A nested model gives its input its own type, and adds or drops a last axis of 1."""
    y = x
    if not layer.model.release.is_standalone:
        rank = len(declared_shape or x.shape)
        if x.rank == rank + 1 and x.shape[-1] == 1:
            y = reshape(x, x.shape[:-1])
        elif declared_shape and x.rank == rank - 1 and declared_shape[-1] == 1:
            y = unsqueeze(x, [-1])
        y = cast(y, policy_type({"dtype": declared_type}, layer.model.options) or y.dtype)
    # Keras 2 leaves the mask on the tensor that it was given.
    return layer.masked(y, layer.model.masks.get(x) if y is x or layer.since(3, 0) else None)


@keras_layer("ActivityRegularization", inert=("l1", "l2"), keeps_mask=True, floats=Floats.ANY)
def activity_regularization(layer: KerasLayer, x: Tensor) -> Tensor:
    return x


@keras_layer("Identity", floats=Floats.ANY)
def identity(layer: KerasLayer, x: Tensor) -> Tensor:
    """It passes a mask on only in Keras 3."""
    return x


@keras_layer(
    *("Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D"),
    *("AlphaDropout", "GaussianDropout", "GaussianNoise"),
    inert=("noise_shape", "data_format"),
    keeps_mask=True,
    floats=Floats.ANY,
)
def noise(layer: KerasLayer, x: Tensor, *, rate: float = 0, stddev: float = 0) -> Tensor:
    if rate or stddev:
        layer.require_inference()
    return x


@keras_layer(
    *("RandomBrightness", "RandomContrast", "RandomFlip", "RandomRotation", "RandomShear"),
    *("RandomTranslation", "RandomZoom", "RandomHeight", "RandomWidth", "RandomHue"),
    *("RandomSaturation", "RandomSharpness", "RandomGrayscale", "RandomInvert", "RandomErasing"),
    *("RandomColorJitter", "RandomColorDegeneration", "RandomPosterization", "RandomPerspective"),
    *("RandomGaussianBlur", "RandomElasticTransform", "RandAugment", "AugMix", "CutMix", "MixUp"),
    *("Solarization", "Equalization", "Mosaic"),
    inert=("*",),
    floats=Floats.AS_GIVEN,
)
def augmentation(layer: KerasLayer, x: Tensor) -> Tensor:
    """It does nothing at inference."""
    layer.require_inference()
    kind = layer.config["class_name"]
    casts_itself = layer.casts_images or kind == "RandomFlip"
    keeps_integers = kind in _KEEP_INTEGERS[layer.model.major_version > 2]
    return passed_on(layer, x, keeps_integers and not casts_itself, casts_itself)


def passed_on(
    layer: KerasLayer, x: Tensor, keeps_integers: bool = True, casts_itself: bool = False
) -> Tensor:
    """Return the result of a layer that knows nothing of masks, and returns its input.

    A mask stays on the tensor until that is cast. Only Keras 3's automatic cast copies it.
    """
    policy, is_float = layer.policy([x], Floats.DOUBLE), x.dtype.kind == "f"
    if x.dtype == policy or (keeps_integers and not is_float):
        return layer.masked(x, layer.model.masks.get(x))
    if not is_float:
        x = cast(x, layer.computing_in(policy, Floats.DOUBLE).dtype)
    elif casts_itself or not layer.since(3, 0):
        x = Identity()(x)
    return layer.in_policy(x, policy)


@keras_layer("Dense", inert=LORA, keeps_mask=True, floats=Floats.DOUBLE)
def dense(
    layer: KerasLayer, x: Tensor, *, units: int, activation: Any = None, use_bias: bool = True
) -> Tensor:
    require(x.rank > 0, "its input has no axes")
    [kernel] = layer.weights((x.shape[-1], units))
    bias = layer.weights((units,)) if use_bias else []
    x = cast(x, layer.dtype)
    y = Dense(False)(x, kernel, *bias) if x.rank == 2 else add(MatMul()(x, kernel), *bias)
    return activate(layer, y, activation)


@keras_layer("TernaryDense", keeps_mask=True)
def ternary_dense(
    layer: KerasLayer,
    x: Tensor,
    *,
    units: int,
    threshold: float | None,
    activation: Any = None,
    use_bias: bool = True,
) -> Tensor:
    require(x.rank > 0, "its input has no axes")
    [kernel] = replace(layer, rounds=False).weights((x.shape[-1], units))
    sizes, signs = apply("Abs", kernel), apply("Sign", kernel)
    if threshold is None:
        mean = reduce("Mean", sizes, [0, 1])
        kernel = mul(signs, cast(apply("Greater", sizes, mul(mean, 0.5)), FLOAT), mean)
    else:
        kernel = mul(signs, cast(apply("Greater", sizes, threshold), FLOAT))
    y = add(MatMul()(cast(x, FLOAT), kernel), *(layer.weights((units,)) if use_bias else []))
    return activate(layer, y, activation)


@keras_layer("EinsumDense", inert=LORA, floats=Floats.DOUBLE)
def einsum_dense(
    layer: KerasLayer,
    x: Tensor,
    *,
    equation: str,
    output_shape: int | Sequence[int | None],
    bias_axes: str | None = None,
    activation: Any = None,
) -> Tensor:
    of_x, of_kernel, wanted = parse(equation, [x.rank, None])
    letters = [label for label in wanted if isinstance(label, str)]
    declared = [output_shape] if isinstance(output_shape, int) else output_shape
    new = {label: size for label, size in zip(letters[::-1], declared[::-1]) if size}
    sizes: dict[Any, int] = {**dict(zip(of_x, x.shape)), **new}
    [kernel] = layer.weights(tuple(sizes[label] for label in of_kernel))
    y = contract(cast(x, layer.dtype), of_x, kernel, of_kernel, wanted)
    if bias_axes:
        biased = wanted[min(map(wanted.index, bias_axes)) :]
        y = add(y, *layer.weights(tuple(sizes[a] if a in set(bias_axes) else 1 for a in biased)))
    return activate(layer, y, activation)


@keras_layer("Embedding", inert=LORA, floats=Floats.AS_GIVEN)
def embedding(
    layer: KerasLayer, x: Tensor, *, input_dim: int, output_dim: int, mask_zero: bool = False
) -> Tensor:
    """An index outside the table is an error when the model runs."""
    policy = layer.policy([])
    [table] = layer.computing_in(policy, Floats.DOUBLE).weights((input_dim, output_dim))
    y = Gather(0)(table, x if x.dtype.kind == "i" else cast(x, INT32))
    return layer.masked(layer.in_policy(y, policy), apply("NotEqual", x, 0) if mask_zero else None)


@keras_layer("ReversibleEmbedding", floats=Floats.AS_GIVEN)
def reversible_embedding(
    layer: KerasLayer,
    x: Tensor,
    *,
    reverse: bool = False,
    input_dim: int,
    output_dim: int,
    tie_weights: bool,
    mask_zero: bool = False,
    logit_soft_cap: float | None = None,
) -> Tensor:
    if reverse:
        policy = layer.policy([])
        layer = layer.computing_in(policy, Floats.DOUBLE)
        [table] = layer.weights((input_dim, output_dim))
        kernel = layer.weight((output_dim, input_dim), not tie_weights) or transpose(table, (1, 0))
        y = MatMul()(layer.as_float(x), kernel)
        y = mul(apply("Tanh", div(y, logit_soft_cap)), logit_soft_cap) if logit_soft_cap else y
        return layer.in_policy(y, policy)
    y = embedding(layer, x, input_dim=input_dim, output_dim=output_dim, mask_zero=mask_zero)
    layer.weight((output_dim, input_dim), not tie_weights)
    return y


@keras_layer("Masking", floats=Floats.ANY)
def masking(layer: KerasLayer, x: Tensor, *, mask_value: Any = 0.0) -> Tensor:
    layer.require_floats(x, x.dtype != BOOL)
    mask = any_of(apply("NotEqual", *promoted(x, layer.rounded(mask_value))), [-1])
    return layer.masked(Where()(unsqueeze(mask, [-1]), x, constant(0, x.dtype)), mask)
