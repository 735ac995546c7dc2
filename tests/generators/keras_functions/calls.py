"""Spell one call of a function, from its entry in the product's table and from its recipe."""

import inspect
import re
from functools import cache

import numpy as np

from dragon_onnx.core.graph import TYPES
from dragon_onnx.frontends.keras import layers  # noqa: F401  (it fills the table)
from dragon_onnx.frontends.keras.functions.operands import PROMOTED, SEPARATE
from dragon_onnx.frontends.keras.functions.symbols import Symbol
from dragon_onnx.frontends.keras.functions.table import FUNCTIONS, tensor_kind
from tests.generators.keras_functions import recipes

TAKEN = PROMOTED | SEPARATE
_SPECIAL = r"__(?!(?:module|doc|init|dict|weakref|hash|array|array_ufunc|annotations|static\w+|"
_SPECIAL += r"firstlineno|bool|int|float|index|len|iter)__)\w+__"
OPERATORS = sorted(name for name in vars(Symbol) if re.fullmatch(_SPECIAL, name))

_FAMILIES = {
    "keras22": r"K\.|keras\.utils",
    "keras215": r"tf1?\.|K\.|activations\.|keras\.(applications|utils)|__",
    "keras3": r"ops\.|activations\.|keras\.(applications|config|random)|__",
}
_SPELLINGS = {  # of the table's short paths; the recorder takes the first that the framework has
    "tf": ["tf", "tf.math", "tf.nn", "tf.linalg"],
    "tf1": ["tf.compat.v1", "tf.compat.v1.math", "tf.compat.v1.nn"],
    "activations": ["keras.activations"],
}
# Only Keras 1 has this name. The recorded case functions-1.2.2-tensorflow compares it.
_OF_KERAS1 = {"K.expand_dims.dim"}


@cache
def paths_for(python):
    paths = [path for path in (*FUNCTIONS, *OPERATORS) if re.match(_FAMILIES[python], path)]
    return sorted(path for path in paths if not re.fullmatch(recipes.ABSENT[python], path))


def _types(python, path):
    """Return the types that the product takes for the function's main operand."""
    if path in OPERATORS:
        kinds = [recipes.OPERATORS[path][0]]
    else:
        kinds = [tensor_kind(kind) for kind in FUNCTIONS[path].kinds.values()]
        kinds = [kind for kind in kinds if kind in PROMOTED] or [kind for kind in kinds if kind]
    taken = TAKEN[kinds[0]] if kinds else TYPES
    # Without eager execution, a kernel that TensorFlow 1 lacks shows only when the model runs.
    usual = ("float32", "int32", "bool") if python == "keras22" else TYPES
    narrowed = [v["types"].split() for v in recipes.variants(python, path) if "types" in v]
    is_narrowed = len(narrowed) == len(recipes.variants(python, path))
    return [t for t in taken if t in usual and (not is_narrowed or any(t in n for n in narrowed))]


def _parameters(python, path):
    names = FUNCTIONS[path].names if path in FUNCTIONS else {}
    return [
        name
        for name, own in names.items()
        if own and f"{path}.{name}" not in _OF_KERAS1
        if not re.fullmatch(recipes.ABSENT[python], f"{path}.{name}")
    ]


def entries_of(python, path):
    return [
        path,
        *(f"{path}.{name}" for name in _parameters(python, path)),
        *(f"{path}:{dtype}" for dtype in _types(python, path)),
    ]


def draw_call(rng, python, path):
    """Return forms of a call, of which the first that the framework takes is used."""
    types = _types(python, path)
    usual = [dtype for dtype in ("float32", "bool", "int32") if dtype in types]
    return [_draw_form(rng, python, path, dtype, types) for dtype in (rng.choice(types), *usual)]


def _draw_form(rng, python, path, dtype, types):
    fitting = [v for v in recipes.variants(python, path) if dtype in v.get("types", dtype).split()]
    recipe = {key: rng.choice(text.split("|")) for key, text in rng.choice(fitting).items()}
    if path in OPERATORS:
        names, text = [], rng.choice(recipes.OPERATORS[path][1].split(";"))
        text = text.replace("OTHER", _second_operand(rng, python, dtype, types))
    else:
        given = _arguments(rng, python, path, recipe, dtype, types)
        names, text = list(given), _spelt_call(rng, path, given)
    text = recipe.get("use", "{}").replace("{}", text)
    # TensorFlow 1 has no rule for the extremes of NaN.
    text = re.sub(r"NAN\((\w+)\)", r"\1" if python == "keras22" else r"(\1 + 2) ** 0.5", text)
    if python == "keras3" and "int64" in (dtype, *re.findall("_(int64)", text)):
        # Integers of 64 bits become float32 on JAX and float64 on TensorFlow. We give float32.
        text = f"FLOAT32({text})"
    is_code = "code" in recipe or python == "keras22" or rng.random() < 0.5
    if "masked" in recipe:
        text, is_code = _between_masking_layers(text), False
    return {
        "text": _typed(rng, text, dtype),
        "spellings": _spellings(rng, path),
        "way": "lambda" if is_code else "node" if ".raw_ops." in path else "layer",
        "compares": [path, *(f"{path}.{name}" for name in names), f"{path}:{dtype}"],
    }


def _between_masking_layers(text):
    """Mask the first step of x, and average over the steps that the result's mask leaves."""
    masked = "keras.layers.Masking()(x[:, :3] * np.float32([[0], [1], [1]]))"
    text = re.sub(r"\bx\b(?!=)", masked, text)
    return f"keras.layers.GlobalAveragePooling1D()({text})"


def _second_operand(rng, python, dtype, types):
    """Keras 3 promotes operands of different types, which TensorFlow rejects."""
    choices = ["y", "y", "v[:, None]", "C(4)", "LIST", "NUMBER", "NUMBER"]
    if python == "keras3":
        other = rng.choice(types)
        choices += [f"y_{other}", f"y_{other}", f"C_{other}(4)"]
        choices += ["1.5", "2"] if "float32" in types else ["2"]
    return rng.choice(choices)


def _arguments(rng, python, path, recipe, dtype, types):
    """Return the text of each argument, by its real name."""
    entry, given, operands = FUNCTIONS[path], {}, 0
    own_parameters = inspect.signature(entry.compute).parameters
    names = _parameters(python, path)
    for name in names:
        own = entry.names[name]
        aliases = [other for other in names if entry.names[other] == own != "_"] or [name]
        if any(alias in given for alias in aliases):
            continue
        name = rng.choice(aliases)
        key = name if own == "_" else own
        is_required = own != "_" and own_parameters[own].default is inspect.Parameter.empty
        is_required = is_required and own not in entry.defaults
        is_required = is_required or (path.startswith("tf.raw_ops") and key in recipes.RAW_INPUTS)
        if f"{key}!" in recipe:
            text = recipe[f"{key}!"]
        elif not is_required and rng.random() < 0.35:
            continue
        elif key in recipe:
            text = recipe[key]
        elif tensor_kind(entry.kinds.get(own, "")):
            text = _second_operand(rng, python, dtype, types) if operands else "x"
        else:
            text = rng.choice(recipes.USUAL[key].split("|"))
        operands += bool(tensor_kind(entry.kinds.get(own, "")))
        if text != "-":
            given[name] = text
    return given


def _spelt_call(rng, path, given):
    """Arguments go by position while none is left out, and from a random one on by name."""
    order = list(FUNCTIONS[path].names)
    has_rest = any(name.startswith("*") for name in order)
    count = 0 if ".raw_ops." in path else len(order) if has_rest else rng.randint(0, len(order))
    if re.fullmatch(recipes.BY_POSITION, path):
        count = max(count, 2 if "meshgrid" in path else 1)
    count = min(count, 2 if "meshgrid" in path else count)
    words = []
    for position, name in enumerate(order):
        if name not in given:
            count = min(count, position)
        else:
            words.append(given[name] if position < count else f"{name}={given[name]}")
    return f"FUNCTION({', '.join(words)})"


def _spellings(rng, path):
    family, _, rest = path.partition(".")
    owners = list(_SPELLINGS.get(family, [family]))
    rng.shuffle(owners)
    return [f"{owner}.{rest}" for owner in owners + (_SPELLINGS["tf1"] if family == "tf" else [])]


def _typed(rng, text, dtype):
    """Give the inputs, the constants and `T` their type."""
    kind = np.dtype(dtype).kind

    def numbers(shape, kind):
        pool = {"b": [True, False], "u": [1, 2, 3], "i": [-3, -1, 2, 3]}.get(kind)
        pool = pool or [-2.0, -0.75, 0.3125, 1.0, 1.625]
        return np.reshape(rng.choices(pool, k=int(np.prod(shape))), shape).tolist()

    def array(match):
        own = match[1] or dtype
        values = numbers([int(n) for n in match[2].split(",")], np.dtype(own).kind)
        return f"np.array({values}, '{own}')"

    text = re.sub(r"\bC(?:_(\w+))?\(([\d, ]+)\)", array, text)
    text = re.sub(r"\bLIST\b", lambda _: str(numbers([4], kind)), text)
    text = re.sub(r"\bNUMBER\b", lambda _: f"({numbers([], kind)})", text)
    text = re.sub(r"\bT\b", f"'{dtype}'", text)
    return re.sub(rf"(?<![.'])\b({'|'.join(recipes.SHAPES)})\b(?!=)", rf"\1_{dtype}", text)
