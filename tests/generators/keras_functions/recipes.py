"""The inputs and the usual arguments of the calls, and the reader of recipes.txt."""

import re
from functools import cache
from pathlib import Path

# Each has a batch before these axes. The first axis of x, y, p, wild and wide may be dynamic.
SHAPES = {
    "x": [3, 4],
    "y": [3, 4],
    "p": [3, 4],  # positive
    "wild": [3, 4],  # as floats, with infinities
    "wide": [3, 4],  # as integers, large enough to wrap
    "m": [3, 4],
    "v": [4],
    "i": [2],  # from 0 to 2
    "image": [4, 6, 3],
    "rgb": [4, 6, 3],  # positive
    "deep": [4, 2, 4],
    "volume": [3, 4, 3, 2],
}

_NEW_ACTIVATIONS = (
    "celu|glu|hard_s(ilu|wish|hrink)|hard_tanh|leaky_relu|log_s.*|relu6|silu|soft_shrink|spars.*|"
    "squareplus|tanh_shrink|threshold"
)
_OF_OPERATORS = r"tf\.__operators__\..*|ops\.get_item"  # the operators' calls are saved as these
# What a release lacks. Another generator of the three compares it.
ABSENT = {
    "keras22": r"K\.random_bernoulli",
    "keras215": rf"{_OF_OPERATORS}|activations\.({_NEW_ACTIVATIONS}|relu\.negative_slope)|"
    r"K\.(\w+_dim_ordering|normalize_data_format|identity|logsumexp|slice)|keras\.utils\..*|"
    r"K\.(eye|ones|zeros|variable)|__pos__|.*raw_ops.*squeeze_dims",
    "keras3": rf"{_OF_OPERATORS}|activations\.relu\.alpha|.*\.(regnet|resnet_rs)\..*",
}
BY_POSITION = r".*meshgrid|.*stop_gradient"
RAW_INPUTS = {"axis", "axes", "stop", "step", "strides", "constant_values", "num"}

_TYPES = "'float32'|'int32'|'int64'|'float16'|'float64'|'int8'|'int16'"
_FLAG = "True|False"

USUAL = {
    **dict.fromkeys(("keepdims", "exclusive", "reverse", "approximate", "antialias"), _FLAG),
    **dict.fromkeys(("align_corners", "crop_to_aspect_ratio", "go_backwards", "unroll"), _FLAG),
    **dict.fromkeys(("sorted", "is_stable", "incompatible_shape_error", "optimize"), "True"),
    **dict.fromkeys(("validate_indices", "saturate", "use_cudnn_on_gpu"), "True"),
    **dict.fromkeys(("slope", "alpha", "beta"), "0.1|0.5|1.0|1.5"),
    **dict.fromkeys(("threshold", "default_value", "epsilon"), "0.25|1.0|1.5"),
    "axis": "1|-1|2|-2",
    "dtype": _TYPES,
    "k": "0|1|-1|2",
    "b": "2|0.5",
    "message": "''",
    "data_format": "'channels_last'",
    "training": "False|True|None",
    "batch_dims": "0",
    "indexing": "'xy'|'ij'",
    "index_type": "'int32'|'int64'",
    "direction": "'ASCENDING'|'DESCENDING'",
    "fill_mode": "'constant'",
    "fill_value": "NUMBER",
    "variance_epsilon": "0.01",
}

_INDEXES = (
    "x[:, 1];x[:, -1, ::2];x[..., None];x[:, ::-1, 1:3];x[:, None, :-1];x[..., -3:9];x[0];"
    "x[:, 2:0:-1];x[..., 3::-2];x[:, 1:, -2];x[None, ..., 1];m[:, -9:2, 4:1:-1];"
    "x[:, -4::-1];m[:, -9::-2];x[:, -2:0:-1]"
)
_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%"}
_BITS = {"and": "&", "or": "|", "xor": "^"}
_COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
# The types that each takes, and its expressions.
OPERATORS = {
    **{f"__{n}__": ("Number", f"(x {s} OTHER);(wide {s} p)") for n, s in _ARITHMETIC.items()},
    **{f"__r{n}__": ("Number", f"(NUMBER {s} p)") for n, s in _ARITHMETIC.items()},
    **{
        f"__{n}__": ("Number", f"(x {s} p);(x {s} NUMBER)")
        for n, s in [("floordiv", "//"), ("mod", "%")]
    },
    **{f"__{n}__": ("Bits", f"(wide {s} OTHER)") for n, s in _BITS.items()},
    **{f"__r{n}__": ("Bits", f"(NUMBER {s} wide)") for n, s in _BITS.items()},
    **{f"__{n}__": ("Operand", f"(x {s} OTHER)") for n, s in _COMPARISONS.items()},
    "__pow__": ("Number", "(x ** 2);(p ** p);(wide ** 3)"),
    "__rpow__": ("Number", "(2 ** p)"),
    "__matmul__": ("Factor", "(x @ C(4, 2));(image @ m)"),
    "__rmatmul__": ("Factor", "(C(2, 3) @ m)"),
    "__neg__": ("Number", "(-wide)"),
    "__pos__": ("Number", "(+x)"),
    "__abs__": ("Number", "abs(wild)"),
    "__invert__": ("Bits", "(~wide)"),
    "__getitem__": ("Tensor", _INDEXES),
}


def _read_recipes():
    text = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8")
    recipes = {}
    for line in text.replace(";\n    ", "; ").splitlines():
        if line.startswith("  - "):
            parts = line.removeprefix("  - ").split("; ")
            recipes[next(reversed(recipes))].append(dict(part.split("=", 1) for part in parts))
        elif line and not line.startswith("#"):
            recipes[line] = []
    return recipes


RECIPES = _read_recipes()


@cache
def variants(python, path):
    for pattern, found in RECIPES.items():
        if re.fullmatch(pattern.removeprefix(f"{python}:"), path):
            return found
    return [{}]
