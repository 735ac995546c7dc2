"""Small Caffe nets, written as text."""

import pytest

from dragon_onnx import ModelError, convert
from tests.support.models import caffemodel_bytes


def layer(kind, bottoms, top, body=""):
    ends = " ".join(f'bottom: "{name}"' for name in bottoms.split())
    return f'layer {{ name: "{top}" type: "{kind}" {ends} top: "{top}" {body} }}\n'


def export(folder, text, shape=(1, 1, 4, 4), blobs=None, **options):
    (folder / "net.prototxt").write_text(f'input: "x" input_shape {{ dim: {list(shape)} }}\n{text}')
    if blobs:
        (folder / "net.caffemodel").write_bytes(caffemodel_bytes(blobs))
    return convert(folder / "net.prototxt", folder / "net.caffemodel" if blobs else None, **options)


def refused(*arguments, **options):
    with pytest.raises(ModelError) as error:
        export(*arguments, **options)
    [problem] = error.value.problems
    return problem
