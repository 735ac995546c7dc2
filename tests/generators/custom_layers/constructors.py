"""A custom layer that makes stock ones, with arguments by position or with their defaults."""

import re

from dragon_onnx.frontends.keras.custom.constructors import ALIASES, CONSTRUCTORS, MERGING
from tests.generators.custom_layers.branch import KERAS3, STANDALONE, called

# A value for each parameter that differs from its default, by name or by class and name.
VALUES = {
    "activation": "'softsign'",
    "alpha": "0.6",
    "axes": "2",
    "axis": "1",
    "bias_axes": "'d'",
    "center": "False",
    "cropping": "1",
    "depth_multiplier": "2",
    "dims": "(2, 1)",
    "dropout": "0.5",
    "epsilon": "0.3",
    "equation": "'abc,cd->abd'",
    "factor": "0.2",
    "filters": "3",
    "groups": "2",
    "height": "2",
    "height_factor": "0.2",
    "input_dim": "5",
    "interpolation": "'nearest'",
    "kernel_size": "2",
    "key_dim": "3",
    "mask_value": "1.0",
    "max_value": "1.0",
    "merge_mode": "'mul'",
    "mode": "'vertical'",
    "momentum": "0.5",
    "n": "2",
    "negative_slope": "0.2",
    "normalize": "True",
    "num_heads": "2",
    "offset": "0.5",
    "output_dim": "2",
    "output_shape": "(6, 3)",
    "padding": "'same'",
    "pool_size": "3",
    "rate": "0.3",
    "recurrent_activation": "'softsign'",
    "scale": "False",
    "size": "3",
    "stddev": "0.5",
    "strides": "2",
    "target_shape": "(3, -1)",
    "threshold": "0.4",
    "units": "3",
    "use_bias": "False",
    "use_scale": "True",
    "value_dim": "2",
    "width": "3",
    "width_factor": "0.1",
    "AdditiveAttention.use_scale": "False",
    "Bidirectional.layer": "layers.GRU(2)",
    "Rescaling.scale": "0.7",
    "TimeDistributed.layer": "layers.BatchNormalization()",
    "ZeroPadding.padding": "2",
}
REQUIRED = """activation rate stddev factor height_factor axes height width target_shape dims n
    units equation output_shape input_dim output_dim filters kernel_size num_heads key_dim layer
    Rescaling.scale RandomTranslation.width_factor GroupNormalization.groups"""
# Every axis keeps a value after cropping, or after a window of 3.
INPUTS = {
    "1": "x",
    "2": "K.reshape(K.concatenate([x, x * x], axis=-1), (-1, 4, 6, 2))",
    "3": "K.reshape(K.concatenate([x, x * x, -x] * 3, axis=-1), (-1, 3, 6, 6, 2))",
}
IMAGES = ("Random", "Resizing", "CenterCrop")
PAIRS = "Add Subtract Multiply Average Maximum Minimum Concatenate Dot Attention AdditiveAttention"
NEWER = """Random.* Resizing CenterCrop Rescaling Identity EinsumDense .*Attention Conv1DTranspose
    DepthwiseConv1D (Unit|Layer|Group)Normalization GlobalAvgPool.D"""

STANDALONE_POSITIONS = {
    **dict.fromkeys(("Dense", "SimpleRNN", "LSTM", "GRU", "MaxPooling", "AveragePooling"), 1),
    **dict.fromkeys(("Conv", "ConvTranspose", "SeparableConv"), 2),
    **{"BatchNormalization": 0, "PReLU": 0},
}


def draw(branch):
    kinds = [kind for kind in (*CONSTRUCTORS, *ALIASES, *MERGING) if _exists(branch, kind)]
    init, results = [], []
    for position, kind in enumerate(branch.rng.sample(kinds, 4)):
        branch.compares.add(kind)
        if kind in MERGING:
            results.append(called(f"layers.{kind}", "[x, K.tanh(x)]", "2" if kind == "dot" else ""))
            continue
        arguments = _arguments(branch, ALIASES.get(kind, kind))
        init.append(f"self.part{position} = {called(f'layers.{kind}', *arguments)}")
        results.append(f"self.part{position}({_input(ALIASES.get(kind, kind))})")
    call = [f"y = [layers.Flatten()(one[:, None]) for one in [{', '.join(results)}]]"]
    if branch.python == STANDALONE:
        parts = ", ".join(line.partition(" ")[0] for line in init)
        for kind in ("trainable_weights", "non_trainable_weights"):
            call.append(f"self.{kind} = [w for part in [{parts}] for w in part.{kind}]")
    methods = {
        "__init__(self, **kwargs)": ["super().__init__(**kwargs)", *init],
        "call(self, x)": [*call, "return K.concatenate([one * 1.0 for one in y], axis=-1)"],
    }
    branch.script.append(f"y = {branch.add_class(methods)}()(x)")


def _exists(branch, kind):
    return branch.python != STANDALONE or not any(re.fullmatch(x, kind) for x in NEWER.split())


def _arguments(branch, kind):
    family, names = re.sub(r"\dD", "", kind), CONSTRUCTORS[kind][0].split()
    if branch.chance(0.4):
        required = set(REQUIRED.split()) - ({"activation"} if kind != "Activation" else set())
        required |= {"pool_size"} if branch.python == KERAS3 and "Average" in kind else set()
        names = [name for name in names if {name, f"{family}.{name}"} & required]
    if branch.python == STANDALONE:  # it checks that the rest are given by keyword
        names = names[: STANDALONE_POSITIONS.get(family, len(names))]
    branch.compares.update(f"{kind}.{name}" for name in names)
    return [VALUES.get(f"{family}.{name}") or VALUES[name] for name in names]


def _input(kind):
    if kind in PAIRS.split():
        return "[x, K.tanh(x)]"
    if kind.startswith(IMAGES):
        return INPUTS["2"]
    special = {
        "MultiHeadAttention": "x, K.tanh(x)",
        "Embedding": "K.cast(K.abs(x) > 1.0, 'int32')",
        "RepeatVector": "x[:, 0]",
    }
    return special.get(kind) or INPUTS[next(filter(str.isdigit, kind), "1")]
