"""Each way to store a picture gives the pixels of `cv2.imread`, or is refused."""

from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from dragon_onnx import ModelError
from dragon_onnx.samples import resizing
from dragon_onnx.samples.pictures import read_picture
from tests.support.pictures import png, tiff

cv2 = pytest.importorskip("cv2")
RNG = np.random.default_rng(0)
ORIENTATION, COLOUR_MAP, EXTRA_SAMPLES = 274, 320, 338

# For each orientation, what makes the stored pixels upright, by TIFF 6.0.
UPRIGHT = {
    1: lambda x: x,
    2: lambda x: x[:, ::-1],
    3: lambda x: x[::-1, ::-1],
    4: lambda x: x[::-1],
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: x[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90,
}

# id: (photometric interpretation, samples, further tags, the bits that must be read)
TIFFS = {
    "white is 0": (0, 1, {}, {1, 8}),
    "grey": (1, 1, {}, {1, 8, 16}),
    "grey and alpha": (1, 2, {EXTRA_SAMPLES: [2]}, {8}),
    "RGB": (2, 3, {}, {8, 16}),
    "RGB and an unnamed sample": (2, 4, {}, {8, 16}),
    "RGB and padding": (2, 4, {EXTRA_SAMPLES: [0]}, {8, 16}),
    "premultiplied": (2, 4, {EXTRA_SAMPLES: [1]}, set()),
    "RGBA": (2, 4, {EXTRA_SAMPLES: [2]}, set()),
    "palette": (3, 1, {COLOUR_MAP: 1 << 16}, {1, 4, 8}),
    "palette of 8 bits": (3, 1, {COLOUR_MAP: 1 << 8}, set()),
    "CMYK": (5, 4, {}, {8}),
    "Lab": (8, 3, {}, set()),
}


def noise(bits, samples):
    return RNG.integers(0, 1 << bits, (5, 7, samples))


def read(path, content):
    """Return BGR pixels, or None for a refusal."""
    path.write_bytes(content)
    try:
        return read_picture(path, 3).astype(int)[..., ::-1]
    except ModelError:
        return None


@pytest.mark.parametrize(("kind", "samples", "tags", "usual"), TIFFS.values(), ids=list(TIFFS))
def test_tiff(tmp_path, kind, samples, tags, usual):
    path, both = tmp_path / "a.tif", (False, True)
    for layout in product((1, 4, 8, 12, 16), both, "<>", both):
        bits, planar, order, deflate = layout
        own = tags
        if COLOUR_MAP in tags:
            own = {COLOUR_MAP: RNG.integers(0, tags[COLOUR_MAP], 3 << min(bits, 8))}
        pixels = read(path, tiff(noise(bits, samples), bits, kind, planar, order, deflate, own))
        if pixels is None:
            assert planar or bits not in usual, layout
        elif (expected := cv2.imread(str(path))) is None:
            assert bits == 4, layout  # OpenCV has no such grey
        else:
            rounds = kind == 5 or (kind, bits) == (2, 16)
            assert_allclose(pixels, expected, atol=int(rounds), err_msg=str(layout))


@pytest.mark.parametrize(("samples", "tags"), [(3, {}), (4, {EXTRA_SAMPLES: [2]})])
def test_planes_of_8_bits_and_opaque_alpha_are_read(tmp_path, samples, tags):
    values = noise(8, samples)
    values[..., 3:] = 255
    pixels = read(tmp_path / "a.tif", tiff(values, 8, 2, planar=samples == 3, tags=tags))
    assert_array_equal(pixels, values[..., 2::-1])


@pytest.mark.parametrize("orientation", UPRIGHT)
def test_a_tiff_is_turned_upright_once(tmp_path, orientation):
    for (bits, samples), deflate in product([(8, 1), (16, 1), (8, 3)], (False, True)):
        values, kind = noise(bits, samples), 1 if samples == 1 else 2
        content = tiff(values, bits, kind, deflate=deflate, tags={ORIENTATION: [orientation]})
        pixels = read(tmp_path / "a.tif", content)[..., ::-1]
        assert_array_equal(pixels[..., :samples], UPRIGHT[orientation](values >> (bits - 8)))


@pytest.mark.parametrize("orientation", UPRIGHT)
@pytest.mark.parametrize("name", ["a.jpg", "a.png"])
def test_exif_orientation(tmp_path, name, orientation):
    picture, exif = Image.fromarray(np.uint8(noise(8, 1)[..., 0])), Image.Exif()
    picture.save(tmp_path / name)
    expected = UPRIGHT[orientation](cv2.imread(str(tmp_path / name)))
    exif[ORIENTATION] = orientation
    picture.save(tmp_path / name, exif=exif)
    assert_allclose(read_picture(tmp_path / name, 3), expected, atol=int(name == "a.jpg"))


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("size", [(7, 5), (20, 30), (1, 1), (40, 60), (97, 61), (13, 200)])
def test_linear_resizing_is_opencvs(channels, size):
    pixels = RNG.integers(0, 256, (40, 60, channels), np.uint8)
    expected = cv2.dnn.blobFromImage(pixels, size=size[::-1])[0].transpose(1, 2, 0)
    assert_allclose(resizing.linear(pixels, *size), expected, atol=1)


@pytest.mark.parametrize(
    ("colour_type", "samples", "depths"),
    [
        (0, 1, (1, 2, 4, 8, 16)),
        (2, 3, (8, 16)),
        (3, 1, (1, 2, 4, 8)),
        (4, 2, (8, 16)),
        (6, 4, (8, 16)),
    ],
)
def test_png(tmp_path, colour_type, samples, depths):
    for bits in depths:
        palette = {"PLTE": RNG.bytes(3 << bits), "tRNS": b"\0"} if colour_type == 3 else {}
        pixels = read(tmp_path / "a.png", png(noise(bits, samples), bits, colour_type, **palette))
        assert_array_equal(pixels, cv2.imread(str(tmp_path / "a.png")), f"{bits} bits")


@pytest.mark.parametrize(
    ("white", "is_read"), [(100, False), (255, True), (4095, False), (65535, True)]
)
def test_pgm(tmp_path, white, is_read):
    values = RNG.integers(0, white, 35).astype(">u2" if white > 255 else "u1")
    pixels = read(tmp_path / "a.pgm", b"P5 7 5 %d\n" % white + values.tobytes())
    assert_array_equal(pixels, cv2.imread(str(tmp_path / "a.pgm")) if is_read else None)


@pytest.mark.parametrize(
    ("bits", "samples", "is_read"), [(8, 3, True), (16, 1, True), (16, 3, False)]
)
def test_jpeg_2000(tmp_path, bits, samples, is_read):
    values = RNG.integers(0, 1 << bits, (64, 64, samples)).astype(f"u{bits // 8}")
    pixels = read(tmp_path / "a.jp2", cv2.imencode(".jp2", values)[1].tobytes())
    assert_array_equal(pixels, cv2.imread(str(tmp_path / "a.jp2")) if is_read else None)
