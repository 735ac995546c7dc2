"""Find pictures and arrays in a folder, and read a picture's pixels through Pillow."""

from __future__ import annotations

import warnings
from contextlib import suppress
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
_DECODED_PER_PIXEL = 3  # along each side; a larger JPEG is decoded at a fraction of its size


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

    with files.reading(path, "a picture or an .npy file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about odd metadata
        with _opened(path) as stored:
            stored.draft(None, (_DECODED_PER_PIXEL * max(height, width),) * 2)
            stored.load()
            with suppress(Exception):  # as in a viewer, damaged EXIF data does not hide a picture
                ImageOps.exif_transpose(stored, in_place=True)
            picture = _in_8_bits(stored, path).convert(MODES[channels])
    # Whole, Pillow would weigh the colours by alpha.
    bands = [band.resize((width, height), Image.Resampling.BILINEAR) for band in picture.split()]
    return Image.merge(picture.mode, bands)


def _opened(path: Path) -> Image:
    from PIL import Image, UnidentifiedImageError

    Image.init()
    try:
        return Image.open(path, formats=[name for name in _FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError as error:
        raise ModelError(
            f"{path} has more pixels than Pillow reads", "Give a smaller copy.", Code.ABOVE_LIMIT
        ) from error
    except UnidentifiedImageError:
        raise ValueError(f"these are read: {', '.join(_FORMATS)}") from None


def _in_8_bits(picture: Image, path: Path) -> Image:
    if picture.mode == "F" or (picture.mode, picture.format) == ("I", "TIFF"):
        raise ModelError(
            f"{path} holds floats or signed integers, so it does not say which value is white",
            "Save it with 8 or 16 bits, or give the input's values as an .npy file.",
            Code.WRONG_FILE,
        )
    if picture.mode.startswith("I"):  # 16 bits of grey, which Pillow would clip
        return picture.convert("I").point(lambda value: value * (1 / 257) + 0.5).convert("L")
    return picture
