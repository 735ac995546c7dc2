"""A small SSD whose weights are set to find bright squares, and pictures of those."""

import numpy as np
from PIL import Image

from tests.support.models import conv, layer, write_net

SIDE, ROWS, COLUMNS = 40, 6, 8


def _flat(name):
    return [
        layer(f"{name}_nhwc", "Permute", name, None, "permute_param { order: [0, 2, 3, 1] }"),
        layer(f"{name}_flat", "Flatten", f"{name}_nhwc"),
    ]


def write_detector(folder):
    """Write face.prototxt and face.caffemodel, which expect a mean of about 115 to be gone."""
    priors = f"prior_box_param {{ min_size: {SIDE} variance: [0.1, 0.1, 0.2, 0.2] }}"
    selection = """detection_output_param { num_classes: 2 code_type: CENTER_SIZE keep_top_k: 10
        confidence_threshold: 0.1 nms_param { nms_threshold: 0.3 top_k: 20 } }"""
    layers = [
        conv("light", "data", 1, SIDE, f"stride: {SIDE}"),
        layer("lit", "ReLU", "light"),
        conv("loc", "lit", 4),
        conv("conf", "lit", 2),
        *_flat("loc"),
        *_flat("conf"),
        layer("pairs", "Reshape", "conf_flat", None, "reshape_param { shape { dim: [0, -1, 2] } }"),
        layer("chances", "Softmax", "pairs", None, "softmax_param { axis: 2 }"),
        layer("scores", "Flatten", "chances"),
        layer("priors", "PriorBox", "lit data", None, priors),
        layer("detection_out", "DetectionOutput", "loc_flat scores priors", None, selection),
    ]
    weights = {
        "light": [np.full((1, 3, SIDE, SIDE), 0.01 / (3 * SIDE**2)), [0]],
        "loc": [np.full((4, 1, 1, 1), 0.05), np.zeros(4)],
        "conf": [np.reshape([-3, 3], (2, 1, 1, 1)), [1.5, -1.5]],
    }
    weights = {name: [np.float32(x) for x in blobs] for name, blobs in weights.items()}
    files = write_net(folder, (1, 3, ROWS * SIDE, COLUMNS * SIDE), *layers, weights=weights)
    return [file.rename(file.with_stem("face")) for file in files]


def frame(number):
    """Return a dark picture with a bright square, and its box as shares of the picture."""
    row, column = number % ROWS, 3 * number % COLUMNS
    pixels = np.random.default_rng(number).integers(0, 60, (ROWS, SIDE, COLUMNS, SIDE, 3), np.uint8)
    pixels[row, :, column] += 190
    box = np.divide([column, row, column + 1, row + 1], [COLUMNS, ROWS] * 2)
    return pixels.reshape(ROWS * SIDE, COLUMNS * SIDE, 3), box


def write_pictures(folder, count=4):
    folder.mkdir()
    for number in range(count):
        Image.fromarray(frame(number)[0]).resize((480, 360)).save(folder / f"{number}.jpg")
    return folder
