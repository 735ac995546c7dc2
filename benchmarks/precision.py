"""Print size, latency and agreement of published, trained models in float32, float16 and int8.

It needs scikit-image, matplotlib and OpenCV for its pictures.
"""

from __future__ import annotations

import argparse
import logging
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import dragon_onnx
from benchmarks import photos, quantiser_peer
from benchmarks.measure import print_table
from dragon_onnx.precision.latency import milliseconds


class Recipe(NamedTuple):
    shape: tuple[int, int, int]
    pictures: Callable[..., Any] | None  # None for those of --photos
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
    "squeezenet_v1_1": Recipe((3, 227, 227), None, {"mean": [104, 117, 123]}),
    "resnet18": Recipe((3, 224, 224), None, _UNIT | {"mean": [123.7, 116.3, 103.5]}),
    "yolo_fastest_1_1": Recipe((3, 320, 320), None, _UNIT),
}
SUFFIXES = ("prototxt", "cfg", "caffemodel", "weights")
HEADING = ["Model", "Precision", "Size", "Latency", "Agreement", "Layers kept in float32"]


def rows_of(
    name: str, files: Sequence[Path], options: dict[str, Any], folder: Path, runs: int
) -> Iterator[list[str]]:
    rows, paths = [], []
    for precision in ("float32", "float16", "int8"):
        path = folder / f"{precision}.onnx"
        own = options | {"samples": {}} if precision == "float32" else options
        try:
            result = dragon_onnx.convert(*files, output=path, precision=precision, **own)
        except dragon_onnx.VerificationError as error:
            yield [name, precision, "refused", "", error.problems[0].message, ""]
            continue
        size, figures, kept = f"{result.size / 1024:,.0f} KiB", "", ""
        if reduction := result.precision:
            size += f" ({result.size / reduction.float32_size:.2f})"
            figures = "; ".join(str(x).partition(": ")[2] for x in reduction.figures)
            kept = str(len(reduction.kept_in_float32))
        rows.append((precision, size, figures, kept))
        paths.append(path)
    recipe = RECIPES[name]
    pixels = np.random.default_rng(0).random((1, *recipe.shape), np.float32) * 255
    times = milliseconds(paths, {recipe.input: pixels}, runs)
    for (precision, size, figures, kept), time in zip(rows, times):
        yield [name, precision, size, f"{time:g} ms", figures, kept]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.precision", description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help=f"folders named as one of: {', '.join(RECIPES)}")
    add("--pictures", type=int, default=100, help="how many for each model (default: 100)")
    add("--runs", type=int, default=50, help="of which the median time is shown (default: 50)")
    add("--photos", type=Path, help="a folder of varied photographs, for models of many classes")
    add("--peer", action="store_true", help="compare int8 with onnxruntime's own quantiser")
    arguments = parser.parse_args()
    if unknown := [x.name for x in arguments.models if x.name not in RECIPES]:
        parser.error(f"there is no recipe for {', '.join(unknown)}")
    logging.basicConfig(level=logging.ERROR)
    rows = [quantiser_peer.HEADING if arguments.peer else HEADING]
    measured = quantiser_peer.rows_of if arguments.peer else rows_of
    with tempfile.TemporaryDirectory() as scratch:
        for model in arguments.models:
            recipe, count = RECIPES[model.name], arguments.pictures
            pictures = Path(scratch, recipe.pictures.__name__ if recipe.pictures else "photos")
            if recipe.pictures is None and arguments.photos is None:
                parser.error(f"{model.name} needs --photos")
            if not pictures.exists():
                pictures.mkdir()
                if recipe.pictures:
                    photos.write_folder(pictures, recipe.pictures, count)
                else:
                    photos.copy_some(pictures, arguments.photos, count)
            files = [x for suffix in SUFFIXES for x in model.glob(f"*.{suffix}")]
            shapes, samples = {recipe.input: (1, *recipe.shape)}, {recipe.input: pictures}
            options = recipe.options | {"inputs": shapes, "samples": samples}
            with redirect_stdout(sys.stderr):  # the peer prints its progress
                rows += measured(model.name, files, options, Path(scratch), arguments.runs)
    print_table(rows)


if __name__ == "__main__":
    main()
