"""Generate nets with the shapes of VGG-16 and the ResNets, and random weights for them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import dragon_onnx


class Prototxt:
    """A net that grows at its end. Each method returns the name of the blob that it made."""

    def __init__(self, *shape: int) -> None:
        dims = " ".join(f"dim: {size}" for size in shape)
        self.lines = ['input: "data"', f"input_shape {{ {dims} }}"]

    def add(self, kind: str, *bottoms: str, settings: str = "", in_place: bool = False) -> str:
        name = f"{kind.lower()}{len(self.lines) - 1}"
        top = bottoms[0] if in_place else name
        ends = "".join(f'  bottom: "{bottom}"\n' for bottom in bottoms) + f'  top: "{top}"\n'
        self.lines.append(f'layer {{\n  name: "{name}"\n  type: "{kind}"\n{ends}  {settings}\n}}')
        return top

    def conv(self, x: str, outputs: int, kernel: int, stride: int = 1, bias: bool = True) -> str:
        window = f"kernel_size: {kernel} pad: {kernel // 2} stride: {stride}"
        fields = f"num_output: {outputs} {window} bias_term: {str(bias).lower()}"
        return self.add("Convolution", x, settings=f"convolution_param {{ {fields} }}")

    def normalized_conv(self, x: str, outputs: int, kernel: int, stride: int = 1) -> str:
        y = self.add("BatchNorm", self.conv(x, outputs, kernel, stride, False), in_place=True)
        return self.add("Scale", y, settings="scale_param { bias_term: true }", in_place=True)

    def pool(self, x: str, method: str, kernel: int, stride: int) -> str:
        fields = f"pool: {method} kernel_size: {kernel} stride: {stride}"
        return self.add("Pooling", x, settings=f"pooling_param {{ {fields} }}")

    def dense(self, x: str, outputs: int) -> str:
        settings = f"inner_product_param {{ num_output: {outputs} }}"
        return self.add("InnerProduct", x, settings=settings)

    def relu(self, x: str) -> str:
        return self.add("ReLU", x, in_place=True)

    def write(self, path: Path) -> Path:
        path.write_text("\n".join(self.lines), "utf-8")
        return path


def vgg16() -> Prototxt:
    net, x = Prototxt(1, 3, 224, 224), "data"
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            x = net.relu(net.conv(x, width, 3))
        x = net.pool(x, "MAX", 2, 2)
    for _ in range(2):
        x = net.add("Dropout", net.relu(net.dense(x, 4096)), in_place=True)
    net.add("Softmax", net.dense(x, 1000))
    return net


def resnet(*depths: int) -> Prototxt:
    net = Prototxt(1, 3, 224, 224)
    x = net.pool(net.relu(net.normalized_conv("data", 64, 7, 2)), "MAX", 3, 2)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            width, stride = 64 << stage, 2 if stage and not block else 1
            shortcut = x if block else net.normalized_conv(x, 4 * width, 1, stride)
            y = net.relu(net.normalized_conv(x, width, 1, stride))
            y = net.relu(net.normalized_conv(y, width, 3))
            x = net.relu(net.add("Eltwise", shortcut, net.normalized_conv(y, 4 * width, 1)))
    net.add("Softmax", net.dense(net.pool(x, "AVE", 7, 1), 1000))
    return net


def chain(layers: int) -> Prototxt:
    """Small residual blocks of five layers, so that only their number takes time."""
    net, x = Prototxt(1, 4, 8, 8), "data"
    for _ in range(layers // 5):
        y = net.add("TanH", net.normalized_conv(x, 4, 1), in_place=True)  # keeps values in range
        x = net.add("Eltwise", x, y, settings="eltwise_param { operation: MAX }")
    return net


NETS: dict[str, Callable[[], Prototxt]] = {
    "vgg16": vgg16,
    "resnet50": partial(resnet, 3, 4, 6, 3),
    "resnet152": partial(resnet, 3, 8, 36, 3),
}


def write_files(net: Prototxt, stem: Path) -> tuple[Path, Path]:
    """Write a net and weights for it, which keep its activations in range."""
    prototxt, caffemodel = net.write(stem.with_suffix(".prototxt")), stem.with_suffix(".caffemodel")
    loaded, rng = dragon_onnx.Net(prototxt), np.random.default_rng(0)
    for blob in (blob for blobs in loaded.params.values() for blob in blobs):
        values = rng.random(blob.shape, np.float32)
        is_filter = values.ndim > 1
        blob.data[...] = (
            (values - 0.5) * (12 / values[0].size) ** 0.5 if is_filter else values + 0.2
        )
    loaded.save(caffemodel)
    return prototxt, caffemodel
