"""Find pictures and arrays in a folder, and read a picture's pixels through Pillow."""

from __future__ import annotations

import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from dragon_onnx.core.errors import ModelError
from dragon_onnx.core.problems import Code
from dragon_onnx.formats import files

if TYPE_CHECKING:
    from PIL.Image import Image

    from dragon_onnx.core.graph import Array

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

# TIFF's tags, and the values of its photometric interpretation.
_BITS, _PHOTOMETRIC, _SAMPLES, _PLANAR, _COLOUR_MAP, _EXTRA_SAMPLES = 258, 262, 277, 284, 320, 338
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
# The layouts that Pillow reads as OpenCV does: the bits of a sample, and the samples in planes.
_TIFF_BITS = {
    _WHITE_IS_ZERO: (1, 2, 4, 8),
    _GREY: (1, 2, 4, 8, 16),
    _RGB: (8, 16),
    _PALETTE: (1, 2, 4, 8),
    _CMYK: (8,),
    _YCBCR: (8,),
}
_TIFF_PLANES = {_GREY: 1, _RGB: 3, _CMYK: 4}
_JPEG2000_START = b"\xff\x4f\xff\x51"  # of the codestream, and of its sizes
_JPEG2000_DEPTH = 42  # bytes after that: the first component's bits, less one


def samples_in(folder: Path) -> list[Path]:
    """Return a folder's pictures and arrays or, if it has none, those of its subfolders."""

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


def read_picture(path: Path, channels: int) -> Array:
    """Return a picture upright, as bytes of (rows, columns, channels)."""
    import numpy as np  # not above, since --help imports this module
    from PIL import ImageOps

    with files.reading(path, "a picture or an .npy file"), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about odd metadata
        # Given a path, Pillow maps the file, and then scrambles a TIFF that lies on its side.
        with path.open("rb") as file, _opened(file, path) as stored:
            if oddity := _unreliable_feature(stored, path):
                raise ModelError(
                    f"{path} {oddity}, and libraries read different pixels from such a file",
                    "Save it as a PNG file, or give the input's values as an .npy file.",
                    Code.WRONG_FILE,
                )
            stored.load()
            with suppress(Exception):  # as in a viewer, damaged EXIF data does not hide a picture
                ImageOps.exif_transpose(stored, in_place=True)
            return np.atleast_3d(np.asarray(_in_8_bits(stored, path).convert(MODES[channels])))


def _opened(file: BinaryIO, path: Path) -> Image:
    from PIL import Image, UnidentifiedImageError

    Image.init()
    try:
        return Image.open(file, formats=[name for name in _FORMATS if name in Image.OPEN])
    except Image.DecompressionBombError as error:
        raise ModelError(
            f"{path} has more pixels than Pillow reads", "Give a smaller copy.", Code.ABOVE_LIMIT
        ) from error
    except UnidentifiedImageError:
        raise ValueError(f"these are read: {', '.join(_FORMATS)}") from None


def _unreliable_feature(picture: Any, path: Path) -> str | None:
    """Describe any feature of the file that Pillow would read differently from `cv2.imread`."""
    if picture.format == "TIFF" and picture.mode not in ("F", "I"):
        return _tiff_oddity(picture)
    if picture.format == "PPM" and picture.tile[0][0] == "ppm":
        white = picture.tile[0][3][-1]
        return None if white in (255, 65535) else f"has {white} as its largest value"
    if picture.format == "JPEG2000" and len(picture.getbands()) > 1:
        codestream = path.read_bytes().partition(_JPEG2000_START)[2]
        bits = codestream[_JPEG2000_DEPTH - len(_JPEG2000_START)] + 1
        return None if bits == 8 else "has colours that are not of 8 bits"
    return None


def _tiff_oddity(picture: Any) -> str | None:
    tags = picture.tag_v2
    kind, bits = tags.get(_PHOTOMETRIC, _WHITE_IS_ZERO), max(tags.get(_BITS, (1,)))
    if bits not in _TIFF_BITS.get(kind, ()):
        return f"has {bits} bits with the photometric interpretation {kind}"
    if tags.get(_PLANAR) == 2 and (bits, tags.get(_SAMPLES, 1)) != (8, _TIFF_PLANES.get(kind)):
        return f"is stored in separate planes of {bits} bits"
    if kind == _PALETTE and 0 < max(tags[_COLOUR_MAP]) < 256:
        return "has a palette of 8 bits, where TIFF has 16"
    has_alpha = picture.mode == "RGBA" and any(tags.get(_EXTRA_SAMPLES, ()))
    if has_alpha and picture.getchannel("A").getextrema()[0] < 255:
        return "is partly transparent"  # OpenCV multiplies the colours by alpha
    return None


def _in_8_bits(picture: Image, path: Path) -> Image:
    if picture.mode == "F" or (picture.mode, picture.format) == ("I", "TIFF"):
        raise ModelError(
            f"{path} holds floats or signed integers, so it does not say which value is white",
            "Save it with 8 or 16 bits, or give the input's values as an .npy file.",
            Code.WRONG_FILE,
        )
    if picture.mode.startswith("I"):  # 16 bits of grey, which Pillow would clip; OpenCV shifts
        return picture.convert("I").point(lambda value: value * (1 / 256)).convert("L")
    return picture
