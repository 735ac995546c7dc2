"""Print docs/reference/layers.md from the frontends' tables."""

from itertools import groupby

from dragon_onnx import supported_layers
from dragon_onnx.frontends.loading import formats

INTRODUCTION = """\
# Supported layers

`make docs` generates this page, and `dragon-onnx ops` prints the same list. For any other type,
write a [plugin](../guides/plugins.md). Caffe's data layers become inputs, and its losses
choose the outputs. [Python layers](../guides/python-layers.md) are traced.

Keras's functions go by short names. `K` is `keras.backend`, and `ops` is `keras.ops`. `tf.abs` also
stands for `tf.math.abs`, and so for `tf.nn`, `tf.linalg` and `tf.compat.v1`. `tf1` marks a meaning
that only TensorFlow 1 has. An operator layer of Keras 3, such as `Absolute` or `GetItem`, is listed
as its function: `ops.absolute`, `ops.get_item`.
"""


def page() -> str:
    lines = [INTRODUCTION]
    for format, frontend in formats().items():
        title = frontend.formats[format]
        layers = sorted(supported_layers(format), key=lambda x: (x.source, x.note))
        sourced = any(layer.source for layer in layers)
        lines += [
            f"## {title} (`--format {format}`)\n",
            f"| Types |{' Defined by |' * sourced} Note |",
            f"| --- |{' --- |' * sourced} --- |",
        ]
        for (source, note), alike in groupby(layers, lambda x: (x.source, x.note)):
            types = ", ".join(f"`{layer.type}`" for layer in alike)
            note = note.replace("|", r"\|")
            lines.append(f"| {types} |{f' {source} |' * sourced} {note} |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    print(page(), end="")
