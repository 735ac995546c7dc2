"""Find pictures and arrays in a folder, and read a picture's pixels through Pillow."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files

if TYPE_CHECKING:
    from PIL.Image import Image

# Pillow's names. It knows more, but hands some of those to other programs.
_FORMATS = {
    "JPEG": ".jpg .jpeg .jpe .jfif",
    "PNG": ".png",
    "BMP": ".bmp",
    "GIF": ".gif",
    "TIFF": ".tif .tiff",
    "WEBP": ".webp",
    "PPM": ".pbm .pgm .ppm .pnm",
    "JPEG2000": ".jp2",
    "AVIF": ".avif",
    "TGA": ".tga",
}
ARRAY_SUFFIX = ".npy"
SAMPLE_SUFFIXES = {ARRAY_SUFFIX, *" ".join(_FORMATS.values()).split()}
MODES = {1: "L", 3: "RGB", 4: "RGBA"}  # by the number of channels


def samples_in(folder: Path) -> list[Path]:
    """Return the files that are named as pictures or arrays; if there is none, its subfolders'."""

    def among(pattern: str) -> list[Path]:
        found = (
            path
            for path in folder.glob(pattern)
            if path.suffix.lower() in SAMPLE_SUFFIXES
            and not any(part.startswith(".") for part in path.relative_to(folder).parts)
            and path.is_file()
        )
        return sorted(found, key=lambda path: path.parts)  # the same order on every system

    try:
        return among("*") or among("**/*")
    except OSError as error:
        raise ModelError(
            f"cannot read {folder}: {error.strerror}", code=Code.UNREADABLE_FILE
        ) from error


def read_picture(path: Path, height: int, width: int, channels: int) -> Image:
    """Return a picture upright, at that size, with 8 bits for each channel."""
    from PIL import Image, ImageOps

    Image.init()
    with files.reading(path, "a picture or an .npy file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about odd metadata
        with Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN]) as stored:
            picture = ImageOps.exif_transpose(stored)
            assert picture is not None
            picture = _in_mode(picture, MODES[channels])
    # Whole, Pillow would weigh the colours by alpha.
    bands = [band.resize((width, height), Image.Resampling.BILINEAR) for band in picture.split()]
    return Image.merge(picture.mode, bands)


def _in_mode(picture: Image, mode: str) -> Image:
    if picture.mode.startswith("I"):  # 16 bits of grey, which Pillow would clip
        picture = picture.convert("I").point(lambda value: value * (1 / 257) + 0.5).convert("L")
    return picture.convert(mode)
