"""The sample files to damage, and the one thing that must hold whatever is done to them."""

import shutil
from pathlib import Path

from dragon_onnx import Error, InternalError, convert
from dragon_onnx.cli import build_parser, flags
from dragon_onnx.frontends.loading import files_of
from tests.conformance import recorded
from tests.support.models import CASES

# Between them: every text and binary format that is read.
SAMPLES = [
    "caffe-files/weights-saved",
    "caffe-files/caffemodel-alone",
    "caffe-files/v0-text-v0-weights",
    "caffe-files/train-val-v1",
    "caffe-files/weights-hdf5",
    "caffe-reported/weights-float16",
    "caffe-forks/ssd-whole",
    "darknet-layers/yolo",
    "darknet-layers/shortcut_weighted",
    "darknet-layers/antialiasing",
    "darknet-layers/local",
    "darknet-layers/crop_and_lrn",
    "dragon-caffe/solver-snapshot",
    "dragon2019/conv-nhwc",
    "dragon2019/torch-anchors",
    "dragon2019/weights-python2",
    "dragon-ops/dynamic-sequence",
    "dragon-ops/conv",
    "dragon-models/keras-mlp",
    "keras/keras2_two_heads_nested",
    "keras/keras3_text_lstm",
    "keras-code/k1-py36-scale",
    "keras-code/k3-py313-pair",
    "keras-old/k1-merge-sequential",
    "keras-old/k1-text",
    "keras-old/k2-yaml",
    "keras-releases/text-0.3.3-theano",
    "keras-more/savedmodel-functional",
    "keras-more/k215-savedmodel-lookups",
    "keras-more/lookups",
    "keras-files/k2-checkpoint-json",
    "keras-files/k2-windows-lstm",
    "keras-files/k3-lora-h5",
    "keras-files/k3-pickle",
    "keras-files/k3-sharded",
    "keras-files/k3-unzipped-folder",
    "keras-files/tfjs-k2-shards",
    "tfjs/converted-uint8",
    "tfjs/converted-keras",
    "tfjs/nested",
]
MEMORY = 1 << 24  # so that a size which is absurd, but allowed, stays quick


class Part(type(Path())):
    """A file that is not named, since another one leads to it."""


def copies_of(sample, folder):
    """Return a case's files, copied into the folder, and its options."""
    paths = []
    for named in recorded.model_files(CASES / sample, folder):
        source = named if named.is_dir() else named.parent
        for position, original in enumerate(files_of(named)):
            copy = folder / original.relative_to(source)
            if copy != original:
                copy.parent.mkdir(exist_ok=True)
                shutil.copyfile(original, copy)
            paths.append(Part(copy) if position else copy)
    words = ["convert", "m", "-o", "o", *recorded.read_spec(CASES / sample).get("args", [])]
    return paths, flags.options_from(build_parser().parse_args(words))


def convert_or_refuse(paths, options):
    """Return whether it converts. Anything but an error of ours, or a stray file, fails."""
    folder = paths[0].parent
    paths = [path for path in paths if not isinstance(path, Part)]
    before = set(folder.iterdir())
    try:
        convert(
            *paths, *[None] * (2 - len(paths)), folder / "out.onnx", max_memory=MEMORY, **options
        )
    except InternalError:
        raise
    except Error as error:
        assert str(error)
        converts = False
    else:
        (folder / "out.onnx").unlink()
        converts = True
    assert set(folder.iterdir()) == before
    return converts
