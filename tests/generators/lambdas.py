"""Lambda layers of random Python: its operators, builtins, methods and statements.

The functions of TensorFlow and Keras have a generator of their own. No Keras here runs on
Python 2, so there the real interpreter compiles the code, and runs it on NumPy's arrays.
"""

import ast
import math
import random
import re
import warnings

import numpy as np

from dragon_onnx.frontends.keras.functions import plain_values
from dragon_onnx.frontends.keras.functions.symbols import TensorShape, TypeName
from dragon_onnx.frontends.keras.lambdas import python
from tests.generators.generator import Generator
from tests.generators.python_grammar import expand, forms, with_fewer

LAYERS, SHAPE = 8, (2, 3, 4)

# `M` is the module of tensor functions. The function has an int `n`, a float `c`, a list of
# ints `sizes`, a dict `table`, a string `mode`, `nothing`, which is None, `training` and `mask`.
GRAMMAR = {
    "int_leaf": forms("«0 ¦ 1 ¦ 2 ¦ 3 ¦ 7 ¦ (-1) ¦ (-5) ¦ 10 ¦ 255»\nn\nsizes[«0 ¦ 1 ¦ -1»]"),
    "small": ["1", "2", "3", "n", "len(sizes)"],
    "int": forms("""
        $int «+ ¦ - ¦ * ¦ // ¦ %» $int
        $int «& ¦ | ¦ ^» $int
        $int << $small
        $int >> $small
        $int ** $small
        «- ¦ + ¦ ~»$int
        $bool + $bool
        $int if $bool else $int
        $int «and ¦ or» $int
        nothing or $int
        «abs($int) ¦ int($real) ¦ int('12') ¦ pow($int, 2)»
        int(«round($real) ¦ math.floor($real) ¦ math.ceil($real)»)
        «len ¦ sum ¦ min ¦ max»($list)
        «min ¦ max»($int, $int, $int)
        «sum ¦ min ¦ max»($iterator)
        sum($list, $int)
        $list[«0 ¦ -1 ¦ 1»]
        «table['a'] ¦ table.get('b', $int) ¦ table.get('z', $int) ¦ len(table)»
        {'a': $int, 'b': $int, 3: $int}[«'a' ¦ 'b' ¦ 3»]
        «int(x.shape[-1]) ¦ len(x.shape) ¦ len(mode) ¦ len($array.shape) ¦ $matrix.ndim»
        (lambda a, b=$int: a - 2 * b)(«$int ¦ $int, $int ¦ b=$int, a=$int ¦ *$list[:2]»)
        (lambda *a, **k: a[0] - len(a) + k.get('s', 0))(*$list, **«{'s': $int} ¦ table»)
        (lambda a, b=5: a * 3 if b is None else a + b)($int, «None ¦ nothing ¦ b=None ¦ 0»)
        (lambda a: lambda b: a - b)($int)($int)
        sum(g() for g in «(lambda: i for i in $list) ¦ [lambda: i for i in $list]»)
        sum([g() for g in [lambda i=i: i for i in $list]])
        (lambda z: len(list(z)) * 10 + len(list(z)))($iterator)
        (lambda z: «any(z) ¦ all(z) ¦ (2 in z)» + sum(z))($iterator)
        (lambda z: sum(a - 2 * b for a, b in zip(z, z)))($iterator)
        (lambda z: len(list(z)) * 10 + len(list(z)))(«zip($list, sizes) ¦ enumerate($list)»)
        (lambda a: (a.«append(9) ¦ extend($iterator) ¦ insert(1, 8)», a[1] + a[-1])[1])($list)
        (lambda a: (a.«reverse() ¦ pop() ¦ pop(0)», a[0] + len(a))[1])($list)
        int(np.«sum ¦ prod ¦ max ¦ min»($list))
    """),
    "real_leaf": forms("«0.5 ¦ 2.5 ¦ (-1.5) ¦ 0.125 ¦ 3.0 ¦ 6.5 ¦ (-0.25)»\nc\n$int_leaf"),
    "positive": ["(abs($real) + 0.5)", "2", "n"],
    "real": forms("""
        $real «+ ¦ - ¦ * ¦ / ¦ // ¦ %» $real
        $int / $int
        $positive ** «0.5 ¦ -1 ¦ -2 ¦ c»
        «abs ¦ float ¦ round ¦ math.floor ¦ math.ceil ¦ math.fabs»($real) / 2
        round($real / 4, «1 ¦ 2 ¦ -1»)
        «math ¦ np».«sqrt ¦ log ¦ log2 ¦ log10»($positive)
        math.«sin ¦ cos ¦ tan ¦ tanh ¦ exp ¦ radians ¦ degrees»($real_leaf)
        np.«sin ¦ cos ¦ tanh ¦ exp»($real_leaf)
        math.«pow ¦ log»($positive, 3)
        «math.pi ¦ math.e ¦ np.pi ¦ np.e» * $real
        min($real, «np.inf ¦ np.Inf ¦ math.inf ¦ float('inf')»)
        np.«floor ¦ ceil ¦ round ¦ abs ¦ square»($real) / 2
        np.«float32 ¦ float64 ¦ int32 ¦ int64»($real) / 2
        np.«maximum ¦ minimum ¦ add ¦ subtract ¦ multiply ¦ divide»($real, $positive)
        np.«sum ¦ mean ¦ std ¦ max ¦ min ¦ prod»($array)
        $array[«0 ¦ -1 ¦ n»]
        $array @ $array
        $matrix[1, «0 ¦ -1»]
    """),
    "bool_leaf": ["True", "False", "(n > 2)"],
    "bool": forms("""
        $real_leaf «< ¦ <= ¦ == ¦ != ¦ > ¦ >=» $real_leaf
        $int «< ¦ <= ¦ == ¦ != ¦ > ¦ >=» $int
        $int < $int <= $int
        not «$bool ¦ $int ¦ $list ¦ nothing ¦ mode»
        $bool «and ¦ or ¦ & ¦ | ¦ ^» $bool
        $int «in ¦ not in» «$list ¦ $iterator ¦ {1, 2, 3} ¦ (0, 7)»
        «'a' ¦ 'su' ¦ 'sum' ¦ ''» «in ¦ not in» «mode ¦ table ¦ ('sum', 'max')»
        mode «== ¦ != ¦ <» «'sum' ¦ 'su' + 'm' ¦ mode[:2] ¦ 'max'»
        «nothing ¦ n ¦ x ¦ table.get('z') ¦ np.newaxis» «is ¦ is not» None
        $bool is «True ¦ False»
        «any ¦ all»(«$list ¦ $iterator»)
        isinstance(«n ¦ c ¦ nothing ¦ $list ¦ (1, n) ¦ $real_leaf ¦ range(2)», $type)
        «$list ¦ range(3) ¦ tuple($list)» «== ¦ !=» «[0, 1, 2] ¦ (0, 1, 2) ¦ $list»
        $list < $list
        «not training ¦ training is None ¦ mask is None»
    """),
    "type": ["int", "float", "list", "tuple", "(list, tuple)", "(int, float)"],
    "list_leaf": ["[n, 2, -3]", "[0, 1, 2]", "[4, n, n, 1]", "list(sizes)"],
    "list": forms("""
        [$int, $int, $int]
        $list + $list
        $list * 2
        $list[«::-1 ¦ : ¦ -3: ¦ :3 ¦ slice(None, 3) ¦ slice(None, None, -1)»]
        list($iterator)
        list(tuple($list) + ($int,))
        [i * $int for i in $list]
        [i - j for i in $list for j in range(3) if j != 1]
        [a * 2 - b for a, b in «zip($list, $list) ¦ enumerate($list) ¦ enumerate($list, n)»]
        [n for n in $list] + [n]
        [sum([i * j for j in range(3)]) for i in $list]
    """),
    "iterator_leaf": ["range(3)", "range(n, 9, 2)", "range(5, -1, -2)", "reversed(sizes)"],
    "iterator": forms("""
        i + $int for i in «$list ¦ $iterator»
        i for i in $list + [1, 3, 5] if i % 2
        reversed($list)
        range($int_leaf % 3, 6)
    """),
    "array_leaf": ["np.array([1, -2, n, 4])", "np.asarray([c, 0.5, -2, 3])", "np.arange(4)"],
    "array": forms("""
        np.«ones ¦ zeros»(4«, dtype='int32' ¦ , float ¦ , dtype=np.float32 ¦ ,») + $real
        np.linspace($real, $real, 4)
        np.arange(«1, 5 ¦ 0, 2, 0.5 ¦ 8, 0, -2 ¦ 4, dtype=int»)
        np.array([$real, 1, 2.5, n], «float ¦ int ¦ 'float32' ¦ dtype=np.int64»)
        $array «+ ¦ - ¦ * ¦ /» «$array ¦ $real»
        $array_leaf «// ¦ % ¦ ** ¦ /» 2
        -$array[::-1]
        np.«abs ¦ square ¦ cumsum ¦ floor ¦ ceil ¦ round»($array_leaf) / 2
        np.«maximum ¦ minimum ¦ divide ¦ power»($array, 2)
        $array_leaf.astype(«int ¦ float ¦ 'int32' ¦ np.float32») / 2
        ($array_leaf «> ¦ ==» 1) * $real
        $array[[3, 0, 0, -2]]
        np.«sum ¦ mean ¦ max ¦ std»($matrix, «0 ¦ axis=1 ¦ axis=-1»)
        np.squeeze(np.sum($matrix, axis=0, keepdims=True))
        $matrix[«1 ¦ :, 2 ¦ Ellipsis, 0»]
    """),
    "matrix_leaf": ["np.eye(4)", "np.arange(16).reshape(4, 4)", "np.reshape(range(16), (4, -1))"],
    "matrix": forms("""
        «$matrix.T ¦ np.transpose($matrix)»
        np.expand_dims($array, 1) - $array
        $array[:, np.newaxis] * $array.reshape((1, 4))
    """),
    "tensor_leaf": ["x"],
    "tensor": forms("""
        $tensor «+ ¦ - ¦ *» float($real)
        $tensor «+ ¦ - ¦ *» int($int)
        float($real) - $tensor / (1 << $small)
        $tensor «+ ¦ *» $array.astype('float32')
        $tensor if $bool else -$tensor
        «abs($tensor) ¦ pow($tensor, 2) ¦ M.tanh($tensor)»
        sum($tensor * i for i in $iterator)
        sum(g($tensor) for g in (lambda y: y * i for i in $list))
        M.stack([x[:, i % 3] * w for i, w in zip($list, (1, 2, 3))], «1 ¦ axis=1»)
        M.concatenate([$tensor[..., i : i + 1] for i in reversed(range(4))], axis=-1)
        $tensor - M.sum(x, axis=1 + $int % 2, keepdims=True)
        $tensor[«:, ::-1 ¦ (slice(None), Ellipsis, slice(None, None, -1))»]
        $tensor + x[:, $int % 3, None]
        M.maximum(*[$tensor, x * c])
    """),
    # Each changes the int `k`, or the tensor `x`.
    "statement": forms("""
        k «+= ¦ -= ¦ *= ¦ //= ¦ %= ¦ &= ¦ |= ¦ ^=» $int
        k <<= $small
        k >>= $small
        k **= 2
        r = $int↵r /= 4↵x = x * r
        x «+= ¦ -= ¦ *= ¦ /=» float($positive)
        x = $tensor
        if $bool:↵ k += 1↵elif $bool:↵ k = $int↵else:↵ x = -x
        for i in «$list ¦ $iterator»:↵ if i == 1: continue↵ k = k * 2 % 7 + i↵else:↵ k += 1
        j = 0↵while j < $small:↵ j += 1↵ x = x + j
        a = $list↵for i in a:↵ if len(a) < 6: a.append(i + 1)↵k += sum(a)
        a = b = $list↵a += «[5] ¦ (5, 6) ¦ $iterator»↵k += len(b)
        a = b = (1, k)↵a += (5,)↵k += len(a) * len(b)
        a = $list↵a[«0 ¦ -1»] «= ¦ += ¦ *=» $int↵k -= a[0] + 2 * a[-1]
        d = {'a': 1}↵d[«'a' ¦ 'b'»] = $int↵k += d['a'] + len(d)
        a, (b, k) = $int, [k, $int]↵a, b = b, a↵k += a - 2 * b
        def g(a, b=k):↵ return a - b + k↵k += $int↵k = g($int)
        def g(m):↵ return 1 if m < 2 else m * g(m - 1)↵k += g($small)
        def g(m):↵ for i in range(m): yield i + k↵z = g(3)↵k += $int↵k = sum(z) + sum(z)
        z = (i * k for i in $list)↵k = $int↵k += sum(z)
        i = 9↵a = [i for i in $list]↵k += i
        assert k == k, 'never'↵import math as m↵from numpy import sqrt↵x = x * float(m.e * sqrt(n))
        if $bool: return x * k
    """),
}
ONLY_IN_3 = {
    "int": forms("""
        (lambda a, *, b=$int: a - b)($int«, b=4 ¦ ,»)
        {**table, 'b': $int}[«'a' ¦ 'b'»]
        (lambda a: (a.copy().pop(), len(a))[1])($list)
    """),
    "list": ["[*$list, $int, *$iterator]"],
    "statement": forms("""
        a, *b, k = $list↵k += a + len(b)
        def g():↵ nonlocal k↵ k += 2↵g()↵g()
    """),
}
ONLY_IN_2 = {"list": ["range(3) + $list"], "iterator": ["xrange(n, 7)"]}
# Before 3.8, leaving a loop early is refused.
SINCE_3_8 = {
    "statement": forms("""
        for i in $iterator:↵ if i > 1: break↵ k += i↵else:↵ k = 0
        k += (w := $int) * w
        for i in $list:↵ if i > 2: return x * i
    """),
}
ON_TENSORFLOW = {
    "int": ["x.get_shape().as_list()[1]", "x.shape.ndims", "x.shape.dims[2].value"],
    "bool": ["x.dtype.is_floating", "x.dtype.is_integer", "'float' in x.dtype.base_dtype.name"],
    "real": ["float(x.dtype.as_numpy_dtype(c))", "tf.int8.max + tf.int8.min"],
    "list": ["[1, 2, 3, 4][: tf.int8.max]"],
}
# A shape is a tuple in some places, and equals a list in others.
SHAPES = {"bool": ["x.shape[1:] «== ¦ !=» «[3, 4] ¦ (3, 4)»", "x.dtype «== ¦ !=» np.float32"]}
INT_SHAPES = {"bool": ["K.int_shape(x)[1:] «== ¦ !=» «[3, 4] ¦ (3, 4)»"]}
# Standalone Keras runs the code only while building, when the batch size is None.
WHILE_BUILDING = {
    "int": ["len([d for d in K.int_shape(x) if d« is not None ¦  != None ¦ »])"],
    "bool": ["None in K.int_shape(x)"],
}
# For each interpreter: the grammars that it adds, the text that it lacks, and its formats.
DIALECTS = {
    "keras215": (
        (ONLY_IN_3, SINCE_3_8, ON_TENSORFLOW, SHAPES, INT_SHAPES, {"int": ["x.shape.rank"]}),
        (),
        ("h5", "keras", "json+h5"),
    ),
    "keras3": ((ONLY_IN_3, SINCE_3_8, SHAPES), ("np.Inf",), ("keras", "keras", "h5")),
    "keras22": ((ONLY_IN_3, ON_TENSORFLOW, INT_SHAPES, WHILE_BUILDING), (), ("h5",)),
    "python2": ((ONLY_IN_2,), (" @ ", "math.inf", "math.log2"), ("json",)),
}
_OPERATORS = {
    "Add": "+", "Sub": "-", "Mult": "*", "Div": "/", "FloorDiv": "//", "Mod": "%", "Pow": "**",
    "MatMult": "@", "BitAnd": "&", "BitOr": "|", "BitXor": "^", "LShift": "<<", "RShift": ">>",
    "Subscript": "[]", "Lt": "<", "LtE": "<=", "Eq": "==", "NotEq": "!=", "Gt": ">", "GtE": ">=",
    "In": "in", "NotIn": "not in", "Is": "is", "IsNot": "is not", "UAdd": "unary +",
    "USub": "unary -", "Invert": "unary ~", "Not": "unary not ", "For": "unary iter",
    "Starred": "unary tuple",
}  # fmt: skip


def entries():
    owners = (list, dict, np.ndarray, TensorShape, TypeName)
    return {
        *python.BUILTINS,
        *python._BINARY,
        *(f"unary {symbol}" for symbol in python.UNARY),
        *plain_values.PLAIN_FUNCTIONS,
        *(path for path in plain_values.CONSTANTS if not path.startswith("tf.")),
        *(f".{name}" for owner in owners for name in python._ATTRIBUTES[owner].split()),
    }


def _used_by(source, interpreter):
    used = set(re.findall(r"\b(?:np|math)\.\w+", source)) | set(re.findall(r"\.?\b\w+", source))
    used |= {_OPERATORS.get(type(node).__name__) for node in ast.walk(ast.parse(source))}
    return used | ({python.CLASSIC_DIVISION} if interpreter == "python2" and "/" in used else set())


def _is_sound(function):
    """Whether the function runs, and its numbers stay in the range that a float32 holds well."""
    stand_ins = r"x\.get_shape\S*?\]|x\.shape\.\w+(\[2\]\.value)?|tf\.int8\.m\w+|x\.dtype\.is_\w+"
    source = re.sub(stand_ins, "3", function["source"])
    source = re.sub(r"x\.dtype\.as_numpy_dtype", "float", source).replace(".base_dtype", "")
    source = source.replace("K.int_shape(x)", "(None, 3, 4)")
    source = source.replace("np.Inf", "np.inf").replace("range(3) + ", "[0, 1, 2] + ")
    names = {"np": np, "math": math, "M": np, "xrange": range}
    x = np.linspace(-1, 2, math.prod(SHAPE)).reshape(SHAPE)
    try:
        with warnings.catch_warnings(), np.errstate(all="raise"):
            warnings.simplefilter("ignore")
            exec(source, names)
            y = names["f"](x, **function["arguments"])
        return 1e-3 < np.abs(y).max() < 1e6
    except (ArithmeticError, ValueError, LookupError):
        return False


def _draw_function(rng, grammar, may_be_def):
    values = {
        "n": rng.choice((1, 2, 3)),
        "c": rng.choice((0.75, -2.5, 1.5)),
        "sizes": [rng.randint(-4, 9) for _ in range(3)],
        "table": {"b": rng.randint(1, 5), "a": rng.randint(-5, 5)},
        "mode": rng.choice(("sum", "max")),
        "nothing": None,
    }
    ways = {name: rng.choice(("default", "argument", "both", "closure")) for name in values}
    given = [name for name in values if ways[name] in ("argument", "both")]
    parameters = ["x", *(name for name in values if ways[name] == "argument")]
    parameters += [f"{name}={values[name]!r}" for name in values if ways[name] == "default"]
    parameters += [f"{name}=4" for name in values if ways[name] == "both"]
    parameters += ["training=None", "mask=None"]
    if may_be_def and rng.random() < 0.5:
        lines = ["k = $int", *["$statement"] * rng.randint(1, 4), "return $tensor + k"]
        body = expand("\n".join(lines), grammar, rng, 1).replace("\n", "\n  ")
        inner = f"def f({', '.join(parameters)}):\n  {body}"
    else:
        body = expand("$tensor * float($real) + int($int)", grammar, rng, 3)
        inner = f"f = lambda {', '.join(parameters)}: {body}"
    closure = "".join(f" {name} = {values[name]!r}\n" for name in values if ways[name] == "closure")
    return {
        "source": f"def make():\n{closure} {inner}\n return f\nf = make()",
        "arguments": {name: values[name] for name in given},
    }


def draw(seed):
    rng = random.Random(seed)
    interpreter = ("keras215", "keras3", "keras215", "keras22", "keras3", "python2")[seed % 6]
    additions, lacks, formats = DIALECTS[interpreter]
    grammar = {
        kind: own + [form for more in additions for form in more.get(kind, ())]
        for kind, own in GRAMMAR.items()
    }
    functions = []
    while len(functions) < LAYERS:
        # Of a `def`, Keras 3 saves only the name.
        function = _draw_function(rng, grammar, may_be_def=interpreter != "keras3")
        if not any(text in function["source"] for text in lacks) and _is_sound(function):
            functions.append(function)
    return _plan(interpreter, rng.choice(formats), functions)


def _plan(interpreter, file_format, functions):
    module = "ops." if interpreter == "keras3" else "K."
    lines = ["import math", f"x = keras.Input({SHAPE[1:]}, name='x')", "ys = []"]
    sources = [re.sub(r"\bM\.", module, function["source"]) for function in functions]
    for i, (source, function) in enumerate(zip(sources, functions)):
        settings = f"{SHAPE[1:]}, arguments={function['arguments']!r}, name='y{i}'"
        lines += [source, f"ys.append(layers.Lambda(f, {settings})(x))"]
    if file_format == "keras":  # of Keras 2's files, only this one records a list of one tensor
        lines.append("ys.append(layers.Lambda(lambda xs: xs[0] * len(xs), name='single')([x]))")
    recorder = "numpy_recorder" if interpreter == "python2" else "keras_recorder"
    return {
        "python": interpreter,
        "recorder": f"tests.generators.{recorder}",
        "compares": sorted(entries() & _used_by("\n".join(sources), interpreter)),
        "functions": [function | {"source": x} for function, x in zip(functions, sources)],
        "script": "\n".join([*lines, "model = keras.Model(x, ys)"]),
        "format": file_format,
        "runs": [{"x": {"shape": SHAPE}}],
    }


def smaller(plan):
    for functions in with_fewer(plan["functions"]):
        yield _plan(plan["python"], plan["format"], functions)


GENERATORS = [Generator("lambdas", draw, smaller, entries, seeded_models=18)]
