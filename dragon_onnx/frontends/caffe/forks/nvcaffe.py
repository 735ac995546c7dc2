"""NVIDIA's Caffe, as DIGITS uses it. Its BatchNorm changed from release to release."""

from __future__ import annotations

from math import prod

from dragon_onnx.core import reference
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.core.sizes import Shape
from dragon_onnx.frontends.caffe.fork import Fork
from dragon_onnx.frontends.caffe.layers.normalizations import by_the_batch, stored_statistics
from dragon_onnx.frontends.caffe.table import CaffeLayer, Fit, LayerEvidence, channels_of
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.creation import Fill
from dragon_onnx.ops.normalization import BatchNorm, scale_and_shift
from dragon_onnx.ops.reshaping import flatten

_PRECISIONS = ("forward_type", "backward_type", "forward_math", "backward_math")
_TUNING = ("cudnn_math_override", "conv_algos_override")
NVCAFFE = Fork(
    "NVIDIA/caffe",
    "NVCaffe and DIGITS",
    schema="nvcaffe",
    inert_fields=frozenset(
        [
            *(prefix + name for name in _PRECISIONS + _TUNING for prefix in ("", "default_")),
            "cudnn_convolution_algo_seeker",
            "debug",
            "eltwise_mem_sharing",
            "global_grad_scale",
            "global_grad_scale_adaptive",
            "reduce_buckets",
        ]
    ),
)
_LEAST_EPSILON = 1e-5
_EPSILON_OF_014 = 1e-4


def _by_blobs(evidence: LayerEvidence) -> Fit:
    shapes = evidence.stored_shapes
    if len(shapes) == 5:
        return Fit.PROOF
    p = evidence.definition.message.batch_norm_param
    is_measured = p.HasField("use_global_stats") and not p.use_global_stats
    if len(shapes) == 3 and prod(shapes[2]) == 1 and not is_measured:
        mean, variance, factor = evidence.stored_values()
        if not factor.any() and (mean.any() or variance.any()):
            return Fit.YES
    return Fit.IF_KNOWN


@NVCAFFE.layer("BatchNorm", evidence=_by_blobs, meaning="a factor of 0 leaves the statistics alone")
def batch_norm(layer: CaffeLayer, x: Tensor) -> Tensor:
    """With three blobs or five, in the order of any release."""
    p, stored = layer.param.batch_norm_param, layer.stored_shapes
    vector = (channels_of(x),)
    epsilon = max(p.eps, _LEAST_EPSILON)
    has_fillers = p.HasField("scale_filler") or p.HasField("bias_filler")
    if not (p.scale_bias or (len(stored) == 5 if stored else has_fillers)):
        *sums, factor = _flat_blobs(layer, vector, vector, (1,))
        # Release 0.16 stores plain statistics beside a 0 or a 1. Only running sums have another.
        mean, variance = stored_statistics(sums, factor) if reference.value_of(factor)[0] else sums
        scale, shift = Fill(mean.shape, 1)(), Fill(mean.shape, 0)()
    elif len(stored) == 5 and _has_factor_last(layer):  # 0.15
        scale, shift, mean, variance, _ = _flat_blobs(layer, *[vector] * 4, (1,))
    else:
        mean, variance, _, scale, shift = _flat_blobs(layer, vector, vector, (1,), vector, vector)
        # With cuDNN, 0.14 has the pairs the other way round, and four axes in every blob.
        if {len(shape) for shape in stored} == {4} and not p.HasField("scale_bias"):
            require(
                not (reference.value_of(shift) < 0).any(),
                "its blobs have the shapes of release 0.14, but its last one is no variance",
                "If they are a mean, a variance, a factor, a scale and a shift, write "
                "`scale_bias: true` in its batch_norm_param.",
            )
            scale, shift, mean, variance, epsilon = mean, variance, scale, shift, _EPSILON_OF_014
    if layer.trains and layer.options.batch_norm != "stored":
        return scale_and_shift(by_the_batch(layer, x, epsilon, "phase: TEST"), scale, shift)
    return BatchNorm(epsilon)(x, scale, shift, mean, variance)


def _has_factor_last(layer: CaffeLayer) -> bool:
    """Whether the factor is the last blob. With one channel, only a wider layer can show it."""
    for other in (layer.definition, *layer.net.layers):
        sizes = [prod(blob.values.shape) for blob in layer.blobs.stored_for(other).values()]
        if other.message.type == "BatchNorm" and len(sizes) == 5 and max(sizes) > 1:
            return sizes[4] == 1
    require(
        layer.param.batch_norm_param.HasField("scale_bias"),
        "NVCaffe's releases order its five blobs differently, and one channel does not show how",
        "If it is from release 0.16 or later, write `scale_bias: true` in its batch_norm_param. "
        "Otherwise supply the layer with --plugin.",
        Code.AMBIGUOUS,
    )
    return False


def _flat_blobs(layer: CaffeLayer, *vectors: Shape) -> list[Tensor]:
    """Return the blobs as vectors. cuDNN's are 1xCx1x1."""
    ranks = [*map(len, layer.stored_shapes), *[1] * len(vectors)]
    shapes = [(1, *x, 1, 1) if rank == 4 else x for x, rank in zip(vectors, ranks)]
    return list(map(flatten, layer.weights(*shapes)))
