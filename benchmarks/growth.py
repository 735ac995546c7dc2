"""What ten times the size costs, for each kind of model that could grow faster than that."""

from __future__ import annotations

import gc
import os
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import dragon_onnx
from benchmarks import nets
from benchmarks.measure import CONVERT, Cost, cost_of, print_table

Files = tuple[Path, ...]


def _chain(layers: int, stem: Path) -> Files:
    return nets.write_files(nets.chain(layers), stem)


def _shared_parameter(layers: int, stem: Path) -> Files:
    net, x = nets.Prototxt(1, 4), "data"
    settings = 'param { name: "w" } param { name: "b" } inner_product_param { num_output: 4 }'
    for _ in range(layers):
        x = net.add("TanH", net.add("InnerProduct", x, settings=settings), in_place=True)
    return nets.write_files(net, stem)


def _crops(layers: int, stem: Path) -> Files:
    """With no `crop_param`, each is also read as HED's, whose offsets follow from all before it."""
    net, x = nets.Prototxt(1, 2, 8, 8), "data"
    for _ in range(layers):
        x = net.add("Crop", x, "data")
    return (net.write(stem.with_suffix(".prototxt")),)


def _detector(priors: int, stem: Path) -> Files:
    """Without `top_k`, every prior is a candidate."""
    net = nets.Prototxt(1, 3, priors // 100, 100)
    offsets, logits = (
        net.add("Permute", net.conv("data", n, 1), settings=_CHANNELS_LAST) for n in (4, 2)
    )
    scores = net.add("Softmax", logits, settings="softmax_param { axis: 3 }")
    boxes = net.add("PriorBox", "data", "data", settings="prior_box_param { min_size: 3 }")
    flat = [net.add("Flatten", x) for x in (offsets, scores)]
    net.add("DetectionOutput", *flat, boxes, settings=_DETECTIONS)
    return nets.write_files(net, stem)


_CHANNELS_LAST = "permute_param { order: 0 order: 2 order: 3 order: 1 }"
_DETECTIONS = """detection_output_param {
    num_classes: 2 code_type: CENTER_SIZE keep_top_k: 200 confidence_threshold: 0.01
    nms_param { nms_threshold: 0.45 } }"""


def _super_resolution(blocks: int, stem: Path) -> Files:
    """Its height and width are dynamic, and its result is four times as high and wide."""
    os.environ.setdefault("KERAS_BACKEND", "jax")
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    conv = partial(layers.Conv2D, kernel_size=3, padding="same")
    image = keras.Input((None, None, 3))
    x = conv(64)(image)
    for _ in range(blocks):
        x = layers.Add()([x, layers.Rescaling(0.1)(conv(64)(conv(64, activation="relu")(x)))])
    for _ in range(2):
        x = conv(64, activation="relu")(layers.UpSampling2D()(x))
    keras.Model(image, conv(3)(x)).save(path := stem.with_suffix(".keras"))
    return (path,)


KINDS: dict[str, tuple[Callable[[int, Path], Files], int]] = {
    "layers in a chain": (_chain, 1000),
    "layers that share a parameter": (_shared_parameter, 200),
    "Crops in a chain": (_crops, 300),
    "priors of a DetectionOutput": (_detector, 3000),
    "blocks of a super-resolution net": (_super_resolution, 8),
}


def compare(folder: Path, repeats: int) -> None:
    """The times leave out Python's start, which would flatter their ratio."""
    rows = [["verified", "usual size", "time", "peak", "ten times it", "peak", "time ratio"]]
    for title, (write, size) in KINDS.items():
        few, many = (_cost(write(n, folder / f"net{n}"), repeats) for n in (size, 10 * size))
        ratio = f"{many.seconds / few.seconds:.1f}"
        rows.append([title, f"{size:,}", *few.cells(), *many.cells(), ratio])
    print_table(rows)


def _cost(files: Files, repeats: int) -> Cost:
    target = files[0].with_name("out.onnx")
    call = partial(dragon_onnx.convert, *files, output=target)
    seconds = median(timeit.repeat(call, gc.enable, number=1, repeat=repeats))
    return Cost(seconds, cost_of([*CONVERT, *files, "-o", target]).mebibytes)
