"""What the product accepts of stock layers, and which of it each release of Keras has."""

from fnmatch import fnmatchcase
from functools import cache

import dragon_onnx.frontends.keras.source  # noqa: F401  (it fills the table)
from dragon_onnx.core.graph import TYPES
from dragon_onnx.frontends.keras.layers.activations import ACTIVATIONS
from dragon_onnx.frontends.keras.table import keras_layer
from tests.generators.keras_containers import variants_of

KERAS22, KERAS2, KERAS3 = RELEASES = "keras22", "keras215", "keras3"  # their interpreters
POLICIES = ("float16", "mixed_float16", "float64")
COMMON = ("trainable", "seed", "mask", "training", "initializer", "regularizer", "constraint")

# No release here can draw these: Lambdas, which have their own generator; the layers of older
# releases; a second name in Keras 3's files; and what Keras 3 has only with TensorFlow, for
# which there is the recorded case keras3-integer-lookup.
ELSEWHERE = """
    Lambda* Highway* MaxoutDense* ParametricSoftplus* SReLU* Merge Merge.* CuDNN*
    BatchNormalizationV1* *Normalization.mode *Transpose.output_size activation=exp
    GroupQueryAttention* IntegerLookup.oov_method
"""
# Parameters by which one handler calls another, and those of a sibling that shares the handler.
_NOT_SETTINGS = """
    *.then_reversed *.stored_in *.key_heads
    SimpleRNN.recurrent_activation SimpleRNN.implementation SimpleRNN.use_cudnn
    SimpleRNN.reset_after SimpleRNN.unit_forget_bias LSTM.reset_after GRU.unit_forget_bias
    ConvLSTM*.implementation
    *Dropout*.stddev GaussianNoise.rate Gaussian*.noise_shape Gaussian*.data_format
    Dropout.data_format AlphaDropout.data_format SpatialDropout1D.data_format Spatial*.noise_shape
    UpSampling[13]D.interpolation UpSampling1D.data_format Cropping1D.data_format
    AdditiveAttention.score_mode SyncBatchNormalization.fused SyncBatchNormalization.renorm*
    SyncBatchNormalization.synchronized
"""
_NEW_IN_KERAS3 = """
    Group*QueryAttention* RMSNormalization* RandomShear RandomHue RandomSaturation RandomSharpness
    RandomGrayscale RandomInvert RandomErasing RandomColor* RandomPosterization RandomPerspective
    RandomGaussianBlur RandomElasticTransform RandAugment AugMix CutMix MixUp CustomScaleLayer*
    *.lora_* *.use_cudnn *.use_gate *.sliding_window *.flash_attention *.rms_scaling
    MultiHeadAttention.*y_mask MultiHeadAttention.value_mask ZeroPadding1D.data_format
    Resizing.antialias Resizing.fill_* Resizing.data_format *Crop.data_format *.bounding_box_format
    activation=celu activation=hard_silu
    activation=hard_swish activation=hard_tanh
    activation=*_shrink activation=log_sigmoid activation=sparse* activation=squareplus
    activation=glu Adaptive* Pipeline* *Spectrogram* AutoContrast* Solarization TernaryDense*
    ReversibleEmbedding* Resizing.pad_* Equalization Mosaic
"""
_NEW_IN_KERAS2 = """
    *Attention* Identity EinsumDense* ConvLSTM[13]D* Conv1DTranspose* DepthwiseConv1D* Random*
    LayerNormalization* GroupNormalization* UnitNormalization* SyncBatchNormalization*
    SpectralNormalization* Normalization* Rescaling* Resizing* CenterCrop* CategoryEncoding*
    Discretization* IntegerLookup* LayerScale* StochasticDepth* Custom* *.groups *.keepdims *.seed
    *.time_major *.zero_output_for_mask *.enable_caching_device *.backward_layer *.fused
    *.synchronized *.renorm* LocallyConnected*.implementation Conv3DTranspose.dilation_rate
    activation=relu6 activation=leaky_relu activation=gelu activation=silu activation=swish
    activation=mish activation=log_softmax* activation=softmax_v2 activation=layer policy=*
    format=keras format=savedmodel activation=lambda
"""
_GONE_IN_KERAS3 = """
    ThresholdedReLU* RandomHeight RandomWidth LocallyConnected* SyncBatchNormalization* Custom>*
    *.time_major *.enable_caching_device *.implementation *.fused MultiHeadAttention.*[ye]_shape
    Depthwise*.groups Separable*.groups *Transpose.groups activation=*_v2 format=savedmodel
    *.synchronized
"""
_NEEDS_TENSORFLOW = "IntegerLookup*"
_NOT_SAVED = "*.mask"  # Keras 2.2 leaves a call's keywords out of the file if one is a tensor
_ABSENT = {
    KERAS22: f"{_NEW_IN_KERAS3} {_NEW_IN_KERAS2} {_NOT_SAVED}",
    KERAS2: _NEW_IN_KERAS3,
    KERAS3: f"{_GONE_IN_KERAS3} {_NEEDS_TENSORFLOW}",
}


@cache
def matches(name, patterns):
    return any(fnmatchcase(name, pattern) for pattern in patterns.split())


@cache
def exists(release, entry):
    return not matches(entry, f"{_NOT_SETTINGS} {ELSEWHERE} {_ABSENT[release]}")


def entry_for(kind, key):
    """Name a layer's setting as its handler does."""
    ending = key.rpartition("_")[2]
    if key in COMMON or ending in ("initializer", "regularizer", "constraint"):
        return f"*.{ending}"
    return f"{kind}.{keras_layer[kind].renamed.get(key, key)}" if kind in keras_layer else key


def all_entries():
    entries = {f"*.{name}" for name in COMMON} | {f"input={name}" for name in TYPES}
    entries |= {f"activation={name}" for name in (*ACTIVATIONS, "linear", "layer", "lambda")}
    entries |= {f"policy={name}" for name in POLICIES}
    entries |= {f"format={name}" for name in ("h5", "keras", "savedmodel", "json+h5")}
    for kind, handler in keras_layer.items():
        named = {name for name, p in handler.parameters.items() if p.default is not p.empty}
        named |= {name for name, p in handler.parameters.items() if p.kind is p.KEYWORD_ONLY}
        entries |= {kind, *(entry_for(kind, name) for name in named | handler.inert - {"*"})}
    return {entry for entry in entries if not matches(entry, _NOT_SETTINGS)}


def entries_of(release):
    containers = {f"format={name}" for name in variants_of(release)}
    return {entry for entry in all_entries() if exists(release, entry)} | containers
