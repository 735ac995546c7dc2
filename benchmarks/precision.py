"""Print size, latency and agreement of published, trained models in float32, float16 and int8.

It needs scikit-image, matplotlib and OpenCV for its pictures.
"""

from __future__ import annotations

import argparse
import logging
import tempfile
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

import dragon_onnx
from benchmarks import photos
from benchmarks.measure import print_table


class Recipe(NamedTuple):
    shape: tuple[int, int, int]
    pictures: Callable[..., Any]
    options: dict[str, Any]
    input: str = "data"


_RGB_CENTRED = {"mean": [127.5], "scale": 1 / 128, "sample_order": "RGB"}
_UNIT = {"scale": 1 / 255, "sample_order": "RGB"}
RECIPES = {
    "libfacedetection_v1": Recipe((3, 240, 320), photos.people, {"mean": [104, 117, 123]}),
    "retinaface_widerface": Recipe((3, 240, 320), photos.people, {"mean": [104, 117, 123]}),
    "ultraface_rfb320": Recipe((3, 240, 320), photos.people, _RGB_CENTRED, "input"),
    "face_mask_detection": Recipe((3, 260, 260), photos.people, _UNIT),
    "mtcnn_pnet": Recipe((3, 60, 80), photos.people, _RGB_CENTRED),
    "mtcnn_rnet": Recipe((3, 24, 24), photos.face_or_thing, _RGB_CENTRED),
    "mtcnn_onet": Recipe((3, 48, 48), photos.face_or_thing, _RGB_CENTRED),
    "samplenet_cifar10": Recipe((3, 32, 32), photos.thing, _RGB_CENTRED),
    "vdsr": Recipe((1, 48, 64), photos.thing, _UNIT),
    "wechat_qr_detect": Recipe((1, 240, 320), photos.codes, _UNIT),
    "wechat_qr_sr": Recipe((1, 120, 160), photos.codes, _UNIT),
}


def milliseconds(path: Path, recipe: Recipe, runs: int) -> float:
    """Return the median time of a run on one core."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feeds = {recipe.input: np.random.default_rng(0).random((1, *recipe.shape), np.float32) * 255}
    return 1000 * median(timeit.repeat(lambda: session.run(None, feeds), number=1, repeat=runs))


def rows_of(model: Path, pictures: Path, target: Path, runs: int) -> Iterator[list[str]]:
    recipe = RECIPES[model.name]
    [net], [weights] = model.glob("*.prototxt"), model.glob("*.caffemodel")
    options = recipe.options | {"inputs": {recipe.input: (1, *recipe.shape)}}
    for precision in ("float32", "float16", "int8"):
        samples = {} if precision == "float32" else {recipe.input: pictures}
        try:
            result = dragon_onnx.convert(
                net, weights, target, precision=precision, samples=samples, **options
            )
        except dragon_onnx.VerificationError as error:
            yield [model.name, precision, "refused", "", error.problems[0].message, ""]
            continue
        size, figures, kept = f"{result.size / 1024:,.0f} KiB", "", ""
        if reduction := result.precision:
            size += f" ({result.size / reduction.float32_size:.2f})"
            figures = "; ".join(str(x).partition(": ")[2] for x in reduction.figures)
            kept = str(len(reduction.kept_in_float32))
        time = f"{milliseconds(target, recipe, runs):.2f} ms"
        yield [model.name, precision, size, time, figures, kept]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.precision", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help=f"folders named as one of: {', '.join(RECIPES)}")
    add("--pictures", type=int, default=100, help="how many for each model (default: 100)")
    add("--runs", type=int, default=50, help="of which the median time is shown (default: 50)")
    arguments = parser.parse_args()
    if unknown := [x.name for x in arguments.models if x.name not in RECIPES]:
        parser.error(f"there is no recipe for {', '.join(unknown)}")
    logging.basicConfig(level=logging.ERROR)
    rows = [["Model", "Precision", "Size", "Latency", "Agreement", "Layers kept in float32"]]
    with tempfile.TemporaryDirectory() as scratch:
        for model in arguments.models:
            make = RECIPES[model.name].pictures
            if not (pictures := Path(scratch, make.__name__)).exists():
                photos.write_folder(pictures, make, arguments.pictures)
            rows += rows_of(model, pictures, Path(scratch, "model.onnx"), arguments.runs)
    print_table(rows)


if __name__ == "__main__":
    main()
