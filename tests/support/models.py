"""Small models, written on the spot, and the trained example."""

from pathlib import Path

import numpy as np

from dragon_onnx.formats import schemas
from tests.conformance.recorded import caffemodel_bytes

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
CASES = ROOT / "tests" / "conformance"
DEPLOY, WEIGHTS = EXAMPLES / "shapes" / "deploy.prototxt", EXAMPLES / "shapes" / "shapes.caffemodel"


def uniform(*shape, low=-1.0, high=1.0, seed=0):
    return np.random.default_rng([seed, *shape]).uniform(low, high, shape).astype(np.float32)


def layer(name, kind, bottoms, tops=None, settings=""):
    """Bottoms and tops are separated by spaces; the top is named after the layer by default."""
    ends = [f'bottom: "{x}"' for x in bottoms.split()] + [
        f'top: "{x}"' for x in (tops or name).split()
    ]
    return f'layer {{ name: "{name}" type: "{kind}" {" ".join(ends)} {settings} }}\n'


def conv(name, bottom, outputs, kernel=1, more=""):
    settings = f"convolution_param {{ num_output: {outputs} kernel_size: {kernel} {more} }}"
    return layer(name, "Convolution", bottom, settings=settings)


def write_net(folder, shape, *layers, weights=None):
    """Write a net with the input `data`, and return its files."""
    dims = " ".join(f"dim: {size}" for size in shape)
    prototxt, caffemodel = folder / "net.prototxt", folder / "net.caffemodel"
    prototxt.write_text(f'input: "data" input_shape {{ {dims} }}\n' + "".join(layers), "utf-8")
    if weights is None:
        return prototxt, None
    caffemodel.write_bytes(caffemodel_bytes(weights))
    return prototxt, caffemodel


def op(kind, inputs, outputs, **arguments):
    return kind, inputs.split(), outputs.split(), arguments


def graph_def(*ops, inputs="", outputs=None, schema=schemas.GraphDef):
    """The output is the last operator's by default."""
    graph = schema(
        name="G", input=inputs.split(), output=outputs.split() if outputs else ops[-1][2]
    )
    for number, (kind, reads, writes, arguments) in enumerate(ops, start=1):
        definition = graph.op.add(type=kind, name=f"Op_{number}", input=reads, output=writes)
        for name, value in arguments.items():
            _set(definition.arg.add(name=name), value)
    return graph


def _set(argument, value):
    if not isinstance(value, list):
        field = {str: "s", float: "f"}.get(type(value), "i")
        setattr(argument, field, value.encode() if field == "s" else value)
    elif isinstance(value[0], str):
        argument.strings.extend(item.encode() for item in value)
    else:
        (argument.floats if isinstance(value[0], float) else argument.ints).extend(value)
