"""Write a prototxt of one layer that reads several inputs."""


def one_layer(folder, kind, body, inputs, tops=("y",), before=""):
    """`inputs` maps each bottom to its shape, or to None if the text in `before` makes it."""
    lines = [
        f'input: "{name}" input_shape {{ dim: {list(shape)} }}'
        for name, shape in inputs.items()
        if shape is not None
    ]
    ends = [*(f'bottom: "{name}"' for name in inputs), *(f'top: "{name}"' for name in tops)]
    lines += [before, f'layer {{ name: "subject" type: "{kind}" {" ".join(ends)} {body} }}']
    (folder / "net.prototxt").write_text("\n".join(lines))
    return folder / "net.prototxt"
