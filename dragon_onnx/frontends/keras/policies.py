"""A layer's dtype policy: the type of floats that it takes and returns.

A float16 layer rounds its inputs, weights and results to float16, as in Keras. Between those it
computes in float32: Keras's backends, and their eager and compiled calls, differ on where they
round within a layer.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Any

import numpy as np

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.graph import FLOAT, TYPES, DType, Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.keras.encoding import Config
from dragon_onnx.frontends.keras.options import KerasOptions
from dragon_onnx.frontends.keras.release import Release
from dragon_onnx.ops.checks import require

HALF: DType = np.dtype("float16")
FLOAT32_HINT = "To export it in float32, pass --ignore-field dtype."
_WITHOUT_AUTOCAST = ("LayerNormalization", "GroupNormalization")  # in Keras 3


class Floats(Enum):
    """Which float type a handler is given. Those that it returns get the policy's type."""

    SINGLE = auto()  # float32, since runtimes have no float64 kernels for it
    DOUBLE = auto()  # float64 too, if the policy says so
    STATISTICS = auto()  # as DOUBLE; and Keras does not round its weights to float16
    DOUBLE_OR_INT32 = auto()  # in Keras 3, int32 too
    ANY = auto()  # as DOUBLE; and it needs no policy, as it can work in its input's type
    POLICY = auto()  # exactly the policy's. It runs other layers or code, so its results stay.
    AS_GIVEN = auto()  # Keras casts nothing for it, and its results stay


def policy_name(settings: dict[str, Any]) -> str | None:
    """Return a name such as "mixed_float16"; None if the layer takes its input's type."""
    policy = settings.get("dtype", FLOAT.name)
    if not isinstance(policy, dict):
        return None if policy is None else str(policy)
    within = policy.get("config", {})
    if mode := within.get("mode"):  # of quantisation
        return f"{mode}_from_{within.get('source_name')}"
    name = within.get("name") or policy.get("class_name")
    return None if "infer" in str(name) else str(name)


def policy_type(settings: dict[str, Any], options: KerasOptions) -> DType | None:
    """Return the type in which Keras computes the layer, if the layer names one."""
    if (name := policy_name(settings)) is None:
        return None
    computed = name.removeprefix("mixed_").removesuffix("_with_float32_vars")
    require(
        computed in (*TYPES, "bfloat16"),
        f"its dtype policy {name!r} is quantised or unknown, which is not supported",
        "Convert the model as it was before quantize(), and quantise the ONNX model.",
    )
    if "dtype" in options.ignore_fields and "float" in computed:
        return FLOAT
    if computed == "bfloat16":
        raise ModelError(
            f"its dtype policy {name} keeps under 3 digits, and we cannot reproduce its rounding",
            FLOAT32_HINT,
            Code.UNKNOWN_FIELD,
        )
    return TYPES[computed]


def casts_inputs(config: Config, release: Release) -> bool:
    """Whether Keras gives a layer its inputs in the policy's type."""
    return release.number < (3, 0) or config["class_name"] not in _WITHOUT_AUTOCAST


def require_mask_survives_cast(config: Config, release: Release, given: DType, own: DType) -> None:
    """Keras 2's MultiHeadAttention looks for its query's mask after the cast has dropped it."""
    looks = config["class_name"] == "MultiHeadAttention" and (2, 10) <= release.number < (3, 0)
    require(
        not (looks and given.kind == "f" and given != own),
        f"Keras 2 loses its query's mask as it casts {given} to {own}, which is not supported",
        "Give it the dtype of the layer before it, and save the model again. To export it in "
        "float32, heeding the mask, pass --ignore-field dtype.",
    )


def require_float32(settings: dict[str, Any], options: KerasOptions) -> None:
    """For a custom layer, whose code would see other types than it does in Keras."""
    dtype = policy_type(settings, options)
    require(
        dtype is None or dtype.kind != "f" or dtype == FLOAT,
        f"a custom layer is not supported under the dtype policy {policy_name(settings)}",
        FLOAT32_HINT,
        Code.UNKNOWN_FIELD,
    )


def require_known_floats(policy: DType, inputs: list[Tensor], results: list[Tensor]) -> None:
    """For a Keras 3 layer without weights. Given integers, some ignore their policy."""
    takes_floats, makes_floats = (any(x.dtype.kind == "f" for x in xs) for xs in (inputs, results))
    require(
        policy == FLOAT or takes_floats or not makes_floats,
        f"it is not supported with an input of integers under a {policy} dtype policy",
        FLOAT32_HINT,
    )


def require_same_policy(outer: Config, inner: Config, options: KerasOptions) -> None:
    """Require an inner layer to have its wrapper's policy: Keras has no one rule for a mix."""
    one, other = (policy_type(layer["config"], options) for layer in (outer, inner))
    require(
        one is None or other is None or one == other or one.kind != "f",
        f"it computes in {one}, but its {inner['class_name']} in {other}",
        FLOAT32_HINT,
    )
