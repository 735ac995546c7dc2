"""Find the releases and backends that can have made a model, from its files and options."""

from __future__ import annotations

import re
from dataclasses import replace

from dragon_onnx.core.errors import ModelError, question
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.options import BACKENDS, RELEASE, KerasOptions
from dragon_onnx.frontends.keras.release import TENSORFLOW, THEANO, Release

# The releases in which some layer's numbers changed. Each stands for those up to the next.
_TURNING_POINTS = [
    *(Release((1, 0), patch) for patch in (0, 5, 6, 7, 8)),
    *(Release((1, 1), 1), Release((1, 2), 2)),
    *(Release((2, 0), patch) for patch in (0, 4, 7)),
    Release((2, 1), 5),
    *(Release((2, 2), patch) for patch in (0, 3, 5)),
    Release((2, 2), 4, in_tensorflow=True),
    *(Release((2, minor)) for minor in (4, 10, 15)),
    *(Release((3, minor)) for minor in (0, 4, 7, 8, 10, 16)),
]
# The versions that several releases of TensorFlow record, and two of those that differ.
_SHARED_VERSIONS = {"Keras 2.2.4-tf": [(1, 14), (2, 0)], "Keras 2.4.0": [(2, 3), (2, 4)]}

# What a configuration holds only from some release on.
_SIGNS = {
    (1, 0, 7): r'"(Bidirectional|Deconvolution2D)"',
    (1, 1, 0): r'"gamma_regularizer":',
    (2, 4, 0): r'"(Functional|TFOpLambda)"',
    (2, 13, 0): r'"module": "keras',
    (3, 4, 0): r'"(Float)?DTypePolicy"',
    (3, 9, 0): r'"ragged":',
    (3, 11, 0): r'"optional":',
}
# Until Keras 3.16, a call of one of these records its mask, and a Sequential its input's shape.
_RECORDS_MASK_OR_SHAPE = (
    r'"class_name": "(Sequential|LSTM|GRU|SimpleRNN|RNN|Bidirectional|TimeDistributed|Softmax|'
    r'BatchNormalization|GlobalAveragePooling1D|(Additive|MultiHead)?Attention)"'
)


def generation_of(text: str, recorded: Release | None) -> int:
    """Return the major version whose spelling a configuration has. `text` is its JSON."""
    if recorded:
        return recorded.number[0]
    if re.search(r'"(input_dtype|border_mode|init)":', text) and '_initializer":' not in text:
        return 1
    return 2 if '"batch_input_shape"' in text else 3


def possible_releases(
    text: str,
    recorded: Release | None,
    of_weights: Release | None,
    weight_names: list[str],
    options: KerasOptions,
) -> list[Release]:
    """Return a release for each way of computing that the evidence leaves, the newest first."""
    generation = generation_of(text, recorded)
    if of_weights and generation == 1 and of_weights.number[0] == 2:
        recorded = of_weights  # only Keras 2 can have loaded the two together
    elif of_weights and not recorded and of_weights.number[0] == generation:
        recorded = of_weights
    releases = _with_tensorflows([recorded] if recorded else _unrecorded(text, generation), text)
    if options.keras_version is not None:
        releases = _stated(options.keras_version, recorded, generation, releases, text)
    backend = recorded.backend if recorded else None
    return [
        replace(release, backend=ran_on, weights_backend=saved_on)
        for release in reversed(releases)
        for ran_on, saved_on in _backends(
            release, text, backend, of_weights, weight_names, options.backend
        )
    ]


def reading_of(releases: list[Release]) -> dict[str, str]:
    """Describe how the files were read. What is left open makes no difference to the model."""
    newest, oldest = releases[0], releases[-1]
    is_settled = str(newest) == str(oldest)
    reading = {"release": str(newest) if is_settled else f"Keras {newest.number[0]}"}
    if newest.backend and all(x.backend == newest.backend for x in releases):
        reading["backend"] = newest.backend
        if {x.weights_backend for x in releases}.isdisjoint({None, newest.backend}):
            reading["backend"] += f", with weights from {newest.weights_backend}"
    return reading


def _unrecorded(text: str, generation: int) -> list[Release]:
    """Infer the releases from a config's keys, if `to_json` recorded no version."""
    signs = (x for x, sign in _SIGNS.items() if x[0] == generation and re.search(sign, text))
    major, minor, patch = max(signs, default=(generation, 0, 0))
    later = (
        x for x in _TURNING_POINTS if x.number[0] == major and x.since(major, minor, patch + 1)
    )
    releases = [Release((major, minor), patch), *later]
    if generation == 2 and '"GlorotUniform"' in text:  # standalone Keras says VarianceScaling
        return [x for x in releases if not x.is_standalone]
    if generation != 3:
        return releases
    if '"InputLayer"' in text and minor < 9:
        return [x for x in releases if not x.since(3, 9)]
    if (
        minor < 11
        or ('"GlorotUniform"' in text and '"input_axes"' not in text)
        or re.search(r'"(build_input_shape|mask|query_mask)":', text)
    ):
        return releases[:-1]
    return releases[-1:] if re.search(_RECORDS_MASK_OR_SHAPE, text) else releases


def _with_tensorflows(releases: list[Release], text: str) -> list[Release]:
    """Add TensorFlow's versions to the candidates. They matter to only two layers."""
    if not re.search(r'"interpolation": "bilinear"|"class_name": "Softmax"', text):
        return releases
    found = []
    for release in releases:
        versions = _SHARED_VERSIONS.get(str(release), [])
        if release.number == (2, 4) and re.search(r'"(TFOpLambda|MultiHeadAttention)"', text):
            versions = versions[1:]
        elif release.number == (2, 4) and '"TensorFlowOpLayer"' in text:
            versions = versions[:1]
        found += [replace(release, tensorflow=version) for version in versions] or [release]
    return found


def _stated(
    version: str, recorded: Release | None, generation: int, possible: list[Release], text: str
) -> list[Release]:
    """Apply --keras-version, which names a release of Keras or, as in tf1.14, of TensorFlow."""
    match = RELEASE.fullmatch(version)
    assert match is not None
    number, patch = (int(match[2]), int(match[3])), match[4] and int(match[4])
    if recorded and recorded.number == number and patch == recorded.patch and not match[1]:
        return possible
    if match[1] or (str(recorded) in _SHARED_VERSIONS and (1, 13) <= number < (3, 0)):
        if recorded and str(recorded) in _SHARED_VERSIONS:
            return [replace(recorded, tensorflow=number)]
        stated = [_in_tensorflow(number)]
    elif patch is None and not match[5]:
        later = (x for x in _TURNING_POINTS if x.number == number and x.patch)
        stated = [Release(number), *(x for x in later if x.is_standalone)]
    else:
        stated = _with_tensorflows([Release(number, patch or 0, bool(match[5]))], text)
    if recorded and recorded.number == stated[0].number and (patch is None or match[1]):
        return possible
    if recorded or stated[0].number[0] != generation:
        raise ModelError(
            f"the model is from {recorded or f'Keras {generation}'}, not {version}",
            "Leave out --keras-version: it is only for what the files do not say.",
            Code.WRONG_FILE,
        )
    return stated


def _in_tensorflow(version: tuple[int, int]) -> Release:
    """Return the Keras that came with a release of TensorFlow."""
    if version >= (2, 3):
        return Release(max(version, (2, 4)), tensorflow=version)
    number, patch = (
        ((2, 3), 0) if version == (2, 2) else ((2, 2), 4) if version >= (1, 13) else ((2, 1), 6)
    )
    return Release(number, patch, in_tensorflow=True, tensorflow=version)


def _backends(
    release: Release,
    text: str,
    recorded: str | None,
    of_weights: Release | None,
    weight_names: list[str],
    stated: str | None,
) -> list[tuple[str | None, str | None]]:
    """Return pairs of the backend that ran the model, and the one that saved its weights."""
    saved_on = of_weights.backend if of_weights else None
    named = _backend_in_names(weight_names)
    if release.number[0] == 2 and not release.is_standalone:
        recorded = recorded or TENSORFLOW
    # Keras 2 loads Keras 1's kernels as they are, so users flipped Theano's themselves, or not.
    is_from_keras1 = not saved_on and any(re.search(r"_W(_\w+)?$", x) for x in weight_names)
    if is_from_keras1 and named == THEANO and recorded == TENSORFLOW:
        return [(recorded, one) for one in ([stated] if stated else [recorded, THEANO])]
    if known := [backend for backend in (recorded, saved_on) if backend]:
        if known[0] not in BACKENDS:
            if stated != TENSORFLOW:
                raise question(
                    f"the model ran on {known[0]}, a backend whose numbers we cannot reproduce",
                    "Pass --backend tensorflow to get what Keras on TensorFlow computes from these "
                    "files, and check the accuracy: backends differ, as in the padding `same`.",
                    [{"backend": TENSORFLOW}],
                )
        elif stated not in (None, *known):
            raise ModelError(
                f"the model is from the backend {known[0]}, not {stated}",
                "Leave out --backend: it is only for what the files do not say.",
                Code.WRONG_FILE,
            )
        return [(stated or known[0], known[-1])]
    if release.number[0] > 2:  # its models run on any backend
        return [(stated, stated)]
    backend = stated or named or _backend_in_layers(text, release)
    backends = [backend] if backend else [TENSORFLOW, THEANO]
    return [(one, one if weight_names else None) for one in backends]


def _backend_in_names(names: list[str]) -> str | None:
    """Infer the backend from variable names. TensorFlow's end in ":0"; "param_0" tells nothing."""
    telling = [name for name in names if not re.fullmatch(r"param_\d+", name)]
    if not telling:
        return None
    return TENSORFLOW if any(re.search(r":\d+$", name) for name in telling) else THEANO


def _backend_in_layers(text: str, release: Release) -> str | None:
    if re.search(r'"(border_mode|padding)": "full"', text):
        return THEANO
    return TENSORFLOW if release.number[0] == 1 and '"SeparableConvolution2D"' in text else None
