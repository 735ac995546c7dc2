"""Darknet's activations, by their names in a cfg."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from dragon_onnx.core.errors import did_you_mean
from dragon_onnx.core.graph import Tensor
from dragon_onnx.core.problems import Code
from dragon_onnx.frontends.darknet.cfg import Section
from dragon_onnx.frontends.darknet.forks import ALEXEYAB, FORKS, OPENCV, Fork
from dragon_onnx.ops.activation import Clip, Elu, Gelu, HardSigmoid, Relu, mish, swish
from dragon_onnx.ops.checks import require
from dragon_onnx.ops.elementwise import add, apply, div, maximum, mul, sub
from dragon_onnx.ops.reduction import reduce

SUM_EPSILON = 1e-4


def _bent(x: Tensor, low: float, high: float, inside: float, outside: float) -> Tensor:
    """Return a line through 0 that has one slope between the bounds, and another beyond them."""
    return add(mul(Clip(low, high)(x), inside - outside), mul(x, outside))


def _stair(x: Tensor) -> Tensor:
    steps = apply("Floor", mul(x, 0.5))
    return add(steps, maximum(sub(x, mul(steps, 2), 1), 0))


def share_of_sum(x: Tensor, axis: int) -> Tensor:
    return div(x, add(reduce("Sum", x, [axis], keep=True), SUM_EPSILON))


def exp_below_max(x: Tensor, axis: int) -> Tensor:
    return apply("Exp", sub(x, reduce("Max", x, [axis], keep=True)))


ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda x: x,
    "relu": Relu(),
    "leaky": Relu(0.1),
    "revleaky": Relu(0.1),
    "relie": Relu(0.01),
    "ramp": lambda x: add(Relu()(x), mul(x, 0.1)),
    "relu6": Clip(0, 6),
    "elu": Elu(),
    "selu": Elu(1.6732, 1.0507),
    "logistic": partial(apply, "Sigmoid"),
    "loggy": lambda x: apply("Tanh", mul(x, 0.5)),
    "tanh": partial(apply, "Tanh"),
    "hardtan": Clip(-1, 1),
    "lhtan": lambda x: _bent(x, 0, 1, 1, 0.001),
    "plse": lambda x: add(_bent(x, -4, 4, 0.125, 0.01), 0.5),
    "stair": _stair,
    "swish": swish,
    "silu": swish,
    "mish": mish,
    "hard_mish": lambda x: mul(x, HardSigmoid(0.5, 1)(x)),
    "gelu": Gelu(approximate=True),
    "normalize_channels": lambda x: share_of_sum(Relu()(x), 1),
    "normalize_channels_softmax": lambda x: share_of_sum(apply("Exp", x), 1),
    "normalize_channels_softmax_maxval": lambda x: share_of_sum(exp_below_max(x, 1), 1),
}
# Elsewhere, AlexeyAB's Darknet gives zeros for these.
_ONLY_IN = {name: ["convolutional"] for name in ACTIVATIONS if name.startswith("normalize_")} | {
    "hard_mish": ["convolutional"],
    "swish": ["convolutional", "shortcut"],
    "mish": ["convolutional", "shortcut"],
}


def written_activation(section: Section) -> str:
    default = "logistic" if section.type in ("convolutional", "connected", "local") else "linear"
    return section.values.get("activation", default)


def activation_of(section: Section, fork: Fork) -> str:
    written, known = written_activation(section), fork.activations.split()
    name = written.partition("#")[0].partition(";")[0]
    require(
        name == written or name not in known or name == "relu",
        f"a comment follows its activation, so some Darknets run it as {name}, and others as relu",
        "Move the comment to a line of its own. If training warned that it went with ReLU, "
        "write relu.",
        Code.SYNTAX,
    )
    if name not in known:
        others = [x.name for x in FORKS if name in x.activations.split()]
        hint = f"If it was made for {others[0]}, pass --fork {others[0]}." if others else None
        if name == "silu":
            hint = "PyTorch's ports mean Darknet's swish by it. If it comes from one, write swish."
        require(
            False,
            f"the activation {name!r} is not known to {fork.name}"
            + ("" if fork is OPENCV else ", which would warn and use relu"),
            hint or did_you_mean(name, known),
            Code.UNSUPPORTED_LAYER,
        )
    require(
        fork is not ALEXEYAB or section.type in _ONLY_IN.get(name, [section.type]),
        f"{fork.name} gives only zeros for the activation {name!r} in such a section",
        "Check the activation that the net was trained with.",
        Code.UNSUPPORTED_LAYER,
    )
    return name
