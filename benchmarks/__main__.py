"""Print tables of time and peak memory. With no model, it takes its own VGG-16 and ResNet-152."""

from __future__ import annotations

import argparse
import compileall
import tempfile
from pathlib import Path

import dragon_onnx
from benchmarks import conversion, growth, keras_peer, latency, measure, native_run, nets, scale


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--net", action="append", default=[], choices=nets.NETS, help="a generated net")
    add("--model", action="append", default=[], nargs=2, type=Path, metavar=("MODEL", "WEIGHTS"))
    add("--peer", metavar="COMMAND", help="another converter, with {model}, {weights} and {output}")
    add("--one-core", action="store_true", help="use one thread, and give latency as CPU time")
    add(
        "--caffe",
        type=Path,
        metavar="PYTHON",
        help="a Python that has Caffe: time the reference run",
    )
    add("--opencv4", type=Path, metavar="PYTHON", help="one that has OpenCV 4: time the exports")
    add("--tf2onnx", type=Path, metavar="PYTHON", help="one that has tf2onnx: time Keras files")
    add("--scale", action="store_true", help="time models ten times as large, and 3 GiB of weights")
    add("--repeats", type=int, default=3, help="runs of which the median is shown (default: 3)")
    arguments = parser.parse_args()
    if arguments.one_core:
        measure.keep_to_one_core()
    # As pip does when it installs a package; an editable install may not have.
    compileall.compile_dir(Path(dragon_onnx.__file__).parent, quiet=1)
    others = arguments.caffe or arguments.opencv4 or arguments.tf2onnx or arguments.scale
    converts = arguments.peer or not others
    needs_models = (converts or arguments.caffe or arguments.opencv4) and not arguments.model
    names = arguments.net or (["vgg16", "resnet152"] if needs_models else [])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        models = [nets.write_files(nets.NETS[name](), folder / name) for name in names]
        models += arguments.model
        for model, weights in models if converts else ():
            conversion.compare(model, weights, folder, arguments.repeats, arguments.peer)
        if arguments.caffe:
            native_run.compare(models, arguments.caffe)
        if arguments.opencv4:
            latency.compare(models, folder, arguments.repeats, arguments.opencv4)
        if arguments.tf2onnx:
            keras_peer.compare(folder, arguments.repeats, arguments.tf2onnx)
        if arguments.scale:
            growth.compare(folder, arguments.repeats)
            scale.three_gibibytes(folder)


if __name__ == "__main__":
    main()
