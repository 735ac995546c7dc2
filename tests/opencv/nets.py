"""The small nets that the old scripts read."""

import numpy as np

from tests.support import detector
from tests.support.models import conv, layer, uniform, write_net


def _write(folder, name, shape, *layers, weights=None):
    for file in filter(None, write_net(folder, shape, *layers, weights=weights)):
        file.rename(file.with_stem(name))


def write_classifier(folder, seed=0):
    """Its pooling gives the inner product the same size for sides of 10 to 12."""
    _write(
        folder,
        "classifier",
        (10, 3, 12, 12),
        conv("conv", "data", 2, 3, "pad: 1"),
        layer("scaled", "Scale", "conv", "conv"),
        layer("relu", "ReLU", "conv", "conv"),
        layer("pool", "Pooling", "conv", "pooled", "pooling_param { kernel_size: 3 stride: 3 }"),
        layer("norm", "LRN", "pooled", None, "lrn_param { local_size: 1 k: 2 }"),
        layer("fc", "InnerProduct", "norm", None, "inner_product_param { num_output: 3 }"),
        layer("prob", "Softmax", "fc"),
        weights={
            "conv": [uniform(2, 3, 3, 3, seed=seed), uniform(2)],
            "scaled": [uniform(2, seed=1)],
            "fc": [uniform(3, 32), uniform(3)],
        },
    )


def _conv(filters, activation, stride=1, normalized=True):
    return (
        f"[convolutional]\nfilters={filters}\nsize=3\npad=1\nstride={stride}\n"
        f"activation={activation}\nbatch_normalize={int(normalized)}\n"
    )


def _write_darknet(folder, name, sections, convolutions):
    """Each convolution is its filters, its channels, and whether it has a batch norm."""
    settings = "[net]\nbatch=64\nwidth=16\nheight=16\nchannels=3\n"
    (folder / f"{name}.cfg").write_text(settings + "".join(sections))
    blobs = [np.int32([0, 2, 5, 0, 0])]
    for i, (filters, channels, is_normalized) in enumerate(convolutions):
        blobs.append(uniform(filters, seed=i))
        blobs += [uniform(3, filters, low=0.5, seed=i)] if is_normalized else []
        blobs.append(uniform(filters, channels, 3, 3, seed=i) / np.float32(channels**0.5))
    (folder / f"{name}.weights").write_bytes(b"".join(x.tobytes() for x in blobs))


def write_darknets(folder):
    body = [
        _conv(4, "leaky", 2),
        "[route]\nlayers=-1\ngroups=2\ngroup_id=1\n",
        _conv(4, "mish"),
        "[shortcut]\nfrom=-3\nactivation=linear\n",
        "[maxpool]\nsize=4\nstride=4\n",
    ]
    stored, head = [(4, 3, True), (4, 2, True), (14, 4, False)], _conv(14, "linear", 1, False)
    yolo = "[yolo]\nclasses=2\nnum=3\nanchors=3,4,5,5,9,7\nmask="
    second = [
        "[route]\nlayers=4\n[upsample]\nstride=2\n[route]\nlayers=-1,-1\n",
        _conv(7, "linear", 1, False),
    ]
    sections = [*body, head, f"{yolo}1,2\n", *second, f"{yolo}0\nscale_x_y=1.1\n"]
    _write_darknet(folder, "yolo", sections, [*stored, (7, 8, False)])
    region = "[region]\nclasses=2\nnum=2\ncoords=4\nsoftmax=1\nthresh=.1\nanchors=2,2,2.2,2.1\n"
    _write_darknet(folder, "region", [*body, head, region], stored)
    ending = "[dropout]\n[avgpool]\n[softmax]\n[cost]\n"
    _write_darknet(folder, "darknet", [*body, head, ending], stored)


def write_all(folder):
    write_darknets(folder)
    write_classifier(folder)
    face, _ = detector.write_detector(folder)
    explicit = "share_location: true background_label_id: 0 num_classes"  # OpenCV needs both
    face.write_text(face.read_text().replace("num_classes", explicit))
    _write(
        folder,
        "branches",
        (1, 3, 4, 4),
        layer(
            "sum",
            "Convolution",
            "data",
            "summed",
            "convolution_param { num_output: 3 kernel_size: 1 }",
        ),
        layer("first", "Pooling", "summed", "p", "pooling_param { kernel_size: 2 stride: 2 }"),
        layer("cut", "Slice", "p", "a b", "slice_param { slice_point: 1 }"),
        layer("z", "Sigmoid", "a", "top_1"),
        layer("flat", "Flatten", "b", None, "flatten_param { axis: 0 }"),
        layer("z", "TanH", "b", "top_2"),
        weights={"sum": [uniform(3, 3, 1, 1), uniform(3)]},
    )
    _write(
        folder,
        "colors",
        (1, 1, 4, 4),
        conv("conv", "data", 3),
        layer("rebalance", "Scale", "conv", None, "scale_param { filler { value: 2 } }"),
        conv("ab", "rebalance", 2, 1, "bias_term: false"),
        weights={"conv": [uniform(3, 1, 1, 1), uniform(3)]},
    )
    _write(
        folder,
        "edges",
        (1, 1, 4, 4),
        conv("conv", "data", 1, 3, "pad: 3"),
        layer("crop", "Crop", "conv data"),
        weights={"conv": [uniform(1, 1, 3, 3), uniform(1)]},
    )
    second = 'input: "b" input_shape { dim: [1, 2, 3, 3] }\n'
    difference = layer("y", "Eltwise", "data b", None, "eltwise_param { coeff: [1, -1] }")
    _write(folder, "pair", (1, 2, 3, 3), second, difference)
    (folder / "shapeless.prototxt").write_text('input: "data"\n' + layer("y", "Softmax", "data"))
