"""Functions in the Python that 2.7 and 3.5 to 3.15 share, and a script that marshals them.

    PYTHON snippets.py > compiled/VERSION.json

Each takes a tensor of shape (batch, 4, 6). The tests run the same sources on NumPy's arrays.
"""

import base64
import json
import marshal
import sys

SOURCES = {
    "arithmetic": "f = lambda x: -(x / 127.5 - 1.0) * 2 + x ** 2 % 3 - (+x) // 2",
    "slices": "f = lambda x: x[:, 1:3, ::2] + x[:, -2:][..., :3] + x[:][:, None, 0, 3:]",
    "keywords": "f = lambda x: np.sum(np.maximum(x, 0), axis=1, keepdims=True)",
    "comparisons": "f = lambda x: np.where((x > 0) & ~(x >= 1) | (x < -2), x, 0.5)",
    "defaults": "f = lambda x, scale=2.5, shift=None: x * scale + (shift or 1)",
    "closure": "f = (lambda a, b: lambda x: x * b - a)(3, 0.5)",
    "stars": "f = lambda x: np.mean(*[x], **{'axis': 2}) + np.max(x, *(2,))",
    "comprehension": "f = lambda x: np.stack([x[:, i] * i for i in range(4) if i != 2], axis=1)",
    "generator": "f = lambda x: x.reshape(tuple(n for n in (-1, 0, 24) if n)) * sum("
    "x[:, i, :1] for i in range(3))",
    "shadowed": """
def f(x, k=3):
    products = [sum(i * j for j in (1, k)) for i in (2, 3)]
    return x * sum(products) + sum([k for k in (4, 5)]) - k
""",
    "shifts": "f = lambda x, n=8: x * (1 << n) + (n >> 1)",
    "merged": "f = lambda x, more={'keepdims': True}: np.sum(x, axis=1, **more)",
    "choice": "f = lambda x, axis=None: x.sum(1) if axis is None and x.ndim in (2, 3) else x",
    "statements": """
def f(x):
    import numpy as numeric
    from numpy import tanh
    a, b, c = x[:, 0], x[:, 1], x[:, 2]
    a, b = b, a
    rows, columns = x.shape[1:]
    sizes = [-1, 0, 0]
    sizes[1] = 2
    sizes[2] = columns // 2
    c = c * 1.0
    c *= rows
    return numeric.reshape(tanh(a) - b + c, sizes)
""",
    "loop": """
def f(x, count=3):
    assert 0 < count < 5, 'too many'
    parts = []
    for i, scale in enumerate([1.0, 2.0, 4.0][:count]):
        if i == 1:
            continue
        parts.append(x[:, i] / scale)
    while count:
        count -= 1
        parts += [parts[-1] + 1]
    return np.concatenate(parts, axis=-1)
""",
    "inner": """
def f(x):
    shift = 2.0
    def scaled(y, a=3.0, b=1.0):
        return y * a - b + shift
    return scaled(x) + scaled(x, b=5.0)
""",
    "long": "f = lambda x: x" + "".join(" + x * " + str(n) + ".5" for n in range(100, 140)),
    "division": "f = lambda x: x[:, :, :x.shape[2] // 2] * (7 / 2)",
    "rounding": """
def f(x, n=6.5):
    import math
    return x * (math.ceil(n) / 2 + round(n))
""",
    "future": "from __future__ import division\nf = lambda x: x * (7 / 2)",
}


def function_of(source, names):
    exec(compile(source, "<snippet>", "exec", 0, True), names)
    return names["f"]


def stored(function):
    """Return what Keras 2 writes for a function."""
    code = base64.b64encode(marshal.dumps(function.__code__)).decode("ascii")
    closure = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code, function.__defaults__, closure or None]


if __name__ == "__main__":
    functions = {name: stored(function_of(source, {})) for name, source in SOURCES.items()}
    sys.stdout.write(json.dumps(functions, sort_keys=True) + "\n")
