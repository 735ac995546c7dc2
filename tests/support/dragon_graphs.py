"""Write Dragon's text graphs from Python values, and check what they convert to."""

import dragon_onnx
from tests.support.operators import assert_same, run_onnx


def argument(name, value):
    """A list of strings is a list of descriptors."""
    values = list(value) if isinstance(value, list | tuple) else [value]
    kind = next((t for t in (str, float) if any(isinstance(x, t) for x in values)), int)
    one, many = {str: ("s", "strings"), float: ("f", "floats"), int: ("i", "ints")}[kind]
    field = many if isinstance(value, list | tuple) else one
    written = " ".join(f"{field}: {kind(x)!r}" for x in values)
    return f"arg {{ name: {name!r} {written} }}"


def op(op_type, inputs="x", outputs="y", **arguments):
    """Names are separated by spaces."""
    fields = [f"input: {name!r}" for name in inputs.split()]
    fields += [f"output: {name!r}" for name in outputs.split()]
    fields += [argument(name, value) for name, value in arguments.items()]
    return f"op {{ type: {op_type!r} {' '.join(fields)} }}\n"


def converted(folder, text, inputs, weights=None, **options):
    """Convert a text model for arrays like `inputs`, a dict. Returns the Conversion."""
    path = folder / "model.txt"
    path.write_text(text)
    shapes = {name: array.shape for name, array in inputs.items()}
    dtypes = {name: array.dtype for name, array in inputs.items()}
    return dragon_onnx.convert(path, weights, inputs=shapes, dtypes=dtypes, **options)


def assert_gives(folder, text, inputs, expected, weights=None, **options):
    """`expected` maps the outputs' names to arrays. Returns the Conversion."""
    result = converted(folder, text, inputs, weights, outputs=list(expected), **options)
    fed = {info.name: inputs[info.name] for info in result.model.graph.input}
    for actual, want in zip(run_onnx(result.model, **fed), expected.values(), strict=True):
        assert_same(actual, want)
    return result
